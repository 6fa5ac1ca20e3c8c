//! What is done to a cloud's cluster after its install.

use std::time::Duration;

use slipway_config::{Document, FILE_NAME, Intent, Site, Target};
use slipway_finding::{Finding, Status};
use slipway_platform::Platform;
use slipway_platform::cloud::{Cloud, Destroyed};
use slipway_platform::hosts::Hosts;

use super::await_logins;
use crate::checks::judge;
use crate::hosts::memory::refuse_outdated_nodes;
use crate::state::State;
use crate::{Context, Failure, Stage};

const BOOT_LIMIT: Duration = Duration::from_secs(600);

/// Of the directory's config, if it has one that can be read.
fn intent(context: &Context) -> Option<Intent> {
    Some(Document::read(&context.dir.root().join(FILE_NAME)).ok()?.intent(Target::Kubernetes))
}

pub(crate) async fn recorded(context: &Context) -> Result<Option<Cloud>, Failure> {
    Ok(Cloud::recorded(&context.dir, intent(context).as_ref(), &context.events).await?)
}

/// The directory's infrastructure, for a person.
pub fn cloud_of(context: &Context) -> Result<Option<String>, Failure> {
    Ok(Cloud::described(&context.dir)?)
}

/// Returns whether there was one.
pub async fn destroy_bootstrap(context: &Context) -> Result<bool, Failure> {
    let _lock = context.dir.root().exists().then(|| context.dir.lock()).transpose()?;
    let Some(cloud) = recorded(context).await? else { return Ok(false) };
    let outcome = cloud.destroy_gateway().await;
    cloud.close().await;
    Ok(outcome?)
}

/// Deletes a machine that never became a node. Returns whether `name` was one.
pub(crate) async fn destroy_spare(context: &Context, name: &str) -> Result<bool, Failure> {
    let is_spare = |state: &State| {
        Cloud::is_in(&context.dir) && state.nodes.iter().all(|node| node.name != name)
    };
    let Some(state) = State::read(&context.dir)?.filter(is_spare) else { return Ok(false) };
    let mut hosts = Hosts::recorded(&context.dir, &context.ssh)?;
    if let Some(hosts) = &mut hosts {
        hosts.connect().await;
        refuse_outdated_nodes(context, hosts, &state).await?;
        // Only a master can tell whether another copy of the directory has made this machine a node.
        let reasons: Option<Vec<_>> =
            state.etcd_members.iter().map(|it| hosts.why_down(it)).collect();
        let unasked = reasons.into_iter().flatten().next().map(|it| Finding {
            summary: format!("no master can confirm that {name} is not a node: {}", it.summary),
            ..it
        });
        judge(context, Vec::from_iter(unasked))?;
    }
    let Some(cloud) = recorded(context).await? else { return Ok(false) };
    let outcome = cloud.destroy_machine(name).await;
    cloud.close().await;
    let existed = outcome?;
    hosts.iter_mut().filter(|_| existed).try_for_each(|it| it.forget(name))?;
    Ok(existed)
}

/// Without the cluster's directory its API cannot be asked, so no reclaim policy is known.
pub async fn destroy_by_id(
    context: &Context,
    infra_id: &str,
    limit: Duration,
) -> Result<Destroyed, Failure> {
    match State::read(&context.dir) {
        Err(newer @ slipway_state::Error::Newer { .. }) => return Err(newer.into()),
        Ok(Some(state)) if state.identity.infra_id == infra_id => {
            return crate::destroy_cluster(context, limit).await;
        }
        _ => {}
    }
    let intent = intent(context).filter(|it| matches!(it.site, Site::Aws(_) | Site::VSphere(..)));
    context.events.phase("destroy", format!("Destroying {infra_id}"));
    let cloud = Cloud::by_id(&context.dir, infra_id, intent.as_ref(), &context.events).await?;
    let outcome = cloud.destroy(limit, async { None }).await;
    cloud.close().await;
    Ok(outcome?)
}

/// For `work` that needs the nodes: their bootstrap machine is brought back for as long as it takes.
pub async fn with_way_in<T>(
    context: &Context,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let is_hidden = Hosts::recorded(&context.dir, &context.ssh)
        .is_ok_and(|it| it.is_some_and(|it| it.lacks_gateway()));
    // A run that has the lock is about to bring it back itself.
    if !is_hidden && !Cloud::has_stray_gateway(&context.dir) || context.dir.is_locked() {
        return work.await;
    }
    let Some(cloud) = recorded(context).await? else { return work.await };
    let outcome = async {
        {
            let _lock = context.dir.lock()?;
            context.events.phase("boot", "Bringing the bootstrap machine back, to reach the nodes");
            await_logins(context, &cloud, &mut cloud.raise_gateway().await?, BOOT_LIMIT).await?;
        }
        work.await
    };
    let outcome = outcome.await;
    let removal = async {
        let _lock = context.dir.lock()?;
        cloud
            .destroy_gateway()
            .await
            .map_err(|error| Failure::new(Stage::Infrastructure, error.finding()))
    };
    if let Err(failure) = removal.await {
        let finding = Finding { status: Status::Warn, ..*failure.finding };
        context.events.finding(
            finding.fix("The bootstrap machine still runs. Run `slipway destroy bootstrap`."),
        );
    }
    outcome
}
