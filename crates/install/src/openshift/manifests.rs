//! Getting the manifests that a user wrote beforehand into the cluster.
//!
//! The installer ignores `manifests/` until it has written `cluster-config.yaml` there, and it
//! discards `openshift/` beside a new config. So it generates its own manifests first, and the
//! user's are then laid over them.

use slipway_finding::{Finding, listed};
use slipway_openshift::{Ended, MANIFESTS_MARKER};

use super::session::Session;
use crate::{Context, Failure};

pub(super) const WORDS: [&str; 2] = ["create", "manifests"];

/// Runs `create manifests`. Each of the user's files in `own` wins over a generated one of its name.
pub(super) async fn generate_around(
    context: &Context,
    session: &Session<'_>,
    own: &[String],
) -> Result<Ended, Failure> {
    let ended = session.judge(&WORDS, session.run(&WORDS, None).await?)?;
    let mut replaced = session.workshop.consumed()?;
    replaced.retain(|name| own.contains(name));
    // A whole generated set holds an earlier cluster's identity and certificates.
    if !own.iter().any(|name| name == MANIFESTS_MARKER) {
        session.workshop.give_back(&replaced)?;
    } else if !replaced.is_empty() {
        let summary = format!(
            "the directory held an earlier cluster's manifests, so the installer replaced {}",
            listed(&replaced)
        );
        let fix = "Repeat your edits to them before the next stage. The earlier versions are in .slipway/originals/.";
        context.events.finding(Finding::warn("installer.warning", summary).fix(fix));
    }
    Ok(ended)
}
