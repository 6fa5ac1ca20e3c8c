//! Sparing a run that has changed nothing the probe pods, which take seconds to start.
//!
//! Each node records what it ran when it passed a proof. Any doubt leads to the whole proof.
//! The shorter check tests DNS, the tunnels and the admission of a pod, but no service or policy.

use slipway_cluster::Client;
use slipway_plan::{Cluster, ProofCheck, call};

use super::probe::{Probe, dns_pods};
use crate::agents::each;
use crate::watch::Watch;

/// `None` removes the record, so that a proof which fails is not outlived by an earlier one.
pub(super) async fn write(watch: &Watch<'_>, digest: &Option<String>) {
    each(watch.nodes, |node| watch.agents.call::<call::RecordProof>(&node.name, digest)).await;
}

/// Whether every node is Ready, runs what it did at its last proof, and still reaches DNS.
pub(crate) async fn still_holds(
    watch: &Watch<'_>,
    client: &Client,
    cluster: &Cluster,
    digest: &str,
) -> bool {
    let (Ok(nodes), Ok(pods)) = tokio::join!(client.nodes(), dns_pods(client)) else {
        return false;
    };
    let is_ready = |name: &str| nodes.iter().any(|it| it.name == name && it.not_ready.is_none());
    if !watch.nodes.iter().all(|node| is_ready(&node.name)) {
        return false;
    }
    let running = pods.iter().filter(|pod| pod.running);
    let addresses = running.filter_map(|pod| pod.address.as_ref()?.parse().ok());
    let dns_servers = addresses.chain(cluster.dns_address()).collect();
    let check = ProofCheck { objects: digest.to_owned(), dns_servers };
    let answers = each(watch.nodes, |it| watch.agents.call::<call::ConfirmProof>(&it.name, &check));
    let probe = Probe::new(watch, client, &cluster.images.probe.reference, false);
    let (answers, is_admitted) = tokio::join!(answers, probe.would_be_admitted());
    let holds = is_admitted && answers.iter().all(|answer| matches!(answer, Ok(true)));
    if holds {
        watch.live.note_proof(watch.agents, watch.nodes).await;
    }
    holds
}
