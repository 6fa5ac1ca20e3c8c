//! Giving a host back: all that slipway put there goes, and nothing else. It can be cut short and redone.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::mount::{UnmountFlags, unmount};
use slipway_plan::paths;
use slipway_state::{paths_in, remove_if_present};

use super::install::{Before, UNIT, UNIT_FILE, real, written_to};
use super::processes::{disable_unit, end_processes};
use super::{cni_files, firewall, mounts_below, other_engines, packet_rules, read, run, volumes};
use crate::{Error, files, network, protocols, users_files};

const NAMESPACES: &str = "/run/netns";

/// Returns the folders in which the cluster's files cannot be told from others', and are left.
pub(crate) async fn remove(authority: &str) -> Result<Vec<String>, Error> {
    if files::authority()?.is_some_and(|own| own != authority) {
        return Err(Error::OtherCluster);
    }
    let mut left = Vec::new();
    if let Some(mut before) = Before::stored()? {
        stop().await?;
        before.paths.extend(other_engines::network_namespaces(NAMESPACES));
        clear_network(&before).await?;
        protocols::take_back()?;
        users_files::remove_all_but(&[])?;
        volumes::detach_locks().await;
        volumes::remove_links(&before);
        // Even where the folder is left: whoever clears it would delete through them.
        for volumes in ["/var/lib/kubelet/pods", "/var/lib/kubelet/plugins"] {
            unmount_new(&real(volumes), &before)?;
        }
        for root in written_to().map(real) {
            if !is_as_noted(&root, &before)
                || root == real(other_engines::CONTAINERD_STORE)
                    && other_engines::has_one_with_containerd_run()
                || cni_files::is_shared_with_another_engine(&root)
                    && cni_files::remove_own(&root, &before.paths)?
            {
                left.extend(root.exists().then_some(root));
                continue;
            }
            unmount_new(&root, &before)?;
            remove_new(&root, &before, &mounts_below(&root))?;
        }
        // Data that is left must not pass to a later account.
        if let Some(account) =
            before.etcd_account.as_ref().filter(|_| !left.contains(&real(paths::ETCD_DATA)))
        {
            account.remove().await;
        }
        if !before.paths.contains(Path::new(NAMESPACES)) {
            let _ = fs::remove_dir(NAMESPACES);
        }
    }
    left.extend(Path::new(paths::STATE).is_symlink().then(|| real(paths::STATE)));
    remove_if_present(Path::new(paths::STATE))?;
    // In one step, so that no later run takes half a release for a whole one.
    remove_if_present(Path::new(paths::PARTIAL_RELEASE))?;
    fs::rename(paths::RELEASE, paths::PARTIAL_RELEASE)
        .map_err(Error::io(format!("remove {}", paths::RELEASE)))?;
    remove_if_present(Path::new(paths::PARTIAL_RELEASE))?;
    Ok(left.iter().map(|it| it.display().to_string()).collect())
}

/// A link or a mount that is newer than the notes may lead to anybody's files.
fn is_as_noted(root: &Path, before: &Before) -> bool {
    before.roots.contains(root) && (before.mounted.contains(root) || !is_covered(root))
}

/// Whether another folder is mounted there. The kubelet and `ip netns` mount theirs on themselves.
fn is_covered(folder: &Path) -> bool {
    // A listing gives the inode that lies under a mount.
    let is_itself = || {
        let (parent, seen) = (folder.parent()?, folder.metadata().ok()?);
        let listed = fs::read_dir(parent).ok()?.flatten().find(|it| it.path() == folder)?;
        Some((seen.dev(), seen.ino()) == (parent.metadata().ok()?.dev(), listed.ino()))
    };
    mounts_below(folder).iter().any(|it| it == folder) && is_itself() != Some(true)
}

async fn stop() -> Result<(), Error> {
    disable_unit().await;
    end_processes().await;
    remove_if_present(Path::new(UNIT_FILE))?;
    run("systemctl", &["daemon-reload"]).await?;
    let _ = run("systemctl", &["reset-failed", UNIT]).await;
    Ok(())
}

async fn clear_network(before: &Before) -> Result<(), Error> {
    network::remove(&before.pod_networks).await?;
    packet_rules::remove(&before.pod_networks).await;
    firewall::close(&before.opened).await;
    let needs_forwarding = other_engines::may_need_forwarding();
    for (name, value) in &before.settings {
        let path = format!("/proc/sys/{name}");
        if read(&path).trim() != value && !(needs_forwarding && name.contains("forward")) {
            let _ = fs::write(path, value);
        }
    }
    Ok(())
}

/// Only pods' namespaces are the cluster's there.
fn is_strangers(path: &Path) -> bool {
    path.strip_prefix(NAMESPACES)
        .is_ok_and(|name| name != Path::new("") && !name.to_string_lossy().starts_with("cni-"))
}

/// A volume that is still mounted holds data that is not the cluster's, so that ends the removal.
fn unmount_new(root: &Path, before: &Before) -> Result<(), Error> {
    let is_new = |it: &PathBuf| it != root && !before.paths.contains(it) && !is_strangers(it);
    for mount in mounts_below(root).into_iter().rev().filter(is_new) {
        let _ = unmount(&mount, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    }
    match mounts_below(root).into_iter().find(is_new) {
        Some(left) => {
            Err(Error::io(format!("unmount {}", left.display()))(std::io::ErrorKind::ResourceBusy))
        }
        None => Ok(()),
    }
}

/// A root may be a disk that was mounted for the cluster. Any other mount is somebody else's.
fn remove_new(path: &Path, before: &Before, mounts: &[PathBuf]) -> Result<(), Error> {
    if is_strangers(path) {
        return Ok(());
    }
    if !before.paths.contains(path)
        && path != Path::new(NAMESPACES)
        && mounts.iter().all(|it| !it.starts_with(path))
    {
        return Ok(remove_if_present(path)?);
    }
    if path.is_symlink() {
        return Ok(());
    }
    paths_in(path)
        .filter(|it| !mounts.contains(it))
        .try_for_each(|it| remove_new(&it, before, mounts))
}
