//! Machines, their agents and etcd, in memory and on tokio's paused clock. The fake speaks the real
//! protocol, and panics as soon as the installer does something that would harm a real cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use slipway_config::NetworkType;
use slipway_finding::{Events, Finding};
use slipway_plan::{
    AgentState, CONTROL_PLANE, CallName, ComponentSpec, ComponentState, Delivery, EtcdMember,
    EtcdRequest, Facts, FirstStart, Gathered, Health, Machine, NodeSpec, PROTOCOL_VERSION, Reach,
    Switch, Version, fingerprint,
};
use slipway_platform::CallError;
use slipway_platform::{Platform, Supply};
use slipway_system::process::Input;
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
    /// The folder of the release in use.
    pub(super) release: PathBuf,
    other_release: PathBuf,
    pub(super) is_cordoned: bool,
    spec: Option<NodeSpec>,
    spec_digest: Option<String>,
    earlier_spec: Option<NodeSpec>,
    pub(super) components: BTreeMap<String, Process>,
    directory: Option<Value>,
}

pub(super) struct Process {
    spec: ComponentSpec,
    pub(super) ready_at: Instant,
    /// The folder of the release that it was started from.
    pub(super) release: PathBuf,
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
    /// The minor of Kubernetes in each release, by its folder.
    pub(super) minors: BTreeMap<PathBuf, u32>,
    /// A node's component that keeps exiting if it runs from this release.
    pub(super) broken: Option<(String, String, PathBuf)>,
    /// The most nodes that have been cordoned at one time.
    pub(super) most_cordoned: usize,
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

impl Node {
    /// Restarts each component whose settings have changed, as the agent does.
    fn supervise(&mut self) {
        self.spec_digest = self.spec.as_ref().map(NodeSpec::digest);
        for component in self.spec.iter().flat_map(|spec| &spec.components) {
            let spec = ComponentSpec { program: None, ..component.clone() };
            if self.components.get(&spec.name).is_none_or(|old| old.spec != spec) {
                let release = if component.is_held() { &self.other_release } else { &self.release };
                let process = Process {
                    spec,
                    ready_at: Instant::now() + START_TIME,
                    release: release.clone(),
                };
                self.components.insert(component.name.clone(), process);
            }
        }
    }

    fn switch(&mut self, from: PathBuf, to: PathBuf, switch: Switch) {
        (self.release, self.other_release) = (to, from);
        let current = self.spec.take().unwrap();
        self.spec = Some(match switch {
            Switch::Upgrade { stamps } => {
                if current.held().is_empty() {
                    self.earlier_spec = Some(current.clone());
                }
                current.switched_forward(&stamps)
            }
            Switch::Undo => self.earlier_spec.clone().unwrap(),
            Switch::Rollback => current.without_holds(),
        });
    }
}

impl World {
    pub(super) fn add_machine(&mut self, name: &str, release: &Path) {
        self.nodes.entry(name.to_owned()).or_insert(Node {
            is_up: true,
            etcd_data: EtcdData::None,
            release: release.to_owned(),
            other_release: PathBuf::new(),
            is_cordoned: false,
            spec: None,
            spec_digest: None,
            earlier_spec: None,
            components: BTreeMap::new(),
            directory: None,
        });
    }

    pub(super) fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    pub(super) fn reboot_all(&mut self) {
        for node in self.nodes.values_mut() {
            node.components.clear();
            node.supervise();
        }
    }

    fn is_broken(&self, name: &str, component: &str) -> bool {
        let runs_from =
            |release: &PathBuf| self.nodes[name].components[component].release == *release;
        self.broken.iter().any(|it| it.0 == name && it.1 == component && runs_from(&it.2))
    }

    /// The minors with which a component runs on any node.
    fn minors_of<'a>(&'a self, component: &'a str) -> impl Iterator<Item = u32> + 'a {
        let processes = self.nodes.values().filter_map(move |node| node.components.get(component));
        processes.filter_map(|process| self.minors.get(&process.release).copied())
    }

    /// Makes a change to one node, and checks upstream's rules for versions.
    fn change(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let minor = |world: &Self, component: &str| {
            world.minors.get(&world.nodes[name].components.get(component)?.release).copied()
        };
        let before = minor(self, "kubelet");
        change(self.node(name));
        self.node(name).supervise();
        let is_drained = self.nodes[name].is_cordoned;
        assert!(
            is_drained || before.is_none() || before == minor(self, "kubelet"),
            "{name} was not drained"
        );
        for component in ["kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"] {
            let is_ahead = |own| self.minors_of("kube-apiserver").any(|server| server < own);
            assert!(
                !minor(self, component).is_some_and(is_ahead),
                "{component} on {name} is newer than an API server"
            );
        }
    }

    fn runs(&self, member: &EtcdMember) -> bool {
        self.nodes.get(&member.name).is_some_and(|node| {
            let has_started =
                node.components.get("etcd").is_some_and(|it| it.ready_at <= Instant::now());
            node.is_up
                && !self.is_broken(&member.name, "etcd")
                && has_started
                && node.etcd_data == EtcdData::Of(member.id.clone())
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
        let has_started = self.nodes[name].components[component].ready_at <= Instant::now()
            && !self.is_broken(name, component);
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
        let describe = |(component, process): (&String, &Process)| {
            let has_started = process.ready_at <= Instant::now();
            let state = if component == "etcd" && node.etcd_data == EtcdData::Corrupt && has_started
            {
                ComponentState::failed_for_good("it ended with exit status: 2".to_owned())
            } else if has_started && self.is_broken(name, component) {
                ComponentState::failed_for_good("it ended with signal: 11".to_owned())
            } else {
                let is_ready = self.is_ready(name, component);
                let health = if is_ready { Health::Ready } else { Health::Starting };
                ComponentState { health, ..ComponentState::default() }
            };
            (component.clone(), state)
        };
        AgentState {
            version: PROTOCOL_VERSION,
            spec_digest: node.spec_digest.clone(),
            components: node.components.iter().map(describe).collect(),
        }
    }

    fn facts(&self, name: &str) -> Facts {
        let node = &self.nodes[name];
        Facts {
            authority: node.spec.as_ref().map(|spec| spec.authority.clone()),
            held: node.spec.iter().flat_map(NodeSpec::held).collect(),
            spec_digest: node.spec_digest.clone(),
            has_etcd_data: node.etcd_data != EtcdData::None,
            kubelet_certificates_expire: node.spec.as_ref().map(|_| i64::MAX),
            agent: Some(self.state(name)),
            ..Facts::of_new_machine("amd64")
        }
    }

    fn apply(&mut self, name: &str, Delivery { spec, first_start, held, .. }: Delivery) {
        self.changes += 1;
        self.change(name, |node| {
            node.spec = Some(match &node.earlier_spec {
                Some(earlier) => spec.holding(earlier, &held),
                None => spec,
            });
        });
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
        node.components.get_mut("etcd").unwrap().ready_at = Instant::now() + START_TIME;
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
            CallName::SwitchRelease => {
                let (from, to, switch) = serde_json::from_slice(input).unwrap();
                self.change(name, |node| node.switch(from, to, switch));
                Ok(Value::Null)
            }
            CallName::Snapshot if self.runs_etcd(name) => Ok(Value::Null),
            CallName::Snapshot => Err("connection refused"),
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
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, CallError>> {
        Box::pin(async move {
            let Input::Bytes(input) = input else { panic!("the loop sends no files") };
            sleep(CALL_TIME).await;
            if !self.is_up(machine) {
                return Err(CallError::MachineDown);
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
                    .map_err(|refusal| CallError::Failed(refusal.to_owned())),
                (Some(Mishap::AnswerLost), _) => Err(CallError::Failed("Broken pipe".to_owned())),
                _ => {
                    self.killed.notify_waiters();
                    std::future::pending().await
                }
            }
        })
    }

    fn uses(&self, machine: &str, release: &Path) -> bool {
        self.world().nodes[machine].release == release
    }

    fn switch<'a>(
        &'a self,
        machine: &'a str,
        from: &'a Path,
        to: &'a Path,
        switch: Switch,
    ) -> LocalBoxFuture<'a, Result<(), slipway_platform::Error>> {
        Box::pin(async move {
            let request = serde_json::to_vec(&(from, to, switch)).unwrap();
            let answer = self
                .call(machine, CallName::SwitchRelease, Input::Bytes(&request), CALL_TIME)
                .await;
            answer
                .map(drop)
                .map_err(|error| Finding::fail("platform.failed", error.to_string()).into())
        })
    }

    fn download<'a>(
        &'a self,
        machine: &'a str,
        call: CallName,
        mut to: std::fs::File,
        limit: Duration,
    ) -> LocalBoxFuture<'a, Result<(), CallError>> {
        Box::pin(async move {
            let content = self.call(machine, call, Input::Bytes(&[]), limit).await?;
            let digest = hex::decode(fingerprint(&content)).unwrap();
            Ok(to.write_all(&[content, digest].concat())?)
        })
    }

    fn free_bytes<'a>(&'a self, _: &'a str) -> LocalBoxFuture<'a, Option<u64>> {
        unreachable!("the disks are checked before the loop runs")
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
        _: Supply<'a>,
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

    async fn cordoned_nodes(&self) -> Option<BTreeSet<String>> {
        let world = self.world();
        let cordoned = world.nodes.iter().filter(|(_, node)| node.is_cordoned);
        (world.api_servers() > 0).then(|| cordoned.map(|(name, _)| name.clone()).collect())
    }

    async fn drain_nodes(&self, watch: &Watch<'_>, nodes: &[slipway_plan::Node]) {
        self.until_ready(watch).await.unwrap();
        let mut world = self.world();
        nodes.iter().for_each(|node| world.node(&node.name).is_cordoned = true);
        let cordoned = world.nodes.values().filter(|node| node.is_cordoned).count();
        world.most_cordoned = world.most_cordoned.max(cordoned);
    }

    async fn return_to_service(
        &self,
        watch: &Watch<'_>,
        node: &slipway_plan::Node,
        kubelet: Version,
        _: NetworkType,
    ) {
        self.until_ready(watch).await.unwrap();
        let mut world = self.world();
        assert_eq!(
            world.minors[&world.nodes[&node.name].components["kubelet"].release],
            kubelet.minor
        );
        world.node(&node.name).is_cordoned = false;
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
