//! Running the binary in a scratch directory, with nothing of the environment.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const CONFIG: &str =
    "apiVersion: v1\nmetadata: {name: t}\nbaseDomain: t.test\nplatform: {local: {egress: false}}\n";

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn last_event(&self) -> Value {
        serde_json::from_str(self.stdout.lines().last().unwrap()).unwrap()
    }
}

pub(crate) fn directory(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    dir
}

pub(crate) fn slipway(dir: &TempDir, line: &str) -> Ran {
    slipway_with(&directory(&[]), dir, line)
}

pub(crate) fn slipway_with(cache: &TempDir, dir: &TempDir, line: &str) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slipway"));
    command.args(line.split(' ')).current_dir(dir).stdin(Stdio::null()).env_clear();
    command.env("SLIPWAY_CACHE", cache.path()).env("SLIPWAY_SOURCES", "packages");
    let output = command.env("AWS_EC2_METADATA_DISABLED", "true").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Asserts that `preflight --offline` finds neither an error nor a warning in this folder.
#[track_caller]
pub(crate) fn assert_valid(dir: &TempDir, folder: &str) {
    let ran = slipway(dir, &format!("preflight {folder} --offline -o json"));
    let printed: Value = serde_json::from_str(&ran.stdout).unwrap();
    let findings = printed["findings"].as_array().unwrap();
    assert!(findings.iter().all(|it| it["id"] == "preflight.offline"), "{}", ran.stdout);
}

/// The exit code and the finding's id. The directory must be left as it was.
pub(crate) fn refusal(files: &[(&str, &str)], line: &str) -> (i32, String) {
    let dir = directory(files);
    let count = || fs::read_dir(&dir).unwrap().count();
    let before = count();
    let ran = slipway(&dir, &format!("-o json {line}"));
    assert_eq!(count(), before, "{line}");
    let event = ran.last_event();
    assert!(event["finding"]["fix"].is_string(), "{event}");
    (ran.code, event["finding"]["id"].as_str().unwrap().to_owned())
}
