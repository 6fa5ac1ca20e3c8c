//! The one loop that changes a cluster: observe, plan, apply, prove.
//!
//! A command says what it wants, and this brings the nodes there from whatever state they are in. So
//! a run that is killed at any moment is finished by running it again.

mod api;
mod apply;
pub(crate) mod etcd;
#[cfg(test)]
mod fake;
#[cfg(test)]
mod lab;
mod observe;
pub(crate) mod rollout;
mod snapshot;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod upgrade_tests;
mod wanted;

use crate::agents::Agents;
use slipway_plan::{Node, Role};
use slipway_platform::Platform;

pub(crate) use self::api::KubernetesApi;
pub(crate) use self::observe::{facts_of, observe_and_plan};
pub(crate) use self::wanted::{Wanted, present_nodes};
use crate::hosts::directory_copy;
use crate::proof::Networking;
use crate::state::State;
use crate::watch::{Watch, down};
use crate::{Context, Failure, Stage, kubeconfig};

/// `watch` holds the machines and the deadline. `state` is written to the directory as it changes.
pub(crate) async fn converge(
    watch: &Watch<'_>,
    api: &impl KubernetesApi,
    wanted: &Wanted,
    state: &mut State,
) -> Result<Networking, Failure> {
    let (context, platform) = (watch.context, watch.agents.0);
    refuse_without_masters(platform, &wanted.cluster.nodes)?;
    if !state.etcd_members.is_empty() {
        // Other copies of the directory are outdated from the first change on, even if this run fails.
        directory_copy::share(context, watch.agents, state).await?;
    }
    rollout::roll_out(watch, api, wanted, state).await?;
    let plan = observe_and_plan(context, platform, Some(api), wanted, state).await?;
    kubeconfig::refresh(context, state, &wanted.keys, platform)?;

    if state.unfinished_upgrade().is_none() {
        context.events.phase("bootstrap", "Starting the control plane");
    }
    let bootstrap = async {
        tokio::try_join!(
            apply::apply(watch, &plan, state),
            api.apply_add_ons(watch, &wanted.manifests)
        )?;
        api.until_ready(watch).await
    };
    watch.over(Stage::Bootstrap, bootstrap).await?;
    directory_copy::share(context, watch.agents, state).await?;

    context.events.phase("verify", "Waiting for nodes, DNS and the pod network");
    watch.over(Stage::Incomplete, api.apply_and_prove(watch, wanted)).await
}

/// Call this last, once every node has had its turn: a run that is killed before it is made again.
pub(crate) async fn finish_upgrade(
    context: &Context,
    platform: &dyn Platform,
    state: &mut State,
) -> Result<(), Failure> {
    if state.unfinished_upgrade().is_none() {
        return Ok(());
    }
    state.change_upgrade(|upgrade| upgrade.is_finished = true);
    state.write(&context.dir)?;
    directory_copy::share(context, Agents(platform), state).await
}

/// A master that cannot be observed would be planned for as empty, and lose its place in etcd.
fn refuse_without_masters(platform: &dyn Platform, nodes: &[Node]) -> Result<(), Failure> {
    let masters = nodes.iter().filter(|node| node.role == Role::Master);
    let failures = masters.filter_map(|node| down(platform, &node.name));
    Failure::if_any(Stage::Infrastructure, failures.collect())
}
