//! What the API says, as `resources/NAME.json`. Secrets and ConfigMaps are never asked for.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use slipway_cluster::Client;
use slipway_diagnose::{Bundle, Spool};
use slipway_finding::{Redactor, error_chain};
use tokio::time::timeout;

use super::workloads::leave_out_private_parts;
use crate::Failure;

const FIRST_ANSWER_LIMIT: Duration = Duration::from_secs(5);
const LIST_LIMIT: Duration = Duration::from_secs(30);

/// The file's name, the kind and its path.
pub(crate) type Resource = (&'static str, &'static str, &'static str);

pub(crate) const REQUESTS: Resource =
    ("csr", "CertificateSigningRequest", "/apis/certificates.k8s.io/v1/certificatesigningrequests");
pub(crate) const OPERATORS: Resource =
    ("clusteroperators", "ClusterOperator", "/apis/config.openshift.io/v1/clusteroperators");

pub(super) const KUBERNETES: [Resource; 5] = [
    ("nodes", "Node", "/api/v1/nodes"),
    ("pods", "Pod", "/api/v1/pods"),
    ("events", "Event", "/api/v1/events"),
    ("services", "Service", "/api/v1/services"),
    REQUESTS,
];

pub(super) const OPENSHIFT: [Resource; 6] = [
    OPERATORS,
    ("clusterversion", "ClusterVersion", "/apis/config.openshift.io/v1/clusterversions"),
    ("machines", "Machine", "/apis/machine.openshift.io/v1beta1/machines"),
    (
        "machineconfigpools",
        "MachineConfigPool",
        "/apis/machineconfiguration.openshift.io/v1/machineconfigpools",
    ),
    ("apiservices", "APIService", "/apis/apiregistration.k8s.io/v1/apiservices"),
    ("namespaces", "Namespace", "/api/v1/namespaces"),
];

/// Events that were last seen before `since`, an RFC 3339 time or nothing, are left out.
pub(super) async fn collect(
    client: Result<Client, slipway_cluster::Error>,
    wanted: &[Resource],
    since: &str,
    secrets: &Redactor,
) -> Result<Bundle, Failure> {
    let (mut spool, mut gaps) = (Spool::new(secrets)?, Vec::new());
    let answering = async {
        let client = client?;
        client.serves().await.map(|()| client)
    };
    let client = match within(FIRST_ANSWER_LIMIT, answering).await {
        Ok(client) => client,
        Err(why) => {
            return Ok(Bundle { spools: Vec::new(), gaps: vec![format!("resources: {why}")] });
        }
    };
    let lists = join_all(
        wanted.iter().map(|(_, kind, path)| within(LIST_LIMIT, client.list(kind, path, ""))),
    );
    for ((name, ..), list) in wanted.iter().zip(lists.await) {
        match list {
            Ok(mut items) => {
                items.retain(|it| it["lastTimestamp"].as_str().is_none_or(|time| time > since));
                items.iter_mut().for_each(leave_out_private_parts);
                let list = json!({"apiVersion": "v1", "items": items, "kind": "List"});
                spool
                    .add(&format!("resources/{name}.json"), &format!("{list:#}\n"))
                    .map_err(unspooled)?;
            }
            Err(why) => gaps.push(format!("resources/{name}.json: {why}")),
        }
    }
    Ok(Bundle { spools: vec![spool], gaps })
}

async fn within<T>(
    limit: Duration,
    asking: impl Future<Output = Result<T, slipway_cluster::Error>>,
) -> Result<T, String> {
    let late = slipway_cluster::Error::TimedOut(limit.as_secs());
    timeout(limit, asking).await.unwrap_or(Err(late)).map_err(|error| error_chain(&error))
}

/// The error for a bundle's scratch file that cannot be written.
pub(super) fn unspooled(error: std::io::Error) -> slipway_diagnose::Error {
    slipway_diagnose::Error::Write(std::env::temp_dir(), error)
}
