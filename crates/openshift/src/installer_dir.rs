//! The installer's private folder, and the record beside it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use slipway_finding::Secret;
use slipway_registry::Digest;
use slipway_state::{
    ClusterDir, Error, create_private_dir, read_limited, read_versioned, remove_if_present,
    write_durably, write_versioned,
};

use crate::generated::unedited;
use crate::record::VERSION;
use crate::sync::{Folders, list, remove_with_folders};
use crate::{Infrastructure, Record, log, progress};

pub(crate) const CONFIG: &str = "install-config.yaml";
pub(crate) const METADATA: &str = "metadata.json";
pub(crate) const STATE: &str = ".openshift_install_state.json";
pub(crate) const KUBECONFIG: &str = "auth/kubeconfig";
/// What finds a cluster, and what logs in to it.
const IDENTITY: [&str; 3] = [METADATA, KUBECONFIG, "auth/kubeadmin-password"];
/// The installer reads `manifests/` only if this file of its own is there.
pub const MANIFESTS_MARKER: &str = "manifests/cluster-config.yaml";
const MANIFEST_FOLDERS: [&str; 3] = ["manifests", "openshift", "cluster-api"];
const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
const LOCK_WAIT: Duration = Duration::from_secs(120);

#[derive(Debug, Clone)]
pub struct InstallerDir {
    pub(crate) dir: ClusterDir,
    pub(crate) inner: PathBuf,
    originals: PathBuf,
}

/// A config, against the one that the cluster was begun with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Given {
    NotYet,
    Same,
    Other,
    /// The stock installer began the cluster.
    Unknown,
}

impl InstallerDir {
    pub fn of(dir: &ClusterDir) -> Self {
        let [inner, originals] = ["openshift", "originals"].map(|it| dir.private().join(it));
        Self { dir: dir.clone(), inner, originals }
    }

    /// Whether slipway or the stock installer has begun an OpenShift cluster here.
    pub fn is_in_use(&self) -> bool {
        let names_platform = || {
            self.metadata().as_object().is_some_and(|it| {
                it.iter().any(|(key, value)| value.is_object() && key != "customFeatureSet")
            })
        };
        self.record().map_or(true, |record| record.release.is_some() || record.destroying.is_some())
            || self.dir.holds_openshift_state()
            || names_platform()
    }

    /// Whether machines are known to have booted from this directory's files.
    pub fn has_machines(&self) -> bool {
        self.record().is_ok_and(|record| record.infrastructure != Infrastructure::None)
            || progress::has_bootstrapped(&self.clusters_log())
    }

    /// Returns the directory's log. That counts as empty once the cluster's `metadata.json` is gone.
    fn clusters_log(&self) -> String {
        let log = read_limited(&self.dir.root().join(log::FILE), MAX_FILE_BYTES).ok().flatten();
        let log = log.filter(|_| self.dir.metadata().exists()).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// The directory's `metadata.json`, or null. Other tools' files of that name do not count.
    pub fn metadata(&self) -> Value {
        [self.dir.root(), &self.inner]
            .iter()
            .filter_map(|folder| json_in(&folder.join(METADATA)))
            .find(|it| ["infraID", "clusterID"].iter().any(|key| it.get(key).is_some()))
            .unwrap_or_default()
    }

    /// The release that the stock installer's state names.
    pub fn stock_release(&self) -> Option<String> {
        Some(
            json_in(&self.dir.root().join(STATE))?["*releaseimage.Image"]["PullSpec"]
                .as_str()?
                .to_owned(),
        )
    }

    /// Changes nothing. A directory that was cleared by other means has a blank record.
    pub fn record(&self) -> Result<Record, Error> {
        Ok(match read_versioned(&self.record_path(), VERSION)? {
            Some(record) if !self.was_cleared(&record) => record,
            _ => self.adopt(),
        })
    }

    pub fn compare(&self, meaning: &Secret) -> Result<Given, Error> {
        let record = self.record()?;
        Ok(match &record.config {
            _ if !record.is_committed() => Given::NotYet,
            None => Given::Unknown,
            Some(digest) if *digest == digest_of(meaning) => Given::Same,
            Some(_) => Given::Other,
        })
    }

    /// Before anything is committed, each run starts afresh, so that a config can be corrected.
    pub fn begin(&self, config: Option<(&Secret, &Secret)>) -> Result<(), Error> {
        self.update(|record| {
            if record.is_committed() {
                return Ok(());
            }
            self.undo(record)?;
            if let Some((yaml, meaning)) = config {
                record.config = Some(digest_of(meaning));
                write_durably(&self.inner.join(CONFIG), yaml.expose().as_bytes())?;
            }
            Ok(())
        })
    }

    /// After a `create cluster` that was killed. Its last lines may have gone unread, so once it
    /// has named the infrastructure, some may exist.
    pub fn recover(&self) -> Result<(), Error> {
        if !self.record()?.is_making {
            return Ok(());
        }
        self.update(|record| {
            if self.inner.join(METADATA).exists() {
                record.infrastructure = record.infrastructure.max(Infrastructure::Partial);
            }
            record.is_making = false;
            Ok(())
        })?;
        self.sync()
    }

    /// A file of some cluster that a first `create` here would replace.
    pub fn foreign_identity(&self) -> Result<Option<&'static str>, Error> {
        let record = self.record()?;
        let is_foreign =
            |name: &&str| self.dir.root().join(name).exists() && !record.files.made.contains(*name);
        Ok(IDENTITY.into_iter().find(is_foreign).filter(|_| !record.is_committed()))
    }

    /// For a mistyped command, the installer prints its help and succeeds.
    pub fn has_state(&self) -> bool {
        self.inner.join(STATE).exists()
    }

    /// Records how far `create cluster` has come.
    pub fn reach(&self, reached: Infrastructure) -> Result<(), Error> {
        self.update(|record| {
            record.infrastructure = record.infrastructure.max(reached);
            match record.infrastructure {
                Infrastructure::Ready => self.save_cluster_api_data(),
                Infrastructure::BootstrapRemoved => self.remove_cluster_api_data(),
                _ => Ok(()),
            }
        })
    }

    pub fn commit(&self) -> Result<(), Error> {
        self.update(|record| {
            record.has_results = true;
            Ok(())
        })
    }

    /// After a first `create` that failed and made nothing: the directory is as the user had it.
    pub fn roll_back(&self) -> Result<(), Error> {
        self.update(|record| if record.is_committed() { Ok(()) } else { self.undo(record) })
    }

    fn manifests(&self) -> Result<BTreeSet<String>, Error> {
        let (root, mut names) = (self.dir.root(), BTreeSet::new());
        for folder in MANIFEST_FOLDERS.iter().filter(|it| root.join(it).is_dir()) {
            list(root, &format!("{folder}/"), &|_| true, &mut names)?;
        }
        names.retain(|name| MANIFEST_ENDINGS.iter().any(|ending| name.ends_with(ending)));
        Ok(names)
    }

    /// The manifests below `manifests/` and `openshift/` that the installer never reads.
    pub fn manifests_in_subfolders(&self) -> Result<Vec<String>, Error> {
        let is_in_subfolder = |name: &String| match name.split_once('/') {
            Some(("manifests" | "openshift", rest)) => rest.contains('/'),
            _ => false,
        };
        let (below, direct): (Vec<_>, _) = self.manifests()?.into_iter().partition(is_in_subfolder);
        // A file in a subfolder is read after all if a link leads to it, as in a mounted ConfigMap.
        let target = |name: &String| self.dir.root().join(name).canonicalize().ok();
        let read: BTreeSet<_> = direct.iter().map(target).collect();
        Ok(below.into_iter().filter(|name| !read.contains(&target(name))).collect())
    }

    /// The manifests in the directory that the installer would leave out of the next stage.
    pub fn unread_manifests(&self) -> Result<Vec<String>, Error> {
        let record = self.record()?;
        if record.is_committed() && self.dir.root().join(MANIFESTS_MARKER).exists() {
            return Ok(Vec::new());
        }
        let mut names = self.manifests()?;
        if record.is_committed() {
            // An earlier stage leaves other files behind, and those are no reason to go back a stage.
            names.retain(|name| {
                matches!(name.rsplit_once('/'), Some(("manifests" | "openshift", _)))
                    && !record.files.made.contains(name)
            });
        }
        Ok(names.into_iter().collect())
    }

    /// Takes files out of the installer's folder. The next sync finds them new, and copies them in again.
    pub(crate) fn withhold(&self, names: &[String]) -> Result<(), Error> {
        // The record goes first, or after a kill the files would pass for consumed.
        self.update(|record| {
            record.files.synced.retain(|name, _| !names.contains(name));
            Ok(())
        })?;
        names.iter().try_for_each(|name| remove_with_folders(&self.inner, &self.inner.join(name)))
    }

    /// The user's files that the installer has consumed or replaced.
    pub fn consumed(&self) -> Result<BTreeSet<String>, Error> {
        self.folders().consumed(&self.record()?.files)
    }

    /// Puts the user's versions of these files back, and hands them to the installer.
    pub fn give_back(&self, names: &BTreeSet<String>) -> Result<(), Error> {
        self.update(|_| self.folders().give_back(names))?;
        self.sync()
    }

    /// After the installer has generated its manifests over an earlier cluster's, which are `names`.
    /// Those that it wrote again are no longer the user's, so no later cluster gets the old ones.
    /// Returns the folder that the earlier versions of the `replaced` ones were put in.
    pub fn retire_manifests(
        &self,
        names: &[String],
        replaced: &BTreeSet<String>,
    ) -> Result<Option<PathBuf>, Error> {
        let mut saved = None;
        self.update(|record| {
            saved = self.folders().set_aside(replaced)?;
            for name in unedited(&self.inner, names.iter().cloned().collect()).union(replaced) {
                remove_if_present(&self.originals.join(name))?;
                record.files.made.insert(name.clone());
            }
            Ok(())
        })?;
        Ok(saved)
    }

    /// For a directory that was cleared by other means, such as the stock `destroy cluster`.
    /// Returns the folder that the user's consumed files were put in, if there were any.
    pub fn save_files_of_cleared_cluster(&self) -> Result<Option<PathBuf>, Error> {
        match read_versioned(&self.record_path(), VERSION)?.filter(|it| self.was_cleared(it)) {
            Some(record) => {
                let _lock = lock(&self.dir.private())?;
                self.set_aside_consumed(&record)
            }
            None => Ok(None),
        }
    }

    /// Puts `metadata.json` back into a directory that was cleared by other means. Its cluster may
    /// still exist, and destroying one that is gone does no harm.
    pub fn restore_metadata(&self) -> Result<(), Error> {
        let (metadata, path) = (self.metadata(), self.dir.metadata());
        if metadata.is_null() || path.exists() {
            return Ok(());
        }
        self.update(|_| write_durably(&path, metadata.to_string().as_bytes()))
    }

    /// The ids by which generated files name this cluster. Destroying it removes their sources.
    pub fn cluster_ids(&self) -> Vec<String> {
        let metadata = self.metadata();
        let state = json_in(&self.dir.root().join(STATE)).unwrap_or_default();
        let identity = &state["*installconfig.ClusterID"];
        [&metadata["infraID"], &metadata["clusterID"], &identity["InfraID"], &identity["UUID"]]
            .into_iter()
            .filter_map(|id| id.as_str().filter(|id| !id.is_empty()).map(str::to_owned))
            .chain(self.record().ok().and_then(|record| record.destroying).unwrap_or_default())
            .collect()
    }

    /// Comes before the installer's `destroy cluster`, so that a run which is killed can be finished.
    pub fn begin_destroying(&self, ids: &[String]) -> Result<(), Error> {
        self.sync()?;
        self.update(|record| {
            record.destroying.get_or_insert_with(|| ids.to_vec());
            Ok(())
        })
    }

    /// Whether the installer has destroyed the cluster, and only [`Self::dismantle`] is left to do.
    /// The installer removes `metadata.json` only once the infrastructure is gone.
    pub fn is_destroyed(&self) -> Result<bool, Error> {
        let lacks_metadata = self.inner.exists() && !self.inner.join(METADATA).exists();
        Ok(lacks_metadata && self.record()?.destroying.is_some())
    }

    /// Leaves the user's own files, the log, and log bundles, and gives back what was consumed.
    /// Returns the folder for those of the user's files that belong to the cluster with these ids.
    pub fn dismantle(&self, ids: &[String]) -> Result<Option<PathBuf>, Error> {
        // The user may have edited or deleted files since the installer last ran.
        self.sync()?;
        // Only slipway's own record says which files are generated.
        let record: Record = read_versioned(&self.record_path(), VERSION)?.unwrap_or_default();
        let is_kept = |name: &str| name.starts_with("log-bundle") || name == "quota.json";
        let folders = self.folders();
        folders.remove_made(&record.files, |name| !is_kept(name))?;
        self.remove_cluster_api_data()?;
        let root = self.dir.root();
        IDENTITY.iter().chain(&[STATE]).try_for_each(|name| remove_if_present(&root.join(name)))?;
        let consumed = folders.consumed(&record.files)?;
        let mut of_cluster = &consumed | &folders.edited(&record.files);
        of_cluster.retain(|name| folders.belongs_to_cluster(name, ids));
        let saved = folders.set_aside(&of_cluster)?;
        for name in of_cluster.difference(&consumed) {
            remove_with_folders(root, &root.join(name))?;
        }
        folders.give_back(consumed.difference(&of_cluster))?;
        let _ = fs::remove_dir(root.join("auth"));
        self.dir.remove_private().map(|()| saved)
    }

    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.update(|record| self.folders().claim(&mut record.files))?;
        self.update(|record| self.folders().sync(&mut record.files))
    }

    /// Several commands may run at once, such as two waits, so each change is made under a lock.
    pub fn update(
        &self,
        change: impl FnOnce(&mut Record) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.inner.exists() {
            self.dir.create_private()?;
        }
        let _lock = lock(&self.dir.private())?;
        let stored: Option<Record> = read_versioned(&self.record_path(), VERSION)?;
        let mut record = match stored.clone().filter(|record| !self.was_cleared(record)) {
            Some(record) => record,
            None => {
                if let Some(cleared) = &stored {
                    self.set_aside_consumed(cleared)?;
                }
                // Had the cluster not been destroyed after all, this is all that could still do it.
                let _ = fs::rename(
                    self.inner.join(METADATA),
                    self.dir.private().join("metadata.previous.json"),
                );
                remove_if_present(&self.inner)?;
                self.adopt()
            }
        };
        self.furnish()?;
        let outcome = change(&mut record);
        if stored.as_ref() != Some(&record) {
            write_versioned(&self.record_path(), &record)?;
        }
        outcome
    }

    /// The installer's own log would hold the kubeadmin password, so it goes nowhere.
    fn furnish(&self) -> Result<(), Error> {
        create_private_dir(&self.inner)?;
        let log = self.inner.join(log::FILE);
        if log.is_symlink() {
            return Ok(());
        }
        remove_if_present(&log)?;
        std::os::unix::fs::symlink("/dev/null", &log).map_err(Error::io("create", &log))
    }

    fn undo(&self, record: &mut Record) -> Result<(), Error> {
        let folders = self.folders();
        // Data that is left from an earlier cluster must not pass for the next one's.
        self.remove_cluster_api_data()?;
        folders.remove_made(&record.files, |_| true)?;
        folders.give_back(&folders.consumed(&record.files)?)?;
        (record.files, record.config, record.release, record.skipped_checks) = Default::default();
        remove_if_present(&self.originals)?;
        remove_if_present(&self.inner)?;
        self.furnish()
    }

    fn set_aside_consumed(&self, record: &Record) -> Result<Option<PathBuf>, Error> {
        let folders = self.folders();
        let saved = folders.set_aside(&folders.consumed(&record.files)?)?;
        remove_if_present(&self.originals).map(|()| saved)
    }

    /// The stock `destroy cluster` removes both files, and so does a user who starts over.
    fn was_cleared(&self, record: &Record) -> bool {
        let is_gone = |name: &str| !self.dir.root().join(name).exists();
        let had_any = [STATE, METADATA].iter().any(|name| record.files.synced.contains_key(*name));
        had_any
            && record.is_committed()
            && is_gone(STATE)
            && (is_gone(METADATA)
                || record.infrastructure == Infrastructure::None
                    && record.files.synced.contains_key(STATE))
    }

    fn adopt(&self) -> Record {
        let root = self.dir.root();
        let has_identity = json_in(&root.join(STATE))
            .is_some_and(|state| state.get("*installconfig.ClusterID").is_some());
        let infrastructure = if has_identity {
            progress::of_log(&self.clusters_log())
        } else {
            Infrastructure::None
        };
        Record { version: VERSION, has_results: has_identity, infrastructure, ..Record::default() }
    }

    fn folders(&self) -> Folders<'_> {
        Folders { outer: self.dir.root(), inner: &self.inner, originals: &self.originals }
    }

    fn record_path(&self) -> PathBuf {
        self.dir.private().join("openshift.json")
    }
}

fn digest_of(meaning: &Secret) -> String {
    Digest::of(meaning.expose().as_bytes()).to_string()
}

pub(crate) fn json_in(path: &Path) -> Option<Value> {
    serde_json::from_slice(&read_limited(path, MAX_FILE_BYTES).ok()??).ok()
}

fn lock(folder: &Path) -> Result<File, Error> {
    let lock = slipway_state::lock_within(folder, LOCK_WAIT).map_err(Error::io("lock", folder))?;
    lock.ok_or_else(|| Error::Locked { path: folder.to_owned() })
}
