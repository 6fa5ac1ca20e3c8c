//! A catalog file as it is written. docs/diagnosis.md describes the keys of a cause.
//!
//! An expression sees the whole line, with escapes decoded and white space collapsed. One without
//! literal text is slow, since no quick search can rule lines out for it.

use std::collections::BTreeMap;

use serde::Deserialize;

pub(super) const VERSION: u32 = 1;

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub(super) version: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub(super) version: Option<u32>,
    pub(super) terms: BTreeMap<String, String>,
    pub(super) cause: Vec<Cause>,
    pub(super) symptom: Vec<Symptom>,
    pub(super) noise: Vec<Noise>,
    pub(super) statement: Vec<Statement>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cause {
    pub(super) id: String,
    pub(super) meaning: String,
    pub(super) fix: String,
    #[serde(default)]
    pub(super) fatal: bool,
    #[serde(default)]
    pub(super) bystander: bool,
    #[serde(default)]
    pub(super) explains: Vec<String>,
    #[serde(default)]
    pub(super) leads_to: Vec<String>,
    #[serde(default)]
    pub(super) mended_by: Vec<String>,
    #[serde(default)]
    pub(super) counter_examples: Vec<String>,
    #[serde(default)]
    pub(super) pattern: Vec<Pattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Pattern {
    /// The program that prints the line.
    pub(super) from: String,
    pub(super) line: Vec<String>,
    pub(super) not: Vec<String>,
    pub(super) near: Vec<String>,
    pub(super) repeats: u64,
    pub(super) strength: Strength,
    pub(super) examples: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Strength {
    /// Also seen in healthy installs, or under other causes.
    Weak,
    Likely,
    #[default]
    Certain,
}

/// A `[[symptom]]` is what a cause leads to, and is never named as the cause.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Symptom {
    pub(super) id: String,
    pub(super) meaning: String,
    /// What to look at next, if no cause is found.
    pub(super) next: String,
    /// With this, a symptom that lasts until the end of the logs means that the install failed.
    pub(super) breaks: Option<Breaks>,
    pub(super) pattern: Vec<Pattern>,
}

/// A `[[noise]]` keeps a line out of the clues.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Noise {
    pub(super) why: String,
    /// With this, the line is ignored entirely.
    #[serde(default)]
    pub(super) harmless: bool,
    pub(super) line: Vec<String>,
    #[serde(default)]
    pub(super) not: Vec<String>,
    pub(super) examples: Vec<String>,
}

/// The part of a cluster that does not work for as long as a symptom lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Breaks {
    Api,
    Node,
    Pod,
}

/// A `[[statement]]` is a line in which a program reports its progress, such as an installer's last.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    pub(super) says: Says,
    pub(super) from: String,
    pub(super) line: Vec<String>,
    #[serde(default)]
    pub(super) not: Vec<String>,
    pub(super) examples: Vec<String>,
}

/// What a program says of its own progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Says {
    /// One of the several commands that make up an install begins.
    CommandBegins,
    /// A whole install begins anew.
    AttemptBegins,
    /// An install is under way, and will say so if it succeeds.
    Unfinished,
    /// The install has got past all that went wrong before.
    GoesOn,
    /// The installer has seen the whole cluster work.
    Completed,
    /// The installer has done its part.
    Succeeded,
    Failed,
    /// The command refused its input, before it made anything.
    InputRefused,
    /// The rest of this command gathers logs or is interrupted, so its errors are not the install's.
    LeavesInstall,
    /// A node or a control plane has come up.
    Works,
    /// The same, but only in a pod's own log, since people quote such a line to show a failure.
    PodWorks,
    /// The API answered when the logs were collected, and called a node Ready.
    NodeIsReady,
}
