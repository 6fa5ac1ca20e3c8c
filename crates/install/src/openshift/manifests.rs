//! Getting the manifests that a user wrote beforehand into the cluster.
//!
//! The installer ignores `manifests/` until it has written `cluster-config.yaml` there, and it
//! discards `openshift/` beside a new config. So it generates its own manifests first, and the
//! user's are then laid over them.

use slipway_finding::{Finding, listed, printable};
use slipway_openshift::{Ended, InstallerDir, MANIFESTS_MARKER};

use super::session::Session;
use crate::{Context, Failure, Stage};

pub(super) const WORDS: [&str; 2] = ["create", "manifests"];

/// The installer ignores subfolders without a word, whereas slipway's own engine reads them.
pub(super) fn warn_of_subfolders(context: &Context, dir: &InstallerDir) -> Result<(), Failure> {
    let ignored = dir.manifests_in_subfolders()?;
    if !ignored.is_empty() {
        let summary = format!(
            "OpenShift's installer reads no subfolders, so the cluster will lack {}",
            listed(ignored)
        );
        let fix = "Move each file that you want installed directly into openshift/.";
        context.events.finding(Finding::warn("installer.warning", printable(&summary)).fix(fix));
    }
    Ok(())
}

/// Runs `create manifests`. Each of the user's files in `own` wins over a generated one of its name.
pub(super) async fn generate_around(
    context: &Context,
    session: &Session<'_>,
    own: &[String],
    is_last_stage: bool,
) -> Result<Ended, Failure> {
    let is_earlier_set = own.iter().any(|name| name == MANIFESTS_MARKER);
    // The installer takes any file that it finds in `openshift/` for its whole set, and then generates none.
    let withheld = if is_earlier_set { &[] } else { own };
    let ended = session.judge(&WORDS, session.run_without(withheld, &WORDS, None).await?)?;
    let mut replaced = session.installer_dir.consumed()?;
    replaced.retain(|name| own.contains(name));
    if !is_earlier_set {
        session.installer_dir.give_back(&replaced)?;
        return Ok(ended);
    }
    // A whole generated set holds an earlier cluster's identity and certificates, so the new files
    // win. The old ones may hold the user's edits too, and no cluster may be built without those.
    let names = listed(&replaced);
    if !replaced.is_empty() && !is_last_stage {
        let summary = format!(
            "the directory holds an earlier cluster's manifests, and any edits to these would be lost: {names}"
        );
        let fix =
            "Run `slipway create manifests`, repeat your edits, and then run this command again.";
        return Err(Failure::new(Stage::Other, Finding::fail("state.foreign", summary).fix(fix)));
    }
    if let Some(folder) = session.installer_dir.retire_manifests(own, &replaced)? {
        let summary = format!(
            "the directory held an earlier cluster's manifests, so the installer replaced {names}"
        );
        let fix = format!(
            "Repeat your edits to them before the next stage. The earlier versions are in {}.",
            folder.display()
        );
        context.events.finding(Finding::warn("installer.warning", summary).fix(fix));
    }
    Ok(ended)
}
