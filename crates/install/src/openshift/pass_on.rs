//! The installer's commands that slipway only passes on, such as `coreos print-stream-json`.

use slipway_finding::Finding;
use slipway_openshift::InstallerDir;
use slipway_state::ClusterDir;

use super::existing::session;
use crate::{Context, Failure, Stage};

/// Runs a command that writes a template into the directory.
pub async fn write_template(context: &Context, words: &[&str]) -> Result<(), Failure> {
    let session = session(context, InstallerDir::of(&context.dir)).await?;
    let _lock = context.dir.lock()?;
    let ended = session.run(words, None).await.and_then(|it| session.judge(words, it));
    // The template stays. Nothing else is kept of a cluster that has not been begun.
    session.installer_dir.roll_back()?;
    // For a mistyped command, the installer prints its help and succeeds.
    if ended?.stdout.contains("Usage:") {
        let summary = format!("the installer has no command `{}`", words.join(" "));
        let finding = Finding::fail("usage", summary).fix("Check the command's spelling.");
        return Err(Failure::new(Stage::Usage, finding));
    }
    Ok(())
}

/// Runs a command that only prints, outside the directory, and returns its standard output.
pub async fn print(context: &Context, words: &[&str]) -> Result<String, Failure> {
    let mut session = session(context, InstallerDir::of(&context.dir)).await?;
    let scratch =
        tempfile::tempdir().map_err(slipway_state::Error::io("write to", &std::env::temp_dir()))?;
    let _cleanup = slipway_state::Cleanup::of(scratch.path());
    session.installer_dir = InstallerDir::of(&ClusterDir::at(scratch.path())?);
    Ok(session.judge(words, session.run(words, None).await?)?.stdout)
}
