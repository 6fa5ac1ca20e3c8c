//! The CNI folders at a host's removal. podman and nerdctl keep their own files there too.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use slipway_plan::{CNI_CONFIG, paths};
use slipway_state::{read_limited, remove_if_present};

use super::install::{note, real};
use super::{mounts_below, other_engines};
use crate::Error;

const FOLDERS: [&str; 3] = ["/etc/cni", "/opt/cni", "/var/lib/cni"];
const MAX_LAUNCHER_BYTES: u64 = 4 << 10;

pub(super) fn is_shared_with_another_engine(root: &Path) -> bool {
    FOLDERS.iter().any(|folder| real(folder) == root) && other_engines::has_one_with_cni_run()
}

/// Removes the files that slipway wrote, and returns whether any other file is newer than the
/// install. Such a file may be an add-on's or the other engine's, which cannot be told apart.
pub(super) fn remove_own(root: &Path, earlier: &BTreeSet<PathBuf>) -> Result<bool, Error> {
    let mut found = BTreeSet::new();
    note(root, &mut found);
    let new = found.difference(earlier).filter(|path| path.is_symlink() || !path.is_dir());
    let mounts = mounts_below(root);
    let is_behind_mount = |path: &Path| mounts.iter().any(|it| it != root && path.starts_with(it));
    let (own, others): (Vec<_>, Vec<_>) = new.partition(|it| !is_behind_mount(it) && is_own(it));
    own.into_iter().try_for_each(|path| remove_if_present(path))?;
    Ok(!others.is_empty())
}

/// A plugin of slipway's is a link into the release, or a script for the release's shell.
fn is_own(path: &Path) -> bool {
    let starts_release = || {
        let script = read_limited(path, MAX_LAUNCHER_BYTES).ok().flatten().unwrap_or_default();
        script.starts_with(format!("#!{}/", paths::BIN).as_bytes())
    };
    path.file_name() == Path::new(CNI_CONFIG).file_name()
        || match fs::read_link(path) {
            Ok(target) => target.starts_with(paths::RELEASE),
            Err(_) => path.is_file() && starts_release(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slipways_files_go_and_only_new_ones_of_others_count() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("older"), "").unwrap();
        fs::write(path("10-slipway.conflist"), "{}").unwrap();
        fs::write(path("ptp"), "#!/opt/slipway/bin/busybox sh\n").unwrap();
        std::os::unix::fs::symlink("/opt/slipway/cni/portmap", path("portmap")).unwrap();
        fs::create_dir(path("empty")).unwrap();
        let earlier = BTreeSet::from([path("older")]);
        assert!(!remove_own(folder.path(), &earlier).unwrap());

        fs::write(path("mine"), "#!/bin/sh\nexec /opt/slipway/cni/ptp\n").unwrap();
        assert!(remove_own(folder.path(), &earlier).unwrap());
        let left = BTreeSet::from_iter(slipway_state::paths_in(folder.path()));
        assert_eq!(left, ["empty", "mine", "older"].map(path).into());
    }
}
