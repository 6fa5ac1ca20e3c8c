//! `destroy`, and the question that comes before it.

use std::time::Duration;

use serde_json::json;
use slipway_finding::listed;
use slipway_install::openshift::{self, is_meant};
use slipway_install::{self as install, Context, Failure};

use crate::args::Destroy;
use crate::output::Output;
use crate::questions;

pub(crate) async fn run(
    what: &Destroy,
    context: &Context,
    is_confirmed: bool,
    output: &Output,
) -> Result<(), Failure> {
    let folder = context.dir.root().display();
    let (destroyed, done, not_there) = match what {
        Destroy::Node { name, timeout } => {
            let cloud = install::cloud_of(context)?;
            if !is_confirmed && (cloud.is_some() || !install::hosts_of(context)?.is_empty()) {
                questions::confirm(&format!(
                    "Take {name} out of the cluster, and delete its data"
                ))?;
            }
            install::refuse_outdated_by_tag(context).await?;
            install::with_way_in(context, install::destroy_node(context, name, *timeout)).await?;
            let next = match cloud {
                Some(_) => {
                    "Run `slipway create cluster` to replace it, or with fewer replicas to tell the other nodes."
                }
                None => {
                    "Take it out of the config, and run `slipway create cluster` to tell the other nodes."
                }
            };
            (true, format!("{name} has left the cluster. {next}"), String::new())
        }
        Destroy::Bootstrap => {
            let destroyed = match is_meant(context).await? {
                true => openshift::destroy(context, true, is_confirmed).await?,
                false => install::destroy_bootstrap(context).await?,
            };
            (
                destroyed,
                "The bootstrap resources are destroyed.".to_owned(),
                format!("{folder} has no bootstrap machine."),
            )
        }
        Destroy::Cluster { infra_id: Some(id), timeout } => {
            if !is_confirmed {
                questions::confirm(&format!("Delete all that is tagged as {id}, with its data"))?;
            }
            let destroyed = install::destroy_by_id(context, id, *timeout).await?;
            (
                destroyed,
                "The cluster is destroyed.".to_owned(),
                format!("Nothing of {id} is there. Check the account and the region."),
            )
        }
        Destroy::Cluster { infra_id: None, timeout } => {
            let destroyed = cluster(context, is_confirmed, *timeout).await?;
            (
                destroyed,
                "The cluster is destroyed.".to_owned(),
                format!("{folder} holds no cluster."),
            )
        }
    };
    output.done(&json!({"destroyed": destroyed}), if destroyed { &done } else { &not_there })
}

async fn cluster(context: &Context, is_confirmed: bool, limit: Duration) -> Result<bool, Failure> {
    openshift::save_files_of_cleared_cluster(context)?;
    // With no OpenShift cluster here, a local one may have outlived its directory.
    if is_meant(context).await? && openshift::destroy(context, false, is_confirmed).await? {
        return Ok(true);
    }
    let question = match (install::cloud_of(context)?, install::hosts_of(context)?) {
        (Some(cloud), _) => Some(format!("Delete {cloud}, with its machines and all their data")),
        (None, hosts) if hosts.is_empty() => None,
        (None, hosts) => {
            Some(format!("Delete the cluster and all its data from {}", listed(hosts)))
        }
    };
    question.filter(|_| !is_confirmed).iter().try_for_each(|it| questions::confirm(it))?;
    install::destroy_cluster(context, limit).await
}
