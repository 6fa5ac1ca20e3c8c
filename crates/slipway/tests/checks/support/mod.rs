//! Running the binary as a user would, with only the variables that a test gives it.

mod signer;
mod stand_in;
mod world;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use slipway_testbed::{Proxy, Registry};
use tempfile::TempDir;

pub(crate) use self::signer::Signer;
pub(crate) use self::stand_in::{Driven, installer_image, stand_in};
pub(crate) use self::world::{VERSION, World, pull_secret};

/// Base64 of `tester:stale-password-3`.
pub(crate) const WRONG_AUTH: &str = "dGVzdGVyOnN0YWxlLXBhc3N3b3JkLTM=";
/// A part of each secret of these tests. `eyJ` starts every token.
const SECRETS: [&str; 9] = [
    "kubeadmin-word",
    Registry::PASSWORD,
    Registry::REFRESH_TOKEN,
    Proxy::PASSWORD,
    "dGVzdGVy",
    "stale-password",
    "password-3d",
    "aws-secret-key",
    "eyJ",
];

/// The lines that are not empty, without their spacing.
pub(crate) fn words(text: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect()
}

fn assert_no_secret_in(path: &Path) {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    assert!(SECRETS[..8].iter().all(|secret| !text.contains(secret)), "{path:?}");
}

fn assert_no_secret_below(folder: &Path) {
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        assert_no_secret_below(&path);
        assert_no_secret_in(&path);
    }
}

/// A scratch folder that is the working directory, the home and the cache's parent.
pub(crate) struct User {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl User {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn command(&self, program: impl Into<PathBuf>, line: &str) -> Command {
        let mut command = Command::new(program.into());
        command.args(line.split_whitespace()).current_dir(&self.folder).stdin(Stdio::null());
        command.env_clear().env("HOME", self.folder.path()).env("PATH", "/usr/bin:/bin");
        command.env("SLIPWAY_SOURCES", "packages").env("AWS_EC2_METADATA_DISABLED", "true");
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Every run is also a test that no secret reaches the output, the log or the cache.
    pub(crate) fn slipway(&self, line: &str) -> Ran {
        let ran = Ran::of(&mut self.command(env!("CARGO_BIN_EXE_slipway"), line));
        assert!(SECRETS.iter().all(|secret| !ran.shows(secret)), "{ran:#?}");
        assert_no_secret_below(&self.path(".cache"));
        assert_no_secret_in(&self.path(".openshift_install.log"));
        ran
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        let code = output.status.code().unwrap_or_else(|| panic!("{}: {stderr}", output.status));
        Self { code, stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// The only finding with this status and id. It must have these words, and unless it passes a fix.
    #[track_caller]
    pub(crate) fn one(&self, status: &str, id: &str, words: &str) -> Value {
        let mut found = self.findings(status);
        found.retain(|finding| finding["id"] == id);
        let says = |it: &Value| {
            it["summary"].as_str().unwrap().contains(words)
                && (status == "pass" || it["fix"].is_string())
        };
        assert!(
            found.len() == 1 && says(&found[0]),
            "no single {status} {id} {words:?} in {}",
            self.stdout
        );
        found.remove(0)
    }

    /// Of a command that prints events.
    pub(crate) fn result(&self) -> Value {
        serde_json::from_str::<Value>(self.stdout.lines().last().unwrap()).unwrap()["result"].take()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The findings with this status, of a command that ran with `-o json`.
    pub(crate) fn findings(&self, status: &str) -> Vec<Value> {
        let all = self.json()["findings"].as_array().unwrap().clone();
        all.into_iter().filter(|finding| finding["status"] == status).collect()
    }

    pub(crate) fn ids(&self, status: &str) -> Vec<String> {
        let id = |finding: &Value| finding["id"].as_str().unwrap().to_owned();
        self.findings(status).iter().map(id).collect()
    }

    pub(crate) fn shows(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}
