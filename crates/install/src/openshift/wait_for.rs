//! `wait-for`, with an OpenShift release.

use std::time::Duration;

use slipway_finding::{Finding, Status};
use slipway_openshift::InstallerDir;
use tokio::time::Instant;

use super::existing::session;
use crate::diagnosis::Attempt;
use crate::{Context, Failure, Milestone, Stage};

/// Which `wait-for` of `openshift-install` runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    Installer,
    AgentInstaller,
}

/// Returns the console's address, if the installer has named it.
pub async fn wait(
    context: &Context,
    milestone: Milestone,
    waiter: Waiter,
    timeout: Option<Duration>,
) -> Result<Option<String>, Failure> {
    let installer_dir = InstallerDir::of(&context.dir);
    if !installer_dir.is_in_use() && !context.dir.kubeconfig().exists() {
        let finding = Finding::fail(
            "cluster.not-found",
            format!("{} holds no cluster", context.dir.root().display()),
        );
        return Err(Failure::new(
            Stage::Other,
            finding.fix("Run `slipway create` there first, or choose another --dir."),
        ));
    }
    // Machines that booted in time have renewed their certificates, so this only warns.
    if milestone == Milestone::Bootstrap {
        let stale =
            crate::preflight::certificates(&context.dir).into_iter().filter(Finding::is_failure);
        stale.for_each(|finding| {
            context.events.finding(Finding { status: Status::Warn, ..finding })
        });
    }
    let group = (waiter == Waiter::AgentInstaller).then_some("agent");
    let words: Vec<_> = group.into_iter().chain(milestone.words()).collect();
    let (attempt, session) = (Attempt::begin(context)?, session(context, installer_dir).await?);
    let ended = session.wait(&words, timeout.map(|it| Instant::now() + it)).await;
    Ok(attempt.conclude(context, ended).await?.console)
}
