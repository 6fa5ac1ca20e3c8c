//! Container engines that share a host with the node, and whose things its removal must spare.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slipway_state::paths_in;

/// podman and nerdctl use CNI, as the node does. Users often move an engine's data to another
/// disk, so its folder in `/run` counts too.
const FOLDERS_OF_CNI_USERS: [&str; 3] =
    ["/var/lib/containers/storage", "/run/libpod", "/var/lib/nerdctl"];
const FOLDERS_OF_DOCKER: [&str; 2] = ["/var/lib/docker", "/run/docker"];
pub(super) const CONTAINERD_STORE: &str = "/var/lib/containerd";

fn has_data(folder: &str) -> bool {
    paths_in(folder).next().is_some()
}

pub(super) fn has_one_with_cni_run() -> bool {
    FOLDERS_OF_CNI_USERS.into_iter().any(has_data)
}

/// Docker and nerdctl keep their data in containerd's store too.
pub(super) fn has_one_with_containerd_run() -> bool {
    let mut namespaces = paths_in(format!("{CONTAINERD_STORE}/io.containerd.runtime.v2.task"));
    FOLDERS_OF_DOCKER.into_iter().any(has_data) || namespaces.any(|it| !it.ends_with("k8s.io"))
}

/// An engine that came after the install found forwarding on, and does not notice if it goes off.
pub(super) fn may_need_forwarding() -> bool {
    has_one_with_cni_run() || has_one_with_containerd_run()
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
