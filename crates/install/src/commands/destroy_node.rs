//! `destroy node`. It can be cut short and run again.

use std::time::Duration;

use slipway_cluster::{Client, Drain};
use slipway_finding::{Finding, Id, listed};
use slipway_plan::{Node, Role, peer_url};
use slipway_platform::hosts::Hosts;
use slipway_platform::local::Local;
use slipway_platform::{Platform, PlatformKind};
use tokio::time::timeout;

use crate::agents::Agents;
use crate::checks::judge;
use crate::converge::{etcd, rollout};
use crate::hosts::directory_copy;
use crate::hosts::remove::{keys_on_lost_disk, left_behind};
use crate::installed::{connect, no_cluster, no_such_node, unfinished};
use crate::recorded_cloud::recorded;
use crate::recorded_release::Direction;
use crate::request::refuse_openshift_directory;
use crate::state::{State, read_keys};
use crate::waiting::Stuck;
use crate::watch::{self, Watch};
use crate::{Context, Failure, Stage, kubeconfig};

/// Kubernetes gives a node up after 50 s without a word.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);

enum Machines {
    Local(Box<Local>),
    Hosts(Box<Hosts>),
}

impl Machines {
    async fn open(context: &Context, state: &State) -> Result<Self, Failure> {
        let Context { dir, cache, ssh, .. } = context;
        if state.platform == Some(PlatformKind::Local) {
            let local = Local::recorded(dir, cache)?.ok_or_else(unfinished)?;
            Failure::if_any(Stage::Check, local.check_directory())?;
            return Ok(Self::Local(local.into()));
        }
        let mut hosts = Hosts::recorded(dir, ssh)?.ok_or_else(unfinished)?;
        hosts.connect().await;
        Ok(Self::Hosts(hosts.into()))
    }

    fn platform(&self) -> &dyn Platform {
        match self {
            Self::Local(local) => local.as_ref(),
            Self::Hosts(hosts) => hosts.as_ref(),
        }
    }
}

pub async fn destroy_node(context: &Context, name: &str, limit: Duration) -> Result<(), Failure> {
    let Context { dir, events, .. } = context;
    let _lock = dir.root().exists().then(|| dir.lock()).transpose()?;
    if destroy_spare(context, name).await? {
        return Ok(());
    }
    refuse_openshift_directory(dir)?;
    let mut state = State::read(dir)?.ok_or_else(|| no_cluster(dir))?;
    let node = state.nodes.iter().find(|it| it.name == name).cloned();
    let (node, keys) = (node.ok_or_else(|| no_such_node(&state, name))?, read_keys(dir)?);
    events.phase("check", "Checking the cluster's state");
    let mut machines = Machines::open(context, &state).await?;
    let (platform, release) = (machines.platform(), state.release.tree(dir));
    directory_copy::refuse_outdated(context, platform, &state).await?;
    let down = platform.absent().into_iter().find(|it| it.subject.as_deref() == Some(name));
    let is_given_up = down.as_ref().is_some_and(|it| context.skips(&it.id));
    // A host that answers and refuses is not dead, and would go on running as this node.
    if let Some(finding) = down.clone().filter(|it| !it.is(Id::SshUnreachable) && !is_given_up) {
        return Err(Failure::new(Stage::Infrastructure, finding));
    }
    let remove_machine = async || {
        events.phase("destroy", format!("Removing {name}"));
        let hosts = match &machines {
            Machines::Local(local) => return local.remove_node(name).map_err(|it| it.finding()),
            Machines::Hosts(hosts) => hosts,
        };
        if let Some(cloud) = recorded(context).await.map_err(|it| *it.finding)? {
            let outcome = cloud.destroy_machine(name).await;
            cloud.close().await;
            return outcome.map(drop).map_err(|error| error.finding());
        }
        let Some(finding) = down.clone() else {
            return hosts.remove_node(name, &keys.cluster_id(), &release, events).await;
        };
        events.finding(left_behind(finding, name));
        Ok(())
    };
    let has_begun = !state.etcd_members.is_empty();
    if has_begun {
        let masters = Vec::from_iter(state.etcd_members.iter().map(|it| watch::down(platform, it)));
        if let Some(Some(stopped)) = masters.first().filter(|_| masters.iter().all(Option::is_some))
        {
            return Err(Failure::new(Stage::Infrastructure, stopped.clone()));
        }
        let voters = staying_voters(Agents(platform), &state, &node)
            .await
            .map_err(Failure::at(Stage::Check))?;
        let (_, client) = connect(platform, &state, &keys, limit).await?;
        let watch = Watch::new(Agents(platform), &[], context, limit);
        let removal = async {
            if let Some(finding) = down.clone().filter(|_| !is_given_up) {
                confirm_dead(&watch, &client, name, finding).await?;
            }
            events.phase("drain", format!("Draining {name}"));
            let drain = client.drain();
            watch.waits.until(|| drained(&client, &drain, name)).await;
            if node.role == Role::Master {
                events.phase("etcd", format!("Removing {name} from etcd"));
                if rollout::holds_etcd_back(context, platform, &state, name) {
                    state.turn_upgrade(Direction::Forward);
                    state.change_upgrade(|upgrade| upgrade.is_irreversible = true);
                    state.write(dir).map_err(|failure| *failure.finding)?;
                }
                etcd::remove(&watch, &voters, &node).await;
                state.etcd_members.remove(name);
                state.write(dir).map_err(|failure| *failure.finding)?;
            }
            remove_machine().await?;
            watch
                .waits
                .until(|| async {
                    client.delete_node(name).await.map_err(|error| Stuck::on("the API", &error))
                })
                .await;
            Ok(())
        };
        watch.over(Stage::Incomplete, removal).await?;
    } else {
        remove_machine().await.map_err(Failure::at(Stage::Infrastructure))?;
    }
    if node.role == Role::Master && down.is_some() && has_begun {
        context.events.finding(keys_on_lost_disk(name));
    }
    match &mut machines {
        Machines::Local(local) => local.forget(name).await?,
        Machines::Hosts(hosts) => hosts.forget(name)?,
    }
    state.set_nodes(state.nodes.iter().filter(|it| it.name != name).cloned().collect());
    state.write(dir)?;
    if has_begun {
        match node.role {
            // The file may name this master as its server.
            Role::Master => kubeconfig::reissue(context, &state, &keys, machines.platform())?,
            Role::Worker => kubeconfig::write(context, &state, &keys, machines.platform())?,
        }
        directory_copy::share(context, Agents(machines.platform()), &state).await?;
    }
    Ok(())
}

/// Whether the node's kubelet has stopped reporting. A node that Kubernetes does not know counts too.
async fn is_silent(client: &Client, name: &str) -> Result<bool, Stuck> {
    let nodes = client.nodes().await.map_err(|error| Stuck::on("the API", &error))?;
    Ok(nodes.iter().find(|it| it.name == name).is_none_or(|it| it.is_silent))
}

/// Only SSH may be down. Its pods would then be started a second time, beside those that still run.
async fn confirm_dead(
    watch: &Watch<'_>,
    client: &Client,
    name: &str,
    unreachable: Finding,
) -> Result<(), Finding> {
    watch.events.info(format!(
        "{name} does not answer SSH; waiting until Kubernetes also reports the node as unreachable"
    ));
    let silent = || async {
        is_silent(client, name)
            .await?
            .then_some(())
            .ok_or(Stuck::new(format!("{name} to fall silent")))
    };
    let fix = "The node's kubelet still reports to the API, so the node is running. Fix SSH or power the node off, or pass --skip-check ssh.unreachable.";
    timeout(SILENCE_LIMIT, watch.waits.until(silent)).await.map_err(|_| unreachable.fix(fix))
}

async fn drained(client: &Client, drain: &Drain<'_>, name: &str) -> Result<(), Stuck> {
    let unanswered = |error| Stuck::on("the API", &error);
    client.cordon(name).await.map_err(unanswered)?;
    let left = drain.evict_from(&[name]).await.map_err(unanswered)?;
    // With no kubelet, its pods never confirm that they have stopped.
    match left.is_empty() || is_silent(client, name).await? {
        true => Ok(()),
        false => Err(Stuck::new(format!("pods to leave {name}: {}", listed(left)))),
    }
}

/// The other members that work. etcd needs its quorum both to remove a member and afterwards.
async fn staying_voters(
    agents: Agents<'_>,
    state: &State,
    leaving: &Node,
) -> Result<Vec<String>, Finding> {
    if leaving.role == Role::Worker {
        return Ok(Vec::new());
    }
    let name = &leaving.name;
    let others =
        state.nodes.iter().filter(|it| it.name != *name && state.etcd_members.contains(&it.name));
    let (staying, working) =
        (others.clone().count(), etcd::members_in_quorum(agents, others).await);
    let has_left = working.first().is_some_and(|(_, members)| {
        members.iter().all(|it| it.peer_url != peer_url(leaving) || it.learner)
    });
    let (summary, fix) = match working.len() {
        count if has_left || count * 2 > staying => {
            return Ok(working.into_iter().map(|(name, _)| name).collect());
        }
        _ if staying == 0 => (
            format!("{name} is the only master"),
            "Add another first, or run `slipway destroy cluster`.",
        ),
        count => (
            format!(
                "without {name}, {count} of {staying} etcd members would work, which is no majority"
            ),
            "Bring the other masters back first, or remove one that has failed. If half or more are lost, run `slipway restore cluster`.",
        ),
    };
    Err(Finding::fail("etcd.quorum-at-risk", summary).subject(name).fix(fix))
}

/// Deletes a machine that never became a node. Returns whether `name` was one.
async fn destroy_spare(context: &Context, name: &str) -> Result<bool, Failure> {
    let is_spare =
        |state: &State| state.is_in_cloud() && state.nodes.iter().all(|node| node.name != name);
    let Some(state) = State::read(&context.dir)?.filter(is_spare) else { return Ok(false) };
    let mut hosts = Hosts::recorded(&context.dir, &context.ssh)?;
    if let Some(hosts) = &mut hosts {
        hosts.connect().await;
        directory_copy::refuse_outdated_nodes(context, hosts, &state).await?;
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
