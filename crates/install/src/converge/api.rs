//! What the loop needs of the Kubernetes API. Tests put a fake in place of the real client.

use std::collections::BTreeSet;
use std::time::Duration;

use slipway_cluster::Client;
use slipway_config::NetworkType;
use slipway_finding::Finding;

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

    /// Applies the nodes' labels and the user's manifests, and proves that the cluster works.
    async fn apply_and_prove(
        &self,
        watch: &Watch<'_>,
        wanted: &Wanted,
    ) -> Result<Networking, Finding>;
}

impl KubernetesApi for Client {
    async fn node_names(&self) -> Option<BTreeSet<String>> {
        let nodes = tokio::time::timeout(LISTING_LIMIT, self.nodes()).await.ok()?.ok()?;
        Some(nodes.into_iter().map(|node| node.name).collect())
    }

    async fn apply_add_ons(&self, watch: &Watch<'_>, manifests: &Manifests) -> Result<(), Finding> {
        manifests.apply_add_ons(self, &watch.waits).await
    }

    async fn until_ready(&self, watch: &Watch<'_>) -> Result<(), Finding> {
        let ready = || async { self.ready().await.map_err(|error| Stuck::on("the API", &error)) };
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
