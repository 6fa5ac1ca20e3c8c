//! `create cluster`. Running it again goes on from whatever exists.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use slipway_platform::Mode;

use crate::deploy::deploy;
use crate::diagnosis::Attempt;
use crate::engine::Kubernetes;
use crate::goal::Goal;
use crate::proof::Networking;
use crate::provision::{self, PlannedStep, Provisioner};
use crate::release::Resolved;
use crate::settle::{Settled, settle};
use crate::wanted::wanted;
use crate::{Context, Failure};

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

pub async fn create_cluster(
    context: &Context,
    engine: Kubernetes,
    timeout: Duration,
) -> Result<Created, Failure> {
    let attempt = Attempt::begin(context)?;
    let settled = settle(context, Goal::Install(engine), Mode::Apply).await?;
    let (mut provisioner, release) = provision::open(context, &settled).await?;
    let outcome = install(context, &settled, provisioner.as_mut(), &release, timeout).await;
    let outcome = attempt.conclude(context, outcome).await;
    provisioner.close().await;
    outcome
}

async fn install(
    context: &Context,
    settled: &Settled,
    provisioner: &mut dyn Provisioner,
    release: &Resolved,
    timeout: Duration,
) -> Result<Created, Failure> {
    let (mut wanted, mut state) = wanted(context, settled, release, provisioner.platform())?;
    provisioner.refuse_outdated(timeout).await?;
    settled.record(context, release, &state).await?;
    provisioner.create_machines(release, &mut wanted.cluster, &mut state, timeout).await?;
    let (api, networking) = deploy(context, provisioner, wanted, &mut state, timeout).await?;
    Ok(Created {
        name: state.identity.name,
        version: state.release.version,
        nodes: state.nodes.into_iter().map(|node| node.name).collect(),
        api,
        kubeconfig: context.dir.kubeconfig(),
        networking_proven: networking == Networking::Proven,
    })
}

/// What `create cluster` would do to each node. It changes nothing but the cache.
pub async fn plan_cluster(
    context: &Context,
    engine: Kubernetes,
) -> Result<Vec<PlannedStep>, Failure> {
    let settled = settle(context, Goal::Install(engine), Mode::DryRun).await?;
    let (provisioner, release) = provision::open(context, &settled).await?;
    let steps = match wanted(context, &settled, &release, provisioner.platform()) {
        Ok((wanted, state)) => provisioner.dry_run(&wanted, &state).await,
        Err(failure) => Err(failure),
    };
    provisioner.close().await;
    steps
}
