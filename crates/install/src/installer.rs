//! An `openshift-install` that the user already has.

use std::path::{Path, PathBuf};
use std::time::Duration;

use slipway_finding::Finding;
use slipway_system::process::{Error, Input, short_output};

use crate::{Failure, Stage};

const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) fn on_path() -> Option<PathBuf> {
    which::which("openshift-install").ok()
}

/// A bare name means the file in this folder if there is one, and else the one on `PATH`.
pub(crate) fn locate(program: &Path) -> PathBuf {
    let found =
        Some(program.to_owned()).filter(|it| it.exists()).or_else(|| which::which(program).ok());
    found.and_then(|it| std::path::absolute(it).ok()).unwrap_or_else(|| program.to_owned())
}

/// Returns the installer's version and the image that it installs, as its `version` command prints them.
pub(crate) async fn pinned_release(program: &Path) -> Result<(String, String), Failure> {
    let unusable = |problem: String| {
        let finding =
            Finding::fail("release.installer-unusable", format!("{} {problem}", program.display()));
        Failure::new(
            Stage::Usage,
            finding.fix("Give an openshift-install that runs on this machine, or pass --release."),
        )
    };
    let mut command = tokio::process::Command::new(locate(program));
    let output = short_output(command.arg("version"), Input::Empty, DEADLINE).await;
    let output = output.map_err(|error| match error {
        Error::TimedOut(_) => {
            unusable(format!("did not print its version in {} s", DEADLINE.as_secs()))
        }
        _ => unusable(format!("cannot be run: {error}")),
    })?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let image = printed.lines().find_map(|line| line.strip_prefix("release image "));
    let image =
        image.ok_or_else(|| unusable("names no release image in its `version`".to_owned()))?;
    let version = printed.lines().next().and_then(|line| line.split_whitespace().last());
    Ok((version.unwrap_or_default().to_owned(), image.trim().to_owned()))
}
