//! `create cluster`: observe, plan, apply, verify. Running it again goes on from whatever exists.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use slipway_finding::{Finding, listed};
use slipway_plan::Node;

use crate::agents::{Agents, each};
use crate::cloud::outdated::{Gateway, refuse_outdated};
use crate::cloud::provision::Provisioner;
use crate::converge::{converge, observe_and_plan, present_nodes};
use crate::diagnosis::Attempt;
use crate::hosts::inputs;
use crate::installed::connect;
use crate::prepare::{Prepared, prepare, prepare_locked};
use crate::proof::Networking;
use crate::watch::Watch;
use crate::{Context, Failure, Stage};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    pub name: String,
    pub version: String,
    pub nodes: Vec<String>,
    pub api: String,
    pub kubeconfig: PathBuf,
    /// False when the pod network is the user's own, or a node had no room for the probe.
    pub networking_proven: bool,
}

#[derive(Debug, Serialize)]
pub struct PlannedStep {
    /// `None` for a step of the whole cluster.
    pub node: Option<String>,
    pub action: String,
}

pub async fn create_cluster(context: &Context, timeout: Duration) -> Result<Created, Failure> {
    let attempt = Attempt::begin(context)?;
    let (mut prepared, _lock) = prepare_locked(context).await?;
    let provisioner = prepared.provisioner.take();
    let outcome = install(context, prepared, provisioner.as_ref(), timeout).await;
    let outcome = attempt.conclude(context, outcome).await;
    if let Some(provisioner) = provisioner {
        provisioner.cloud.close().await;
    }
    outcome
}

async fn install(
    context: &Context,
    mut prepared: Prepared,
    provisioner: Option<&Provisioner>,
    timeout: Duration,
) -> Result<Created, Failure> {
    let Context { dir, events, .. } = context;
    if let Some(provisioner) = provisioner {
        refuse_outdated(context, &provisioner.cloud, Gateway::Allowed(timeout)).await?;
    }
    prepared.record(context).await?;
    inputs::spare_unknown_add_ons(context, &mut prepared.wanted.manifests)?;
    if dir.manifests().is_dir() {
        prepared.wanted.manifests.write(dir)?;
    }
    if let Some(provisioner) = provisioner {
        let (hosts, listed) =
            provisioner.provision(context, &mut prepared.wanted.cluster, timeout).await?;
        prepared.take_hosts(context, hosts, &listed).await?;
    }
    let Prepared { wanted, mut platform, mut state, .. } = prepared;
    events.phase("machines", format!("Preparing {} machines", wanted.cluster.nodes.len()));
    platform.supply(&dir.release(), events).await?;

    let platform = platform.as_ref();
    let (api, client) = connect(platform, &state, &wanted.keys, timeout).await?;
    let present = present_nodes(platform, &wanted.cluster.nodes);
    let watch =
        Watch::new(Agents(platform), &present, context, timeout).with_pod_clues_from(&client);
    let networking = converge(&watch, &client, &wanted, &mut state).await?;

    if let Some(provisioner) = provisioner {
        watch.over(Stage::Incomplete, provisioner.until_served(&watch)).await?;
    }
    let left_out = |it: Finding| Finding {
        summary: format!("the cluster works, but without {}", it.summary),
        ..it
    };
    Failure::if_any(Stage::Infrastructure, platform.absent().into_iter().map(left_out).collect())?;
    if let Some(provisioner) = provisioner {
        provisioner.cloud.destroy_gateway().await?;
    }
    Ok(Created {
        name: state.identity.name,
        version: state.release.version,
        nodes: state.nodes.into_iter().map(|node| node.name).collect(),
        api,
        kubeconfig: dir.kubeconfig(),
        networking_proven: networking == Networking::Proven,
    })
}

/// What `create cluster` would do to each node. Changes nothing but the cache.
pub async fn plan_cluster(context: &Context) -> Result<Vec<PlannedStep>, Failure> {
    let mut prepared = prepare(context).await?;
    if let Some(provisioner) = prepared.provisioner.take() {
        let built = provisioner.dry_run(context, &prepared.wanted.cluster).await;
        let new = built.iter().flat_map(|it| &it.created).map(|(name, what)| PlannedStep {
            node: provisioner.cloud.node_of(name).map(Into::into),
            action: format!("create {name}: {}", what.trim_end()),
        });
        let new: Vec<_> = new.collect();
        provisioner.cloud.close().await;
        let built = built?;
        let known = prepared.state.nodes.into_iter().map(|Node { name, .. }| {
            let action = if built.gone.contains(&name) {
                "leave it out, since its machine is gone"
            } else {
                "configure it if need be"
            };
            PlannedStep { node: Some(name), action: action.to_owned() }
        });
        return Ok(new.into_iter().chain(known).collect());
    }
    let Prepared { wanted, platform, state, .. } = &prepared;
    let (platform, nodes) = (platform.as_ref(), &wanted.cluster.nodes);
    let present = present_nodes(platform, nodes);
    let (mut steps, mut unknowable) = (Vec::new(), false);
    for node in nodes.iter().filter(|node| !platform.is_up(&node.name)) {
        let action = if !present.contains(node) {
            "leave it out, since it does not answer".to_owned()
        } else if prepared.already_has(node) {
            unknowable = true;
            "start the machine, then configure it if need be".to_owned()
        } else {
            format!("create the machine at {}, with pods in {}", node.address, node.pod_subnet)
        };
        steps.push(PlannedStep { node: Some(node.name.clone()), action });
    }
    let (release, digest) = (context.dir.release(), &state.release.digest);
    let installed = nodes.iter().filter(|node| prepared.already_has(node));
    let repairs = each(installed, async |Node { name, .. }| {
        let damaged = platform.damaged_files(name, &release, digest).await;
        let action = format!("put back the release's {}", listed(&damaged));
        (!damaged.is_empty()).then(|| PlannedStep { node: Some(name.clone()), action })
    });
    steps.extend(repairs.await.into_iter().flatten());
    // What a stopped machine holds cannot be seen, and the other nodes' steps depend on it.
    if !unknowable {
        // A cluster that does not exist yet has no API to ask.
        let client =
            connect(platform, state, &wanted.keys, Duration::ZERO).await.ok().map(|it| it.1);
        let plan = observe_and_plan(context, platform, client.as_ref(), wanted, state).await?;
        let planned = plan.control_plane.into_iter().chain(plan.workers);
        steps.extend(planned.map(|(node, step, _)| PlannedStep {
            node: Some(node.name),
            action: step.to_string(),
        }));
    }
    Ok(steps)
}
