//! vSphere. A machine is the cluster's by its name, which has the cluster's id from the start, or by its tag.
//!
//! Nodes have no `providerID`, so vSphere's cloud controller cannot find them. The CSI driver needs
//! neither that controller nor `--cloud-provider=external`. This and the steps that
//! `docs/vsphere.md` gives for the driver come from its source code, and have not been run.

mod build;
mod destroy;
mod guestinfo;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use ipnet::IpNet;
use slipway_config::vsphere::{VCenter, VSphere};
use slipway_config::{Intent, Vips};
use slipway_finding::{Events, Finding, Id, printable};
use slipway_net::Route;
use slipway_vsphere::{Object, Session, Sort, Tagging};

use super::access::{MARK, host_keys};
use super::provider::{BootReport, Provider};
use super::record::Journal;
use super::{Built, Destroyed, Instance, MachineIds, Order, PersistentVolumes};
use crate::{Error, Mode};

pub(super) struct Centers {
    centers: Vec<Center>,
    settings: VSphere,
    infra_id: String,
    journal: Journal,
    ids: MachineIds,
    events: Events,
    machine_networks: Vec<IpNet>,
    /// Where a guest's addresses are not its own way in: the VIPs, and pods and services.
    not_own: RefCell<Vec<IpNet>>,
    /// By id, each with its vCenter's place.
    machines: RefCell<BTreeMap<String, (usize, Object)>>,
}

struct Center {
    session: Session,
    settings: VCenter,
}

impl From<slipway_vsphere::Error> for Error {
    fn from(error: slipway_vsphere::Error) -> Self {
        let (id, fix) = match error.kind() {
            "InvalidLogin" | "unauthenticated" => {
                ("cloud.bad-credentials", "Correct the login in the config.")
            }
            "NoPermission" | "unauthorized" => {
                (Id::VSpherePermissionDenied.as_str(), "Add the privilege to the account's role.")
            }
            kind if kind.starts_with("Insufficient") || kind == "NoDiskSpace" => {
                ("cloud.capacity-unavailable", "Make room, or ask for smaller machines.")
            }
            _ if matches!(error, slipway_vsphere::Error::Unreached(_)) => (
                "platform.api-unreachable",
                "Check the network path to vCenter and its hosts, and their certificates.",
            ),
            _ => ("platform.failed", "Fix that."),
        };
        Finding::fail(id, printable(&format!("vCenter: {error}")))
            .fix(format!("{fix} Then run this again to resume."))
            .into()
    }
}

impl Center {
    async fn tagging(&self) -> Result<Tagging<'_>, Error> {
        Ok(self.session.tagging().await?)
    }

    async fn require(
        &self,
        home: &str,
        sort: Sort,
        setting: &slipway_config::Setting,
    ) -> Result<(String, Object), Error> {
        self.session.locate(home, sort, &setting.value).await?.map_err(|_| missing(sort, setting))
    }

    /// A name can be given to another machine, and an object's id is only one vCenter's.
    fn id_of(&self, object: &Object) -> String {
        format!("{}.{}", object.id, self.settings.server.value).to_lowercase()
    }

    /// All that is in the folders of machines of the config's datacenters, with their bare names.
    async fn listing(&self) -> Result<Vec<(String, Object)>, Error> {
        let mut homes = std::collections::BTreeSet::new();
        for topology in &self.settings.topologies {
            homes.insert(self.require("", Sort::DATACENTER, &topology.datacenter).await?.0);
        }
        let mut all = Vec::new();
        for home in homes {
            let Some(top) = self.session.find(&format!("{home}/vm")).await? else { continue };
            let below = self.session.below(&top).await?.into_iter();
            all.extend(below.map(|(path, object)| {
                (path.rsplit('/').next().unwrap_or_default().to_owned(), object)
            }));
        }
        Ok(all)
    }
}

fn missing(sort: Sort, setting: &slipway_config::Setting) -> Error {
    Finding::fail(
        "cloud.resource-missing",
        printable(&format!("vCenter shows no {} {}", sort.0, setting.value)),
    )
    .field(&setting.field)
    .fix("Correct the name, or let the account see it.")
    .into()
}

impl Centers {
    pub(super) async fn open(
        intent: &Intent,
        settings: &VSphere,
        vips: &Vips,
        journal: &Journal,
        ids: MachineIds,
        events: &Events,
    ) -> Result<Self, Error> {
        let (mut route, mut centers) = (Route::of_this_machine(), Vec::new());
        route.trust.bundle.clone_from(&intent.trust_bundle);
        for vcenter in &settings.vcenters {
            let VCenter { server, port, user, password, .. } = vcenter;
            let session =
                Session::open(&server.value, *port, &user.value, password, &route).await?;
            centers.push(Center { session, settings: vcenter.clone() });
        }
        Ok(Self {
            centers,
            settings: settings.clone(),
            infra_id: journal.get().infra_id,
            journal: journal.clone(),
            ids,
            events: events.clone(),
            machine_networks: intent.machine_networks.clone(),
            not_own: RefCell::new(vips.api.iter().map(|it| it.1.into()).collect()),
            machines: RefCell::default(),
        })
    }

    fn name(&self, part: &str) -> String {
        format!("{}-{part}", self.infra_id)
    }

    /// A node's machine has the name that it was made with, and no namesake of it is listed.
    async fn inventory(&self, center: &Center) -> Result<Vec<(String, Object)>, Error> {
        let mut all = center.listing().await?;
        for (part, id) in &self.ids {
            let Some(at) = all.iter().position(|it| center.id_of(&it.1) == *id) else { continue };
            let own = (self.name(part), all.remove(at).1);
            all.retain(|it| {
                it.0 != own.0 || self.ids.values().any(|id| *id == center.id_of(&it.1))
            });
            all.push(own);
        }
        Ok(all)
    }

    fn category(&self) -> String {
        format!("slipway-{}", self.infra_id)
    }

    async fn guest(&self, machine: &Instance) -> Result<slipway_vsphere::Guest, Error> {
        let known = self.machines.borrow().get(&machine.id).cloned();
        let Some((center, object)) = known else { return Ok(slipway_vsphere::Guest::default()) };
        Ok(self.centers[center].session.guest(&object).await?)
    }
}

#[async_trait(?Send)]
impl Provider for Centers {
    async fn provision(&self, order: &Order<'_>, mode: Mode) -> Result<Built, Error> {
        self.create_machines(order, mode).await
    }

    async fn destroy_machine(&self, node: &str) -> Result<bool, Error> {
        self.remove_node(node).await
    }

    async fn destroy(
        &self,
        limit: Duration,
        _: LocalBoxFuture<'_, Option<PersistentVolumes>>,
    ) -> Result<(Destroyed, Vec<String>), Error> {
        self.remove_all(limit).await
    }

    async fn is_openshift(&self) -> Result<bool, Error> {
        self.has_openshift_tags().await
    }

    async fn close(self: Box<Self>) {
        for center in self.centers {
            center.session.close().await;
        }
    }

    /// A guest's tools report its addresses as they come.
    fn addresses_change_during_boot(&self) -> bool {
        true
    }

    async fn boot_report(&self, machine: &Instance) -> Result<BootReport, Error> {
        let guest = self.guest(machine).await?;
        let is_in =
            |networks: &[IpNet], address: &IpAddr| networks.iter().any(|it| it.contains(address));
        let is_usable = |it: &&IpAddr| {
            let is_link_local = match it {
                IpAddr::V4(it) => it.is_link_local(),
                IpAddr::V6(it) => it.is_unicast_link_local(),
            };
            !is_link_local && !it.is_loopback() && !is_in(&self.not_own.borrow(), it)
        };
        let address = guest
            .addresses
            .iter()
            .filter(is_usable)
            .min_by_key(|it| (!is_in(&self.machine_networks, it), it.is_ipv6()));
        let published =
            guest.settings.get(guestinfo::HOST_KEYS).into_iter().flat_map(|it| it.split(','));
        Ok(BootReport {
            address: address.copied(),
            host_keys: host_keys(&published.map(|it| format!("{MARK}{it}\n")).collect::<String>()),
        })
    }

    async fn diagnostics(&self, machine: &Instance) -> Result<Vec<(&'static str, String)>, Error> {
        let guest = self.guest(machine).await?;
        let power = if guest.is_on { "on" } else { "off" };
        let tools = if guest.tools.is_empty() { "not running" } else { &guest.tools };
        Ok(vec![(
            "state",
            format!("powered {power}; VMware Tools: {tools}; addresses: {:?}", guest.addresses),
        )])
    }
}
