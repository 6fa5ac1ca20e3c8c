//! The order in which nodes and their components change to another release.

use std::fmt;

use crate::{Node, Role};

/// At most this share of the workers is out of service at a time.
const BATCHES: usize = 10;

/// Upstream's order: nothing may be newer than the oldest API server. Every master finishes one
/// tier before any begins the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Etcd,
    ApiServer,
    Controllers,
    /// containerd, the kubelet and all else that every node runs.
    Node,
}

impl Tier {
    pub const ALL: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::Controllers, Self::Node];

    pub fn of(component: &str) -> Self {
        match component {
            "etcd" => Self::Etcd,
            "kube-apiserver" => Self::ApiServer,
            "kube-controller-manager" | "kube-scheduler" => Self::Controllers,
            _ => Self::Node,
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "the API server",
            Self::Controllers => "the controller manager and the scheduler",
            Self::Node => "containerd, the kubelet and kube-proxy",
        })
    }
}

/// How far one node has come.
#[derive(Debug, Clone)]
pub struct Progress {
    pub node: Node,
    /// The first tier that is left, or `None` if the node is done.
    pub next: Option<Tier>,
    /// A master's etcd is down, or a worker is drained, so changing it costs the cluster nothing.
    pub is_out_of_service: bool,
}

/// Nodes that are changed together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Round {
    pub nodes: Vec<Node>,
    /// The nodes' components up to this tier get the new release. The others are held.
    pub tier: Tier,
}

/// Returns `None` once every node is done.
pub fn next_round(progress: &[Progress]) -> Option<Round> {
    let left = |role| {
        let of_role = progress.iter().filter(move |it| it.node.role == role);
        of_role.filter_map(|it| Some((it.next?, !it.is_out_of_service, &it.node)))
    };
    if let Some((tier, is_in_service, first)) = left(Role::Master).min_by_key(|it| (it.0, it.1)) {
        // Members that are down go together, since each may need the others for a quorum.
        let down = left(Role::Master).filter(|it| it.0 == tier && !it.1).map(|it| it.2.clone());
        let nodes = if is_in_service { vec![first.clone()] } else { down.collect() };
        return Some(Round { nodes, tier });
    }
    let mut workers: Vec<_> = left(Role::Worker).collect();
    // A batch that a killed run has drained goes first, so that no second one is drained beside it.
    workers.sort_by_key(|(_, is_in_service, _)| *is_in_service);
    let size = progress.iter().filter(|it| it.node.role == Role::Worker).count().div_ceil(BATCHES);
    let nodes: Vec<_> = workers.into_iter().take(size).map(|(.., node)| node.clone()).collect();
    (!nodes.is_empty()).then_some(Round { nodes, tier: Tier::Node })
}
