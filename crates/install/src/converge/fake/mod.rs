//! Machines, their agents and etcd, in memory and on tokio's paused clock. The fake speaks the real
//! protocol, and panics as soon as the installer does something that would harm a real cluster.

mod api;
mod data;
mod keys;
mod platform;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use slipway_plan::{
    AgentState, CONTROL_PLANE, CallName, ComponentSpec, ComponentState, Delivery, EtcdMember,
    EtcdRequest, Facts, FileSpec, FirstStart, Gathered, Health, NodeSpec, PROTOCOL_VERSION, Reach,
    Switch,
};
use tokio::sync::Notify;
use tokio::time::Instant;

pub(in crate::converge) use self::data::{Data, Space};

const START_TIME: Duration = Duration::from_millis(300);

/// What happens to one call of a run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::converge) enum Mishap {
    /// The installer is killed before the call reaches the machine.
    KilledBefore,
    /// The installer is killed after the call has had its effect.
    KilledAfter,
    /// The call has its effect, but the connection breaks before the answer.
    AnswerLost,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::converge) enum EtcdData {
    None,
    /// The data of the member with this id.
    Of(String),
    Corrupt,
}

pub(in crate::converge) struct Node {
    pub(in crate::converge) is_up: bool,
    pub(in crate::converge) etcd_data: EtcdData,
    /// The folder of the release in use.
    pub(in crate::converge) release: PathBuf,
    other_release: PathBuf,
    pub(in crate::converge) is_cordoned: bool,
    spec: Option<NodeSpec>,
    spec_digest: Option<String>,
    earlier_spec: Option<NodeSpec>,
    pub(in crate::converge) components: BTreeMap<String, Process>,
    directory: Option<Value>,
    /// How many of the cluster's writes this member has missed.
    pub(in crate::converge) lag: u64,
    /// Whether its data differs from the other members', though it runs.
    pub(in crate::converge) differs: bool,
    pub(in crate::converge) set_aside: Vec<(i64, Data)>,
    received: Option<Data>,
}

pub(in crate::converge) struct Process {
    spec: ComponentSpec,
    inputs: Vec<FileSpec>,
    pub(in crate::converge) ready_at: Instant,
    /// The folder of the release that it was started from.
    pub(in crate::converge) release: PathBuf,
}

#[derive(Default)]
pub(in crate::converge) struct World {
    pub(in crate::converge) nodes: BTreeMap<String, Node>,
    pub(in crate::converge) members: Vec<EtcdMember>,
    pub(in crate::converge) times_founded: u32,
    /// How many specs the nodes have been given.
    pub(in crate::converge) changes: usize,
    /// The calls of this run so far.
    pub(in crate::converge) calls: Vec<CallName>,
    /// The number of the call that goes wrong in this run.
    pub(in crate::converge) mishap: Option<(usize, Mishap)>,
    /// The minor of Kubernetes in each release, by its folder.
    pub(in crate::converge) minors: BTreeMap<PathBuf, u32>,
    /// A node's component that keeps exiting if it runs from this release.
    pub(in crate::converge) broken: Option<(String, String, PathBuf)>,
    /// A component that has this argument runs, but is never ready.
    pub(in crate::converge) stalling_argument: Option<String>,
    /// A component that has this argument keeps exiting.
    pub(in crate::converge) fatal_argument: Option<String>,
    /// The most nodes that have been cordoned at one time.
    pub(in crate::converge) most_cordoned: usize,
    pub(in crate::converge) data: Data,
    pub(in crate::converge) space: Space,
    last_member_id: u32,
}

#[derive(Default)]
pub(in crate::converge) struct Fake {
    world: Mutex<World>,
    pub(in crate::converge) killed: Notify,
}

impl Fake {
    pub(in crate::converge) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }
}

impl Node {
    /// Restarts each component whose settings have changed, as the agent does.
    fn supervise(&mut self) {
        self.spec_digest = self.spec.as_ref().map(NodeSpec::digest);
        for component in self.spec.iter().flat_map(|spec| &spec.components) {
            let spec = ComponentSpec { program: None, ..component.clone() };
            let file = |path: &String| {
                self.spec.iter().flat_map(|it| &it.files).find(|it| it.path == *path)
            };
            let inputs = Vec::from_iter(spec.inputs.iter().filter_map(file).cloned());
            if self
                .components
                .get(&spec.name)
                .is_none_or(|old| old.spec != spec || old.inputs != inputs)
            {
                let release = if component.is_held() { &self.other_release } else { &self.release };
                let process = Process {
                    spec,
                    inputs,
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
    pub(in crate::converge) fn add_machine(&mut self, name: &str, release: &Path) {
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
            lag: 0,
            differs: false,
            set_aside: Vec::new(),
            received: None,
        });
    }

    pub(in crate::converge) fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    pub(in crate::converge) fn reboot_all(&mut self) {
        for node in self.nodes.values_mut() {
            node.components.clear();
            node.supervise();
        }
    }

    fn is_broken(&self, name: &str, component: &str) -> bool {
        let runs_from =
            |release: &PathBuf| self.nodes[name].components[component].release == *release;
        self.broken.iter().any(|it| it.0 == name && it.1 == component && runs_from(&it.2))
            || self.has_argument(name, component, self.fatal_argument.as_ref())
    }

    fn has_argument(&self, name: &str, component: &str, argument: Option<&String>) -> bool {
        argument.is_some_and(|it| self.nodes[name].components[component].spec.args.contains(it))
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

    pub(in crate::converge) fn running_voters(&self) -> usize {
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
            && !self.is_broken(name, component)
            && !self.has_argument(name, component, self.stalling_argument.as_ref());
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
        self.check_keys(name);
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
        (node.etcd_data, node.lag, node.differs) = (EtcdData::Of(id), 0, false);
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
        let was_available =
            self.voters().count() > 1 && self.has_quorum() && !self.is_stopped_for_restore(call);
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
            CallName::MaintainEtcd => self.maintain(name, serde_json::from_slice(input).unwrap()),
            CallName::SetEtcdAside => {
                Ok(json!(self.set_aside(name, serde_json::from_slice(input).unwrap())))
            }
            CallName::ReceiveSnapshot => {
                self.node(name).received = serde_json::from_slice(input).unwrap();
                Ok(Value::Null)
            }
            CallName::RestoreEtcd => {
                self.restore(name, &serde_json::from_slice(input).unwrap());
                Ok(Value::Null)
            }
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
