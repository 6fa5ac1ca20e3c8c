//! What `create cluster` would refuse in a Kubernetes cluster's directory. It needs no network.

use slipway_config::{Document, Target};
use slipway_finding::Finding;
use slipway_platform::cloud::Cloud;
use slipway_platform::local::Local;
use slipway_state::{ClusterDir, Error};

use crate::manifests::Manifests;
use crate::state::State;
use crate::{Failure, Stage};

/// A failure for each value that the config has changed and the cluster cannot.
pub(super) fn changed_fields(
    dir: &ClusterDir,
    document: &Document,
    state: &State,
) -> Result<Vec<Finding>, Failure> {
    let Some(config) = document.for_kubernetes().config else { return Ok(Vec::new()) };
    let conflicts = state.conflicts(&config);
    if conflicts.is_empty() {
        Cloud::refuse_changes(dir, &document.intent(Target::Kubernetes))?;
    }
    Ok(conflicts)
}

/// A failure for each file in `manifests/` that cannot be read as Kubernetes objects.
pub(super) fn invalid_manifests(dir: &ClusterDir) -> Vec<Finding> {
    match Manifests::read(dir) {
        Ok(_) => Vec::new(),
        Err(Failure { finding, others, .. }) => [vec![*finding], others].concat(),
    }
}

/// Checks a directory that has no state. Another tool's files may be all that can destroy its cluster.
pub(super) fn refuse_foreign_files(dir: &ClusterDir) -> Result<(), Failure> {
    if Local::has_remains(dir) {
        let summary = format!("{} holds the remains of a deleted cluster", dir.root().display());
        let finding = Finding::fail("node.leftover-state", summary);
        return Err(Failure::new(
            Stage::Check,
            finding.fix("Run `slipway destroy cluster` on it first."),
        ));
    }
    match [dir.metadata(), dir.kubeconfig()].into_iter().find(|it| it.symlink_metadata().is_ok()) {
        Some(path) => Err(Error::Foreign { path }.into()),
        None => Ok(dir.refuse_foreign_private()?),
    }
}
