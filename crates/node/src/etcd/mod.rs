//! A master's work on etcd, through a member's JSON gateway and etcd's own tools.

pub(crate) mod etcdctl;
pub(crate) mod fence;
pub(crate) mod maintenance;
pub(crate) mod members;
pub(crate) mod restore;
pub(crate) mod snapshots;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde_json::Value;
use slipway_plan::{Identity, paths, ports};

use crate::Error;
use crate::probe::http_client;

const OWN: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for work that reads all the data.
const LONG_LIMIT: Duration = Duration::from_secs(3600);

fn url(member: IpAddr) -> String {
    format!("https://{}", SocketAddr::new(member, ports::ETCD_CLIENT))
}

async fn post(
    member: IpAddr,
    path: &str,
    body: &Value,
    limit: Duration,
) -> Result<reqwest::Response, Error> {
    let identity = Identity {
        authority: paths::ETCD_CA.to_owned(),
        certificate: paths::ETCD_CLIENT.to_owned(),
    };
    let url = format!("{}/v3/{path}", url(member));
    Ok(http_client(Some(&identity), limit)?.post(url).json(body).send().await?)
}

/// Returns the answer of a request that etcd has carried out.
async fn ask(member: IpAddr, path: &str, body: &Value, limit: Duration) -> Result<Value, Error> {
    let response = post(member, path, body, limit).await?;
    let succeeded = response.status().is_success();
    let answer: Value = response.json().await?;
    match succeeded {
        true => Ok(answer),
        false => Err(Error::Etcd(answer["message"].as_str().unwrap_or_default().to_owned())),
    }
}

/// The gateway writes a 64-bit number as text, and leaves a zero out.
fn number(value: &Value) -> u64 {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}
