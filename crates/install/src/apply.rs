//! Carrying out a plan.

use futures_util::{StreamExt, stream};
use slipway_finding::Finding;
use slipway_plan::{CONTROL_PLANE, Delivery, FirstStart, Joiner, Node, Plan, Role, Step, call};
use slipway_state::ClusterDir;

use crate::etcd;
use crate::state::State;
use crate::watch::{Stuck, Watch};

const WORKERS_AT_ONCE: usize = 16;

type Change = (Node, Step, Delivery);

pub(crate) async fn apply(
    watch: &Watch<'_>,
    plan: &Plan,
    state: &mut State,
    dir: &ClusterDir,
) -> Result<(), Finding> {
    for (node, ..) in plan.control_plane.iter().chain(&plan.workers) {
        watch.excuse(&node.name, true);
    }
    let (working, idle) = plan.workers.iter().partition(|(_, step, _)| is_in_service(step));
    // A worker that fails is reported once all the others have had their turn.
    let new = async { Ok(workers(watch, idle).await) };
    let ((), new) = tokio::try_join!(control_plane(watch, plan, state, dir), new)?;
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

async fn control_plane(
    watch: &Watch<'_>,
    plan: &Plan,
    state: &mut State,
    dir: &ClusterDir,
) -> Result<(), Finding> {
    let record = |state: &mut State, node: &Node, is_member: bool| {
        state.etcd_members.retain(|member| *member != node.name);
        state.etcd_members.extend(is_member.then(|| node.name.clone()));
        state.write(dir).map_err(|failure| *failure.finding)
    };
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
                    until_ready(watch, other, |_| true).await;
                }
                deliver(watch, node, delivery, None).await?;
                until_ready(watch, node, |_| true).await;
            }
            Step::FoundEtcd => {
                let start = FirstStart::founding_etcd(node, &state.identity.infra_id);
                deliver(watch, node, delivery, Some(start)).await?;
                etcd::members(watch, std::slice::from_ref(&node.name)).await;
                record(state, node, true)?;
            }
            Step::JoinEtcd(joiner) => {
                settle(watch, &mut mended).await;
                watch.events.info(format!("{} is joining etcd", node.name));
                record(state, node, false)?;
                let voters: Vec<_> = state.etcd_members.iter().cloned().collect();
                let has_data = *joiner == Joiner::Interrupted;
                let start = etcd::add_learner(watch, &voters, node, has_data).await;
                deliver(watch, node, delivery, start).await?;
                etcd::promote(watch, &voters, node).await;
                record(state, node, true)?;
            }
        }
    }
    settle(watch, &mut mended).await;
    Ok(())
}

async fn deliver(
    watch: &Watch<'_>,
    node: &Node,
    delivery: &Delivery,
    first_start: Option<FirstStart>,
) -> Result<(), Finding> {
    let delivery = Delivery { first_start, ..delivery.clone() };
    let delivered = watch.agents.call::<call::Apply>(&node.name, &delivery).await;
    watch.excuse(&node.name, false);
    delivered.map(drop).map_err(|error| error.finding(&node.name))
}

async fn settle(watch: &Watch<'_>, nodes: &mut Vec<&Node>) {
    for node in nodes.drain(..) {
        until_ready(watch, node, |name| CONTROL_PLANE.contains(&name)).await;
    }
}

/// Waits for those of the node's components that `matters` picks.
pub(crate) async fn until_ready(watch: &Watch<'_>, node: &Node, matters: impl Fn(&str) -> bool) {
    let name = &node.name;
    let look = || async {
        let state = watch.agents.call::<call::State>(name, &()).await;
        let state =
            state.map_err(|error| Stuck::on(format!("the agent on {name}"), &error).at(name))?;
        let unready = state
            .components
            .iter()
            .find(|(component, state)| matters(component) && !state.is_ready());
        match unready {
            _ if state.spec_digest.is_none() => {
                Err(Stuck::new(format!("{name} to be configured")).at(name))
            }
            Some((component, _)) => Err(Stuck::new(format!("{component} on {name}")).at(name)),
            None => Ok(()),
        }
    };
    watch.waits.until(look).await;
}
