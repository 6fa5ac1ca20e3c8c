//! The folder for OpenSSH's control sockets. All of this process's logins share one.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use slipway_state::Cleanup;
use tempfile::TempDir;

/// A socket's path may have 104 bytes, and OpenSSH first makes it under a name that is 17 longer.
const MAX_PARENT_BYTES: usize = 60;

/// It is removed when the last login ends, or when this process is killed.
pub(super) struct SocketFolder {
    folder: TempDir,
    count: AtomicUsize,
    _cleanup: Cleanup,
}

impl SocketFolder {
    pub(super) fn shared() -> io::Result<Arc<Self>> {
        static CURRENT: Mutex<Weak<SocketFolder>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(folder) = current.upgrade() {
            return Ok(folder);
        }
        let parent =
            Some(std::env::temp_dir()).filter(|it| it.as_os_str().len() < MAX_PARENT_BYTES);
        let folder = tempfile::Builder::new()
            .prefix("slipway-ssh")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent.unwrap_or("/tmp".into()))?;
        let _cleanup = Cleanup::of(folder.path());
        let folder = Arc::new(Self { folder, count: AtomicUsize::new(0), _cleanup });
        *current = Arc::downgrade(&folder);
        Ok(folder)
    }

    pub(super) fn new_path(&self) -> PathBuf {
        self.folder.path().join(self.count.fetch_add(1, Relaxed).to_string())
    }
}
