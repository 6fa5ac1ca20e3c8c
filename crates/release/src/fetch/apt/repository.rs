//! Running apt on one suite, with all of its state in a folder of ours.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use slipway_finding::{printable, redact};
use slipway_system::process::{self, Input};
use tokio::process::Command;

use super::distribution::Suite;
use super::package::Package;

const QUERY_DEADLINE: Duration = Duration::from_secs(2 * 60);
const UPDATE_DEADLINE: Duration = Duration::from_secs(15 * 60);
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(60 * 60);

/// Read after the machine's settings. Its hooks would refresh the machine's own databases.
const SETTINGS: &str = r#"#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
Acquire::Retries "3";
Acquire::http::Timeout "30";
Acquire::https::Timeout "30";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
APT::Get::AllowUnauthenticated "false";
"#;

/// apt's words for content that is not what was signed.
const TAMPERED: [&str; 3] = ["Hash Sum mismatch", "File has unexpected size", "BADSIG"];

#[derive(Debug, Clone)]
pub(super) enum Problem {
    Unavailable(String),
    Unverified(String),
}

pub(super) struct Repository {
    pub(super) suite: String,
    architecture: String,
    state: PathBuf,
}

/// The machine's sources, as `URI RELEASE COMPONENT` lines.
pub(super) async fn configured_sources() -> Result<String, Problem> {
    let mut command = Command::new("apt-get");
    command.args(["indextargets", "--no-release-info", "--format"]);
    command.args(["$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages"]);
    let output = run(&mut command, QUERY_DEADLINE).await?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Problem::Unavailable(complaint(&output))),
    }
}

impl Repository {
    pub(super) async fn open(state: PathBuf, suite: &Suite) -> Result<Self, Problem> {
        let unwritable = |error| Problem::Unavailable(format!("cannot write apt's state: {error}"));
        let state = std::path::absolute(state).map_err(unwritable)?;
        prepare(&state, suite).map_err(unwritable)?;
        let repository =
            Self { suite: suite.name.clone(), architecture: suite.architecture.clone(), state };
        let update = run(repository.command("apt-get").arg("update"), UPDATE_DEADLINE).await?;
        // The exit status says little: it is 0 when no mirror answers, and not 0 when only a
        // vendor's repository fails. What counts is that the suite's main list has arrived.
        match repository.show(&["base-passwd".to_owned()]).await?.is_empty() {
            true => Err(Problem::Unavailable(complaint(&update))),
            false => Ok(repository),
        }
    }

    /// The version that apt would choose of each package that exists.
    pub(super) async fn show(&self, names: &[String]) -> Result<Vec<Package>, Problem> {
        let mut command = self.command("apt-cache");
        command.args(["show", "--no-all-versions", "--"]).args(names);
        let output = run(&mut command, QUERY_DEADLINE).await?;
        let mut packages = Package::parse_all(&String::from_utf8_lossy(&output.stdout));
        // apt takes a name that it does not know for a pattern.
        packages.retain(|package| names.contains(&package.name));
        Ok(packages)
    }

    pub(super) async fn download(&self, packages: &[&Package], into: &Path) -> Result<(), Problem> {
        let mut command = self.command("apt-get");
        command.current_dir(into).args(["download", "--"]);
        command.args(packages.iter().map(|p| format!("{}={}", p.name, p.version)));
        let output = run(&mut command, DOWNLOAD_DEADLINE).await?;
        if output.status.success() { Ok(()) } else { Err(Problem::Unavailable(complaint(&output))) }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["-q", "-c"]).arg(self.state.join("settings"));
        for (option, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "none"),
            ("Dir::Etc::Preferences", "empty"),
            ("Dir::Etc::PreferencesParts", "none"),
            ("Dir::State", ""),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::Status", "empty"),
            ("Dir::Cache", ""),
            ("Dir::Cache::PkgCache", "packages.bin"),
            ("Dir::Cache::SrcPkgCache", "sources.bin"),
        ] {
            let mut setting = std::ffi::OsString::from(format!("{option}="));
            setting.push(self.state.join(name));
            command.arg("-o").arg(setting);
        }
        command.args(["-o", &format!("APT::Architecture={}", self.architecture)]);
        command
    }
}

fn prepare(state: &Path, suite: &Suite) -> io::Result<()> {
    for folder in ["none", "lists/partial", "archives/partial"] {
        std::fs::create_dir_all(state.join(folder))?;
    }
    for (name, text) in [("sources.list", &*suite.sources), ("settings", SETTINGS), ("empty", "")] {
        // Private, since a mirror's address may hold a password.
        let mut file =
            File::options().write(true).create_new(true).mode(0o600).open(state.join(name))?;
        file.write_all(text.as_bytes())?;
    }
    Ok(())
}

async fn run(command: &mut Command, deadline: Duration) -> Result<Output, Problem> {
    let running = process::output(command.env("LC_ALL", "C"), Input::Empty, deadline);
    let output =
        running.await.map_err(|error| Problem::Unavailable(format!("cannot run apt: {error}")))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    match errors.lines().find(|line| TAMPERED.iter().any(|sign| line.contains(sign))) {
        Some(line) => Err(Problem::Unverified(safe_to_show(line))),
        None => Ok(output),
    }
}

/// apt's first error or warning, which names the cause; later ones only sum up.
fn complaint(output: &Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    let mut lines = errors.lines().filter(|line| !line.contains("performed unsandboxed"));
    let first = lines.find_map(|line| line.strip_prefix("E: ").or(line.strip_prefix("W: ")));
    safe_to_show(first.unwrap_or("apt found no packages"))
}

fn safe_to_show(line: &str) -> String {
    printable(&redact(line)).chars().take(500).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn run_saying(line: &str) -> Result<Output, Problem> {
        run(Command::new("sh").args(["-c", "echo \"$0\" >&2", line]), QUERY_DEADLINE).await
    }

    #[tokio::test]
    async fn altered_content_is_told_from_an_outage_and_no_password_is_shown() {
        let failed = "E: Failed to fetch http://me:hunter2@mirror.test/a.deb";
        let altered = run_saying(&format!("{failed}  Hash Sum mismatch")).await;
        assert!(matches!(altered, Err(Problem::Unverified(text)) if !text.contains("hunter2")));
        let outage = run_saying(&format!("{failed}  Could not connect")).await.unwrap();
        assert!(complaint(&outage).ends_with("[secret]@mirror.test/a.deb  Could not connect"));
    }

    #[tokio::test]
    async fn a_command_that_hangs_ends_at_its_deadline() {
        let outcome = run(Command::new("sleep").arg("60"), Duration::from_millis(20)).await;
        assert!(
            matches!(outcome, Err(Problem::Unavailable(text)) if text == "cannot run apt: timed out after 20ms")
        );
    }
}
