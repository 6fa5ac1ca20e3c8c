//! `status`: what the agents and the API say now.

mod upkeep;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use slipway_finding::{Finding, Id, error_chain, listed};
use slipway_plan::{AgentState, ComponentState, Facts, Node, Role, call, paths};
use slipway_release::Contents;
use tokio::time::timeout;

pub use self::upkeep::Upkeep;
use crate::agents::{Agents, each};
use crate::hosts::directory_copy;
use crate::installed::{Installed, connect};
use crate::recorded_release::Upgrade;
use crate::state::State;
use crate::{Context, Failure};

const ANSWER_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    /// The API answers, no node has a problem, and no finding is a failure.
    pub healthy: bool,
    pub api: String,
    pub api_problem: Option<String>,
    pub release_digest: String,
    pub release: Contents,
    /// The command that finishes an upgrade or a rollback, while one is unfinished.
    pub unfinished: Option<&'static str>,
    pub nodes: Vec<NodeReport>,
    #[serde(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeVersion {
    pub version: String,
    /// The last day of upstream's support, as `YYYY-MM-DD`, if that is known.
    pub end_of_support: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    #[serde(flatten)]
    pub node: Node,
    /// `None` when only the API could tell, and it does not.
    pub running: Option<bool>,
    /// What Kubernetes says; `None` when it cannot be asked, or does not know the node.
    pub ready: Option<bool>,
    pub problem: Option<String>,
    /// The versions of `kubernetes`, `containerd` and a master's `etcd`. They are absent if the node
    /// cannot be asked during an upgrade.
    pub versions: BTreeMap<&'static str, NodeVersion>,
    pub components: BTreeMap<String, ComponentState>,
}

pub async fn status(context: &Context) -> Result<Status, Failure> {
    let Installed { state, keys, platform } = Installed::connected(context).await?;
    let (api, client) = connect(platform.as_ref(), &state, &keys, Duration::ZERO).await?;
    let agents = Agents(platform.as_ref());
    let release = state.release.tree(&context.dir);
    let contents = Contents::read(&release)?;
    let of_agents = async {
        let facts = each(&state.nodes, async |Node { name, .. }| {
            (name.clone(), within_limit(agents.call::<call::Facts>(name, &())).await)
        });
        let facts: BTreeMap<_, _> =
            facts.await.into_iter().filter_map(|(name, it)| Some((name, it.ok()?))).collect();
        (upkeep::look(context, (agents, &client), (&state, &keys), &facts).await, facts)
    };
    let (multus, outdated, registered, reports, damaged, (mut upkeep, facts)) = tokio::join!(
        timeout(ANSWER_LIMIT, crate::multus::warning(context, &client)),
        directory_copy::warnings_if_outdated(&context.dir, agents.0, &state, ANSWER_LIMIT),
        within_limit(client.nodes()),
        each(&state.nodes, |node| within_limit(agents.call::<call::State>(&node.name, &()))),
        each(&state.nodes, |node| {
            platform.damaged_files(&node.name, &release, &state.release.digest)
        }),
        of_agents,
    );
    upkeep.findings.extend(multus.ok().flatten().into_iter().chain(outdated));
    let absent = platform.absent();
    let describe = |node: &Node, report: Result<AgentState, String>, damaged: Vec<_>| {
        let known = registered.iter().flatten().find(|status| status.name == node.name);
        let is_hidden = platform.is_out_of_reach();
        let login_failure = absent.iter().find(|it| it.subject.as_ref() == Some(&node.name));
        let is_reporting = known.map(|it| !it.is_silent);
        let is_stopped = facts.get(&node.name).is_some_and(|it| it.is_stopped);
        let running = match login_failure {
            _ if is_stopped => Some(false),
            _ if platform.is_up(&node.name) => Some(true),
            _ if is_hidden => is_reporting,
            Some(failure) => runs_without_login(failure, is_reporting),
            None => Some(false),
        };
        let worst = report.as_ref().ok().and_then(|report| report.problem());
        let problem = match (&report, worst, known) {
            _ if is_stopped => Some("`slipway stop cluster` has stopped it".to_owned()),
            (.., Some(known)) if is_hidden => known.not_ready.clone(),
            (.., None) if is_hidden && registered.is_err() => {
                Some("its state is unknown while the API does not answer".to_owned())
            }
            (.., None) if is_hidden => Some("it has not registered".to_owned()),
            _ if !platform.is_up(&node.name) => Some(match login_failure {
                Some(failure) => format!("the SSH login failed: {}", failure.summary),
                None => "the machine is not running".to_owned(),
            }),
            _ if !damaged.is_empty() => Some(format!(
                "missing or changed in {}: {}; `slipway create cluster` repairs that",
                paths::RELEASE,
                listed(&damaged)
            )),
            (Err(error), ..) => Some(error.clone()),
            (_, Some(problem), _) => Some(problem),
            (.., Some(known)) => known.not_ready.clone(),
            (.., None) => registered.is_ok().then(|| "it has not registered".to_owned()),
        };
        NodeReport {
            node: node.clone(),
            running,
            ready: known.map(|known| known.not_ready.is_none()),
            problem,
            versions: versions_on(context, agents, &state, &contents, node, facts.get(&node.name)),
            components: report.map(|report| report.components).unwrap_or_default(),
        }
    };
    let seen = state.nodes.iter().zip(reports).zip(damaged);
    let nodes: Vec<_> =
        seen.map(|((node, report), damaged)| describe(node, report, damaged)).collect();
    Ok(Status {
        name: state.identity.name.clone(),
        healthy: registered.is_ok()
            && nodes.iter().all(|node| node.problem.is_none())
            && !upkeep.findings.iter().any(Finding::is_failure),
        api,
        api_problem: registered.err(),
        release_digest: state.release.digest.clone(),
        release: contents,
        unfinished: state.unfinished_upgrade().map(Upgrade::command),
        nodes,
        upkeep,
    })
}

fn versions_on(
    context: &Context,
    agents: Agents<'_>,
    state: &State,
    current: &Contents,
    node: &Node,
    facts: Option<&Facts>,
) -> BTreeMap<&'static str, NodeVersion> {
    let mut parts = vec![("kubernetes", "kubelet"), ("containerd", "containerd")];
    parts.extend((node.role == Role::Master).then_some(("etcd", "etcd")));
    let (mut earlier, mut is_earlier) = (None, Vec::new());
    if let Some(upgrade) = state.unfinished_upgrade() {
        let Some(facts) = facts else {
            return BTreeMap::new();
        };
        earlier = Contents::read(&upgrade.from.tree(&context.dir)).ok();
        is_earlier = match agents.0.uses(&node.name, &state.release.tree(&context.dir)) {
            true => facts.held.clone(),
            false => parts.iter().map(|(_, component)| (*component).to_owned()).collect(),
        };
    }
    let describe = |(part, component): (&'static str, &str)| {
        let contents =
            if is_earlier.iter().any(|it| it == component) { earlier.as_ref()? } else { current };
        let found = contents.components.iter().find(|it| it.name == part)?;
        let end_of_support = found.support_ends().map(|end| end.day);
        Some((part, NodeVersion { version: found.version.clone(), end_of_support }))
    };
    parts.into_iter().filter_map(describe).collect()
}

/// A failed login alone says nothing of a machine. It counts as stopped only if SSH gets no answer
/// and its kubelet has also stopped reporting to the API.
fn runs_without_login(failure: &Finding, is_reporting: Option<bool>) -> Option<bool> {
    is_reporting.filter(|is_reporting| *is_reporting || failure.is(Id::SshUnreachable))
}

async fn within_limit<T, E: std::error::Error>(
    asking: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    match timeout(ANSWER_LIMIT, asking).await {
        Ok(answer) => answer.map_err(|error| error_chain(&error)),
        Err(_) => Err(format!("no answer in {} s", ANSWER_LIMIT.as_secs())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_stopped_only_if_both_ssh_and_its_kubelet_are_silent() {
        let verdicts = |id| {
            [Some(true), Some(false), None].map(|it| runs_without_login(&Finding::fail(id, ""), it))
        };
        assert_eq!(verdicts("ssh.unreachable"), [Some(true), Some(false), None]);
        assert_eq!(verdicts("ssh.auth-failed"), [Some(true), None, None]);
    }
}
