//! `create install-config`.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use crate::support::{CONFIG, assert_valid, directory, refusal, slipway};

const SECRET: &str = r#"{"auths":{"r.test":{"auth":"dXNlcjpzZWNyZXQtdG9rZW4tNDI="}}}"#;

#[test]
fn options_give_a_clean_private_file_for_each_platform() {
    let openshift =
        "--release 4.19 --name demo --base-domain corp.test --pull-secret-file secret --platform";
    let vsphere = "vsphere --machine-network 192.168.0.0/24 --vcenter vc.corp.test --vcenter-user me@corp.test \
                   --vcenter-password-file password --datacenter dc --compute-cluster c --datastore ds \
                   --network lan --api-vip 192.168.0.5 --ingress-vip 192.168.0.6";
    let cases = [
        "--release kubernetes".to_owned(),
        format!("{openshift} aws --region eu-west-1 --architecture arm64"),
        format!("{openshift} none --machine-network 192.168.0.0/24 --workers 0"),
        format!("{openshift} {vsphere}"),
    ];
    for options in cases {
        let dir = directory(&[
            ("secret", &format!("\u{feff}{SECRET}\r\n")),
            ("password", "s3cr3t-w0rd\n"),
        ]);
        let made = slipway(&dir, &format!("create install-config --dir new {options}"));
        assert_eq!((made.code, made.stderr.as_str()), (0, ""), "{options}");
        assert_valid(&dir, "new");
        let mode =
            fs::metadata(dir.path().join("new/install-config.yaml")).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0);
    }
}

#[test]
fn it_never_overwrites_and_never_writes_an_invalid_file() {
    let existing = [("install-config.yaml", CONFIG)];
    assert_eq!(
        refusal(&existing, "create install-config --release kubernetes"),
        (1, "config.exists".into())
    );
    assert_eq!(
        refusal(&[], "create install-config --release kubernetes --masters 2"),
        (3, "config.invalid".into())
    );
    let ran =
        slipway(&directory(&[]), "create install-config --release 4.19 --platform aws --name a");
    assert!(
        ran.code == 2 && ran.stderr.contains("--base-domain, --region, --pull-secret-file"),
        "{}",
        ran.stderr
    );
}

#[test]
fn on_a_terminal_it_asks_and_asks_again_for_what_was_wrong() {
    let mut terminal = fs::File::from(
        openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap(),
    );
    unlockpt(&terminal).unwrap();
    let path = ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
    let side = || fs::File::options().read(true).write(true).open(&path).unwrap();
    let dir = directory(&[]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_slipway"));
    command.args(["create", "install-config"]).current_dir(&dir).env_clear().env("TERM", "xterm");
    let mut child = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
    drop(command);

    let (sender, chunks) = mpsc::channel();
    let mut screen = terminal.try_clone().unwrap();
    std::thread::spawn(move || {
        let mut chunk = [0; 4096];
        while let Ok(length @ 1..) = screen.read(&mut chunk) {
            let _ = sender.send(String::from_utf8_lossy(&chunk[..length]).into_owned());
        }
    });
    let dialogue = [
        ("Release", "4.19"),
        ("Platform", ""),
        ("Cluster name", "Not Valid"),
        ("Base domain", "corp.test"),
        ("Region", "eu-west-1"),
        ("Pull secret", SECRET),
        ("SSH key", ""),
        ("Cluster name", "demo"),
        ("install-config.yaml", ""),
    ];
    let (mut shown, mut seen) = (String::new(), 0);
    for (prompt, answer) in dialogue {
        while !shown[seen..].contains(prompt) {
            shown += &chunks.recv_timeout(Duration::from_secs(60)).expect(&shown);
        }
        seen += shown[seen..].find(prompt).unwrap() + prompt.len();
        let _ = write!(terminal, "{answer}\r");
    }
    assert!(child.wait().unwrap().success());
    assert!(!shown.contains("dXNlcjpz"), "{shown}");
    let written = fs::read_to_string(dir.path().join("install-config.yaml")).unwrap();
    assert!(
        ["name: demo", "eu-west-1", "dXNlcjpz"].iter().all(|part| written.contains(part)),
        "{written}"
    );
}
