//! What the loop needs of the Kubernetes API. Tests put a fake in place of the real client.

use std::collections::BTreeSet;
use std::time::Duration;

use slipway_cluster::{Client, NodeStatus};
use slipway_config::NetworkType;
use slipway_finding::{Finding, listed};
use slipway_plan::{Node, Version};

use super::wanted::Wanted;
use crate::manifests::Manifests;
use crate::proof::{self, Networking};
use crate::waiting::Stuck;
use crate::watch::Watch;

const LISTING_LIMIT: Duration = Duration::from_secs(10);

pub(crate) trait KubernetesApi {
    /// The names of the Node objects, or `None` if the API does not answer.
    async fn node_names(&self) -> Option<BTreeSet<String>>;

    /// Applies slipway's own add-ons as soon as the API takes them.
    async fn apply_add_ons(&self, watch: &Watch<'_>, manifests: &Manifests) -> Result<(), Finding>;

    async fn until_ready(&self, watch: &Watch<'_>) -> Result<(), Finding>;

    /// The nodes that an upgrade has cordoned, or `None` if the API does not answer.
    async fn cordoned_nodes(&self) -> Option<BTreeSet<String>>;

    /// Cordons the nodes, and returns once their pods have left.
    async fn drain_nodes(&self, watch: &Watch<'_>, nodes: &[Node]);

    /// Waits until the node is Ready with a kubelet of this version's minor, and undoes its drain.
    async fn return_to_service(
        &self,
        watch: &Watch<'_>,
        node: &Node,
        kubelet: Version,
        network: NetworkType,
    );

    /// Applies the nodes' labels and the user's manifests, and proves that the cluster works.
    async fn apply_and_prove(
        &self,
        watch: &Watch<'_>,
        wanted: &Wanted,
    ) -> Result<Networking, Finding>;
}

fn unanswered(error: slipway_cluster::Error) -> Stuck {
    Stuck::on("the API", &error)
}

impl KubernetesApi for Client {
    async fn node_names(&self) -> Option<BTreeSet<String>> {
        let nodes = tokio::time::timeout(LISTING_LIMIT, self.nodes()).await.ok()?.ok()?;
        Some(nodes.into_iter().map(|node| node.name).collect())
    }

    async fn cordoned_nodes(&self) -> Option<BTreeSet<String>> {
        let nodes = tokio::time::timeout(LISTING_LIMIT, self.nodes()).await.ok()?.ok()?;
        Some(
            nodes
                .into_iter()
                .filter(NodeStatus::is_cordoned_for_upgrade)
                .map(|it| it.name)
                .collect(),
        )
    }

    async fn drain_nodes(&self, watch: &Watch<'_>, nodes: &[Node]) {
        let (names, drain) =
            (Vec::from_iter(nodes.iter().map(|it| it.name.as_str())), self.drain());
        for name in &names {
            watch
                .waits
                .until(|| async { self.cordon_for_upgrade(name).await.map_err(unanswered) })
                .await;
        }
        let attempt = || async {
            let left = drain.evict_from(&names).await.map_err(unanswered)?;
            // Without a kubelet pods never confirm their end, and the upgrade may be what mends it.
            let known = self.nodes().await.map_err(unanswered)?;
            let is_silent = |name: &str| known.iter().any(|it| it.name == name && it.is_silent);
            let left = Vec::from_iter(left.into_iter().filter(|pod| !is_silent(&pod.node)));
            let stuck =
                || Stuck::new(format!("pods to leave {}: {}", listed(&names), listed(&left)));
            left.is_empty().then_some(()).ok_or_else(stuck)
        };
        watch.waits.until(attempt).await;
    }

    async fn return_to_service(
        &self,
        watch: &Watch<'_>,
        Node { name, .. }: &Node,
        kubelet: Version,
        network: NetworkType,
    ) {
        let attempt = || async {
            let nodes = self.nodes().await.map_err(unanswered)?;
            let is_back = |node: &NodeStatus| {
                let version = node.kubelet_version().and_then(Version::parse);
                // With the user's own pod network, a node may never have been Ready.
                version.is_some_and(|it| it.series() == kubelet.series())
                    && (node.not_ready.is_none() || network == NetworkType::None)
            };
            if !nodes.iter().any(|node| node.name == *name && is_back(node)) {
                return Err(
                    Stuck::new(format!("{name} to be Ready with kubelet {kubelet}")).at(name)
                );
            }
            self.uncordon_after_upgrade(name).await.map_err(unanswered)
        };
        watch.waits.until(attempt).await;
    }

    async fn apply_add_ons(&self, watch: &Watch<'_>, manifests: &Manifests) -> Result<(), Finding> {
        manifests.apply_add_ons(self, &watch.waits).await
    }

    async fn until_ready(&self, watch: &Watch<'_>) -> Result<(), Finding> {
        let ready = || async { self.ready().await.map_err(unanswered) };
        watch.waits.until(ready).await;
        Ok(())
    }

    async fn apply_and_prove(
        &self,
        watch: &Watch<'_>,
        wanted: &Wanted,
    ) -> Result<Networking, Finding> {
        let Wanted { cluster, manifests, .. } = wanted;
        let is_built_in = cluster.config.networking.network_type == NetworkType::BuiltIn;
        let probe_image = is_built_in.then_some(cluster.images.probe.reference.as_str());
        let registered = async {
            proof::register_nodes(watch, self, cluster).await;
            Ok(())
        };
        let (.., networking) = tokio::try_join!(
            registered,
            manifests.apply_users(self, &watch.waits),
            proof::prove(watch, self, probe_image)
        )?;
        Ok(networking)
    }
}
