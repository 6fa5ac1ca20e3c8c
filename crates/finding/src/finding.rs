//! The one result type of validation, preflight, watching and analysis.

use serde::{Deserialize, Serialize};

use crate::Id;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Warn,
    Fail,
    /// Could not be checked from here. Never counts as passed.
    Unknown,
}

/// A line that shows what a finding says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    pub text: String,
    /// The part of `text` to mark: its first character and the one after its last, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<[usize; 2]>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Names the cause, such as `release.arch-mismatch`. Scripts depend on it.
    pub id: String,
    pub status: Status,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// An install-config path, such as `networking.clusterNetwork[0].cidr`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The host, image or component that this is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
}

impl Finding {
    pub fn new(status: Status, id: impl AsRef<str>, summary: impl Into<String>) -> Self {
        Self {
            id: id.as_ref().to_owned(),
            status,
            summary: summary.into(),
            fix: None,
            field: None,
            subject: None,
            evidence: Vec::new(),
        }
    }

    pub fn pass(id: impl AsRef<str>, summary: impl Into<String>) -> Self {
        Self::new(Status::Pass, id, summary)
    }

    pub fn fail(id: impl AsRef<str>, summary: impl Into<String>) -> Self {
        Self::new(Status::Fail, id, summary)
    }

    pub fn warn(id: impl AsRef<str>, summary: impl Into<String>) -> Self {
        Self::new(Status::Warn, id, summary)
    }

    pub fn unknown(id: impl AsRef<str>, summary: impl Into<String>) -> Self {
        Self::new(Status::Unknown, id, summary)
    }

    #[must_use]
    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    #[must_use]
    pub fn field(mut self, field: impl Into<String>) -> Self {
        self.field = Some(field.into());
        self
    }

    #[must_use]
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    #[must_use]
    pub fn evidence(
        mut self,
        source: impl Into<String>,
        line: Option<usize>,
        text: impl Into<String>,
    ) -> Self {
        self.evidence.push(Evidence {
            source: source.into(),
            line,
            text: text.into(),
            columns: None,
        });
        self
    }

    pub fn is(&self, id: Id) -> bool {
        self.id == id.as_str()
    }

    pub fn is_failure(&self) -> bool {
        self.status == Status::Fail
    }
}
