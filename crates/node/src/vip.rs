//! Holding the API's virtual addresses. A Lease decides which master does, and the kernel takes
//! them from one that stops renewing it, even if its agent is dead.

use std::net::IpAddr;
use std::time::Duration;

use rtnetlink::packet_route::address::{AddressAttribute, CacheInfo};
use serde_json::{Value, json};
use slipway_cluster::Client;
use slipway_finding::error_chain;
use slipway_plan::{NodeSpec, VIP_LEASE, component_kubeconfig, paths};
use slipway_system::process::Input;
use tokio::time::{Instant, sleep, timeout};

use crate::agent::Specs;
use crate::board::Board;
use crate::host::addresses;
use crate::process::run_tool;
use crate::{Error, logs, network};

const PERIOD: Duration = Duration::from_secs(1);
const RENEWAL_LIMIT: Duration = Duration::from_secs(2);
const ADDRESS_SECONDS: u32 = 6;
/// Longer than a late renewal and the address's life together, so that two never hold it.
const TAKEOVER_AFTER: Duration = Duration::from_secs(10);

struct Candidate {
    client: Option<Client>,
    /// The Lease's version, and since when this clock has seen it.
    seen: (Value, Instant),
    /// This counts the renewals in a row.
    held_for: u32,
}

pub(crate) async fn run(specs: Specs, board: Board) {
    let mut candidate =
        Candidate { client: None, seen: (Value::Null, Instant::now()), held_for: 0 };
    let mut last_error = String::new();
    loop {
        sleep(PERIOD).await;
        let spec = specs.borrow().clone();
        if spec.virtual_addresses.is_empty()
            || !board.states().get("kube-apiserver").is_some_and(|it| it.is_ready())
        {
            candidate.held_for = 0;
            continue;
        }
        if let Err(error) = candidate.stand(&spec).await {
            (candidate.client, candidate.held_for) = (None, 0);
            let error = error_chain(&error);
            if error != last_error {
                logs::note(&format!("does not hold the API's address: {error}"));
                last_error = error;
            }
        }
    }
}

impl Candidate {
    async fn stand(&mut self, spec: &NodeSpec) -> Result<(), Error> {
        if !timeout(RENEWAL_LIMIT, self.renew(&spec.name))
            .await
            .map_err(Error::io("renew the lease"))??
        {
            self.held_for = 0;
            return Ok(());
        }
        self.held_for = self.held_for.saturating_add(1);
        if self.held_for == 1 {
            logs::note("holds the API's address");
        }
        for address in &spec.virtual_addresses {
            hold(*address, spec.api_servers.first().map(|it| it.ip()), self.held_for).await?;
        }
        Ok(())
    }

    async fn renew(&mut self, name: &str) -> Result<bool, Error> {
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(Client::new(&component_kubeconfig(paths::AGENT_CLIENT)).await?),
        };
        let leases =
            client.collection("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases");
        let Some(lease) = leases.get::<Value>(VIP_LEASE).await? else { return Ok(false) };
        let (version, holder) =
            (&lease["metadata"]["resourceVersion"], lease["spec"]["holderIdentity"].as_str());
        if self.seen.0 != *version {
            self.seen = (version.clone(), Instant::now());
        }
        if holder.is_some_and(|it| it != name) && self.seen.1.elapsed() < TAKEOVER_AFTER {
            return Ok(false);
        }
        let now = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": name, "renewTime": now}});
        Ok(leases.merge(VIP_LEASE, &patch).await.map(|()| true)?)
    }
}

/// Adds the address to the link of its network, or else to that of the node's own address.
async fn hold(address: IpAddr, own: Option<IpAddr>, held_for: u32) -> Result<(), Error> {
    let (all, netlink) = (addresses::list().await?, network::connect()?);
    let beside = all
        .iter()
        .find(|it| it.net.contains(&address))
        .or(all.iter().find(|it| Some(it.net.addr()) == own));
    let name = &beside.ok_or(Error::NoLink("of the node's address"))?.interface;
    let attribute = rtnetlink::packet_route::link::LinkAttribute::IfName(name.clone());
    let link =
        network::links(&netlink).await?.into_iter().find(|it| it.attributes.contains(&attribute));
    let index = link.ok_or(Error::NoLink("of the node's address"))?.header.index;
    if address.is_ipv6() {
        let _ = std::fs::write(format!("/proc/sys/net/ipv6/conf/{name}/ndisc_notify"), "1");
    }
    let mut request =
        netlink.address().add(index, address, if address.is_ipv6() { 128 } else { 32 }).replace();
    // The address is never preferred, so that the node's own traffic does not come from it.
    let mut life = CacheInfo::default();
    life.ifa_valid = ADDRESS_SECONDS;
    request.message_mut().attributes.push(AddressAttribute::CacheInfo(life));
    request.execute().await.map_err(Error::netlink("add the API's address"))?;
    // The address is announced three times, since an announcement may be lost.
    if held_for <= 3 && address.is_ipv4() {
        let (name, address) = (name.clone(), address.to_string());
        tokio::spawn(async move {
            let args = ["arping", "-U", "-c", "1", "-I", &name, "-s", &address, &address];
            run_tool("busybox", &args, Input::Empty, RENEWAL_LIMIT).await
        });
    }
    Ok(())
}
