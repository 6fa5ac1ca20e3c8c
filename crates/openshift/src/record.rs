//! What slipway remembers of an OpenShift cluster's directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub(crate) version: u32,
    /// Set once preflight has passed.
    pub release: Option<Pinned>,
    /// They stay skipped in the later stages.
    pub skipped_checks: BTreeSet<String>,
    /// The digest of the config that the installer was given.
    pub(crate) config: Option<String>,
    /// A `create` has succeeded, so machines may have been given its files.
    pub(crate) has_results: bool,
    pub infrastructure: Infrastructure,
    /// `create cluster` was started, and its end has not been seen.
    pub(crate) is_making: bool,
    /// The cluster's ids, noted before the installer's `destroy cluster` removes their sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) destroying: Option<Vec<String>>,
    #[serde(flatten)]
    pub(crate) files: Files,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Files {
    /// Each file's fingerprint when both folders last agreed on it.
    pub(crate) synced: BTreeMap<String, String>,
    /// Those that the installer wrote first. The others are the user's.
    pub(crate) made: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    /// As the user wrote it.
    pub request: String,
    /// By digest, unless only the user's own installer could be asked.
    pub image: String,
    pub version: String,
    /// The user's own. With none, it is extracted from the release.
    pub installer: Option<PathBuf>,
}

/// How far `create cluster` has come. It only moves forward.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Infrastructure {
    #[default]
    None,
    /// Some of it may exist. The installer cannot go on from here.
    Partial,
    Ready,
    RemovingBootstrap,
    BootstrapRemoved,
}

impl Record {
    /// From here on the config and the release cannot change.
    pub fn is_committed(&self) -> bool {
        self.has_results || self.infrastructure != Infrastructure::None
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<super::Record>(include_str!(
            "../formats/openshift.v1.json"
        ));
    }
}
