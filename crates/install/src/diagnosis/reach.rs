//! Telling a firewall from a server that is down: a port is blocked when its own node sees it
//! served and another node cannot connect to it.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_plan::{Destination, Node, Reach, Role, call, gates, ports};
use tokio::time::timeout;

use crate::agents::{Agents, each};

const ANSWER_LIMIT: Duration = Duration::from_secs(8);

struct Way<'a> {
    from: &'a Node,
    to: &'a Node,
    /// What must be ready at the far end.
    component: &'static str,
    destination: Destination,
}

/// For each node that cannot reach something, lines that say so in the catalog's words.
pub(crate) async fn blocked(agents: Agents<'_>, nodes: &[Node]) -> BTreeMap<String, String> {
    let states = each(nodes, async |node| {
        timeout(ANSWER_LIMIT, agents.call::<call::State>(&node.name, &())).await.ok()?.ok()
    })
    .await;
    let states: BTreeMap<_, _> =
        nodes.iter().zip(states).filter_map(|(node, state)| Some((&node.name, state?))).collect();
    let answering: Vec<_> = nodes.iter().filter(|node| states.contains_key(&node.name)).collect();
    let mut ways = ways(&answering);
    ways.retain(|way| {
        states[&way.to.name].components.get(way.component).is_some_and(|it| it.is_ready())
    });
    let tried = each(answering, async |node| {
        let own: Vec<_> = ways.iter().filter(|way| way.from == node).collect();
        let destinations: Vec<_> = own.iter().map(|way| way.destination).collect();
        let answers =
            timeout(ANSWER_LIMIT, agents.call::<call::Reach>(&node.name, &destinations)).await;
        own.into_iter()
            .zip(answers.ok().and_then(Result::ok).unwrap_or_default())
            .collect::<Vec<_>>()
    });
    let tried = tried.await.concat();
    let mut lines: BTreeMap<_, String> = BTreeMap::new();
    for (Way { from, to, component, destination }, reach) in &tried {
        let Reach::Blocked(why) = reach else { continue };
        // A peer that has not been told of this node yet cannot answer it, and has not tried either.
        let is_mutual = |(way, reach): &(&Way<'_>, Reach)| {
            way.from == *to
                && way.destination == Destination::Tunnel(from.address)
                && matches!(reach, Reach::Blocked(_))
        };
        let (port, server) = match destination {
            Destination::Port(address) => (format!("{}/tcp", address.port()), *component),
            Destination::Tunnel(_) if tried.iter().any(is_mutual) => {
                (format!("{}/udp", ports::VXLAN), "the pod network")
            }
            _ => continue,
        };
        let line = format!(
            "slipway: {} cannot reach port {port} of {} at {}, which {server} serves: {why}\n",
            from.name, to.name, to.address
        );
        lines.entry(from.name.clone()).or_default().push_str(&line);
    }
    lines
}

/// Their number grows with the nodes, not with their pairs.
fn ways<'a>(nodes: &[&'a Node]) -> Vec<Way<'a>> {
    let mut ways = Vec::new();
    let port = |from, to: &'a Node, component, port| Way {
        from,
        to,
        component,
        destination: Destination::Port((to.address, port).into()),
    };
    for (place, node) in nodes.iter().copied().enumerate() {
        for master in nodes.iter().copied().filter(|it| it.role == Role::Master && *it != node) {
            ways.extend([
                port(node, master, "kube-apiserver", ports::API),
                port(master, node, "kubelet", ports::KUBELET),
            ]);
            ways.extend(
                (node.role == Role::Master).then(|| port(node, master, "etcd", ports::ETCD_PEER)),
            );
        }
        if let Some(next) = nodes.get(place + 1).copied() {
            let tunnel = |from, to: &'a Node| Way {
                from,
                to,
                component: gates::NETWORK,
                destination: Destination::Tunnel(to.address),
            };
            ways.extend([tunnel(node, next), tunnel(next, node)]);
        }
    }
    ways
}
