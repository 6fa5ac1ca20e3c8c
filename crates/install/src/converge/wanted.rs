//! What a run of the loop is to achieve, and on which nodes.

use slipway_plan::{Cluster, Keys, Node};
use slipway_platform::Platform;

use crate::manifests::Manifests;

/// What the cluster should be.
pub(crate) struct Wanted {
    pub(crate) cluster: Cluster,
    pub(crate) keys: Keys,
    pub(crate) manifests: Manifests,
}

/// The nodes that take part in a run: all but those that the platform has given up on.
pub(crate) fn present_nodes(platform: &dyn Platform, nodes: &[Node]) -> Vec<Node> {
    let absent = platform.absent();
    let is_absent = |node: &Node| absent.iter().any(|it| it.subject.as_ref() == Some(&node.name));
    nodes.iter().filter(|node| !is_absent(node)).cloned().collect()
}
