//! How the install or the cluster ended, by what the input says of itself. Causes are looked for
//! only afterwards, and only if something failed.
//!
//! The first of these that the input has decides:
//!
//! 1. An unhealthy ClusterVersion, operator, node or component of the agent is a failure.
//!    Otherwise an Available ClusterVersion is a success.
//! 2. An installer's final failure, or an unready pod of the control plane, DNS or the pod network,
//!    is a failure.
//! 3. Ready nodes with such pods Ready are a success, unless an installer has not finished.
//! 4. A log that ends broken is a failure: a program crashed and never restarted, the kubelet, the
//!    runtime or etcd keeps crashing, or the API, a node or such a pod failed for three minutes.
//! 5. A sign of success, such as an installer's closing line or a node becoming Ready, is a
//!    success. It speaks only for the logs that were collected with it.

use serde::Serialize;

use crate::input::names;
use crate::judge::{Account, LastWord};
use crate::scan::{Part, State};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Failed,
    #[default]
    Unknown,
}

#[derive(Default)]
pub(crate) struct Accounts {
    logs: Vec<Account>,
    /// The folders of the logs that show a success. It speaks for the logs beside them too.
    working: Vec<String>,
    state: State,
}

impl Accounts {
    pub(crate) fn add(&mut self, account: Account, state: State) {
        self.state.merge(state);
        if account.shows_success && !self.is_in_working_part(&account.source) {
            self.working.push(names::collection(&account.source).to_owned());
        }
        if account.last_word.is_some() || account.shows_breakage || account.complains {
            self.logs.push(account);
        }
    }

    fn is_in_working_part(&self, source: &str) -> bool {
        self.working.iter().any(|folder| source.starts_with(folder))
    }

    /// Whether a log is of machines that work, so that its errors are those of any start.
    pub(crate) fn is_of_working_machine(&self, source: &str) -> bool {
        let has_failed =
            |it: &&Account| it.shows_breakage || it.last_word == Some(LastWord::Failed);
        let folders = self.working.iter().filter(|folder| source.starts_with(*folder));
        let mut failed = self.logs.iter().filter(has_failed);
        folders.min().is_some_and(|folder| !failed.any(|it| it.source.starts_with(folder)))
    }

    pub(crate) fn outcome(&self) -> Outcome {
        let is_well = |part| self.state.is_well(part);
        let any_says = |word| self.logs.iter().any(|it| it.last_word == Some(word));
        let is_unwell = |parts: &[Part]| parts.iter().any(|it| is_well(*it) == Some(false));
        if is_unwell(&[Part::ClusterVersion, Part::Operator, Part::Node, Part::Component]) {
            return Outcome::Failed;
        }
        // OpenShift's operators judge their own pods, and go on after the installer has given up.
        if is_well(Part::ClusterVersion).is_some() {
            return Outcome::Succeeded;
        }
        if is_unwell(&[Part::CorePod]) || any_says(LastWord::Failed) {
            return Outcome::Failed;
        }
        let is_unfinished = any_says(LastWord::Unfinished);
        if !is_unfinished && is_well(Part::Node).and(is_well(Part::CorePod)).is_some() {
            return Outcome::Succeeded;
        }
        if self.logs.iter().any(|it| it.shows_breakage) {
            return Outcome::Failed;
        }
        let is_open = |it: &Account| it.complains && !self.is_in_working_part(&it.source);
        match is_unfinished || self.working.is_empty() || self.logs.iter().any(is_open) {
            true => Outcome::Unknown,
            false => Outcome::Succeeded,
        }
    }
}
