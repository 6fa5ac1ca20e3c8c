//! The one loop that changes a cluster: observe, plan, apply, prove.
//!
//! A command says what it wants, and this brings the nodes there from whatever state they are in. So
//! a run that is killed at any moment is finished by running it again.

mod api;
mod apply;
mod credentials;
#[cfg(test)]
mod disaster_tests;
pub(crate) mod etcd;
#[cfg(test)]
mod fake;
#[cfg(test)]
mod lab;
mod maintenance;
mod observe;
mod restore;
pub(crate) mod rollout;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod upgrade_tests;
mod wanted;

use slipway_finding::Finding;
use slipway_plan::{Keys, Node, Role};
use slipway_platform::Platform;

pub(crate) use self::api::KubernetesApi;
use self::credentials::KeyWork;
pub(crate) use self::maintenance::{alarm_finding, statuses};
pub(crate) use self::observe::{facts_of, observe_and_plan};
pub(crate) use self::restore::no_data;
pub(crate) use self::wanted::{Wanted, present_nodes};
use crate::agents::Agents;
use crate::hosts::directory_copy;
use crate::proof::Networking;
use crate::recorded_restore::RestoreStage;
use crate::state::{State, write_keys};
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
    let was_installed = !state.etcd_members.is_empty();
    if state.unfinished_restore().is_some() {
        restore::restore_etcd(watch, api, wanted, state).await?;
    } else if was_installed {
        maintenance::before_changes(watch, api, wanted, state).await?;
        rollout::roll_out(watch, api, wanted, state).await?;
    }
    let (plan, _) = observe_and_plan(context, platform, Some(api), wanted, state).await?;
    let is_restore = state.unfinished_restore().is_some();
    match is_restore {
        // The file's first server may be a master that the restore has taken out.
        true => kubeconfig::reissue(context, state, &wanted.keys, platform)?,
        false => kubeconfig::refresh(context, state, &wanted.keys, platform)?,
    }

    if let Some(stage) = wanted.keys.rotation_stage() {
        context.events.phase("rotate", credentials::describe(stage));
    } else if state.unfinished_upgrade().is_none() && !is_restore {
        context.events.phase("bootstrap", "Starting the control plane");
    }
    let space = maintenance::Space::new(watch, api);
    let bootstrap = async {
        let nodes = async {
            apply::apply(watch, &plan, state).await?;
            if was_installed {
                space.require().await?;
            }
            Ok(())
        };
        let add_ons = wanted.manifests.add_ons(plan.has_network_controller);
        tokio::try_join!(nodes, api.apply_add_ons(watch, &add_ons))?;
        api.until_ready(watch).await
    };
    space.over(Stage::Bootstrap, bootstrap).await?;
    directory_copy::share(context, watch.agents, state).await?;

    context.events.phase("verify", "Waiting for nodes, DNS and the pod network");
    let proof = async {
        api.follow_keys(watch, &wanted.keys, &KeyWork::due(&wanted.keys, is_restore)).await;
        api.apply_and_prove(watch, wanted, plan.has_network_controller).await
    };
    space.over(Stage::Incomplete, proof).await
}

/// Whether the loop has to run again.
#[derive(PartialEq)]
pub(crate) enum Next {
    Again,
    Done,
}

/// Takes a restore or a rotation to its next stage, once the loop has proven the cluster at this one.
pub(crate) async fn advance(
    watch: &Watch<'_>,
    keys: &mut Keys,
    state: &mut State,
) -> Result<Next, Failure> {
    let next = if keys.reads_earlier_secrets() {
        keys.stop_reading_earlier_secrets();
        save_keys(watch.context, keys, state)?;
        Next::Again
    } else if state.unfinished_restore().is_some() {
        state.advance_restore(RestoreStage::Finished);
        if keys.rotation_stage().is_some() { Next::Again } else { Next::Done }
    } else if keys.rotation_stage().is_some() {
        keys.advance_rotation();
        save_keys(watch.context, keys, state)?;
        if keys.rotation_stage().is_some() { Next::Again } else { Next::Done }
    } else {
        return Ok(Next::Done);
    };
    record(watch, state).await.map_err(Failure::at(Stage::Other))?;
    Ok(next)
}

/// The keys come first, so that after a kill the directory is never behind its own change.
pub(crate) fn save_keys(context: &Context, keys: &Keys, state: &mut State) -> Result<(), Failure> {
    write_keys(&context.dir, keys)?;
    state.note_new_keys();
    state.write(&context.dir)
}

/// The masters are told too, since a copy of the directory that lacks the change must be refused.
async fn record(watch: &Watch<'_>, state: &State) -> Result<(), Finding> {
    let recorded = async {
        state.write(&watch.context.dir)?;
        directory_copy::share(watch.context, watch.agents, state).await
    };
    recorded.await.map_err(|failure| *failure.finding)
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
