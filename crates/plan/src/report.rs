//! What the agent reports about the things that it runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::gates;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Not started, because something that it needs is not ready.
    #[default]
    Waiting,
    /// Running, but its probe does not pass.
    Starting,
    Ready,
    /// It exited, or its last attempt failed. It will be tried again.
    Failed,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentState {
    pub health: Health,
    /// What it waits for, or how it last failed.
    pub detail: Option<String>,
    pub pid: Option<i32>,
    /// Unplanned exits since the agent started.
    pub restarts: u32,
    /// Failures since it last ran well for a while.
    pub failures_in_a_row: u32,
    /// The end of its log, unless it is ready.
    pub last_lines: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentState {
    pub version: u32,
    /// The spec that these states are about.
    pub spec_digest: Option<String>,
    /// Processes, and the agent's own duties, by name.
    pub components: BTreeMap<String, ComponentState>,
}

/// A component that has failed this often in a row is not going to recover by itself.
const HOPELESS_AFTER: u32 = 6;

pub const CONTROL_PLANE: [&str; 4] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Each before those that cannot work without it.
const CAUSES_FIRST: [&str; 9] = [
    gates::DISK,
    gates::SPEC,
    gates::FILES,
    "etcd",
    "kube-apiserver",
    "containerd",
    gates::IMAGES,
    gates::NETWORK,
    gates::API,
];

/// etcd counts as broken once it has exited this often in a row.
const ETCD_BROKEN_AFTER: u32 = 3;

/// What etcd prints when its machine or its flags keep it from running, and not its data.
const NOT_ETCDS_DATA: [&str; 8] = [
    "bind: ",
    "no space left on device",
    "permission denied",
    "read-only file system",
    "too many open files",
    "cannot allocate memory",
    "flag provided but not defined",
    "invalid value",
];

impl ComponentState {
    /// A fault that waiting does not mend.
    pub fn failed_for_good(detail: String) -> Self {
        Self {
            health: Health::Failed,
            detail: Some(detail),
            failures_in_a_row: HOPELESS_AFTER,
            ..Self::default()
        }
    }

    pub fn is_ready(&self) -> bool {
        self.health == Health::Ready
    }

    pub fn is_hopeless(&self) -> bool {
        !self.is_ready() && self.failures_in_a_row >= HOPELESS_AFTER
    }
}

impl AgentState {
    pub fn is_ready(&self) -> bool {
        self.spec_digest.is_some() && self.components.values().all(ComponentState::is_ready)
    }

    /// Whether it serves the API, and so has something to lose by a change.
    pub(crate) fn runs_control_plane(&self) -> bool {
        CONTROL_PLANE
            .iter()
            .all(|name| self.components.get(*name).is_some_and(ComponentState::is_ready))
    }

    /// Whether etcd keeps exiting with nothing on the machine to explain it. Damage to its data
    /// shows in too many ways to list, so the other causes are ruled out instead.
    pub fn has_damaged_etcd(&self) -> bool {
        let Some(etcd) = self.components.get("etcd") else { return false };
        let has_other_cause = |line: &String| NOT_ETCDS_DATA.iter().any(|it| line.contains(it));
        etcd.failures_in_a_row >= ETCD_BROKEN_AFTER
            && etcd.health == Health::Failed
            && etcd.detail.as_ref().is_some_and(|detail| detail.contains("exit status"))
            && !etcd.last_lines.iter().any(has_other_cause)
            && !self.components.contains_key(gates::DISK)
    }

    /// What is wrong with the node, in one line for a person.
    pub fn problem(&self) -> Option<String> {
        match self.worst() {
            Some(("etcd", _)) if self.has_damaged_etcd() => Some(
                "etcd: it keeps exiting, most likely because its data is corrupt; \
                 `slipway create cluster` replaces the member while the others have a quorum"
                    .to_owned(),
            ),
            Some((name, state)) => {
                Some(format!("{name}: {}", state.detail.as_deref().unwrap_or("starting")))
            }
            None => self.spec_digest.is_none().then(|| "it is not configured".to_owned()),
        }
    }

    /// The component that best explains why the node is not ready: a cause before what waits on it.
    pub fn worst(&self) -> Option<(&str, &ComponentState)> {
        self.components
            .iter()
            .filter(|(_, state)| !state.is_ready())
            .min_by_key(|(name, state)| {
                let place = CAUSES_FIRST.iter().position(|cause| cause == name);
                (
                    !state.is_hopeless(),
                    place.unwrap_or(CAUSES_FIRST.len()),
                    state.health == Health::Waiting,
                )
            })
            .map(|(name, state)| (name.as_str(), state))
    }
}
