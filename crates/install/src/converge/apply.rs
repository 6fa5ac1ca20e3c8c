//! Carrying out a plan.

use futures_util::{StreamExt, stream};
use slipway_finding::Finding;
use slipway_plan::{CONTROL_PLANE, Delivery, FirstStart, Node, Plan, Role, Step, call};

use super::etcd;
use crate::state::State;
use crate::watch::Watch;

const WORKERS_AT_ONCE: usize = 16;

type Change = (Node, Step, Delivery);

pub(super) async fn apply(
    watch: &Watch<'_>,
    plan: &Plan,
    state: &mut State,
) -> Result<(), Finding> {
    for (node, ..) in plan.control_plane.iter().chain(&plan.workers) {
        watch.excuse(&node.name);
    }
    let (working, idle) = plan.workers.iter().partition(|(_, step, _)| is_in_service(step));
    // A worker that fails is reported once all the others have had their turn.
    let new = async { Ok(workers(watch, idle).await) };
    let ((), new) = tokio::try_join!(control_plane(watch, plan, state), new)?;
    new.and(workers(watch, working).await)
}

fn is_in_service(step: &Step) -> bool {
    matches!(step, Step::Configure { in_service: true, .. })
}

async fn workers(watch: &Watch<'_>, changes: Vec<&Change>) -> Result<(), Finding> {
    let configure = async |(node, step, delivery): &Change| {
        watch.events.debug(format!("{}: {step}", node.name));
        deliver(watch, node, delivery, None).await
    };
    let outcomes: Vec<_> =
        stream::iter(changes).map(configure).buffer_unordered(WORKERS_AT_ONCE).collect().await;
    outcomes.into_iter().collect()
}

async fn control_plane(watch: &Watch<'_>, plan: &Plan, state: &mut State) -> Result<(), Finding> {
    let save = |state: &State| state.write(&watch.context.dir).map_err(|failure| *failure.finding);
    let mut mended = Vec::new();
    for (place, (node, step, delivery)) in plan.control_plane.iter().enumerate() {
        watch.events.debug(format!("{}: {step}", node.name));
        match step {
            // Broken members may need each other for a quorum, so none is waited for yet.
            Step::Configure { in_service: false, .. } => {
                deliver(watch, node, delivery, None).await?;
                mended.push(node);
            }
            // A change that breaks one master never reaches the next, in this run or a later one.
            Step::Configure { in_service: true, .. } => {
                let is_pending =
                    |other| plan.control_plane[place..].iter().any(|(node, ..)| node == other);
                for other in watch
                    .nodes
                    .iter()
                    .filter(|other| other.role == Role::Master && !is_pending(*other))
                {
                    watch.until_ready(other, |_| true).await;
                }
                deliver(watch, node, delivery, None).await?;
                watch.until_ready(node, |_| true).await;
            }
            Step::BootstrapEtcd => {
                let start = FirstStart::bootstrapping_etcd(node, &state.identity.infra_id);
                deliver(watch, node, delivery, Some(start)).await?;
                etcd::members(watch, std::slice::from_ref(&node.name)).await;
                state.etcd_members.insert(node.name.clone());
                save(state)?;
            }
            Step::JoinEtcd(joiner) => {
                settle(watch, &mut mended).await;
                watch.events.info(format!("{} is joining etcd", node.name));
                state.etcd_members.remove(&node.name);
                save(state)?;
                let voters: Vec<_> = state.etcd_members.iter().cloned().collect();
                let start = etcd::add_learner(watch, &voters, node, *joiner).await;
                deliver(watch, node, delivery, start).await?;
                etcd::promote(watch, &voters, node).await;
                state.etcd_members.insert(node.name.clone());
                save(state)?;
            }
        }
    }
    settle(watch, &mut mended).await;
    Ok(())
}

pub(super) async fn deliver(
    watch: &Watch<'_>,
    node: &Node,
    delivery: &Delivery,
    first_start: Option<FirstStart>,
) -> Result<(), Finding> {
    let delivery = Delivery { first_start, ..delivery.clone() };
    let delivered = watch.agents.call::<call::Apply>(&node.name, &delivery).await;
    watch.judge_again(&node.name);
    delivered.map(drop).map_err(|error| error.finding(&node.name))
}

async fn settle(watch: &Watch<'_>, nodes: &mut Vec<&Node>) {
    for node in nodes.drain(..) {
        watch.until_ready(node, |name| CONTROL_PLANE.contains(&name)).await;
    }
}
