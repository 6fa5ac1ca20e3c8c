//! Asking a cluster that is about to be destroyed which of its volumes must stay.

use std::time::Duration;

use serde_json::Value;
use slipway_cluster::Client;
use slipway_finding::error_chain;
use slipway_openshift::InstallerDir;
use slipway_platform::cloud::{Cloud, KeptVolume, PersistentVolume, PersistentVolumes};

use crate::installed::{Installed, connect};
use crate::{Context, Failure};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// A load balancer may send a request to a master that has just died.
const TRIES: usize = 3;

/// Returns `None` if the Kubernetes cluster in the directory cannot be asked.
pub(crate) async fn persistent_volumes(context: &Context) -> Option<PersistentVolumes> {
    let Installed { state, keys, platform } = Installed::connected(context).await.ok()?;
    let (_, client) = connect(platform.as_ref(), &state, &keys, ANSWER_LIMIT).await.ok()?;
    ask(context, &client).await
}

/// For an OpenShift cluster on AWS, puts the volumes that must stay out of its installer's reach.
pub async fn keep_openshift_volumes(context: &Context) -> Result<Vec<KeptVolume>, Failure> {
    let Context { dir, events, .. } = context;
    let metadata = InstallerDir::of(dir).metadata();
    let Some(cloud) = Cloud::of_openshift_on_aws(dir, &metadata, events).await? else {
        return Ok(Vec::new());
    };
    let _lock = dir.lock()?;
    let persistent = match Client::from_file(&dir.kubeconfig()).await {
        Ok(client) => ask(context, &client).await,
        Err(_) => None,
    };
    Ok(cloud.disown_kept_volumes(persistent).await?)
}

async fn ask(context: &Context, client: &Client) -> Option<PersistentVolumes> {
    context.events.info("Reading the reclaim policies of the cluster's volumes");
    let list = async {
        let mut tries = 1;
        loop {
            match client.list("PersistentVolume", "/api/v1/persistentvolumes", "").await {
                Err(_) if tries < TRIES => tries += 1,
                outcome => return outcome,
            }
        }
    };
    let why = match tokio::time::timeout(ANSWER_LIMIT, list).await {
        Ok(Ok(objects)) => return Some(on_ebs(&objects)),
        Ok(Err(error)) => error_chain(&error),
        Err(_) => format!("no answer in {} s", ANSWER_LIMIT.as_secs()),
    };
    context.events.info(format!("The reclaim policies cannot be read: {why}"));
    None
}

/// A CSI handle is the volume's id. The in-tree source may also say `aws://ZONE/ID`.
fn on_ebs(objects: &[Value]) -> PersistentVolumes {
    let mut volumes = PersistentVolumes::new();
    for object in objects {
        let (spec, claim) = (&object["spec"], &object["spec"]["claimRef"]);
        let handle = (spec["csi"]["volumeHandle"].as_str())
            .or(spec["awsElasticBlockStore"]["volumeID"].as_str());
        let id = handle.and_then(|it| it.trim_end_matches('/').rsplit('/').next());
        let Some(id) = id.filter(|it| it.starts_with("vol-")) else { continue };
        // Where several PersistentVolumes name one volume, any that retains it counts.
        if volumes.get(id).is_some_and(|it| it.is_retained) {
            continue;
        }
        let claim = claim["namespace"].as_str().zip(claim["name"].as_str());
        let volume = PersistentVolume {
            name: object["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
            claim: claim.map(|(namespace, name)| format!("{namespace}/{name}")),
            is_retained: spec["persistentVolumeReclaimPolicy"] != "Delete",
        };
        volumes.insert(id.to_owned(), volume);
    }
    volumes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_an_ebs_volume_is_read_and_retain_wins() {
        let csi = |handle: &str| json!({"csi": {"volumeHandle": handle}});
        let in_tree = |id: &str| json!({"awsElasticBlockStore": {"volumeID": id}});
        let objects = [
            (csi("vol-1"), "Delete"),
            (in_tree("aws://us-west-2a/vol-2"), "Retain"),
            (csi("vol-2"), "Delete"),
            (in_tree("aws:///vol-3/"), "Delete"),
            (in_tree("vol-3"), "Retain"),
            (in_tree("vol-4"), "Recycle"),
            (csi("fs-5::fsap-5"), "Retain"),
            (json!({"local": {"path": "/mnt/vol-6"}}), "Retain"),
        ]
        .map(|(mut spec, policy)| {
            spec["persistentVolumeReclaimPolicy"] = policy.into();
            json!({"spec": spec})
        });
        let volumes = on_ebs(&objects);
        let read: Vec<_> = volumes.iter().map(|(id, it)| (id.as_str(), it.is_retained)).collect();
        assert_eq!(read, [("vol-1", false), ("vol-2", true), ("vol-3", true), ("vol-4", true)]);
    }
}
