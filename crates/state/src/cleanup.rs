//! Removing a temporary file or folder even if this process is killed.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// The shell waits for the end of its input, which comes however this process ends. It tries twice,
/// because a child of this process may still be writing into the folder.
const REMOVE_AT_END: &str = r#"trap '' HUP INT TERM; read -r _
command -p rm -rf -- "$TEMPORARY" || { command -p sleep 1; command -p rm -rf -- "$TEMPORARY"; }"#;

/// Removes a path when it is dropped, or when this process dies. `tempfile` does only the first, so
/// a temporary path that lasts longer than one write gets this guard too.
#[derive(Debug)]
pub struct Cleanup(Option<Child>);

impl Cleanup {
    /// `path` must have a random name, so that nothing else is there once it has been renamed.
    /// On a machine with no shell, the guard does nothing.
    #[must_use]
    pub fn of(path: &Path) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", REMOVE_AT_END]).env_clear().env("TEMPORARY", path);
        // In a group of its own, the shell survives a signal that is sent to this process's group.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self(shell.spawn().ok())
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            // Waiting closes the shell's input first.
            let _ = shell.wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_path_goes_when_the_guard_does() {
        let folder = tempfile::tempdir().unwrap();
        let [temporary, other] = ["-a $b *", "-a"].map(|name| folder.path().join(name));
        for path in [&temporary, &other] {
            std::fs::create_dir_all(path.join("inner")).unwrap();
        }
        let guard = Cleanup::of(&temporary);
        assert!(temporary.exists());
        drop(guard);
        assert!(!temporary.exists() && other.exists());
    }
}
