//! Programs the node's side of the pod network. Every step can be repeated.

mod cni;
mod host_ports;
pub(crate) mod like_a_pod;
mod offload;
pub(crate) mod restore;
mod rules;
mod vxlan;

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;

use futures_util::TryStreamExt;
use rtnetlink::Handle;
use rtnetlink::packet_route::address::AddressAttribute;
use rtnetlink::packet_route::link::{LinkAttribute, LinkMessage};
use slipway_plan::NetworkSpec;

pub(crate) use self::rules::Written;
use crate::Error;

pub(crate) async fn converge(spec: &NetworkSpec, written: &mut Written) -> Result<(), Error> {
    for (name, value) in &spec.sysctls {
        let path = format!("/proc/sys/{name}");
        if !fs::read_to_string(&path).is_ok_and(|current| current.trim() == value) {
            if name.starts_with("net/ipv6/") {
                keep_router_advertisements();
            }
            fs::write(&path, value).map_err(Error::io(format!("set {path}")))?;
        }
    }
    let Some(overlay) = &spec.overlay else { return Ok(()) };
    offload::avoid_faulty_segmentation().map_err(Error::io("switch off tunnel offload"))?;
    vxlan::converge(&connect()?, overlay).await?;
    rules::converge(overlay, written).await
}

/// A host that forwards IPv6 stops listening to routers, and would lose its default route.
/// `destroy` does not undo this change.
fn keep_router_advertisements() {
    let routes = fs::read_to_string("/proc/net/ipv6_route").unwrap_or_default();
    let defaults = routes.lines().filter(|it| it.split(' ').nth(1) == Some("00"));
    for link in defaults.filter_map(|it| it.rsplit(' ').next()).filter(|it| *it != "lo") {
        let path = format!("/proc/sys/net/ipv6/conf/{link}/accept_ra");
        if fs::read_to_string(&path).is_ok_and(|it| it.trim() == "1") {
            let _ = fs::write(path, "2");
        }
    }
}

/// Takes the tunnel and its routes away again.
pub(crate) async fn remove(pod_networks: &[ipnet::IpNet]) -> Result<(), Error> {
    vxlan::remove(&connect()?, pod_networks).await
}

pub(crate) async fn link_mtus() -> Result<BTreeMap<IpAddr, u32>, Error> {
    let netlink = connect()?;
    let links = links(&netlink).await?;
    let addresses: Result<Vec<_>, _> = netlink.address().get().execute().try_collect().await;
    let mut mtus = BTreeMap::new();
    for address in addresses.map_err(Error::netlink("list addresses"))? {
        let link = links.iter().find(|link| link.header.index == address.header.index);
        for attribute in address.attributes {
            if let (AddressAttribute::Address(address), Some(mtu)) = (attribute, link.and_then(mtu))
            {
                mtus.insert(address, mtu);
            }
        }
    }
    Ok(mtus)
}

/// The connection's task ends when the handle is dropped.
pub(crate) fn connect() -> Result<Handle, Error> {
    let (connection, handle, _) = rtnetlink::new_connection().map_err(Error::io("open netlink"))?;
    tokio::spawn(connection);
    Ok(handle)
}

pub(crate) async fn links(netlink: &Handle) -> Result<Vec<LinkMessage>, Error> {
    netlink.link().get().execute().try_collect().await.map_err(Error::netlink("list links"))
}

pub(crate) fn mtu(link: &LinkMessage) -> Option<u32> {
    link.attributes.iter().find_map(|attribute| match attribute {
        LinkAttribute::Mtu(mtu) => Some(*mtu),
        _ => None,
    })
}
