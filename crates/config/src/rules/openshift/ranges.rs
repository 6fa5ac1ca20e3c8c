//! Reading address ranges as `openshift-install` does, and reporting their faults.

use ipnet::IpNet;
use slipway_finding::{Finding, Status};

use crate::cursor::{Cursor, Place};
use crate::report::{INVALID, Report};
use crate::rules::cidr::{self, Range};

impl Range {
    pub(super) fn default_at(path: &str, net: impl Into<IpNet>) -> Self {
        Self { net: net.into(), at: Place { path: path.into(), line: None }, is_default: true }
    }

    pub(super) fn read_as_upstream(
        written: &Cursor<'_>,
        path: String,
        report: &mut Report,
    ) -> Option<Self> {
        report.require(written, "Give a range, such as 10.0.0.0/16.");
        let text = written.text()?;
        let Some(net) = cidr::parse(text) else {
            let fix =
                "Write an address with no leading zeros and a prefix length, such as 10.0.0.0/16.";
            report.reject(written, "is not a CIDR range", fix);
            return None;
        };
        report.prefer(written, text);
        let range = Self { net, at: Place { path, line: written.line }, is_default: false };
        if net.addr().is_unspecified() {
            range.fail(
                "starts at the unspecified address",
                "Name the range that is really used.",
                report,
            );
        } else if net != net.trunc() {
            range.fail(
                "has host bits set",
                &format!("Write the range's start: {}.", net.trunc()),
                report,
            );
        }
        Some(range)
    }

    pub(super) fn fail(&self, problem: &str, fix: &str, report: &mut Report) {
        self.flag(Status::Fail, INVALID, problem, fix, report);
    }

    pub(super) fn flag(
        &self,
        status: Status,
        id: &str,
        problem: &str,
        fix: &str,
        report: &mut Report,
    ) {
        let summary = format!("{} {problem}", self.describe());
        report.add(Finding::new(status, id, summary).fix(fix), &[&self.at]);
    }
}
