//! Membership changes and snapshots, through the local member's JSON gateway.

use std::io::Write;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use slipway_plan::{EtcdMember, EtcdRequest, Identity, paths, ports};

use crate::Error;
use crate::probe::http_client;

const TIMEOUT: Duration = Duration::from_secs(10);
const SNAPSHOT_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    members: Vec<Member>,
    #[serde(default)]
    message: String,
}

#[derive(Deserialize)]
struct Member {
    #[serde(rename = "ID")]
    id: String,
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs", default)]
    peer_urls: Vec<String>,
    #[serde(rename = "isLearner", default)]
    learner: bool,
}

pub(crate) async fn perform(request: &EtcdRequest) -> Result<Vec<EtcdMember>, Error> {
    let (action, body) = match request {
        EtcdRequest::List => ("list", json!({"linearizable": true})),
        EtcdRequest::AddLearner { peer_url } => {
            ("add", json!({"peerURLs": [peer_url], "isLearner": true}))
        }
        EtcdRequest::Promote { id } => ("promote", json!({"ID": id})),
        EtcdRequest::Remove { id } => ("remove", json!({"ID": id})),
    };
    let response = post(&format!("cluster/member/{action}"), &body, TIMEOUT).await?;
    let succeeded = response.status().is_success();
    let reply: Reply = response.json().await?;
    if !succeeded {
        return Err(Error::Etcd(reply.message));
    }
    let member = |Member { id, name, peer_urls, learner }| EtcdMember {
        id,
        name,
        peer_url: peer_urls.into_iter().next().unwrap_or_default(),
        learner,
    };
    Ok(reply.members.into_iter().map(member).collect())
}

/// Streams a snapshot of this member's database. It ends with the SHA-256 of all that comes before.
pub(crate) async fn snapshot(output: &mut impl Write) -> Result<(), Error> {
    let mut response = post("maintenance/snapshot", &json!({}), SNAPSHOT_LIMIT).await?;
    let mut pending = Vec::new();
    // The gateway sends one JSON object on each line, with a piece of the snapshot in Base64.
    while let Some(chunk) = response.chunk().await? {
        pending.extend_from_slice(&chunk);
        while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
            let line: Value = serde_json::from_slice(&pending[..end]).unwrap_or_default();
            pending.drain(..=end);
            let piece =
                line["result"]["blob"].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
            let piece = piece.ok_or_else(|| Error::Etcd(format!("{:.300}", line.to_string())))?;
            output.write_all(&piece).map_err(Error::io("send the snapshot"))?;
        }
    }
    Ok(())
}

async fn post(path: &str, body: &Value, limit: Duration) -> Result<reqwest::Response, Error> {
    let identity = Identity {
        authority: paths::ETCD_CA.to_owned(),
        certificate: paths::ETCD_CLIENT.to_owned(),
    };
    let url = format!("https://127.0.0.1:{}/v3/{path}", ports::ETCD_CLIENT);
    Ok(http_client(Some(&identity), limit)?.post(url).json(body).send().await?)
}
