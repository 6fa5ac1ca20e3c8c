//! `controlPlane` and `compute`.

use std::collections::HashSet;

use super::{hosts, number_in};
use crate::cursor::Cursor;
use crate::report::Report;
use crate::{Host, Pool};

pub(crate) const DEFAULT_REPLICAS: u32 = 3;
const MAX_WORKERS: u32 = 250;

/// The control plane, and the sum of the compute pools. Where there are hosts, they are counted.
pub(super) fn read(root: &Cursor<'_>, hosts: &[Host], report: &mut Report) -> (Pool, Pool) {
    let (masters, workers) = (root.get("controlPlane"), root.get("compute"));
    if hosts.is_empty() {
        return (control_plane(&masters, report), compute(&workers, report));
    }
    let listed_masters = hosts.iter().filter(|host| host.is_master).count();
    let mut pool = |at: &Cursor<'_>, listed: usize| {
        let replicas = hosts::count(at, listed, report);
        Pool { replicas, architecture: architecture(&at.get("architecture"), report) }
    };
    let listed_workers = hosts.len() - listed_masters;
    (
        pool(&masters, listed_masters),
        pool(workers.items().first().unwrap_or(&workers), listed_workers),
    )
}

fn control_plane(at: &Cursor<'_>, report: &mut Report) -> Pool {
    let count = at.get("replicas");
    let replicas = match count.integer() {
        Some(1) => 1,
        Some(3) => 3,
        None if !count.is_given() => DEFAULT_REPLICAS,
        None => 0,
        Some(_) => {
            let fix = "Use 1, or 3 to survive the loss of a node.";
            report.reject(&count, "is not a supported size for the control plane", fix);
            0
        }
    };
    Pool { replicas, architecture: architecture(&at.get("architecture"), report) }
}

fn compute(at: &Cursor<'_>, report: &mut Report) -> Pool {
    if !at.is_given() {
        return Pool { replicas: DEFAULT_REPLICAS, architecture: None };
    }
    let mut sum = Pool { replicas: 0, architecture: None };
    let mut names = HashSet::new();
    for pool in at.items() {
        let name = pool.get("name");
        if name.text().is_some_and(|name| !names.insert(name)) {
            report.reject(
                &name,
                "is also an earlier pool's name",
                "Merge the pools, or rename one.",
            );
        }
        sum.replicas += workers(&pool, report);

        let written = pool.get("architecture");
        match (&sum.architecture, architecture(&written, report)) {
            (None, this) => sum.architecture = this,
            (Some(earlier), Some(this)) if *earlier != this => {
                let problem = format!("differs from an earlier pool's {earlier}");
                report.reject(&written, &problem, "Give all compute pools one architecture.");
            }
            _ => {}
        }
    }
    if sum.replicas > MAX_WORKERS {
        let summary = format!("the pools in {at} add up to {} workers", sum.replicas);
        report.fail(at, summary, format!("Use at most {MAX_WORKERS} in all."));
    }
    sum
}

fn workers(pool: &Cursor<'_>, report: &mut Report) -> u32 {
    let count = pool.get("replicas");
    if count.is_given() {
        return number_in(&count, 0..=MAX_WORKERS, report).unwrap_or(0);
    }
    // Upstream leaves the edge pool empty unless asked.
    if pool.get("name").text() == Some("edge") { 0 } else { DEFAULT_REPLICAS }
}

pub(crate) fn architecture(at: &Cursor<'_>, report: &mut Report) -> Option<String> {
    let name = match at.text()?.to_ascii_lowercase().as_str() {
        "amd64" | "x86_64" | "x86-64" => "amd64",
        "arm64" | "aarch64" => "arm64",
        "ppc64le" => "ppc64le",
        "s390x" => "s390x",
        _ => {
            report.reject(at, "is not a known architecture", "Use amd64, arm64, ppc64le or s390x.");
            return None;
        }
    };
    Some(name.to_owned())
}
