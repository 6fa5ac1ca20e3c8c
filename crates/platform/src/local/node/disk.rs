//! A node's root folder: mount points and a few files that say who it is. Programs come only
//! from the release.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

use slipway_plan::fingerprint;

use crate::Error;
use crate::local::addresses::gateway;
use crate::local::record::{Layout, Record};

pub(super) const ROOT: &str = "root";

const FOLDERS: [&str; 10] = [
    "dev",
    "etc",
    "opt/slipway",
    "opt/.slipway.other",
    "proc",
    "run",
    "sys",
    "tmp",
    "var/lib",
    "var/log",
];

const LINKS: [(&str, &str); 3] = [
    ("../run", "var/run"),
    ("../opt/slipway/share/protocols", "etc/protocols"),
    ("../opt/slipway/share/services", "etc/services"),
];

pub(super) fn prepare(record: &Record, name: &str) -> Result<(), Error> {
    let (machine, _, network) = record.locate(name)?;
    let machine_id = fingerprint(format!("{}/{name}", record.id).as_bytes());
    let files = [
        ("hostname", format!("{name}\n")),
        ("hosts", format!("127.0.0.1 localhost\n::1 localhost\n{} {name}\n", machine.address)),
        ("resolv.conf", format!("nameserver {}\n", gateway(network))),
        ("machine-id", format!("{machine_id:.32}\n")),
        ("passwd", "root:x:0:0::/:\n".to_owned()),
        ("group", "root:x:0:\n".to_owned()),
        ("os-release", "ID=slipway\nNAME=slipway\nPRETTY_NAME=\"slipway local node\"\n".to_owned()),
    ];
    let root = Layout::current().node(name).join(ROOT);
    write(&root, &files).map_err(Error::io(format!("prepare the disk of {name}")))
}

fn write(root: &Path, files: &[(&str, String)]) -> io::Result<()> {
    for folder in FOLDERS {
        // A pod may have left a link here, which from outside would lead to the machine's files.
        let mut path = root.to_owned();
        for part in folder.split('/') {
            path.push(part);
            if path.is_symlink() {
                fs::remove_file(&path)?;
            }
        }
        fs::create_dir_all(path)?;
    }
    for (name, content) in files {
        let path = root.join("etc").join(name);
        let _ = fs::remove_file(&path);
        fs::write(path, content)?;
    }
    LINKS.into_iter().try_for_each(|(target, path)| match symlink(target, root.join(path)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    })
}
