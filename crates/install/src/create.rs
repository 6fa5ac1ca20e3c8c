//! `create cluster`: observe, plan, apply, verify. Running it again goes on from whatever exists.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use slipway_finding::{Finding, listed};
use slipway_plan::Node;
use slipway_state::DirLock;

use crate::agents::{Agents, each};
use crate::apply::apply;
use crate::cloud::{self, Commission, Gateway};
use crate::diagnosis::Attempt;
use crate::hosts::{inputs, memory};
use crate::installed::connect;
use crate::observe::{is_absent, observe_and_plan};
use crate::prepare::{Prepared, prepare};
use crate::watch::{Stuck, Watch};
use crate::{Context, Failure, Stage, kubeconfig, proof};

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

/// A directory is created only once there is something to put in it.
async fn prepare_locked(context: &Context) -> Result<(Prepared, DirLock), Failure> {
    let lock = context.dir.root().exists().then(|| context.dir.lock()).transpose()?;
    let prepared = prepare(context).await?;
    match lock {
        Some(lock) => Ok((prepared, lock)),
        None => {
            // Another run may have made the directory meanwhile, so it is read again under the lock.
            let lock = context.dir.lock()?;
            let raced = context.dir.private().exists();
            Ok((if raced { prepare(context).await? } else { prepared }, lock))
        }
    }
}

pub async fn create_cluster(context: &Context, timeout: Duration) -> Result<Created, Failure> {
    let attempt = Attempt::begin(context)?;
    let (mut prepared, _lock) = prepare_locked(context).await?;
    let commission = prepared.commission.take();
    let outcome = install(context, prepared, commission.as_ref(), timeout).await;
    let outcome = attempt.conclude(context, outcome).await;
    if let Some(commission) = commission {
        commission.cloud.close().await;
    }
    outcome
}

async fn install(
    context: &Context,
    mut prepared: Prepared,
    commission: Option<&Commission>,
    timeout: Duration,
) -> Result<Created, Failure> {
    let Context { dir, events, .. } = context;
    if let Some(commission) = commission {
        cloud::refuse_outdated(context, &commission.cloud, Gateway::Allowed(timeout)).await?;
    }
    prepared.record(context).await?;
    inputs::spare_unknown_add_ons(context, &mut prepared.manifests)?;
    if dir.manifests().is_dir() {
        prepared.manifests.write(dir)?;
    }
    if let Some(commission) = commission {
        commission.deliver(context, &mut prepared, timeout).await?;
    }

    events.phase("machines", format!("Preparing {} machines", prepared.cluster.nodes.len()));
    prepared.platform.supply(&dir.release(), events).await?;
    if !prepared.state.etcd_members.is_empty() {
        // Other copies of the directory are outdated from the first change on, even if this run fails.
        memory::share(context, Agents(prepared.platform.as_ref()), &prepared.state).await?;
    }
    let plan = observe_and_plan(context, &prepared).await?;
    let Prepared { cluster, platform, state, keys, manifests, .. } = &mut prepared;
    let (api, client) = connect(platform.as_ref(), state, keys, timeout).await?;
    kubeconfig::refresh(context, state, keys, platform.as_ref())?;
    let present: Vec<_> =
        cluster.nodes.iter().filter(|it| !is_absent(platform.as_ref(), it)).cloned().collect();
    let watch = Watch::new(Agents(platform.as_ref()), &client, &present, context, timeout);

    events.phase("bootstrap", "Starting the control plane");
    let bootstrap = async {
        tokio::try_join!(
            apply(&watch, &plan, state, dir),
            manifests.apply_add_ons(&client, &watch.waits)
        )?;
        until_api_ready(&watch).await
    };
    watch.over(Stage::Bootstrap, bootstrap).await?;
    memory::share(context, watch.agents, state).await?;

    events.phase("verify", "Waiting for nodes, DNS and the pod network");
    let probe_image = (!state.has_own_cni()).then_some(cluster.images.probe.reference.as_str());
    let finish = async {
        let registered = async {
            proof::register_nodes(&watch, cluster).await;
            Ok(())
        };
        tokio::try_join!(
            registered,
            manifests.apply_users(&client, &watch.waits),
            proof::prove(&watch, probe_image)
        )
    };
    let (.., networking_proven) = watch.over(Stage::Incomplete, finish).await?;
    if let Some(commission) = commission {
        watch.over(Stage::Incomplete, commission.until_served(&watch)).await?;
    }
    let left_out = |it: Finding| Finding {
        summary: format!("the cluster works, but without {}", it.summary),
        ..it
    };
    Failure::if_any(Stage::Infrastructure, platform.absent().into_iter().map(left_out).collect())?;
    if let Some(commission) = commission {
        commission.cloud.destroy_gateway().await?;
    }

    Ok(Created {
        name: state.identity.name.clone(),
        version: state.release.version.clone(),
        nodes: cluster.nodes.iter().map(|node| node.name.clone()).collect(),
        api,
        kubeconfig: dir.kubeconfig(),
        networking_proven,
    })
}

pub(crate) async fn until_api_ready(watch: &Watch<'_>) -> Result<(), Finding> {
    let ready =
        || async { watch.client.ready().await.map_err(|error| Stuck::on("the API", &error)) };
    watch.waits.until(ready).await;
    Ok(())
}

/// What `create cluster` would do to each node. Changes nothing but the cache.
pub async fn plan_cluster(context: &Context) -> Result<Vec<PlannedStep>, Failure> {
    let mut prepared = prepare(context).await?;
    if let Some(commission) = prepared.commission.take() {
        let built = commission.dry_run(context, &prepared).await;
        let new = built.iter().flat_map(|it| &it.created).map(|(name, what)| PlannedStep {
            node: commission.cloud.node_of(name).map(Into::into),
            action: format!("create {name}: {}", what.trim_end()),
        });
        let new: Vec<_> = new.collect();
        commission.cloud.close().await;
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
    let (mut steps, mut unknowable) = (Vec::new(), false);
    for node in prepared.cluster.nodes.iter().filter(|node| !prepared.platform.is_up(&node.name)) {
        let action = if is_absent(prepared.platform.as_ref(), node) {
            "leave it out, since it does not answer".to_owned()
        } else if prepared.already_has(node) {
            unknowable = true;
            "start the machine, then configure it if need be".to_owned()
        } else {
            format!("create the machine at {}, with pods in {}", node.address, node.pod_subnet)
        };
        steps.push(PlannedStep { node: Some(node.name.clone()), action });
    }
    let (release, digest) = (context.dir.release(), &prepared.state.release.digest);
    let installed = prepared.cluster.nodes.iter().filter(|node| prepared.already_has(node));
    let repairs = each(installed, async |Node { name, .. }| {
        let damaged = prepared.platform.damaged_files(name, &release, digest).await;
        let action = format!("put back the release's {}", listed(&damaged));
        (!damaged.is_empty()).then(|| PlannedStep { node: Some(name.clone()), action })
    });
    steps.extend(repairs.await.into_iter().flatten());
    // What a stopped machine holds cannot be seen, and the other nodes' steps depend on it.
    if !unknowable {
        let plan = observe_and_plan(context, &prepared).await?;
        let planned = plan.control_plane.into_iter().chain(plan.workers);
        steps.extend(planned.map(|(node, step, _)| PlannedStep {
            node: Some(node.name),
            action: step.to_string(),
        }));
    }
    Ok(steps)
}

/// Returns the files written.
pub async fn create_manifests(context: &Context) -> Result<Vec<PathBuf>, Failure> {
    let (prepared, _lock) = prepare_locked(context).await?;
    prepared.write_default_config(context)?;
    prepared.manifests.write(&context.dir)
}
