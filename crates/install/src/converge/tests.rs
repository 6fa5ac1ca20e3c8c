//! The loop against fake machines. The fake itself checks at every call that etcd keeps its quorum,
//! that an API server stays up, and that etcd is founded only once.

use std::fs;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use slipway_cluster::Client;
use slipway_config::{Document, FILE_NAME};
use slipway_plan::{Cluster, Image, Images, Keys, Machine, assign_pod_subnets};
use slipway_platform::PlatformKind;
use slipway_release::{Cache, Sources};
use slipway_state::ClusterDir;

use super::fake::{EtcdData, Fake, Mishap};
use super::*;
use crate::agents::Agents;
use crate::manifests::Manifests;
use crate::state::{Identity, RecordedRelease, generate_keys};
use crate::{Context, Registries};

const MISHAPS: [Mishap; 3] = [Mishap::KilledBefore, Mishap::KilledAfter, Mishap::AnswerLost];

/// A cluster directory and its machines.
struct Lab {
    fake: Fake,
    context: Context,
    keys: Keys,
    masters: u32,
    workers: u32,
    /// A setting of the API servers. Raising it restarts each of them.
    setting: u32,
    _folder: tempfile::TempDir,
}

enum Outcome {
    Done,
    Killed,
    Failed(Failure),
}

fn on_a_paused_clock<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test)
}

impl Lab {
    fn new(masters: u32, workers: u32) -> Self {
        // The state is synced at each change, which a folder in memory makes quick.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let dir = ClusterDir::at(folder.path()).unwrap();
        let context = Context {
            config: crate::ConfigFile::of(&dir),
            dir,
            cache: Cache::at(folder.path().join("cache")),
            sources: Sources::Packages,
            naming: Default::default(),
            registries: Registries::default(),
            skipped_checks: Vec::new(),
            inquiry: Default::default(),
            ssh: Default::default(),
            agent: Default::default(),
            events: slipway_finding::Events::discard(),
        };
        context.dir.create_private().unwrap();
        let keys = generate_keys().unwrap();
        Self { fake: Fake::default(), context, keys, masters, workers, setting: 1, _folder: folder }
    }

    async fn installed(masters: u32, workers: u32) -> Self {
        let lab = Self::new(masters, workers);
        lab.finish().await;
        lab
    }

    /// What `create cluster` does before the loop: it records the nodes and brings up their machines.
    fn prepare(&self) -> (Wanted, State) {
        let dir = &self.context.dir;
        let text = format!(
            "apiVersion: v1\nmetadata: {{name: t}}\nbaseDomain: t.test\nplatform: {{local: {{}}}}\n\
             kubernetes: {{apiServer: {{extraArgs: {{audit-log-maxage: {}}}}}}}\n",
            self.setting
        );
        fs::write(dir.root().join(FILE_NAME), &text).unwrap();
        let config =
            Document::parse("test", text.as_bytes()).unwrap().for_kubernetes().config.unwrap();
        let machine = |name: String, role, number: u32| {
            self.fake.world().add_machine(&name);
            let address = std::net::Ipv4Addr::from_bits(0xC612_0001 + number).into();
            Machine { name, role, address, second_address: None, public_name: None }
        };
        let masters = (0..self.masters).map(|it| machine(format!("m{it}"), Role::Master, it));
        let workers = (0..self.workers).map(|it| machine(format!("w{it}"), Role::Worker, 10 + it));
        let machines: Vec<_> = masters.chain(workers).collect();
        let mut state = State::read(dir).unwrap().unwrap_or_else(|| {
            let release = r#"{"request": "kubernetes", "digest": "sha256:0", "version": "1.34.3"}"#;
            let release: RecordedRelease = serde_json::from_str(release).unwrap();
            State::new(Identity::generate("t"), release, &config)
        });
        let networks = &config.networking.cluster_networks;
        state.set_nodes(assign_pod_subnets(&state.nodes, &machines, networks).unwrap());
        state.certificate_lifetime_seconds = 3600;
        // Only the masters of a cluster on hosts get a copy of the directory.
        state.platform = Some(PlatformKind::Hosts);
        state.write(dir).unwrap();
        let image = |name: &str| Image { reference: name.to_owned(), archive: format!("/{name}") };
        let cluster = Cluster {
            config,
            nodes: state.nodes.clone(),
            machine_networks: Vec::new(),
            api_host: self.fake.api_host(),
            virtual_addresses: Vec::new(),
            api_fronts: Vec::new(),
            architectures: vec!["amd64".to_owned()],
            versions: slipway_plan::Versions {
                kubernetes: slipway_plan::Version::new(1, 34, 3),
                etcd: slipway_plan::Version::new(3, 5, 16),
                containerd: slipway_plan::Version::new(1, 7, 24),
            },
            images: Images { pause: image("pause"), probe: image("probe"), coredns: image("dns") },
        };
        (Wanted { cluster, keys: self.keys.clone(), manifests: Manifests::default() }, state)
    }

    async fn run(&self, mishap: Option<(usize, Mishap)>) -> Outcome {
        let (wanted, mut state) = self.prepare();
        self.fake.world().calls = 0;
        self.fake.world().mishap = mishap;
        let limit = Duration::from_secs(120);
        let watch = Watch::new(Agents(&self.fake), &wanted.cluster.nodes, &self.context, limit);
        let outcome = tokio::select! {
            biased;
            () = self.fake.killed.notified() => Outcome::Killed,
            outcome = converge(&watch, &self.fake, &wanted, &mut state) => {
                outcome.map_or_else(Outcome::Failed, |_| Outcome::Done)
            }
        };
        self.fake.world().mishap = None;
        outcome
    }

    /// One undisturbed run must leave every master a working member, and nothing more to do.
    async fn finish(&self) {
        if let Outcome::Failed(failure) = self.run(None).await {
            panic!("{:?}", failure.finding);
        }
        let (wanted, state) = self.prepare();
        let no_api: Option<&Client> = None;
        let plan =
            observe_and_plan(&self.context, &self.fake, no_api, &wanted, &state).await.unwrap();
        assert_eq!(plan.control_plane.len() + plan.workers.len(), 0);
        let (world, masters) = (self.fake.world(), self.masters as usize);
        assert_eq!((world.members.len(), world.running_voters()), (masters, masters));
        assert_eq!((state.etcd_members.len(), world.times_founded), (masters, 1));
    }

    async fn refusal(&self) -> String {
        let members = self.fake.world().members.clone();
        let Outcome::Failed(failure) = self.run(None).await else { panic!("the run went ahead") };
        assert_eq!(self.fake.world().members, members);
        failure.finding.id
    }
}

/// Has each call of a run go wrong in each way, every time in a new cluster that `set_up` makes.
fn survives_every_mishap(set_up: impl AsyncFn() -> Lab) {
    on_a_paused_clock(async {
        let undisturbed = set_up().await;
        assert!(matches!(undisturbed.run(None).await, Outcome::Done));
        let (calls, mut kills) = (undisturbed.fake.world().calls, 0);
        for (call, mishap) in (1..=calls).flat_map(|call| MISHAPS.map(|mishap| (call, mishap))) {
            let lab = set_up().await;
            kills += usize::from(matches!(lab.run(Some((call, mishap))).await, Outcome::Killed));
            lab.finish().await;
        }
        assert_eq!(kills, calls * 2);
    });
}

#[test]
fn an_install_is_finished_after_a_kill_at_any_call() {
    survives_every_mishap(async || Lab::new(3, 1));
}

#[test]
fn one_master_grows_to_three_after_a_kill_at_any_call() {
    survives_every_mishap(async || Lab { masters: 3, ..Lab::installed(1, 0).await });
}

#[test]
fn a_wiped_member_rejoins_during_a_change_of_settings_after_a_kill_at_any_call() {
    survives_every_mishap(async || {
        let lab = Lab::installed(3, 0).await;
        lab.fake.world().node("m0").etcd_data = EtcdData::None;
        Lab { setting: 2, ..lab }
    });
}

#[test]
fn a_dead_master_keeps_its_place_and_a_lost_quorum_is_never_founded_anew() {
    on_a_paused_clock(async {
        let lab = Lab::installed(3, 1).await;
        lab.fake.world().node("m1").is_up = false;
        assert_eq!(lab.refusal().await, "node.down");
        lab.fake.world().node("m1").is_up = true;
        lab.finish().await;

        for name in ["m0", "m2"] {
            lab.fake.world().node(name).etcd_data = EtcdData::None;
        }
        assert_eq!(lab.refusal().await, "etcd.data-lost");
    });
}

#[test]
fn a_copy_of_the_directory_is_outdated_once_another_has_begun_a_change() {
    on_a_paused_clock(async {
        let mut lab = Lab::installed(3, 1).await;
        let (_, copy) = lab.prepare();
        let check =
            async |lab: &Lab| directory_copy::refuse_outdated(&lab.context, &lab.fake, &copy).await;
        check(&lab).await.unwrap();

        lab.workers = 2;
        let before = lab.fake.world().changes;
        // The run is killed at the first call by which it has changed a node.
        for call in 1.. {
            lab.run(Some((call, Mishap::KilledAfter))).await;
            if lab.fake.world().changes > before {
                break;
            }
        }
        assert_eq!(check(&lab).await.unwrap_err().finding.id, "state.outdated");
    });
}

#[derive(Debug, Clone)]
enum Event {
    Wipe(u32),
    Corrupt(u32),
    PowerCut,
    ChangeSetting,
    AddWorker,
    GrowToThreeMasters,
}

fn events() -> impl Strategy<Value = (Event, usize, Mishap)> {
    let event = prop_oneof![
        (0..3_u32).prop_map(Event::Wipe),
        (0..3_u32).prop_map(Event::Corrupt),
        Just(Event::PowerCut),
        Just(Event::ChangeSetting),
        Just(Event::AddWorker),
        Just(Event::GrowToThreeMasters),
    ];
    (event, 1..70_usize, prop::sample::select(&MISHAPS[..]))
}

/// After each event a run begins and goes wrong. In the end one run must mend everything.
async fn simulate(mut lab: Lab, events: Vec<(Event, usize, Mishap)>) {
    for (event, call, mishap) in events {
        // A cluster outlives the loss of one member's data only while it has three that work.
        let may_lose_one = lab.fake.world().running_voters() == 3;
        let lose =
            |number: u32, data| lab.fake.world().node(&format!("m{number}")).etcd_data = data;
        match event {
            Event::Wipe(number) if may_lose_one => lose(number, EtcdData::None),
            Event::Corrupt(number) if may_lose_one => lose(number, EtcdData::Corrupt),
            Event::Wipe(_) | Event::Corrupt(_) => {}
            Event::PowerCut => lab.fake.world().reboot_all(),
            Event::ChangeSetting => lab.setting += 1,
            Event::AddWorker => lab.workers += 1,
            Event::GrowToThreeMasters => lab.masters = 3,
        }
        lab.run(Some((call, mishap))).await;
    }
    lab.finish().await;
}

#[test]
fn random_faults_never_cost_the_quorum_and_one_more_run_mends_them() {
    let config = Config { cases: 150, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let masters = prop::sample::select(&[1, 3, 3][..]);
    let outcome =
        runner.run(&(masters, prop::collection::vec(events(), 1..8)), |(masters, events)| {
            on_a_paused_clock(async { simulate(Lab::installed(masters, 1).await, events).await });
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn five_hundred_machines_are_installed_through_a_kill_and_a_lost_member() {
    on_a_paused_clock(async {
        let lab = Lab::new(3, 497);
        assert!(matches!(lab.run(Some((800, Mishap::KilledAfter))).await, Outcome::Killed));
        assert!(matches!(lab.run(None).await, Outcome::Done));
        lab.fake.world().node("m1").etcd_data = EtcdData::Corrupt;
        lab.finish().await;
    });
}
