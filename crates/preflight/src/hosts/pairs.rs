//! Which ways between hosts to try, and what their answers mean.

use std::collections::{BTreeMap, BTreeSet};

use slipway_finding::{Finding, counted, listed};
use slipway_plan::{Destination, HostAddress, Part, Port, Reach, Role, overlay_overhead, ports};

/// Above this many hosts, each is paired with the masters and a few neighbours.
const ALL_PAIRS_UP_TO: usize = 20;
const NEIGHBOURS: usize = 2;
/// Common tunnels leave these. The first is small enough for any path.
const SIZES: [u32; 9] = [200, 1280, 1350, 1400, 1420, 1450, 1480, 1500, 8900];
const SHOWN: usize = 10;

pub struct Peer<'a> {
    pub name: &'a str,
    pub part: &'a Part,
    pub address: &'a HostAddress,
    /// A node already. Its real servers answer, and its tunnel's port answers no test.
    pub is_node: bool,
}

pub struct Pairs<'a> {
    pub peers: &'a [Peer<'a>],
    /// Of pods, where the config sets it.
    pub pod_mtu: Option<u32>,
}

impl Pairs<'_> {
    fn are_paired(&self, from: usize, to: usize) -> bool {
        let (count, both) = (self.peers.len(), [&self.peers[from], &self.peers[to]]);
        let distance = from.abs_diff(to).min(count - from.abs_diff(to));
        let is_sampled = count <= ALL_PAIRS_UP_TO
            || distance <= NEIGHBOURS
            || both.iter().any(|it| it.part.role == Role::Master);
        from != to && is_sampled && both.iter().any(|it| !it.is_node)
    }

    fn packet_size(&self, from: &Peer<'_>) -> u32 {
        self.pod_mtu
            .map_or(from.address.mtu, |it| it + overlay_overhead(from.address.net.addr()))
            .min(u16::MAX.into())
    }

    /// What the peer at this place is to try.
    pub fn destinations(&self, from: usize) -> Vec<Destination> {
        let (source, size) = (&self.peers[from], self.packet_size(&self.peers[from]));
        let mut destinations = Vec::new();
        for to in
            (0..self.peers.len()).filter(|to| self.are_paired(from, *to)).map(|to| &self.peers[to])
        {
            let address = to.address.net.addr();
            for port in to.part.shared_ports() {
                match port {
                    Port::Tcp(ports::ETCD_CLIENT | ports::ETCD_PEER)
                        if source.part.role != Role::Master => {}
                    Port::Tcp(port) => destinations.push(Destination::Port((address, port).into())),
                    Port::Udp(_) if to.is_node => {}
                    Port::Udp(port) => {
                        let sizes = SIZES.into_iter().filter(|it| *it < size).chain([size]);
                        destinations.extend(sizes.map(|bytes| Destination::Datagram {
                            to: (address, port).into(),
                            bytes,
                        }));
                    }
                }
            }
        }
        destinations
    }

    /// `answers` has each peer's, in the order of its destinations.
    pub fn judge(&self, answers: &[Vec<Reach>]) -> Vec<Finding> {
        let (mut blocked, mut narrow, mut pairs) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), BTreeSet::new());
        for (place, (from, answers)) in self.peers.iter().zip(answers).enumerate() {
            let (mut widest, needed) = (BTreeMap::new(), self.packet_size(from));
            for (destination, reach) in self.destinations(place).into_iter().zip(answers) {
                let (address, port, bytes) = match destination {
                    Destination::Port(to) => (to.ip(), Port::Tcp(to.port()), 0),
                    Destination::Datagram { to, bytes } => (to.ip(), Port::Udp(to.port()), bytes),
                    Destination::Tunnel(_) => continue,
                };
                let Some(to) = self.peers.iter().find(|it| it.address.net.addr() == address) else {
                    continue;
                };
                pairs.insert((from.name.min(to.name), from.name.max(to.name)));
                match reach {
                    Reach::Open if bytes > 0 => drop(widest.insert(to.name, bytes)),
                    // A node's server may be down, which the install is there to mend.
                    Reach::Blocked(why) if to.is_node && why.contains("refused") => {}
                    Reach::Blocked(why) if bytes <= SIZES[0] => {
                        blocked.entry(port).or_default().push((from.name, to.name, why))
                    }
                    _ => {}
                }
            }
            narrow.extend(
                widest
                    .into_iter()
                    .filter(|(_, it)| *it < needed)
                    .map(|(to, passes)| (passes, needed, from, to)),
            );
        }
        let of_port = |(port, ways): (Port, Vec<(&str, &str, &String)>)| {
            let ((from, to, _), more) = (
                ways[0],
                if ways.len() > 1 {
                    format!(", nor in {}", counted(ways.len() - 1, "more way"))
                } else {
                    String::new()
                },
            );
            let finding = Finding::fail(
                "net.port-blocked",
                format!("{from} cannot reach port {port} of {to}{more}"),
            )
            .subject(listed(ways.iter().map(|it| it.1).collect::<BTreeSet<_>>()))
            .fix(format!(
                "Allow {port} between the hosts, in their firewalls and in any between them."
            ));
            ways.iter().take(SHOWN).fold(finding, |it, (from, to, why)| {
                it.evidence(port.to_string(), None, format!("{from} to {to}: {why}"))
            })
        };
        let mut findings: Vec<_> = blocked.into_iter().map(of_port).collect();
        findings.extend(narrow.iter().min_by_key(|it| it.0).map(|(passes, needed, from, to)| {
            let mtu = passes.saturating_sub(overlay_overhead(from.address.net.addr()));
            Finding::fail("net.mtu-mismatch", format!("from {} to {to}, packets of {passes} bytes pass, but not the {needed} that the pod network would send", from.name))
                .field("networking.clusterNetworkMTU")
                .fix(format!("Set networking.clusterNetworkMTU to {mtu}, or raise the MTU on that path."))
        }));
        if findings.is_empty() && !pairs.is_empty() {
            findings.push(Finding::pass(
                "net.hosts-connected",
                format!(
                    "the cluster's ports and packets pass between {} of hosts",
                    counted(pairs.len(), "pair")
                ),
            ));
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_hosts_are_sampled_and_each_still_tries_every_master() {
        let part =
            |role| Part { role, has_overlay: false, address: None, pod_networks: Vec::new() };
        let (master, worker) = (part(Role::Master), part(Role::Worker));
        let address = |number| HostAddress {
            net: format!("192.0.2.{number}/24").parse().unwrap(),
            interface: "e".into(),
            mtu: 1500,
            default_route: None,
            is_alias: false,
            is_permanent: true,
            is_fleeting: false,
        };
        let addresses: Vec<_> = (1..=50).map(address).collect();
        let peer = |(place, address)| Peer {
            name: "a",
            part: if place < 3 { &master } else { &worker },
            address,
            is_node: false,
        };
        let peers: Vec<_> = addresses.iter().enumerate().map(peer).collect();
        let tried = |count| Pairs { peers: &peers[..count], pod_mtu: None }.destinations(10).len();
        assert_eq!((tried(20), tried(50)), (3 * 2 + 16, 3 * 2 + 2 * NEIGHBOURS));
    }
}
