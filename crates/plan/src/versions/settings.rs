//! Every setting that depends on a version. No component compares versions itself.

use super::Versions;
use crate::node_spec::{Flags, flags};

/// The layouts of containerd's config.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ContainerdConfig {
    /// Version 2, which has `disable_cgroup`.
    Of1,
    /// Version 3.
    Of2_0,
    /// Version 3, with `bin_dirs` and a choice of how to pull.
    Since2_1,
}

impl Versions {
    pub(crate) fn etcd_flags(self) -> Flags {
        // etcd 3.6 renamed both, and 3.7 refuses the old names.
        if self.etcd.series() >= (3, 6) {
            flags! {
                "feature-gates" => "InitialCorruptCheck=true",
                "watch-progress-notify-interval" => "5s",
            }
        } else {
            flags! {
                "experimental-initial-corrupt-check" => true,
                "experimental-watch-progress-notify-interval" => "5s",
            }
        }
    }

    pub(crate) fn api_server_flags(self) -> Flags {
        // These report no progress of watches, so streaming lists would end in an error.
        match (self.etcd.series(), self.etcd.patch) {
            ((3, 4), ..31) | ((3, 5), ..13) => flags! { "feature-gates" => "WatchList=false" },
            _ => Flags::new(),
        }
    }

    /// Whether the kubelet refuses cgroup v1 unless `failCgroupV1` is turned off.
    pub(crate) fn kubelet_refuses_cgroup_v1(self) -> bool {
        self.kubernetes.series() >= (1, 35)
    }

    pub(crate) fn containerd_config(self) -> ContainerdConfig {
        match self.containerd.series() {
            (..2, _) => ContainerdConfig::Of1,
            (2, 0) => ContainerdConfig::Of2_0,
            _ => ContainerdConfig::Since2_1,
        }
    }
}
