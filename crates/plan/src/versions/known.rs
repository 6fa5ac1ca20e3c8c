//! What each version accepts and serves, for checks before an upgrade.

use super::history::{Change, History};
use super::{Version, Versions};

const GATES: History = History(include_str!("data/feature-gates.txt"));
const APIS: History = History(include_str!("data/apis.txt"));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    Exists,
    /// The program does not start with it.
    Removed {
        since: Version,
    },
    /// It is misspelt, newer than the version, or one of the few that `--help` hides.
    Unlisted,
    /// There is no list for this program in this version.
    CannotTell,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// It is neither locked nor removed. Whether there is such a gate is not recorded.
    NoObjection,
    /// A component does not start with the other value.
    Locked { since: Version, value: bool },
    /// A component does not start with either value.
    Removed { since: Version },
    /// There is no list for this version.
    CannotTell,
}

/// Spelt as the labels of the metric `apiserver_requested_deprecated_apis`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RemovedApi {
    pub group: &'static str,
    pub version: &'static str,
    pub resource: &'static str,
}

/// `program` is a component's name, such as `kube-apiserver`, and `name` has no dashes before it.
pub fn flag(program: &str, versions: Versions, name: &str) -> Flag {
    let (list, version) = match program {
        "etcd" => (include_str!("data/etcd.txt"), versions.etcd),
        "kube-apiserver" => (include_str!("data/kube-apiserver.txt"), versions.kubernetes),
        "kube-controller-manager" => {
            (include_str!("data/kube-controller-manager.txt"), versions.kubernetes)
        }
        "kube-scheduler" => (include_str!("data/kube-scheduler.txt"), versions.kubernetes),
        "kubelet" => (include_str!("data/kubelet.txt"), versions.kubernetes),
        _ => return Flag::CannotTell,
    };
    // Kubernetes' programs read an underscore as a dash.
    let name = if program == "etcd" { name.to_owned() } else { name.replace('_', "-") };
    let Some(changes) = History(list).until(version) else { return Flag::CannotTell };
    match changes.into_iter().rfind(|change| change.name == name) {
        Some(Change { value: Some(_), .. }) => Flag::Exists,
        Some(Change { value: None, since, .. }) => Flag::Removed { since },
        None => Flag::Unlisted,
    }
}

/// Kubernetes' components share their gates. `name` may start with `kube:`, as in `--feature-gates`.
pub fn feature_gate(kubernetes: Version, name: &str) -> Gate {
    let name = name.strip_prefix("kube:").unwrap_or(name);
    let Some(changes) = GATES.until(kubernetes) else { return Gate::CannotTell };
    match changes.into_iter().rfind(|change| change.name == name) {
        Some(Change { value: Some(value), since, .. }) => {
            Gate::Locked { since, value: value == "true" }
        }
        Some(Change { value: None, since, .. }) => Gate::Removed { since },
        None => Gate::NoObjection,
    }
}

/// What this minor stops serving that the one before could serve, or `None` if that is not known.
pub fn removed_apis(kubernetes: Version) -> Option<Vec<RemovedApi>> {
    let changes = APIS.until(kubernetes)?.into_iter();
    let own = changes.filter(|change| change.since.series() == kubernetes.series());
    let read = |change: Change| {
        let (group, rest) = change.name.split_once('/')?;
        let (version, resource) = rest.split_once('/')?;
        Some(RemovedApi { group, version, resource })
    };
    own.map(read).collect()
}
