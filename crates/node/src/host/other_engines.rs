//! Container engines that share a host with the node, and whose things its removal must spare.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slipway_state::paths_in;

/// Where podman and nerdctl keep their data. Both use CNI, as the node does.
const DATA_OF_CNI_USERS: [&str; 2] = ["/var/lib/containers/storage", "/var/lib/nerdctl"];
const DATA_OF_DOCKER: &str = "/var/lib/docker";

fn has_data(folder: &str) -> bool {
    paths_in(folder).next().is_some()
}

pub(super) fn has_one_with_cni_run() -> bool {
    DATA_OF_CNI_USERS.into_iter().any(has_data)
}

/// An engine that came after the install found forwarding on, and does not notice if it goes off.
pub(super) fn may_need_forwarding() -> bool {
    has_one_with_cni_run() || has_data(DATA_OF_DOCKER)
}

/// Docker and nerdctl keep their data in containerd's store too.
pub(super) fn may_have_data_in(containerd_store: &Path) -> bool {
    let mut namespaces = paths_in(containerd_store.join("io.containerd.runtime.v2.task"));
    has_data(DATA_OF_DOCKER) || namespaces.any(|it| !it.ends_with("k8s.io"))
}

/// podman 3 names its network namespaces as containerd does. Once the pods have ended, a namespace
/// that still has a process in it is podman's.
pub(super) fn network_namespaces(folder: &str) -> Vec<PathBuf> {
    if !has_one_with_cni_run() {
        return Vec::new();
    }
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let in_use: BTreeSet<_> =
        paths_in("/proc").filter_map(|it| identity(&it.join("ns/net"))).collect();
    paths_in(folder).filter(|path| identity(path).is_some_and(|it| in_use.contains(&it))).collect()
}
