//! Local nodes and the user's own hosts, whose platform supplies them with no cloud in between.

use std::time::Duration;

use async_trait::async_trait;
use slipway_finding::listed;
use slipway_plan::{Cluster, Node};
use slipway_platform::Platform;

use super::provisioner::{PlannedStep, Provisioner};
use crate::agents::each;
use crate::converge::{Wanted, observe_and_plan, present_nodes};
use crate::installed::connect;

use crate::settle::Settled;
use crate::state::State;
use crate::{Context, Failure};

pub(super) struct Direct<'a> {
    pub(super) context: &'a Context,
    pub(super) settled: &'a Settled,
    pub(super) platform: Box<dyn Platform>,
    /// The masters that a restore has left out, since they do not answer.
    pub(super) lost_masters: Vec<String>,
}

#[async_trait(?Send)]
impl Provisioner for Direct<'_> {
    fn platform(&self) -> &dyn Platform {
        self.platform.as_ref()
    }

    fn platform_mut(&mut self) -> &mut dyn Platform {
        self.platform.as_mut()
    }

    async fn leave_out_lost_masters(&mut self, _: &Cluster) -> Result<Vec<String>, Failure> {
        Ok(self.lost_masters.clone())
    }

    async fn dry_run(&self, wanted: &Wanted, state: &State) -> Result<Vec<PlannedStep>, Failure> {
        let (context, platform, nodes) = (self.context, self.platform(), &wanted.cluster.nodes);
        let is_installed =
            |node: &Node| self.settled.earlier.iter().any(|it| it.nodes.contains(node));
        let present = present_nodes(platform, nodes);
        let (mut steps, mut has_stopped_node) = (Vec::new(), false);
        for node in nodes.iter().filter(|node| !platform.is_up(&node.name)) {
            let action = if !present.contains(node) {
                "leave it out, since it does not answer".to_owned()
            } else if is_installed(node) {
                has_stopped_node = true;
                "start the machine, then configure it if need be".to_owned()
            } else {
                format!("create the machine at {}, with pods in {}", node.address, node.pod_subnet)
            };
            steps.push(PlannedStep { node: Some(node.name.clone()), action });
        }
        let (release, digest) = (state.release.tree(&context.dir), &state.release.digest);
        let installed = nodes.iter().filter(|node| is_installed(node));
        let repairs = each(installed, async |Node { name, .. }| {
            let damaged = platform.damaged_files(name, &release, digest).await;
            let action = format!("put back the release's {}", listed(&damaged));
            (!damaged.is_empty()).then(|| PlannedStep { node: Some(name.clone()), action })
        });
        steps.extend(repairs.await.into_iter().flatten());
        // What a stopped machine holds cannot be seen, and the other nodes' steps depend on it.
        if !has_stopped_node {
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
}
