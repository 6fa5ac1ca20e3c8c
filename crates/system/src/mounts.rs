//! The mount table of this process.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{fs, io};

use procfs_core::process::MountInfo;

/// The backslash comes last, so that it cannot start another escape.
const ESCAPES: [(&str, &str); 4] =
    [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];

pub struct Mount {
    /// The device's number is written as `MAJOR:MINOR`.
    pub device: String,
    /// This folder of the file system is what appears at the mount point.
    pub root: PathBuf,
    pub mount_point: PathBuf,
    pub fs_type: String,
    /// These are the file system's options, each as `NAME` or `NAME=VALUE`.
    pub options: Vec<String>,
}

pub fn read() -> io::Result<Vec<Mount>> {
    Ok(parse(&fs::read("/proc/self/mountinfo")?))
}

/// A line that cannot be parsed is skipped, so that it hides no other mount.
pub fn parse(mountinfo: &[u8]) -> Vec<Mount> {
    // The parser takes text, but a path is any bytes. Latin-1 carries each byte through unchanged.
    let text: String = mountinfo.iter().copied().map(char::from).collect();
    let option = |(name, value): (String, Option<String>)| match value {
        Some(value) => format!("{name}={value}"),
        None => name,
    };
    let mount = |info: MountInfo| Mount {
        device: info.majmin,
        root: path(&info.root),
        mount_point: path(&info.mount_point.to_string_lossy()),
        fs_type: info.fs_type,
        options: info.super_options.into_iter().map(option).collect(),
    };
    text.lines().flat_map(MountInfo::from_line).map(mount).collect()
}

/// `procfs-core` leaves the kernel's escapes in a path.
fn path(field: &str) -> PathBuf {
    let plain = ESCAPES.iter().fold(field.to_owned(), |text, (from, to)| text.replace(from, to));
    OsString::from_vec(plain.chars().map(|latin1| latin1 as u8).collect()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_bytes_and_an_odd_line_hides_no_mount() {
        let table = b"1 0 8:1 / /a\\040b\\134040 rw - ext4  rw\nodd\n2 0 8:2 / /\xe9\xc3\xa9 rw new:1 - xfs x rw\n";
        let found = parse(table).into_iter().map(|it| it.mount_point.into_os_string().into_vec());
        assert_eq!(found.collect::<Vec<_>>(), [&br"/a b\040"[..], b"/\xe9\xc3\xa9"]);
    }
}
