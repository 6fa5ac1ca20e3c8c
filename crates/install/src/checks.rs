//! Turning the findings of checks into warnings and a failure.

use slipway_finding::{Finding, Status};

use crate::{Context, Failure, Stage};

/// Passes warnings on, and fails with all the failures.
pub(crate) fn report(
    context: &Context,
    stage: Stage,
    findings: Vec<Finding>,
) -> Result<(), Failure> {
    let (failures, rest): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_failure);
    for finding in rest {
        match finding.status {
            Status::Pass => context.events.debug(finding.summary),
            _ => context.events.finding(finding),
        }
    }
    Failure::if_any(stage, failures)
}

/// Like [`report`], for checks that `--skip-check` can pass over.
pub(crate) fn judge(context: &Context, findings: Vec<Finding>) -> Result<(), Failure> {
    report(context, Stage::Check, skip(&context.skipped_checks, findings))
}

/// Turns each finding with one of these ids into an `unknown` that never blocks.
pub fn skip(ids: &[String], mut findings: Vec<Finding>) -> Vec<Finding> {
    for finding in findings.iter_mut().filter(|finding| ids.contains(&finding.id)) {
        finding.status = Status::Unknown;
        finding.summary.insert_str(0, "skipped: ");
    }
    findings
}
