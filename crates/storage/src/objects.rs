//! Kubernetes' own objects, as far as they matter here.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use slipway_cluster::Client;
use slipway_plan::fingerprint;

use crate::Error;
use crate::api::{NodeSelector, Offer};
use crate::control::{log, now};

pub(crate) const VOLUMES: &str = "/api/v1/persistentvolumes";
pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

/// As an annotation it is the node's name, and as a label that name made to fit.
pub(crate) const NODE_KEY: &str = "storage.slipway/node";
pub(crate) const OWNER_KEY: &str = "storage.slipway/owner";
/// Keeps the controller manager from trying to delete a released volume itself.
pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const FINALIZER: &str = "storage.openshift.com/lso-symlink-deleter";
const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) generation: i64,
    pub(crate) creation_timestamp: String,
    deletion_timestamp: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) finalizers: Vec<String>,
}

impl Meta {
    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub(crate) fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    /// Returns the patch that adds or removes a finalizer, if one is needed.
    pub(crate) fn finalizer_patch(&self, name: &str, wanted: Presence) -> Option<Value> {
        let others = self.finalizers.iter().map(String::as_str).filter(|it| *it != name);
        let finalizers: Vec<_> =
            others.chain((wanted == Presence::Present).then_some(name)).collect();
        (finalizers.len() != self.finalizers.len()).then(
            || json!({"metadata": {"resourceVersion": self.resource_version, "finalizers": finalizers}}),
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    Present,
    Absent,
}

#[derive(Clone, Copy, serde::Serialize)]
pub(crate) enum EventType {
    Normal,
    Warning,
}

pub(crate) fn label_value(name: &str) -> String {
    match name.len() {
        ..=63 => name.to_owned(),
        _ => format!("{name:.50}-{:.12}", fingerprint(name.as_bytes())),
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: Meta,
    pub(crate) spec: NodeSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    pub(crate) taints: Vec<Taint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Taint {
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) effect: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Class {
    pub(crate) metadata: Meta,
    reclaim_policy: String,
    mount_options: Vec<String>,
}

impl Node {
    /// A volume of this node alone, to which the caller adds what is particular.
    pub(crate) fn new_volume(&self, name: &str, class: &Class, path: &str, size: &str) -> Value {
        let node = &self.metadata.name;
        let host = self.metadata.labels.get(HOSTNAME).unwrap_or(node);
        let here = json!({"key": HOSTNAME, "operator": "In", "values": [host]});
        json!({
            "metadata": {
                "name": name,
                "labels": {NODE_KEY: label_value(node), HOSTNAME: host},
                "annotations": {NODE_KEY: node},
                "finalizers": [FINALIZER],
            },
            "spec": {
                "storageClassName": class.metadata.name,
                "persistentVolumeReclaimPolicy": class.reclaim_policy,
                "mountOptions": class.mount_options,
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": size},
                "local": {"path": path},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
            },
        })
    }
}

/// A PersistentVolume.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pv {
    pub(crate) metadata: Meta,
    pub(crate) spec: PvSpec,
    pub(crate) status: PvStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PvSpec {
    pub(crate) storage_class_name: String,
    persistent_volume_reclaim_policy: String,
    claim_ref: Option<Meta>,
    volume_mode: String,
    pub(crate) node_affinity: Affinity,
    local: Option<Source>,
    host_path: Option<Source>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Affinity {
    pub(crate) required: Option<NodeSelector>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    path: String,
    fs_type: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PvStatus {
    pub(crate) phase: String,
}

impl Pv {
    pub(crate) fn path(&self) -> Option<&str> {
        Some(&self.spec.local.as_ref().or(self.spec.host_path.as_ref())?.path)
    }

    pub(crate) fn is_made_as(&self, offer: &Offer) -> bool {
        match (self.spec.volume_mode == "Block", offer.volume_mode == "Block") {
            (false, false) => {
                self.spec.local.as_ref().is_some_and(|it| it.fs_type == offer.fs_type)
            }
            (is, should_be) => is == should_be,
        }
    }

    pub(crate) fn owner(&self) -> &str {
        self.metadata.labels.get(OWNER_KEY).map_or("", String::as_str)
    }

    /// A claim has it, or had it.
    pub(crate) fn is_claimed(&self) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|claim| !claim.uid.is_empty())
    }

    /// Not even set aside for a claim.
    pub(crate) fn is_free(&self) -> bool {
        self.spec.claim_ref.is_none() && self.status.phase != "Bound"
    }

    pub(crate) fn is_released(&self) -> bool {
        self.is_claimed() && ["Released", "Failed"].contains(&self.status.phase.as_str())
    }

    pub(crate) fn is_retained(&self) -> bool {
        self.spec.persistent_volume_reclaim_policy != "Delete"
    }

    /// Fails if the volume has changed since it was read. No claim can have it afterwards.
    pub(crate) async fn delete(&self, client: &Client) -> Result<(), Error> {
        let Meta { name, resource_version, .. } = &self.metadata;
        Ok(client.collection(VOLUMES).delete(name, resource_version).await?)
    }

    /// Lets a deletion finish.
    pub(crate) async fn let_go(&self, client: &Client) -> Result<(), Error> {
        let Some(patch) = self.metadata.finalizer_patch(FINALIZER, Presence::Absent) else {
            return Ok(());
        };
        Ok(client.collection(VOLUMES).merge(&self.metadata.name, &patch).await?)
    }
}

/// What an event is about.
pub(crate) struct Subject<'a> {
    pub(crate) api_version: String,
    pub(crate) kind: &'a str,
    pub(crate) meta: &'a Meta,
}

impl Subject<'_> {
    /// An event that cannot be sent is still in the log.
    pub(crate) async fn tell(
        &self,
        client: &Client,
        node: &str,
        kind: EventType,
        reason: &str,
        text: &str,
    ) {
        let Meta { name, namespace, uid, .. } = self.meta;
        log(&format!("{} {namespace}/{name}: {text}", self.kind));
        let event = json!({
            "metadata": {"generateName": format!("{name:.50}-")},
            "involvedObject":
                {"apiVersion": self.api_version, "kind": self.kind, "namespace": namespace, "name": name, "uid": uid},
            "type": kind,
            "reason": reason,
            "message": format!("{node}: {text}"),
            "source": {"component": "disk-maker", "host": node},
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        });
        let _ = client
            .collection(format!("/api/v1/namespaces/{namespace}/events"))
            .create(&event)
            .await;
    }
}
