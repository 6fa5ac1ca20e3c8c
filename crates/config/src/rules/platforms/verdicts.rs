//! Writing findings whose status and field depend on who asks.
//!
//! One rule may refuse a file for one installer and only warn for another, and upstream files many
//! mistakes under a path that is not in the file. The summary always names the real one.

use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use slipway_finding::Status;

use crate::cursor::{Cursor, Place};
use crate::report::Report;
use crate::suggest::nearest;

pub(super) struct Verdicts<'a> {
    report: &'a mut Report,
    status: Status,
    field: Option<String>,
}

impl<'a> Verdicts<'a> {
    pub(super) fn new(report: &'a mut Report) -> Self {
        Self { report, status: Status::Fail, field: None }
    }

    /// Files findings under upstream's path for them.
    pub(super) fn under(&mut self, field: impl Display) -> Verdicts<'_> {
        Verdicts { report: self.report, status: self.status, field: Some(field.to_string()) }
    }

    /// Makes findings warnings, unless the condition holds.
    pub(super) fn failing_if(&mut self, condition: bool) -> Verdicts<'_> {
        let status = if condition { self.status } else { Status::Warn };
        Verdicts { report: self.report, status, field: self.field.clone() }
    }

    pub(super) fn warning(&mut self) -> Verdicts<'_> {
        self.failing_if(false)
    }

    pub(super) fn say(&mut self, at: &Place, summary: String, fix: impl Into<String>) {
        let mut at = at.clone();
        if let Some(field) = &self.field {
            at.path.clone_from(field);
        }
        self.report.flag(self.status, &at, summary, fix);
    }

    /// The text, if it is no secret.
    pub(super) fn shown<'t>(&self, at: &Place, text: &'t str) -> Option<&'t str> {
        self.report.can_show(at, text).then_some(text)
    }

    /// The value at the cursor if it is no secret, or else a word that stands for it.
    pub(super) fn value_or<'t>(&self, at: &Cursor<'t>, stand_in: &'t str) -> &'t str {
        at.text().and_then(|text| self.shown(at, text)).unwrap_or(stand_in)
    }

    pub(super) fn reject(&mut self, at: &Cursor<'_>, problem: &str, fix: impl Into<String>) {
        self.say(at, self.report.rejection(at, problem), fix);
    }

    pub(super) fn require(&mut self, at: &Cursor<'_>, fix: &str) {
        if !at.is_given() {
            self.say(at, format!("{at} is required"), fix);
        }
    }

    /// The value, if it is given and is one of the choices.
    pub(super) fn one_of<'t>(&mut self, at: &Cursor<'t>, choices: &[&str]) -> Option<&'t str> {
        let text = at.text()?;
        if choices.contains(&text) {
            return Some(text);
        }
        let all = choices.join(", ");
        let fix = match nearest(text, choices.iter().copied()) {
            Some(choice) => format!("Did you mean `{choice}`? The choices are {all}."),
            None => format!("Use one of {all}."),
        };
        self.reject(at, "is not one of the choices", fix);
        None
    }

    pub(super) fn within(&mut self, at: &Cursor<'_>, range: RangeInclusive<i64>) {
        if at.integer().is_some_and(|number| !range.contains(&number)) {
            let fix = format!("Use a number from {} to {}.", range.start(), range.end());
            self.reject(at, "is out of range", fix);
        }
    }

    pub(super) fn at_most(&mut self, list: &Cursor<'_>, limit: usize) {
        let count = list.items().len() + list.entries().len();
        if count > limit {
            self.say(list, format!("{list} has {count} entries"), format!("Keep at most {limit}."));
        }
    }

    pub(super) fn address(&mut self, at: &Cursor<'_>) -> Option<IpAddr> {
        let address = at.text()?.parse().ok();
        if address.is_none() {
            let fix = "Write one address with no prefix length, such as 192.0.2.10.";
            self.reject(at, "is not an IP address", fix);
        }
        address
    }

    pub(super) fn cidr(&mut self, at: &Cursor<'_>) -> Option<IpNet> {
        let net = at.text()?.parse().ok();
        if net.is_none() {
            let fix = "Write an address and a prefix length, such as 192.0.2.0/24.";
            self.reject(at, "is not in CIDR notation", fix);
        }
        net
    }
}
