//! `destroy cluster`, as far as hosts go. It can be cut short and run again.

use futures_util::{StreamExt, stream};
use slipway_finding::{Finding, Status};
use slipway_platform::Platform;
use slipway_platform::hosts::Hosts;

use crate::agents::AT_ONCE;
use crate::state::{State, read_keys};
use crate::{Context, Failure, Stage};

/// The names of the hosts that the directory's cluster is on.
pub fn hosts_of(context: &Context) -> Result<Vec<String>, Failure> {
    let hosts = Hosts::recorded(&context.dir, &context.ssh)?;
    Ok(hosts.iter().flat_map(|it| it.parts().map(|(name, _)| name.to_owned())).collect())
}

/// The directory keeps the hosts that could not be cleaned, so that the next run tries those.
pub(crate) async fn remove_all(context: &Context) -> Result<(), Failure> {
    let Some(mut hosts) = Hosts::recorded(&context.dir, &context.ssh)? else { return Ok(()) };
    let names = hosts_of(context)?;
    if names.is_empty() {
        return Ok(());
    }
    let authority = read_keys(&context.dir)?.cluster_id();
    hosts.connect().await;
    let mut release = context.dir.release();
    if let Ok(Some(state)) = State::read(&context.dir) {
        super::directory_copy::refuse_outdated_nodes(context, &hosts, &state).await?;
        release = state.release.tree(&context.dir);
    }
    let outcomes = names.iter().map(async |name| {
        (name, hosts.remove_node(name, &authority, &release, &context.events).await)
    });
    let outcomes: Vec<_> = stream::iter(outcomes).buffered(AT_ONCE).collect().await;
    let mut failures = Vec::new();
    for (name, outcome) in outcomes {
        match outcome {
            Err(finding) if !context.skips(&finding.id) => {
                let fix = format!(
                    "{} Then run this again, or leave that host as it is with --skip-check {}.",
                    finding.fix.as_deref().unwrap_or_default(),
                    finding.id
                );
                failures.push(finding.fix(fix));
                continue;
            }
            Err(finding) => context.events.finding(left_behind(finding, name)),
            Ok(()) => {}
        }
        hosts.forget(name)?;
    }
    Failure::if_any(Stage::Infrastructure, failures)
}

pub(crate) fn left_behind(finding: Finding, name: &str) -> Finding {
    Finding { status: Status::Warn, ..finding }.fix(format!(
        "{name} still has the cluster's files and keys. Wipe it before it is used again."
    ))
}

pub(crate) fn keys_on_lost_disk(master: &str) -> Finding {
    let summary = format!("the disk of {master} still holds all of the cluster's keys");
    Finding::warn("pki.keys-exposed", summary)
        .subject(master)
        .fix("Unless you know that the disk is wiped or destroyed, run `slipway rotate all`.")
}
