//! What a cluster directory records about its cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_config::{InstallConfig, NetworkType};
use slipway_finding::Finding;
use slipway_plan::{Keys, Node, PkiError};
use slipway_platform::cloud::Cloud;
use slipway_platform::hosts::Hosts;
use slipway_platform::local::Local;
use slipway_state::{ClusterDir, read_versioned, write_versioned};

use crate::{Failure, Stage, now};

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct State {
    version: u32,
    pub(crate) identity: Identity,
    pub(crate) release: RecordedRelease,
    /// The config's values that cannot change, by field.
    fixed: BTreeMap<String, String>,
    pub(crate) certificate_lifetime_seconds: u64,
    /// A machine that leaves the config stays in the cluster. Changed only by `set_nodes`.
    pub(crate) nodes: Vec<Node>,
    /// How often the nodes have changed, which tells the older of two copies.
    generation: u64,
    /// The nodes that are voting members. Once one is, etcd is never bootstrapped again.
    pub(crate) etcd_members: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub(crate) name: String,
    cluster_id: String,
    /// Names what the cluster owns outside its directory.
    pub(crate) infra_id: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedRelease {
    /// As the user wrote it.
    pub(crate) request: String,
    pub(crate) digest: String,
    pub(crate) version: String,
    /// The digests of its builds for other architectures that hosts have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) others: BTreeMap<String, String>,
}

impl Identity {
    /// The forms are those of `openshift-install`.
    pub(crate) fn generate(name: &str) -> Result<Self, Failure> {
        let mut bytes = random::<16>()?;
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
        let parts = [&bytes[..4], &bytes[4..6], &bytes[6..8], &bytes[8..10], &bytes[10..]];
        let stem: String = name.replace('.', "-").chars().take(21).collect();
        Ok(Self {
            name: name.to_owned(),
            cluster_id: parts.map(hex::encode).join("-"),
            infra_id: format!("{}-{}", stem.trim_end_matches('-'), random_suffix()?),
        })
    }
}

pub(crate) fn random_suffix() -> Result<String, Failure> {
    // No vowels, so no words.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let letter = |byte: u8| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]);
    Ok(random::<5>()?.map(letter).iter().collect())
}

fn random<const N: usize>() -> Result<[u8; N], PkiError> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)?;
    Ok(bytes)
}

const NETWORK_TYPE: &str = "networking.networkType";
const PLATFORM: &str = "platform";

fn fixed_fields(config: &InstallConfig) -> BTreeMap<String, String> {
    fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
        items.iter().map(show).collect::<Vec<_>>().join(", ")
    }
    let networking = &config.networking;
    let pods = list(&networking.cluster_networks, |n| format!("{} in /{}", n.cidr, n.host_prefix));
    let network_type = if networking.network_type == NetworkType::None { "None" } else { "" };
    [
        ("metadata.name", config.name.clone()),
        ("baseDomain", config.base_domain.clone()),
        (PLATFORM, config.platform.key().to_owned()),
        (NETWORK_TYPE, network_type.to_owned()),
        ("networking.machineNetwork", list(&networking.machine_networks, ToString::to_string)),
        ("networking.clusterNetwork", pods),
        ("networking.serviceNetwork", list(&networking.service_networks, ToString::to_string)),
    ]
    .map(|(field, value)| (field.to_owned(), value))
    .into()
}

impl State {
    pub(crate) fn new(
        identity: Identity,
        release: RecordedRelease,
        config: &InstallConfig,
    ) -> Self {
        Self {
            version: VERSION,
            identity,
            release,
            fixed: fixed_fields(config),
            certificate_lifetime_seconds: 0,
            nodes: Vec::new(),
            generation: 0,
            etcd_members: BTreeSet::new(),
        }
    }

    pub(crate) fn read(dir: &ClusterDir) -> Result<Option<Self>, slipway_state::Error> {
        let mut state: Option<Self> = read_versioned(&Self::path(dir), VERSION)?;
        // The first release did not record the platform. A cloud has it in its own record.
        if let Some(state) = state.as_mut().filter(|_| !Cloud::is_in(dir)) {
            let key = match (Local::has_remains(dir), dir.private().join(Hosts::FILE).exists()) {
                (true, false) => Some("local"),
                (false, true) => Some("none"),
                _ => None,
            };
            if let Some(key) = key {
                state.fixed.entry(PLATFORM.to_owned()).or_insert_with(|| key.to_owned());
            }
        }
        Ok(state)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, slipway_state::Error> {
        slipway_state::parse_versioned("the cluster's state", text.as_bytes(), VERSION)
    }

    pub(crate) fn path(dir: &ClusterDir) -> PathBuf {
        dir.private().join("state.json")
    }

    pub(crate) fn write(&self, dir: &ClusterDir) -> Result<(), Failure> {
        Ok(write_versioned(&Self::path(dir), self)?)
    }

    pub(crate) fn write_metadata(&self, dir: &ClusterDir) -> Result<(), Failure> {
        let Identity { name, cluster_id, infra_id } = &self.identity;
        let metadata = json!({"clusterName": name, "clusterID": cluster_id, "infraID": infra_id});
        Ok(slipway_state::replace(&dir.metadata(), format!("{metadata}\n").as_bytes())?)
    }

    pub(crate) fn set_nodes(&mut self, nodes: Vec<Node>) {
        self.generation = self.generation.saturating_add(u64::from(nodes != self.nodes));
        self.nodes = nodes;
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    /// Whether `other` has a change of nodes that this copy has missed.
    pub(crate) fn is_behind(&self, other: &Self) -> bool {
        self.identity == other.identity
            && self.generation <= other.generation
            && self.nodes != other.nodes
    }

    pub(crate) fn has_own_cni(&self) -> bool {
        self.fixed.get(NETWORK_TYPE).is_some_and(|value| value == "None")
    }

    /// A failure for each value that the config has changed and the cluster cannot.
    pub(crate) fn conflicts(&self, config: &InstallConfig) -> Vec<Finding> {
        let conflict = |(field, new): (String, String)| {
            let old = self.fixed.get(&field).filter(|old| **old != new)?;
            let old = if old.is_empty() { "the default" } else { old };
            let summary = format!("{field} cannot change: this cluster was made with {old}");
            let fix = "Put the value back, or run `slipway destroy cluster` first.";
            Some(Finding::fail("config.immutable", summary).field(field).fix(fix))
        };
        fixed_fields(config).into_iter().filter_map(conflict).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredKeys {
    version: u32,
    keys: Keys,
}

fn keys_path(dir: &ClusterDir) -> PathBuf {
    dir.private().join("keys.json")
}

pub(crate) fn generate_keys() -> Result<Keys, Failure> {
    Ok(Keys::generate(now())?)
}

pub(crate) fn write_keys(dir: &ClusterDir, keys: &Keys) -> Result<(), Failure> {
    Ok(write_versioned(&keys_path(dir), &StoredKeys { version: VERSION, keys: keys.clone() })?)
}

/// Keys are written before the state, so a cluster that has state has keys.
pub(crate) fn read_keys(dir: &ClusterDir) -> Result<Keys, Failure> {
    let path = keys_path(dir);
    let stored: Option<StoredKeys> = read_versioned(&path, VERSION)?;
    stored.map(|stored| stored.keys).ok_or_else(|| {
        let finding = Finding::fail("state.damaged", format!("{} is missing", path.display()));
        Failure::new(Stage::Other, finding.fix("Restore it from a backup, or destroy the cluster."))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<super::State>(include_str!(
            "../formats/state.v1.json"
        ));
        slipway_testbed::assert_opens_whole::<super::StoredKeys>(include_str!(
            "../formats/keys.v1.json"
        ));
    }
}
