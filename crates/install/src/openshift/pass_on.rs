//! The installer's commands that slipway only passes on, such as `coreos print-stream-json`.

use slipway_finding::Finding;
use slipway_openshift::InstallerDir;
use slipway_state::ClusterDir;

use super::existing::session;
use crate::{Context, Failure, Stage};

/// A command that only prints, or writes a template. Returns its standard output.
pub async fn pass_on(context: &Context, words: &[&str], writes: bool) -> Result<String, Failure> {
    let mut session = session(context, InstallerDir::of(&context.dir)).await?;
    if writes {
        let _lock = context.dir.lock()?;
        let ended = session.run(words, None).await.and_then(|it| session.judge(words, it));
        // The template stays. Nothing else is kept of a cluster that has not been begun.
        session.installer_dir.roll_back()?;
        let printed = ended?.stdout;
        // For a mistyped command, the installer prints its help and succeeds.
        if printed.contains("Usage:") {
            let summary = format!("the installer has no command `{}`", words.join(" "));
            let finding = Finding::fail("usage", summary).fix("Check the command's spelling.");
            return Err(Failure::new(Stage::Usage, finding));
        }
        return Ok(printed);
    }
    // Asking a question must leave nothing in the directory.
    let scratch =
        tempfile::tempdir().map_err(slipway_state::Error::io("write to", &std::env::temp_dir()))?;
    let _cleanup = slipway_state::Cleanup::of(scratch.path());
    session.installer_dir = InstallerDir::of(&ClusterDir::at(scratch.path())?);
    Ok(session.judge(words, session.run(words, None).await?)?.stdout)
}
