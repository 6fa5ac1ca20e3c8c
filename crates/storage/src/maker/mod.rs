//! The disk maker: takes the devices that resources wish for, and tends their volumes.

mod claim;
mod jobs;
mod ledger;
mod tend;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use slipway_cluster::{Client, Collection};
use slipway_finding::error_chain;
use tokio::sync::Notify;

use self::jobs::{Jobs, Progress};
use self::ledger::Ledger;
use crate::control::Controller;
use crate::disk::Device;
use crate::objects::{EventType, NODE_KEY, NODES, Node, OWNER_KEY, Pv, VOLUMES, label_value};
use crate::owner::Owner;
use crate::{Error, report};

/// For what no watch shows: a node's labels, and what is on a device or uses it.
const PERIOD: Duration = Duration::from_secs(30);
const SOON: Duration = Duration::from_secs(2);
/// A node's annotations have 256 KiB in all.
const REPORTED: usize = 32;

pub(crate) struct Maker {
    client: Client,
    node: String,
    ledger: Ledger,
    jobs: Jobs,
    /// The reading of the devices that a resource wants and that have no volume yet.
    inspections: Jobs,
    /// By volume, when its disk was seen to hold only zeros. Offering the volume uses that up.
    seen_empty: BTreeMap<String, Instant>,
    devices: Vec<Device>,
    /// Those of the last round, each of which has had its event.
    notes: BTreeSet<Note>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Note {
    owner: String,
    text: String,
    about: About,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum About {
    Refusal,
    Misfit,
    Wiping,
    Offer,
}

/// One look at the cluster and the devices.
struct Round<'a> {
    maker: &'a mut Maker,
    bell: &'a Arc<Notify>,
    node: &'a Node,
    owners: &'a [Owner],
    devices: &'a [Device],
    /// This node's.
    pvs: &'a [Pv],
    /// Anybody's, once they are needed.
    all_pvs: Option<Vec<Pv>>,
    /// The ledger's volumes that are plugged in, by name.
    found: BTreeMap<String, &'a Device>,
    /// How far each inspection is. All resources get the same answer, so the first one keeps its turn.
    inspected: BTreeMap<String, Progress>,
    notes: BTreeSet<Note>,
    pause: Duration,
}

impl Round<'_> {
    fn note(&mut self, owner: &str, about: About, text: String) {
        self.notes.insert(Note { owner: owner.to_owned(), about, text: format!("{text:.400}") });
    }

    /// One device's trouble must not keep the others waiting.
    fn note_failure(&mut self, owner: &str, what: &str, outcome: Result<(), Error>) {
        let Err(error) = outcome else { return };
        self.pause = SOON;
        if !error.is_conflict() {
            self.note(owner, About::Refusal, format!("{what}: {}", error_chain(&error)));
        }
    }
}

impl Controller for Maker {
    fn watches(&self) -> Vec<(Collection, String)> {
        let volumes = (self.client.collection(VOLUMES), self.selector());
        Owner::watches(&self.client).into_iter().chain([volumes]).collect()
    }

    async fn reconcile(&mut self, bell: &Arc<Notify>) -> Result<Option<Duration>, Error> {
        let owners = Owner::all(&self.client).await?;
        let pvs: Vec<Pv> = self.client.collection(VOLUMES).list(&self.selector()).await?;
        let node: Option<Node> = self.client.collection(NODES).get(&self.node).await?;
        let is_idle = owners.is_empty() && pvs.is_empty() && self.ledger.volumes().is_empty();
        let Some(node) = node else { return Ok((!is_idle).then_some(PERIOD)) };
        let devices = if is_idle { Vec::new() } else { Device::all() };
        self.devices.clone_from(&devices);
        let mut round = Round {
            maker: self,
            bell,
            node: &node,
            owners: &owners,
            devices: &devices,
            pvs: &pvs,
            all_pvs: None,
            found: BTreeMap::new(),
            inspected: BTreeMap::new(),
            notes: BTreeSet::new(),
            pause: PERIOD,
        };
        round.tend_all().await;
        round.claim_all().await?;
        let Round { notes, pause, .. } = round;
        self.tell(&node, &owners, notes).await?;
        Ok((!is_idle).then_some(pause))
    }

    fn notices_change(&self) -> bool {
        Device::all() != self.devices
    }
}

impl Maker {
    pub(crate) fn new(client: &Client, node: &str) -> Result<Self, Error> {
        Ok(Self {
            client: client.clone(),
            node: node.to_owned(),
            ledger: Ledger::read()?,
            jobs: Jobs::default(),
            inspections: Jobs::default(),
            seen_empty: BTreeMap::new(),
            devices: Vec::new(),
            notes: BTreeSet::new(),
        })
    }

    fn selector(&self) -> String {
        format!("{NODE_KEY}={},{OWNER_KEY}", label_value(&self.node))
    }

    async fn tell(
        &mut self,
        node: &Node,
        owners: &[Owner],
        notes: BTreeSet<Note>,
    ) -> Result<(), Error> {
        let mut report = report::Report::new();
        for owner in owners {
            let own = || notes.iter().filter(|it| it.owner == owner.meta.uid);
            for note in own().filter(|it| !self.notes.contains(it)) {
                let (kind, reason) = match note.about {
                    About::Refusal => (EventType::Warning, "DevicePassedOver"),
                    About::Misfit => (EventType::Normal, "DevicePassedOver"),
                    About::Wiping => (EventType::Normal, "WipingDevice"),
                    About::Offer => (EventType::Normal, "VolumeOffered"),
                };
                owner.subject().tell(&self.client, &self.node, kind, reason, &note.text).await;
            }
            let passed_over = own().filter(|it| it.about <= About::Misfit).take(REPORTED);
            let passed_over: Vec<_> = passed_over.map(|it| it.text.clone()).collect();
            let is_done =
                owner.takes_from(node) || !owner.is_active() && owner.placement.covers(node);
            if is_done || !passed_over.is_empty() {
                let entry = report::Entry { generation: owner.meta.generation, passed_over };
                report.insert(owner.meta.uid.clone(), entry);
            }
        }
        self.notes = notes;
        if report != report::of(node) {
            let text = (!report.is_empty()).then(|| json!(report).to_string());
            let patch = json!({"metadata": {"annotations": {report::KEY: text}}});
            self.client.collection(NODES).merge(&self.node, &patch).await?;
        }
        Ok(())
    }
}
