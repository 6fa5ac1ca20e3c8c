//! Cleaning up, even after this process was killed.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::command::{QUICK, finish};
use crate::{Context, Result, cache};

/// Starts a script whose input closes when this process dies.
fn start_helper(script: &str, args: &[impl AsRef<OsStr>]) -> Result<Child> {
    Command::new("sh")
        .args(["-c", script, "sweep"])
        .args(args)
        .process_group(0) // Out of reach of the Ctrl-C that it cleans up after.
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context("starting the sweeper")
}

/// Destroys a test's local clusters if the test dies, since those are made to outlive their maker.
/// Once it is dropped, it does nothing.
pub struct ClusterSweeper(Child);

impl ClusterSweeper {
    /// Covers every cluster below `folder`, which must be the test's own, and that of `dir` even if
    /// the test deletes that directory.
    pub fn of(slipway: &Path, folder: &Path, dir: &Path) -> Result<Self> {
        start_helper(include_str!("destroy-clusters.sh"), &[slipway, folder, dir]).map(Self)
    }
}

impl Drop for ClusterSweeper {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut input| input.write_all(b"\n"));
        let _ = finish(&mut self.0, QUICK);
    }
}

/// Removes folders and cgroups on drop, or when this process dies: a helper process does it
/// once its input closes, which both bring about.
pub(crate) struct Sweeper {
    helper: Child,
    folders: Vec<PathBuf>,
}

impl Sweeper {
    pub(crate) fn of(folders: Vec<PathBuf>) -> Result<Self> {
        Ok(Self { helper: start_helper(include_str!("sweep.sh"), &folders)?, folders })
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        drop(self.helper.stdin.take());
        if !matches!(finish(&mut self.helper, QUICK), Ok(Some(status)) if status.success()) {
            eprintln!("could not remove all of {:?}", self.folders);
        }
    }
}

/// A swept folder in the cache, which unlike `/tmp` is on a real disk.
pub(crate) struct Scratch {
    path: PathBuf,
    _sweeper: Sweeper,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let runs = cache::folder("runs")?;
        let path = tempfile::TempDir::with_prefix_in("", &runs).context(runs.display())?.keep();
        Ok(Self { _sweeper: Sweeper::of(vec![path.clone()])?, path })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn dropping_removes_the_folder_and_nothing_above_it() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("with a space");
        let sweeper = Sweeper::of(vec![folder.clone()]).unwrap();
        files::write(folder.join("deep/file"), "text").unwrap();
        drop(sweeper);
        assert!(!folder.exists());
        assert!(parent.path().exists());
    }
}
