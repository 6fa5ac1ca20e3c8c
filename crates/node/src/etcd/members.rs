//! Listing and changing etcd's members.

use serde::Deserialize;
use serde_json::json;
use slipway_plan::{EtcdMember, EtcdRequest};

use super::{OWN, TIMEOUT, ask};
use crate::Error;

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    members: Vec<Member>,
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
    let answer = ask(OWN, &format!("cluster/member/{action}"), &body, TIMEOUT).await?;
    let reply: Reply = serde_json::from_value(answer).map_err(Error::io("read etcd's answer"))?;
    let member = |Member { id, name, peer_urls, learner }| EtcdMember {
        id,
        name,
        peer_url: peer_urls.into_iter().next().unwrap_or_default(),
        learner,
    };
    Ok(reply.members.into_iter().map(member).collect())
}
