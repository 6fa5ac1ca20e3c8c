//! What local volumes leave on a host. Their disks keep their data.

use std::fs;
use std::path::PathBuf;

use slipway_plan::paths;
use slipway_state::paths_in;
use slipway_system::process::Input;

use super::install::{Before, real};
use super::{TOOL_LIMIT, read};
use crate::process::run_tool;

/// The kubelet holds each block volume with a loop device.
pub(super) async fn detach_locks() {
    for device in paths_in("/sys/block") {
        let backing =
            PathBuf::from(read(&format!("{}/loop/backing_file", device.display())).trim());
        if backing.starts_with(real("/var/lib/kubelet/plugins")) && backing.exists() {
            let path = format!("/dev/{}", device.file_name().unwrap_or_default().display());
            let _ = run_tool("losetup", &["-d", &path], Input::Empty, TOOL_LIMIT).await;
        }
    }
}

/// Only links go: people keep folders of their own data here too.
pub(super) fn remove_links(before: &Before) {
    let root = real(paths::VOLUME_LINKS);
    let is_new = |it: &PathBuf| !before.paths.contains(it) && before.roots.contains(&root);
    let is_ours = |it: &PathBuf| {
        it.read_link()
            .is_ok_and(|to| to.starts_with("/dev/disk/by-id") || to.starts_with("/run/slipway"))
    };
    for class in paths_in(&root).filter(|it| !it.is_symlink()) {
        paths_in(&class).filter(is_new).filter(is_ours).for_each(|it| drop(fs::remove_file(it)));
    }
    paths_in(&root).chain([root.clone()]).filter(is_new).for_each(|it| drop(fs::remove_dir(it)));
}
