//! Keeping pods alive through a restart of containerd, on a host with systemd and cgroup v1.
//!
//! There systemd may move a container out of its `devices` cgroup, into that of its pod. runc lists a
//! container's processes by that cgroup, and a containerd that starts removes each container that has none.

use std::fs;
use std::path::Path;

use slipway_state::paths_in;

/// Puts such containers back. It does nothing on any other machine.
pub(crate) fn rejoin() {
    // systemd leaves the freezer alone, so that still shows where each process belongs.
    let [right, devices] =
        ["freezer", "devices"].map(|it| format!("/sys/fs/cgroup/{it}/kubepods.slice"));
    rejoin_below(right.as_ref(), devices.as_ref());
}

/// A failure is passed over, since a container may end at any moment.
fn rejoin_below(right: &Path, devices: &Path) {
    let processes =
        |cgroup: &Path| fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    if right.extension().is_some_and(|it| it == "scope") && processes(devices).is_empty() {
        for process in processes(right).lines() {
            let _ = fs::create_dir_all(devices)
                .and_then(|()| fs::write(devices.join("cgroup.procs"), process));
        }
    }
    for inner in paths_in(right).filter(|it| it.is_dir()) {
        rejoin_below(&inner, &devices.join(inner.file_name().unwrap_or_default()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_container_whose_devices_cgroup_is_empty_is_put_back() {
        let root = tempfile::tempdir().unwrap();
        let file = |cgroup: &str| root.path().join(cgroup).join("cgroup.procs");
        for (cgroup, process) in [
            ("right/pod.slice/moved.scope", "1"),
            ("right/pod.slice/kept.scope", "2"),
            ("right/pod.slice", "3"),
            ("devices/pod.slice/kept.scope", "4"),
        ] {
            fs::create_dir_all(root.path().join(cgroup)).unwrap();
            fs::write(file(cgroup), process).unwrap();
        }
        rejoin_below(&root.path().join("right"), &root.path().join("devices"));
        let found = ["moved.scope", "kept.scope", ""]
            .map(|it| fs::read_to_string(file(&format!("devices/pod.slice/{it}"))).ok());
        assert_eq!(found, [Some("1".to_owned()), Some("4".to_owned()), None]);
    }
}
