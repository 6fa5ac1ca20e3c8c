//! Where things are in a cluster directory.

use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};

use crate::{Error, create_private_dir};

#[derive(Debug, Clone)]
pub struct ClusterDir {
    root: PathBuf,
}

/// Keeps other runs out until it is dropped or its process dies.
#[derive(Debug)]
pub struct DirLock {
    _directory: File,
}

impl ClusterDir {
    /// The directory need not exist; it has the same path before, while and after it does.
    pub fn at(path: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(path).map_err(Error::io("find", path))?;
        let mut root = PathBuf::new();
        for part in absolute.components() {
            if part == Component::ParentDir {
                root.pop();
            } else {
                root.push(part);
                root = fs::canonicalize(&root).unwrap_or(root);
            }
        }
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.root.join("auth/kubeconfig")
    }

    pub fn metadata(&self) -> PathBuf {
        self.root.join("metadata.json")
    }

    pub fn manifests(&self) -> PathBuf {
        self.root.join("manifests")
    }

    /// The folder of slipway's own files. `private.rs` lists the names in it that `destroy` removes.
    pub fn private(&self) -> PathBuf {
        self.root.join(".slipway")
    }

    /// The cluster's own copy of its release, so that clearing the cache cannot harm it.
    pub fn release(&self) -> PathBuf {
        self.private().join("release")
    }

    pub fn holds_openshift_state(&self) -> bool {
        self.root.join(".openshift_install_state.json").exists()
    }

    /// Creates the directory if need be. The lock is on the directory itself, so it leaves no file.
    pub fn lock(&self) -> Result<DirLock, Error> {
        create_private_dir(&self.root)?;
        let directory = File::open(&self.root).map_err(Error::io("open", &self.root))?;
        match directory.try_lock() {
            Ok(()) => Ok(DirLock { _directory: directory }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: self.root.clone() }),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &self.root)(error)),
        }
    }

    /// Only looks: taking the lock, however briefly, could turn a real run away.
    #[cfg(target_os = "linux")]
    pub fn is_locked(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        let Ok(found) = fs::metadata(&self.root) else { return false };
        let inode = format!(":{} ", found.ino());
        let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
        locks.lines().any(|lock| lock.contains("FLOCK") && lock.contains(&inode))
    }

    /// No other system lists its locks.
    #[cfg(not(target_os = "linux"))]
    pub fn is_locked(&self) -> bool {
        File::open(&self.root)
            .is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_run_is_locked_out_until_the_first_ends() {
        let folder = tempfile::tempdir().unwrap();
        let dir = ClusterDir::at(&folder.path().join("new")).unwrap();
        let first = dir.lock().unwrap();
        assert!(matches!(dir.lock(), Err(Error::Locked { .. })));
        assert!(dir.is_locked());
        drop(first);
        assert!(!dir.is_locked());
        dir.lock().unwrap();
    }

    #[test]
    fn a_missing_directory_resolves_through_links_like_an_existing_one() {
        let folder = tempfile::tempdir().unwrap();
        let real = folder.path().canonicalize().unwrap().join("real");
        fs::create_dir(&real).unwrap();
        std::os::unix::fs::symlink(&real, folder.path().join("link")).unwrap();
        let dir = ClusterDir::at(&folder.path().join("link/x/../gone")).unwrap();
        assert_eq!(dir.root(), real.join("gone"));
    }
}
