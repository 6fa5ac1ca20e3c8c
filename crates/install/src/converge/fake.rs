//! Machines, their agents and etcd, in memory and on tokio's paused clock. The fake speaks the real
//! protocol, and panics as soon as the installer does something that would harm a real cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use slipway_finding::{Events, Finding};
use slipway_plan::{
    AgentState, CONTROL_PLANE, CallName, ComponentSpec, ComponentState, Delivery, EtcdMember,
    EtcdRequest, Facts, FirstStart, Gathered, Health, Machine, PROTOCOL_VERSION, Reach,
};
use slipway_platform::Platform;
use slipway_platform::subprocess::{Input, RunError};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::{KubernetesApi, Wanted};
use crate::agents::each;
use crate::manifests::Manifests;
use crate::proof::Networking;
use crate::waiting::Stuck;
use crate::watch::Watch;

const CALL_TIME: Duration = Duration::from_millis(20);
const START_TIME: Duration = Duration::from_millis(300);

/// What happens to one call of a run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    /// The installer is killed before the call reaches the machine.
    KilledBefore,
    /// The installer is killed after the call has had its effect.
    KilledAfter,
    /// The call has its effect, but the connection breaks before the answer.
    AnswerLost,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum EtcdData {
    None,
    /// The data of the member with this id.
    Of(String),
    Corrupt,
}

pub(super) struct Node {
    pub(super) is_up: bool,
    pub(super) etcd_data: EtcdData,
    /// The spec's digest and its cluster's CA.
    spec: Option<(String, String)>,
    /// Each component, and when it is ready.
    components: BTreeMap<String, (ComponentSpec, Instant)>,
    directory: Option<Value>,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) nodes: BTreeMap<String, Node>,
    pub(super) members: Vec<EtcdMember>,
    pub(super) times_founded: u32,
    /// How many specs the nodes have been given.
    pub(super) changes: usize,
    /// The calls of this run so far.
    pub(super) calls: usize,
    /// The number of the call that goes wrong in this run.
    pub(super) mishap: Option<(usize, Mishap)>,
    last_member_id: u32,
}

#[derive(Default)]
pub(super) struct Fake {
    world: Mutex<World>,
    pub(super) killed: Notify,
}

impl Fake {
    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }
}

impl World {
    pub(super) fn add_machine(&mut self, name: &str) {
        self.nodes.entry(name.to_owned()).or_insert(Node {
            is_up: true,
            etcd_data: EtcdData::None,
            spec: None,
            components: BTreeMap::new(),
            directory: None,
        });
    }

    pub(super) fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    pub(super) fn reboot_all(&mut self) {
        let components = self.nodes.values_mut().flat_map(|node| node.components.values_mut());
        components.for_each(|(_, ready_at)| *ready_at = Instant::now() + START_TIME);
    }

    fn runs(&self, member: &EtcdMember) -> bool {
        self.nodes.get(&member.name).is_some_and(|node| {
            let has_started = node.components.get("etcd").is_some_and(|it| it.1 <= Instant::now());
            node.is_up && has_started && node.etcd_data == EtcdData::Of(member.id.clone())
        })
    }

    fn voters(&self) -> impl Iterator<Item = &EtcdMember> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub(super) fn running_voters(&self) -> usize {
        self.voters().filter(|member| self.runs(member)).count()
    }

    fn has_quorum(&self) -> bool {
        self.running_voters() * 2 > self.voters().count()
    }

    fn runs_etcd(&self, name: &str) -> bool {
        self.members.iter().any(|member| member.name == name && self.runs(member))
    }

    fn is_ready(&self, name: &str, component: &str) -> bool {
        let has_started = self.nodes[name].components[component].1 <= Instant::now();
        match component {
            "etcd" => self.runs_etcd(name),
            _ if CONTROL_PLANE.contains(&component) => {
                has_started && self.runs_etcd(name) && self.has_quorum()
            }
            _ => has_started,
        }
    }

    fn api_servers(&self) -> usize {
        self.voters().filter(|it| self.is_ready(&it.name, "kube-apiserver")).count()
    }

    fn state(&self, name: &str) -> AgentState {
        let node = &self.nodes[name];
        let describe = |(component, (_, ready_at)): (&String, &(ComponentSpec, Instant))| {
            let has_started = *ready_at <= Instant::now();
            let state = if component == "etcd" && node.etcd_data == EtcdData::Corrupt && has_started
            {
                ComponentState::failed_for_good("it ended with exit status: 2".to_owned())
            } else {
                let is_ready = self.is_ready(name, component);
                let health = if is_ready { Health::Ready } else { Health::Starting };
                ComponentState { health, ..ComponentState::default() }
            };
            (component.clone(), state)
        };
        AgentState {
            version: PROTOCOL_VERSION,
            spec_digest: node.spec.as_ref().map(|spec| spec.0.clone()),
            components: node.components.iter().map(describe).collect(),
        }
    }

    fn facts(&self, name: &str) -> Facts {
        let node = &self.nodes[name];
        Facts {
            authority: node.spec.as_ref().map(|spec| spec.1.clone()),
            spec_digest: node.spec.as_ref().map(|spec| spec.0.clone()),
            has_etcd_data: node.etcd_data != EtcdData::None,
            kubelet_certificates_expire: node.spec.as_ref().map(|_| i64::MAX),
            agent: Some(self.state(name)),
            ..Facts::of_new_machine("amd64")
        }
    }

    fn apply(&mut self, name: &str, Delivery { spec, first_start, .. }: Delivery) {
        self.changes += 1;
        let (node, ready_at) = (self.node(name), Instant::now() + START_TIME);
        node.spec = Some((spec.digest(), spec.authority));
        for component in spec.components {
            if node.components.get(&component.name).is_none_or(|old| old.0 != component) {
                node.components.insert(component.name.clone(), (component, ready_at));
            }
        }
        if let Some(start) = first_start {
            self.start_etcd(name, &start);
        }
    }

    fn start_etcd(&mut self, name: &str, start: &FirstStart) {
        if start.discard.is_some() {
            assert!(self.has_quorum(), "{name}'s data was moved aside without a quorum elsewhere");
            self.node(name).etcd_data = EtcdData::None;
        }
        if self.nodes[name].etcd_data != EtcdData::None {
            return;
        }
        let mut peers = start.env["ETCD_INITIAL_CLUSTER"].split(',');
        let url = peers.find_map(|peer| peer.strip_prefix(name)?.strip_prefix('=')).unwrap();
        if start.env["ETCD_INITIAL_CLUSTER_STATE"] == "new" {
            self.times_founded += 1;
            assert_eq!(self.times_founded, 1, "{name} has founded a second etcd cluster");
            self.add_member(url).learner = false;
        }
        let member = self.members.iter_mut().find(|member| member.peer_url == url).unwrap();
        assert_eq!(member.name, "", "{name} has come back without its data under its old id");
        member.name = name.to_owned();
        let id = member.id.clone();
        let node = self.node(name);
        node.etcd_data = EtcdData::Of(id);
        node.components.get_mut("etcd").unwrap().1 = Instant::now() + START_TIME;
    }

    fn add_member(&mut self, url: &str) -> &mut EtcdMember {
        self.last_member_id += 1;
        let (id, peer_url) = (self.last_member_id.to_string(), url.to_owned());
        self.members.push(EtcdMember { id, name: String::new(), peer_url, learner: true });
        self.members.last_mut().unwrap()
    }

    fn etcd(&mut self, name: &str, request: EtcdRequest) -> Result<Value, &'static str> {
        if !self.runs_etcd(name) || !self.has_quorum() {
            return Err("etcdserver: no leader");
        }
        match request {
            EtcdRequest::List => {}
            EtcdRequest::AddLearner { peer_url } => {
                if self.members.iter().any(|it| it.learner || it.peer_url == peer_url) {
                    return Err("etcdserver: too many learner members in cluster");
                }
                self.add_member(&peer_url);
            }
            EtcdRequest::Promote { id } => {
                let place = self.members.iter().position(|it| it.id == id && self.runs(it));
                self.members[place.ok_or("etcdserver: the learner is not in sync")?].learner =
                    false;
            }
            EtcdRequest::Remove { id } => self.members.retain(|member| member.id != id),
        }
        Ok(json!(self.members))
    }

    fn serve(&mut self, name: &str, call: CallName, input: &[u8]) -> Result<Value, &'static str> {
        // A lone master has to restart in place, so only a cluster of several must stay available.
        let was_available = self.voters().count() > 1 && self.has_quorum();
        let had_api = was_available && self.api_servers() > 0;
        let answer = match call {
            CallName::Facts => Ok(json!(self.facts(name))),
            CallName::State => Ok(json!(self.state(name))),
            CallName::Apply => {
                self.apply(name, serde_json::from_slice(input).unwrap());
                Ok(json!(self.state(name)))
            }
            CallName::Etcd => self.etcd(name, serde_json::from_slice(input).unwrap()),
            CallName::Gather => Ok(json!(Gathered::default())),
            CallName::Reach => {
                let destinations: Vec<Value> = serde_json::from_slice(input).unwrap();
                Ok(json!(vec![Reach::Open; destinations.len()]))
            }
            CallName::StoreDirectory => {
                self.node(name).directory = serde_json::from_slice(input).unwrap();
                Ok(Value::Null)
            }
            CallName::ReadDirectory => self.nodes[name].directory.clone().ok_or("there is no copy"),
            other => panic!("the loop has no use for `{other}`"),
        };
        assert!(!was_available || self.has_quorum(), "`{call}` on {name} cost etcd its quorum");
        assert!(
            !had_api || self.api_servers() > 0,
            "`{call}` on {name} stopped the last API server"
        );
        answer
    }
}

impl Platform for Fake {
    fn call<'a>(
        &'a self,
        machine: &'a str,
        call: CallName,
        input: Input<'a>,
        _: Duration,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, RunError>> {
        Box::pin(async move {
            let Input::Bytes(input) = input else { panic!("the loop sends no files") };
            sleep(CALL_TIME).await;
            if !self.is_up(machine) {
                return Err(RunError::MachineDown);
            }
            let (mishap, answer) = {
                let mut world = self.world();
                world.calls += 1;
                // Nothing that a killed installer had in flight arrives after the kill.
                let mishap = match world.mishap {
                    Some((at, mishap)) if at == world.calls => Some(mishap),
                    Some((at, mishap)) if at < world.calls && mishap != Mishap::AnswerLost => {
                        Some(Mishap::KilledBefore)
                    }
                    _ => None,
                };
                let arrives = mishap != Some(Mishap::KilledBefore);
                (mishap, arrives.then(|| world.serve(machine, call, input)))
            };
            match (mishap, answer) {
                (None, Some(answer)) => answer
                    .map(|answer| answer.to_string().into_bytes())
                    .map_err(|refusal| RunError::Failed(refusal.to_owned())),
                (Some(Mishap::AnswerLost), _) => Err(RunError::Failed("Broken pipe".to_owned())),
                _ => {
                    self.killed.notify_waiters();
                    std::future::pending().await
                }
            }
        })
    }

    fn is_up(&self, machine: &str) -> bool {
        self.world().nodes[machine].is_up
    }

    fn api_host(&self) -> String {
        "api.test".to_owned()
    }

    fn api_url(&self) -> Option<String> {
        Some("https://api.test:6443".to_owned())
    }

    fn machines(&self) -> Vec<Machine> {
        unreachable!("the loop takes its machines from the wanted state")
    }

    fn machine_networks(&self) -> Vec<ipnet::IpNet> {
        unreachable!("the loop takes its networks from the wanted state")
    }

    fn supply<'a>(
        &'a mut self,
        _: &'a Path,
        _: &'a Events,
    ) -> LocalBoxFuture<'a, Result<(), slipway_platform::Error>> {
        unreachable!("the machines exist before the loop runs")
    }

    fn damaged_files<'a>(
        &'a self,
        _: &'a str,
        _: &'a Path,
        _: &'a str,
    ) -> LocalBoxFuture<'a, Vec<String>> {
        unreachable!("the release is repaired before the loop runs")
    }

    fn agent(&self, _: &str, _: CallName) -> Option<tokio::process::Command> {
        unreachable!("the fake answers calls without a process")
    }
}

impl KubernetesApi for Fake {
    async fn node_names(&self) -> Option<BTreeSet<String>> {
        let world = self.world();
        let registered = world.nodes.iter().filter(|(_, node)| node.spec.is_some());
        (world.api_servers() > 0).then(|| registered.map(|(name, _)| name.clone()).collect())
    }

    async fn apply_add_ons(&self, watch: &Watch<'_>, _: &Manifests) -> Result<(), Finding> {
        self.until_ready(watch).await
    }

    async fn until_ready(&self, watch: &Watch<'_>) -> Result<(), Finding> {
        let serves = || async {
            (self.world().api_servers() > 0).then_some(()).ok_or(Stuck::new("the API"))
        };
        watch.waits.until(serves).await;
        Ok(())
    }

    async fn apply_and_prove(&self, watch: &Watch<'_>, _: &Wanted) -> Result<Networking, Finding> {
        each(watch.nodes, |node| watch.until_ready(node, |_| true)).await;
        Ok(Networking::Proven)
    }
}
