//! A cluster directory with fake machines, for tests of the loop.

use std::fs;
use std::time::Duration;

use slipway_cluster::Client;
use slipway_config::{Document, FILE_NAME};
use slipway_plan::{
    Cluster, Image, Images, Keys, Machine, Role, Version, Versions, assign_pod_subnets,
};
use slipway_platform::{Platform, PlatformKind};
use slipway_release::{Cache, Sources};
use slipway_state::ClusterDir;

use super::fake::{Fake, Mishap};
use super::{Wanted, converge, finish_upgrade, observe_and_plan};
use crate::agents::Agents;
use crate::manifests::Manifests;
use crate::recorded_release::RecordedRelease;
use crate::state::{Identity, State, generate_keys};
use crate::watch::Watch;
use crate::{Context, Failure, Registries};

pub(super) const MISHAPS: [Mishap; 3] =
    [Mishap::KilledBefore, Mishap::KilledAfter, Mishap::AnswerLost];

/// A cluster directory and its machines.
pub(super) struct Lab {
    pub(super) fake: Fake,
    pub(super) context: Context,
    pub(super) keys: Keys,
    pub(super) masters: u32,
    pub(super) workers: u32,
    /// A setting of the API servers. Raising it restarts each of them.
    pub(super) setting: u32,
    pub(super) _folder: tempfile::TempDir,
}

pub(super) enum Outcome {
    Done,
    Killed,
    Failed(Failure),
}

pub(super) fn on_a_paused_clock<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test)
}

impl Lab {
    pub(super) fn new(masters: u32, workers: u32) -> Self {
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

    pub(super) async fn installed(masters: u32, workers: u32) -> Self {
        let lab = Self::new(masters, workers);
        lab.finish().await;
        lab
    }

    /// What `create cluster` does before the loop: it records the nodes and brings up their machines.
    pub(super) fn prepare(&self) -> (Wanted, State) {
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
            self.fake.world().add_machine(&name, &dir.release());
            let address = std::net::Ipv4Addr::from_bits(0xC612_0001 + number).into();
            Machine { name, role, address, second_address: None, public_name: None }
        };
        let masters = (0..self.masters).map(|it| machine(format!("m{it}"), Role::Master, it));
        let workers = (0..self.workers).map(|it| machine(format!("w{it}"), Role::Worker, 10 + it));
        let machines: Vec<_> = masters.chain(workers).collect();
        let mut state = State::read(dir).unwrap().unwrap_or_else(|| {
            let release = RecordedRelease { version: "1.34.3".to_owned(), ..Default::default() };
            State::new(Identity::generate("t"), release, &config)
        });
        let networks = &config.networking.cluster_networks;
        state.set_nodes(assign_pod_subnets(&state.nodes, &machines, networks).unwrap());
        state.certificate_lifetime_seconds = 3600;
        // Only the masters of a cluster on hosts get a copy of the directory.
        state.platform = Some(PlatformKind::Hosts);
        state.write(dir).unwrap();
        self.fake.world().minors.insert(state.release.tree(dir), state.release.kubernetes().minor);
        let image = |name: &str| Image { reference: name.to_owned(), archive: format!("/{name}") };
        let cluster = Cluster {
            config,
            nodes: state.nodes.clone(),
            machine_networks: Vec::new(),
            api_host: self.fake.api_host(),
            virtual_addresses: Vec::new(),
            api_fronts: Vec::new(),
            architectures: vec!["amd64".to_owned()],
            versions: Versions {
                kubernetes: state.release.kubernetes(),
                etcd: Version::new(3, 5, 16),
                containerd: Version::new(1, 7, 24),
            },
            stamps: state.release.stamps.clone(),
            images: Images { pause: image("pause"), probe: image("probe"), coredns: image("dns") },
        };
        (Wanted { cluster, keys: self.keys.clone(), manifests: Manifests::default() }, state)
    }

    pub(super) async fn run(&self, mishap: Option<(usize, Mishap)>) -> Outcome {
        let (wanted, mut state) = self.prepare();
        self.fake.world().calls = 0;
        self.fake.world().mishap = mishap;
        let limit = Duration::from_secs(120);
        let watch = Watch::new(Agents(&self.fake), &wanted.cluster.nodes, &self.context, limit);
        let run = async {
            converge(&watch, &self.fake, &wanted, &mut state).await?;
            finish_upgrade(&self.context, &self.fake, &mut state).await
        };
        let outcome = tokio::select! {
            biased;
            () = self.fake.killed.notified() => Outcome::Killed,
            outcome = run => outcome.map_or_else(Outcome::Failed, |()| Outcome::Done),
        };
        self.fake.world().mishap = None;
        outcome
    }

    /// One undisturbed run must leave every master a working member, and nothing more to do.
    pub(super) async fn finish(&self) {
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
        assert!(state.unfinished_upgrade().is_none());
        let release = state.release.tree(&self.context.dir);
        for (name, node) in &world.nodes {
            assert!(node.release == release && !node.is_cordoned, "{name}");
        }
    }

    pub(super) async fn refusal(&self) -> String {
        let members = self.fake.world().members.clone();
        let Outcome::Failed(failure) = self.run(None).await else { panic!("the run went ahead") };
        assert_eq!(self.fake.world().members, members);
        failure.finding.id
    }
}

/// Has each call of a run go wrong in each of these ways, every time in a new cluster that `set_up` makes.
pub(super) fn survives(mishaps: &[Mishap], set_up: impl AsyncFn() -> Lab) {
    on_a_paused_clock(async {
        let undisturbed = set_up().await;
        assert!(matches!(undisturbed.run(None).await, Outcome::Done));
        let (calls, mut kills) = (undisturbed.fake.world().calls, 0);
        for (call, mishap) in
            (1..=calls).flat_map(|call| mishaps.iter().map(move |mishap| (call, *mishap)))
        {
            let lab = set_up().await;
            kills += usize::from(matches!(lab.run(Some((call, mishap))).await, Outcome::Killed));
            lab.finish().await;
        }
        assert_eq!(kills, calls * mishaps.iter().filter(|it| **it != Mishap::AnswerLost).count());
    });
}
