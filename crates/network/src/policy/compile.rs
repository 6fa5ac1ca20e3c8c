//! Compiling the policies that select a node's pods into its table.
//!
//! The first packet of a connection takes four lookups in each direction, however many policies there
//! are: its pod, the peers that may use any port, its port, and that port's peers.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use super::addresses::Addresses;
use super::objects::{Direction, Peer, Pod, Policy, Ports};
use super::peers::{Directory, Holder, World};
use crate::table::{ACCEPT, FAMILIES, lookup};
use crate::{Protocol, Table};

/// This rule also keeps a connection open when a later policy would forbid it.
const REPLIES: &str = "ct state established,related accept";
const NEIGHBOUR_DISCOVERY: &str = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept";
/// No policy can allow a pod's link-local address, from which it would reach all that its node serves.
const LINK_LOCAL: &str = "iifname \"veth*\" ip6 saddr fe80::/10 drop";

/// The table is empty if no policy selects a pod of the node.
pub fn compile(world: World<'_>) -> Table {
    let directory = Directory::of(world);
    let mut by_namespace = HashMap::<_, Vec<_>>::new();
    world.policies.values().for_each(|it| by_namespace.entry(&*it.namespace).or_default().push(it));
    let own = world.nodes.iter().filter(|it| it.name == world.node).flat_map(|it| it.pod_subnets());
    let own = Vec::from_iter(own);

    let mut compiler = Compiler::new(&directory);
    let mut isolated = [BTreeMap::new(), BTreeMap::new()];
    for (address, holder) in
        directory.holders.iter().filter(|it| own.iter().any(|net| net.contains(it.0)))
    {
        let (namespace, pod) = match *holder {
            Holder::Pod(pod) => (&*pod.namespace, Some(pod)),
            Holder::Unknown(namespace) => (namespace, None),
        };
        let policies = by_namespace.get(namespace).into_iter().flatten().copied();
        let selecting = Vec::from_iter(
            policies.filter(|it| pod.is_none_or(|pod| it.pods.matches(&pod.labels))),
        );
        for direction in [Direction::Ingress, Direction::Egress] {
            if selecting.iter().any(|policy| policy.rules(direction).is_some()) {
                // Without its labels, a pod may be selected by any policy, and is allowed nothing.
                let grants = pod.map(|pod| compiler.grants(pod, &selecting, direction));
                let chain = compiler.chain_of_pod(grants.unwrap_or_default(), direction);
                isolated[direction as usize].insert(*address, chain);
            }
        }
    }
    let mut table = compiler.table;
    if isolated.iter().any(|pods| !pods.is_empty()) {
        add_hooks(&mut table, &isolated);
    }
    table
}

/// The forward hook sees a service's packets after kube-proxy has chosen their pod, and before their
/// source is masqueraded. What the node itself sends to its pods passes none of these.
fn add_hooks(table: &mut Table, [ingress, egress]: &[BTreeMap<IpAddr, String>; 2]) {
    let rules = |pods: &BTreeMap<IpAddr, String>, field: &str| {
        let of_family = |(family, is_v6): (&str, bool)| {
            let pods = pods.iter().filter(move |(address, _)| address.is_ipv6() == is_v6);
            let to_itself = pods.clone().map(|(address, _)| format!("{address} . {address}"));
            let chains = pods.map(|(address, chain)| format!("{address} : goto {chain}"));
            [
                lookup(&format!("{family} saddr . {family} daddr"), to_itself, " accept"),
                lookup(&format!("{family} {field} vmap"), chains, ""),
            ]
        };
        Vec::from_iter(
            [REPLIES.to_owned()]
                .into_iter()
                .chain(FAMILIES.into_iter().flat_map(of_family).flatten()),
        )
    };
    let mut to_node = rules(egress, "saddr");
    to_node.splice(1..1, [NEIGHBOUR_DISCOVERY, LINK_LOCAL].map(str::to_owned));
    table.hook("egress", "type filter hook forward priority filter - 6", rules(egress, "saddr"));
    table.hook("egress-to-node", "type filter hook input priority filter - 6", to_node);
    table.hook("ingress", "type filter hook forward priority filter - 5", rules(ingress, "daddr"));
}

/// A place in [`Compiler::groups`], or `None` for every address.
type Group = Option<usize>;

/// A port's name and protocol, on the pods of a group.
type NamedPort<'a> = (Group, &'a str, Protocol);

/// Traffic that a pod is allowed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Grant {
    /// The protocol with its first and last port, or `None` for all traffic.
    ports: Option<(Protocol, u16, u16)>,
    peers: Group,
}

/// Many policies have the same peers, and many pods the same policies, so each result is kept.
struct Compiler<'a> {
    directory: &'a Directory<'a>,
    table: Table,
    groups: Vec<Addresses>,
    groups_of_peers: HashMap<&'a [Peer], usize>,
    groups_of_named_ports: HashMap<NamedPort<'a>, Vec<(u16, usize)>>,
    verdicts: HashMap<(Vec<Group>, Direction), Option<String>>,
    chains_of_pods: HashMap<(Vec<Grant>, Direction), String>,
}

impl<'a> Compiler<'a> {
    fn new(directory: &'a Directory<'a>) -> Self {
        Self {
            directory,
            table: Table::default(),
            groups: Vec::new(),
            groups_of_peers: HashMap::new(),
            groups_of_named_ports: HashMap::new(),
            verdicts: HashMap::new(),
            chains_of_pods: HashMap::new(),
        }
    }

    fn grants(&mut self, pod: &Pod, policies: &[&'a Policy], direction: Direction) -> Vec<Grant> {
        let mut grants = Vec::new();
        for rule in policies.iter().filter_map(|policy| policy.rules(direction)).flatten() {
            let peers = rule.peers.as_deref().map(|peers| self.group_of(peers));
            grants.extend(rule.ports.is_none().then_some(Grant { ports: None, peers }));
            for (protocol, ports) in rule.ports.iter().flatten() {
                let grant =
                    |first, last, peers| Grant { ports: Some((*protocol, first, last)), peers };
                match (ports, direction) {
                    (Ports::Range(first, last), _) => grants.push(grant(*first, *last, peers)),
                    (Ports::Named(name), Direction::Ingress) => {
                        let own = pod
                            .named_ports
                            .iter()
                            .filter(|it| it.0 == *name && it.1.protocol == *protocol);
                        grants.extend(own.map(|(_, port)| grant(port.number, port.number, peers)));
                    }
                    (Ports::Named(name), Direction::Egress) => {
                        let targets = self.groups_with_port(peers, name, *protocol).iter();
                        grants.extend(
                            targets.map(|(number, group)| grant(*number, *number, Some(*group))),
                        );
                    }
                }
            }
        }
        grants.sort_unstable();
        grants.dedup();
        grants
    }

    fn group_of(&mut self, peers: &'a [Peer]) -> usize {
        *self.groups_of_peers.entry(peers).or_insert_with(|| {
            self.groups.push(self.directory.addresses_of(peers));
            self.groups.len() - 1
        })
    }

    fn groups_with_port(
        &mut self,
        among: Group,
        name: &'a str,
        protocol: Protocol,
    ) -> &[(u16, usize)] {
        self.groups_of_named_ports.entry((among, name, protocol)).or_insert_with(|| {
            let found = self.directory.with_port(name, protocol, among.map(|it| &self.groups[it]));
            let keep = |(number, addresses)| {
                self.groups.push(addresses);
                (number, self.groups.len() - 1)
            };
            found.into_iter().map(keep).collect()
        })
    }

    fn chain_of_pod(&mut self, grants: Vec<Grant>, direction: Direction) -> String {
        let key = (grants, direction);
        if let Some(chain) = self.chains_of_pods.get(&key) {
            return chain.clone();
        }
        let on_any_port = key.0.iter().filter(|it| it.ports.is_none()).map(|it| it.peers);
        let mut rules = Vec::from_iter(self.verdict(on_any_port.collect(), direction));
        for protocol in Protocol::ALL {
            let ranges = disjoint_ranges(&key.0, protocol).into_iter();
            let ranges = Vec::from_iter(ranges.filter_map(|(first, last, groups)| {
                Some((first, last, self.verdict(groups, direction)?))
            }));
            rules
                .extend(self.table.lookup_range(&format!("{} dport", protocol.keyword()), &ranges));
        }
        rules.push("drop".to_owned());
        let chain = self.table.intern("pod", rules);
        self.chains_of_pods.insert(key, chain.clone());
        chain
    }

    /// What accepts the packets of these peers, if they have any address.
    fn verdict(&mut self, groups: Vec<Group>, direction: Direction) -> Option<String> {
        let decide = |(groups, direction): &(Vec<Group>, Direction)| {
            let Some(groups) = groups.iter().copied().collect::<Option<Vec<_>>>() else {
                return Some(ACCEPT.to_owned());
            };
            let peers = Addresses::union(groups.iter().map(|group| &self.groups[*group]));
            let field = if *direction == Direction::Ingress { "saddr" } else { "daddr" };
            let rule = |(family, is_v6)| {
                let ranges =
                    peers.ranges(is_v6).map(|(first, last)| (first, last, ACCEPT.to_owned()));
                self.table.lookup_range(&format!("{family} {field}"), &Vec::from_iter(ranges))
            };
            let rules = FAMILIES.into_iter().filter_map(rule).collect();
            (!peers.is_empty()).then(|| format!("jump {}", self.table.intern("peers", rules)))
        };
        self.verdicts.entry((groups, direction)).or_insert_with_key(decide).clone()
    }
}

/// Cuts the grants' ports into ranges that do not overlap, each with all the groups that may use it.
fn disjoint_ranges(grants: &[Grant], protocol: Protocol) -> Vec<(u16, u16, Vec<Group>)> {
    let mut changes = BTreeMap::<u32, Vec<(Group, i32)>>::new();
    for grant in grants {
        if let Some((_, first, last)) = grant.ports.filter(|it| it.0 == protocol) {
            changes.entry(first.into()).or_default().push((grant.peers, 1));
            changes.entry(u32::from(last) + 1).or_default().push((grant.peers, -1));
        }
    }
    let (mut open, mut ranges) = (BTreeMap::<Group, i32>::new(), Vec::new());
    for ((first, here), next) in changes.iter().zip(changes.keys().skip(1)) {
        here.iter().for_each(|(group, change)| *open.entry(*group).or_default() += change);
        open.retain(|_, count| *count > 0);
        // Only the last change can lie beyond the highest port.
        ranges.push((*first as u16, (next - 1) as u16, open.keys().copied().collect()));
    }
    ranges
}
