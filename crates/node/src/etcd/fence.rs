//! Keeping masters that have missed a restore from running a second cluster on their old data.
//!
//! etcd holds the time of the last restore under one key. A master that finds a later time than its
//! own at another master sets its data aside, and waits for `create cluster` to join it again.

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use slipway_finding::error_chain;
use slipway_plan::paths;
use tokio::time::{sleep, timeout};

use super::{OWN, ask, restore};
use crate::agent::Specs;
use crate::{Error, files, logs, stored};

const KEY: &str = "/slipway/restored-at";
const PERIOD: Duration = Duration::from_secs(15);
/// Just after a start the network or etcd may not be up yet, so the first looks come sooner.
const QUICK_LOOKS: u32 = 10;
const QUICK_PERIOD: Duration = Duration::from_secs(1);
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

pub(crate) async fn run(mut specs: Specs) {
    let mut looks = 0_u32;
    loop {
        // A master's own address comes first.
        let masters =
            Vec::from_iter(specs.borrow_and_update().api_servers.iter().map(|it| it.ip()));
        if files::holds_data(paths::ETCD_WAL) {
            let (_, fenced) =
                tokio::join!(publish(), give_way(masters.get(1..).unwrap_or_default()));
            fenced.unwrap_or_else(|error| logs::note(&error_chain(&error)));
        }
        looks = looks.saturating_add(1);
        match timeout(if looks < QUICK_LOOKS { QUICK_PERIOD } else { PERIOD }, specs.changed())
            .await
        {
            Ok(Ok(())) => looks = 0,
            Ok(Err(_)) => sleep(PERIOD).await,
            Err(_) => {}
        }
    }
}

async fn restored_at(member: IpAddr) -> Option<i64> {
    let body = json!({"key": BASE64_STANDARD.encode(KEY), "serializable": true});
    let answer = ask(member, "kv/range", &body, ANSWER_LIMIT).await.ok()?;
    let value = BASE64_STANDARD.decode(answer["kvs"][0]["value"].as_str()?).ok()?;
    String::from_utf8(value).ok()?.parse().ok()
}

/// A failure needs no report, since the next look tries again.
async fn publish() -> Option<()> {
    let own = stored::last_restore().ok()??;
    if restored_at(OWN).await < Some(own) {
        let [key, value] = [KEY, &own.to_string()].map(|it| BASE64_STANDARD.encode(it));
        ask(OWN, "kv/put", &json!({"key": key, "value": value}), ANSWER_LIMIT).await.ok()?;
    }
    Some(())
}

async fn give_way(others: &[IpAddr]) -> Result<(), Error> {
    let mut answers = FuturesUnordered::from_iter(others.iter().map(|other| restored_at(*other)));
    while let Some(theirs) = answers.next().await {
        if let Some(at) = theirs.filter(|_| stored::last_restore().is_ok_and(|own| own < theirs)) {
            logs::note("the cluster was restored without this master, so its data is set aside");
            return restore::set_aside(at).await;
        }
    }
    Ok(())
}
