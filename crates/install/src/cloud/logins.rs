//! Waiting for a cloud's machines to take a login.

use std::time::Duration;

use slipway_finding::{Finding, Id};
use slipway_plan::Role;
use slipway_platform::cloud::{Built, Cloud, HostKeys};

use crate::{Context, Failure, Stage, diagnosis};

/// A user trusts the first key that a new machine shows by skipping the check for a published one.
pub(super) fn trusted_host_keys(context: &Context) -> HostKeys {
    if context.skips(Id::HostKeyUnverified) { HostKeys::FirstSeen } else { HostKeys::Published }
}

/// Returns the workers that stayed silent, without which the install goes on. Any other machine ends it.
pub(crate) async fn await_logins(
    context: &Context,
    cloud: &Cloud,
    built: &mut Built,
    limit: Duration,
) -> Result<Vec<(String, Finding)>, Failure> {
    let silent = cloud.await_logins(built, &context.ssh, limit, trusted_host_keys(context)).await?;
    let files: Vec<_> = silent.iter().flat_map(|it| it.files.clone()).collect();
    let mut findings: Vec<_> = silent.into_iter().map(|it| it.finding).collect();
    let bundle = diagnosis::of_consoles(context, &files, &mut findings);
    let is_bearable = |it: &Finding| {
        !it.is(Id::HostKeyChanged)
            && !it.is(Id::HostKeyUnverified)
            && built
                .machines
                .iter()
                .any(|own| own.role == Role::Worker && it.subject.as_ref() == Some(&own.name))
    };
    if findings.iter().all(is_bearable) {
        return Ok(findings
            .into_iter()
            .map(|it| (it.subject.clone().unwrap_or_default(), it))
            .collect());
    }
    findings.sort_by_key(is_bearable);
    let stage =
        if findings[0].is(Id::HostKeyUnverified) { Stage::Check } else { Stage::Infrastructure };
    Err(Failure { bundle, ..Failure::of_all(stage, findings) })
}
