//! Folders, templates and machines. A machine is cloned, tagged, equipped and powered on, and a later
//! run sees which of those it still lacks.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use slipway_config::vsphere::{StaticHost, Topology};
use slipway_finding::Finding;
use slipway_plan::Role;
use slipway_release::Appliance;
use slipway_vsphere::{Object, Place, Size, Sort, Tagging};

use super::{Center, Centers, guestinfo, missing};
use crate::cloud::{Built, Instance, Order, Slot};
use crate::{Error, Mode};

const CLONES_AT_ONCE: usize = 4;
const DEFAULT_SIZE: Size = Size { cpus: 2, cores_per_socket: 1, memory_mib: 8192, disk_gib: 60 };

/// The work in one vCenter.
struct Pass<'a> {
    all: &'a Centers,
    center: &'a Center,
    order: &'a Order<'a>,
    inventory: Vec<(String, Object)>,
    /// With the cluster's tag, and what has it. `None` in a dry run.
    tagging: Option<(&'a Tagging<'a>, String, Vec<Object>)>,
}

impl Centers {
    pub(super) async fn create_machines(
        &self,
        order: &Order<'_>,
        mode: Mode,
    ) -> Result<Built, Error> {
        self.not_own.borrow_mut().extend(&order.inner_networks);
        let (slots, mut built) = (order.slots(), Built::default());
        if let Some(slot) = slots.iter().find(|it| order.architecture(it.role).0 != "amd64") {
            let finding = Finding::fail(
                "release.arch-mismatch",
                format!(
                    "vSphere runs amd64, and the {}s are {}",
                    slot.role,
                    order.architecture(slot.role).0
                ),
            );
            return Err(finding
                .fix("Set the pools' architecture to amd64, and use a release that has it.")
                .into());
        }
        for (place, center) in self.centers.iter().enumerate() {
            let tagging = if mode == Mode::DryRun { None } else { Some(center.tagging().await?) };
            let outcome = async {
                let mut pass = Pass {
                    all: self,
                    center,
                    order,
                    inventory: self.inventory(center).await?,
                    tagging: None,
                };
                let machines = pass.inventory.iter().filter(|it| it.1.kind == "VirtualMachine");
                built.found.extend(machines.map(|it| it.0.clone()));
                if let Some(tagging) = &tagging {
                    let tag = tagging.ensure(&self.category(), &self.infra_id).await?;
                    pass.tagging = Some((tagging, tag.clone(), tagging.tagged(&tag).await?));
                } else if !pass.inventory.iter().any(|it| it.0.starts_with(&self.infra_id)) {
                    built.created.push((
                        self.infra_id.clone(),
                        format!("tag, in the new category {}", self.category()),
                    ));
                }
                pass.run(place, &slots, &mut built).await
            };
            let outcome = outcome.await;
            if let Some(tagging) = tagging {
                tagging.close().await;
            }
            outcome?;
        }
        built.machines.sort_by_key(|machine| slots.iter().position(|it| it.name == machine.name));
        let is_gone =
            |slot: &&Slot| slot.is_node && built.machines.iter().all(|it| it.name != slot.name);
        built.gone = slots.iter().filter(is_gone).map(|it| it.name.clone()).collect();
        Ok(built)
    }

    fn static_host(&self, slot: &Slot) -> Option<&StaticHost> {
        self.settings
            .static_hosts
            .iter()
            .filter(|it| it.is_master == (slot.role == Role::Master))
            .nth(slot.number)
    }

    /// The places of its vCenter and of its failure domain there.
    fn zone_of(&self, slot: &Slot) -> Option<(usize, usize)> {
        let fixed =
            self.static_host(slot).and_then(|it| it.zone.as_ref()).map(std::slice::from_ref);
        let named = fixed.unwrap_or(&self.settings.pools[slot.pool].zones);
        let all = self.centers.iter().enumerate().flat_map(|(center, it)| {
            it.settings.topologies.iter().enumerate().map(move |(at, it)| (center, at, &it.zone))
        });
        let zones: Vec<_> =
            all.filter(|it| named.is_empty() || it.2.is_empty() || named.contains(it.2)).collect();
        zones.get(slot.number.checked_rem(zones.len())?).map(|it| (it.0, it.1))
    }
}

impl Pass<'_> {
    fn existing(&self, name: &str, kind: &str) -> Option<Object> {
        self.inventory.iter().find(|it| it.0 == name && it.1.kind == kind).map(|it| it.1.clone())
    }

    async fn tag(&self, object: &Object, more: &[String]) -> Result<(), Error> {
        let Some((tagging, own, _)) = self.tagging.as_ref().filter(|it| !it.2.contains(object))
        else {
            return Ok(());
        };
        // The cluster's own comes last, and so shows that all are there.
        for tag in more.iter().chain([own]) {
            tagging.attach(tag, object).await?;
        }
        Ok(())
    }

    async fn run(&self, center: usize, slots: &[Slot], built: &mut Built) -> Result<(), Error> {
        let (mut zones, topologies) =
            (BTreeMap::<usize, Vec<&Slot>>::new(), &self.center.settings.topologies);
        for slot in slots {
            let (exists, zone) = (
                self.existing(&self.all.name(&slot.name), "VirtualMachine").is_some(),
                self.all.zone_of(slot),
            );
            let own = zone.filter(|it| it.0 == center).map(|it| it.1);
            // A node stays where it is, whatever the config says by now.
            if let Some(zone) = if exists { own.or(Some(0)) } else { own.filter(|_| !slot.is_node) }
            {
                zones.entry(zone).or_default().push(slot);
            }
        }
        for (number, slots) in zones {
            let topology = &topologies[number];
            let (home, place) = self.place(topology, built).await?;
            let new: Vec<_> = slots
                .iter()
                .filter(|it| self.existing(&self.all.name(&it.name), "VirtualMachine").is_none())
                .collect();
            let template = if new.is_empty() {
                None
            } else {
                self.template(&home, (number, topology), &place, built).await?
            };
            for slot in new {
                let Size { cpus, memory_mib, disk_gib, .. } = self.size(slot);
                built.created.push((
                    self.all.name(&slot.name),
                    format!(
                        "virtual machine with {cpus} CPUs, {memory_mib} MiB and {disk_gib} GiB"
                    ),
                ));
            }
            let machines = slots
                .iter()
                .map(|slot| self.machine(center, slot, topology, &place, template.as_ref()));
            let machines: Vec<_> = stream::iter(machines).buffered(CLONES_AT_ONCE).collect().await;
            built.machines.extend(
                machines
                    .into_iter()
                    .filter_map(Result::transpose)
                    .collect::<Result<Vec<_>, _>>()?,
            );
        }
        Ok(())
    }

    async fn place(
        &self,
        topology: &Topology,
        built: &mut Built,
    ) -> Result<(String, Place), Error> {
        let (center, session) = (self.center, &self.center.session);
        let home = center.require("", Sort::DATACENTER, &topology.datacenter).await?.0;
        let find = async |sort, setting: &Option<_>| match setting {
            Some(setting) => center.require(&home, sort, setting).await.map(|it| Some(it.1)),
            None => Ok(None),
        };
        let cluster = find(Sort::CLUSTER, &topology.cluster).await?;
        let pool = match (find(Sort::POOL, &topology.resource_pool).await?, &cluster) {
            (None, Some(cluster)) => {
                Some(Object::read(&session.value(cluster, "resourcePool").await?))
            }
            (pool, _) => pool,
        };
        let mut networks = Vec::new();
        for setting in &topology.networks {
            let found = session.locate_network(&home, cluster.as_ref(), &setting.value).await?;
            networks.push(found.map_err(|_| missing(Sort::NETWORK, setting))?);
        }
        let (Some(pool), Some(datastore), false) =
            (pool, find(Sort::DATASTORE, &topology.datastore).await?, networks.is_empty())
        else {
            let finding = Finding::fail(
                "config.invalid",
                "machines need a cluster, a datastore and a network",
            );
            let fix = "Name all three beside this datacenter.";
            return Err(Error::config(finding.field(&topology.datacenter.field).fix(fix)));
        };
        let folder = match find(Sort::FOLDER, &topology.folder).await? {
            Some(folder) => folder,
            None => self.own_folder(&home, built).await?,
        };
        let place = Place { folder, pool, datastore, networks, hosts: Vec::new() };
        Ok((home, Place { hosts: session.hosts_for(&place).await?, ..place }))
    }

    async fn own_folder(&self, home: &str, built: &mut Built) -> Result<Object, Error> {
        let (session, name) = (&self.center.session, &self.all.infra_id);
        let path = format!("{home}/vm/{name}");
        let folder = match session.find(&path).await? {
            Some(folder) => folder,
            None => {
                let top = session
                    .find(&format!("{home}/vm"))
                    .await?
                    .map_or_else(|| session.root(), Ok)?;
                built.created.extend(
                    built
                        .created
                        .iter()
                        .all(|it| it.0 != path)
                        .then(|| (path.clone(), "folder".to_owned())),
                );
                if self.tagging.is_none() {
                    return Ok(top);
                }
                session.create_folder(&top, name).await?
            }
        };
        self.tag(&folder, &[]).await.map(|()| folder)
    }

    async fn template(
        &self,
        home: &str,
        (number, topology): (usize, &Topology),
        place: &Place,
        built: &mut Built,
    ) -> Result<Option<Object>, Error> {
        let (all, session) = (self.all, &self.center.session);
        if let Some(setting) = &topology.template {
            return Ok(Some(self.center.require(home, Sort::TEMPLATE, setting).await?.1));
        }
        let name = all.name(&format!("image-{number}"));
        let earlier = self.existing(&name, "VirtualMachine");
        if let Some(earlier) = &earlier
            && session.guest(earlier).await?.is_template
        {
            return self.tag(earlier, &[]).await.map(|()| Some(earlier.clone()));
        }
        let named = all.settings.image.as_ref().map(|it| Appliance::at(it.expose()));
        let appliance =
            named.or(self.order.architecture(Role::Master).1.vsphere.clone()).ok_or_else(|| {
                Finding::fail("cloud.resource-missing", "the release names no OVA")
                    .field("platform.vsphere.clusterOSImage")
                    .fix("Give an OVA's URL here, or name a template.")
            })?;
        built.created.push((name.clone(), "template, from the OVA".to_owned()));
        if self.tagging.is_none() {
            return Ok(None);
        }
        let ova = appliance.download(self.order.cache, &all.events).await.map_err(|error| {
            let fix = "Give platform.vsphere.clusterOSImage a URL that ends in ?sha256=HASH, or name a template.";
            error.finding().field("platform.vsphere.clusterOSImage").fix(fix)
        })?;
        if let Some(unfinished) = &earlier {
            all.remove(session, unfinished, std::time::Duration::from_secs(600)).await?;
        }
        all.events.info(format!("Importing the template {name}"));
        let template = session
            .import(&ova, &name, place, all.settings.disk_type.as_deref().unwrap_or("thin"))
            .await?;
        self.tag(&template, &[]).await.map(|()| Some(template))
    }

    fn size(&self, slot: &Slot) -> Size {
        let pool = &self.all.settings.pools[slot.pool];
        let cores_per_socket = pool.cores_per_socket.unwrap_or(DEFAULT_SIZE.cores_per_socket);
        Size {
            cpus: pool.cpus.unwrap_or(DEFAULT_SIZE.cpus.next_multiple_of(cores_per_socket)),
            cores_per_socket,
            memory_mib: pool.memory_mib.unwrap_or(DEFAULT_SIZE.memory_mib),
            disk_gib: pool.disk_gib.unwrap_or(DEFAULT_SIZE.disk_gib),
        }
    }

    async fn machine(
        &self,
        center: usize,
        slot: &Slot,
        topology: &Topology,
        place: &Place,
        template: Option<&Object>,
    ) -> Result<Option<Instance>, Error> {
        let (all, session, name) = (self.all, &self.center.session, self.all.name(&slot.name));
        let object = match (
            self.existing(&name, "VirtualMachine"),
            template.filter(|_| self.tagging.is_some()),
        ) {
            (Some(object), _) => object,
            (None, Some(template)) => {
                self.clone_once(template, (&name, slot.number), place).await?
            }
            (None, None) => return Ok(None),
        };
        let id = self.center.id_of(&object);
        if self.tagging.is_some() {
            session.until_idle(&object).await?;
            all.journal.settle(&name)?;
            self.tag(&object, &topology.tag_ids).await?;
            let guest = session.guest(&object).await?;
            if guest.settings.get(guestinfo::EQUIPPED) != Some(&name) && !slot.is_node {
                let settings = guestinfo::settings(
                    &name,
                    &self.order.first_boot[0],
                    all.static_host(slot),
                    place.networks.len(),
                );
                session.equip(&object, self.size(slot), place, &settings).await?;
            }
            if !guest.is_on {
                all.events.info(format!("Starting the machine {name}"));
                session.power_on(&object).await?;
            }
        }
        all.machines.borrow_mut().insert(id.clone(), (center, object));
        let zone = Some(&topology.zone).filter(|it| !it.is_empty() && !slot.is_node);
        let labels = zone.map(|it| ("topology.kubernetes.io/zone".to_owned(), format!("{it:.63}")));
        Ok(Some(Instance { labels: labels.into_iter().collect(), ..slot.instance(&id, None) }))
    }

    /// A killed run's clone may still be under way.
    async fn clone_once(
        &self,
        template: &Object,
        (name, number): (&str, usize),
        place: &Place,
    ) -> Result<Object, Error> {
        let (journal, session) = (&self.all.journal, &self.center.session);
        if journal.open_requests().iter().any(|it| it == name) {
            session.until_idle(template).await?;
            if let Some((_, object)) = session
                .listed(&place.folder, "childEntity")
                .await?
                .into_iter()
                .find(|it| it.0 == name)
            {
                return Ok(object);
            }
        }
        journal.ask(name)?;
        self.all.events.info(format!("Cloning the machine {name}"));
        Ok(session.clone_machine(template, (name, number), place).await?)
    }
}
