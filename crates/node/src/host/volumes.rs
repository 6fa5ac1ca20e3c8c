//! What local volumes leave on a host. Their disks keep their data.

use std::fs;
use std::path::{Path, PathBuf};

use slipway_plan::paths;
use slipway_system::process::Input;

use super::install::{Before, real};
use super::{TOOL_LIMIT, read};
use crate::process::run_tool;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path())
}

/// The kubelet holds each block volume with a loop device.
pub(super) async fn detach_locks() {
    for device in entries(Path::new("/sys/block")) {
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
    for class in entries(&root).filter(|it| !it.is_symlink()) {
        entries(&class).filter(is_new).filter(is_ours).for_each(|it| drop(fs::remove_file(it)));
    }
    entries(&root).chain([root.clone()]).filter(is_new).for_each(|it| drop(fs::remove_dir(it)));
}
