//! Which platform a cluster is on.

use serde::{Deserialize, Serialize};
use slipway_config::Platform;
use slipway_state::ClusterDir;

use crate::cloud::Cloud;
use crate::hosts::Hosts;
use crate::local::Local;

/// The state stores each under its key below `platform` in the config.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlatformKind {
    Local,
    #[serde(rename = "none")]
    Hosts,
    Aws,
    VSphere,
}

impl PlatformKind {
    /// Returns `None` for a platform on which slipway cannot install Kubernetes.
    pub fn of_config(platform: &Platform) -> Option<Self> {
        match platform {
            Platform::Existing(existing) if existing.hosts.is_empty() => None,
            _ => [Self::Local, Self::Hosts, Self::Aws, Self::VSphere]
                .into_iter()
                .find(|kind| kind.key() == platform.key()),
        }
    }

    /// Migrates version 1 of the state, which lacks the platform, by the records beside it.
    /// Returns `None` if no machine was begun, or if the records contradict each other.
    pub fn of_records(dir: &ClusterDir) -> Result<Option<Self>, slipway_state::Error> {
        let has_hosts = dir.private().join(Hosts::FILE).exists();
        Ok(Cloud::recorded_kind(dir)?.or(match (Local::has_remains(dir), has_hosts) {
            (true, false) => Some(Self::Local),
            (false, true) => Some(Self::Hosts),
            _ => None,
        }))
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Hosts => "none",
            Self::Aws => "aws",
            Self::VSphere => "vsphere",
        }
    }

    pub fn is_cloud(self) -> bool {
        matches!(self, Self::Aws | Self::VSphere)
    }

    /// Whether the masters can be reached only through a bootstrap machine.
    pub fn has_private_masters(self) -> bool {
        self == Self::Aws
    }
}
