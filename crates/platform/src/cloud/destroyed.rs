//! What destroying a cluster takes into account, and what it leaves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A cluster's PersistentVolumes, by the id of the cloud's volume behind each.
pub type PersistentVolumes = BTreeMap<String, PersistentVolume>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PersistentVolume {
    pub name: String,
    /// The claim that has it or had it, as `NAMESPACE/NAME`.
    pub claim: Option<String>,
    pub is_retained: bool,
}

/// The result of `destroy cluster`.
#[derive(Debug, Default)]
pub struct Destroyed {
    /// Whether there was anything to delete.
    pub existed: bool,
    pub kept_volumes: Vec<KeptVolume>,
}

/// A volume that outlives its cluster, since its data may be wanted.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptVolume {
    /// The id of an EBS volume or snapshot, or the file of a vSphere disk.
    pub id: String,
    pub reason: &'static str,
    pub persistent_volume: Option<String>,
    pub claim: Option<String>,
}

impl KeptVolume {
    pub(super) fn new(id: &str, reason: &'static str) -> Self {
        Self { id: id.to_owned(), reason, persistent_volume: None, claim: None }
    }
}
