//! Whether the machine has room for the nodes that are about to start.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use slipway_finding::Finding;
use slipway_plan::{Machine, Role};
use slipway_state::paths_in;

/// What an idle node takes.
struct Needs {
    memory_mib: u64,
    /// Counted for each user across the machine, and often limited to 128.
    inotify_instances: u64,
}

fn needs(machine: &Machine) -> Needs {
    match machine.role {
        Role::Master => Needs { memory_mib: 700, inotify_instances: 25 },
        Role::Worker => Needs { memory_mib: 150, inotify_instances: 12 },
    }
}

pub(super) fn check(to_start: &[&Machine]) -> Vec<Finding> {
    let total = |pick: fn(Needs) -> u64| to_start.iter().map(|machine| pick(needs(machine))).sum();
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let findings = [
        memory(total(|needs| needs.memory_mib), &meminfo),
        inotify(total(|needs| needs.inotify_instances)),
    ];
    findings.into_iter().flatten().collect()
}

fn memory(needed: u64, meminfo: &str) -> Option<Finding> {
    let mib = |name: &str| {
        let value = meminfo.lines().find_map(|line| line.strip_prefix(name))?;
        Some(value.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    };
    let (total, free) = (mib("MemTotal:")?, mib("MemAvailable:")?);
    let summary = format!(
        "the nodes need about {needed} MiB of memory; this machine has {free} free of {total}"
    );
    let finding = match needed {
        _ if needed > total => Finding::fail("node.undersized", summary),
        _ if needed > free => Finding::warn("node.undersized", summary),
        _ => return None,
    };
    Some(finding.fix("Lower the replicas, or free some memory."))
}

fn inotify(needed: u64) -> Option<Finding> {
    /// With this many to spare, counting those in use is not worth its time.
    const PLENTY: u64 = 400;

    let limit: u64 =
        fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").ok()?.trim().parse().ok()?;
    if needed == 0 || limit > needed + PLENTY {
        return None;
    }
    let free = limit.saturating_sub(inotify_instances_in_use());
    (needed > free).then(|| {
        let summary = format!(
            "the nodes need about {needed} inotify instances, and this user has {free} left"
        );
        let fix = format!(
            "Raise the limit: sudo sysctl fs.inotify.max_user_instances={}",
            limit + needed + PLENTY
        );
        Finding::warn("local.inotify-limit", summary).fix(fix)
    })
}

fn inotify_instances_in_use() -> u64 {
    let own = rustix::process::geteuid().as_raw();
    let is_own = |process: &PathBuf| process.metadata().is_ok_and(|found| found.uid() == own);
    let descriptors = paths_in("/proc").filter(is_own).flat_map(|it| paths_in(it.join("fd")));
    let targets = descriptors.filter_map(|descriptor| descriptor.read_link().ok());
    targets.filter(|target| target.as_os_str() == "anon_inode:inotify").count() as u64
}

#[cfg(test)]
mod tests {
    use slipway_finding::Status;

    use super::*;

    #[test]
    fn only_memory_that_the_machine_cannot_ever_have_fails() {
        let meminfo = "MemTotal:  2048000 kB\nMemFree: 1 kB\nMemAvailable:  1024000 kB\n";
        let status = |needed| memory(needed, meminfo).map(|finding| finding.status);
        assert_eq!([1000, 1001, 2001].map(status), [None, Some(Status::Warn), Some(Status::Fail)]);
    }
}
