//! Whether the kubelet will start on a machine with cgroup v1.

use slipway_config::InstallConfig;
use slipway_finding::Finding;

/// For a machine that has cgroup v1. slipway turns the kubelet's refusal off, unless the config
/// turns it on.
pub fn check_cgroup_v1(config: &InstallConfig) -> Option<Finding> {
    let is_refused = config.kubernetes.kubelet.get("failCgroupV1").is_some_and(|it| *it == true);
    is_refused.then(|| {
        Finding::fail(
            "node.cgroup-v1",
            "the machine has cgroup v1, which the kubelet is set to refuse",
        )
        .field("kubernetes.kubelet.failCgroupV1")
        .fix("Remove that setting, or boot the machine with `systemd.unified_cgroup_hierarchy=1`.")
    })
}
