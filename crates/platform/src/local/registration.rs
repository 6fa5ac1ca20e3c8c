//! What a cluster holds on the machine. It is kept in the cluster's directory and in the cache,
//! so that either one is enough to find it and destroy it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slipway_release::Cache;
use slipway_state::{ClusterDir, create_private_dir, paths_in, read_versioned, write_versioned};

use super::process_id::ProcessId;
use super::record::{Layout, Record, VERSION, read_current};
use crate::{Error, Listed};

const FILE: &str = "registration.json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Registration {
    pub(super) version: u32,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) dir: PathBuf,
    /// Where the cache's copy is.
    pub(super) copy: PathBuf,
    /// Written before they are made.
    pub(super) cgroups: Vec<PathBuf>,
    /// The first process of the cluster's PID namespace.
    pub(super) process: Option<ProcessId>,
}

impl Registration {
    pub(super) fn new(dir: &ClusterDir, cache: &Cache, record: &Record) -> Self {
        Self {
            version: VERSION,
            id: record.id.clone(),
            name: record.name.clone(),
            dir: dir.root().to_owned(),
            copy: folder(cache).join(format!("{}.json", record.id)),
            cgroups: Vec::new(),
            process: None,
        }
    }

    pub(super) fn read(layout: &Layout) -> Result<Option<Self>, Error> {
        Ok(read_versioned(&layout.file(FILE), VERSION)?)
    }

    /// For helpers, which only run once the cluster is registered.
    pub(super) fn current() -> Result<Self, Error> {
        read_current(FILE)
    }

    pub(super) fn write(&self, layout: &Layout) -> Result<(), Error> {
        create_private_dir(self.copy.parent().unwrap_or(Path::new(".")))?;
        write_versioned(&self.copy, self)?;
        Ok(write_versioned(&layout.file(FILE), self)?)
    }

    pub(super) fn is_running(&self) -> bool {
        self.process.as_ref().is_some_and(ProcessId::is_running)
    }

    /// One unreadable entry does not hide the others.
    pub(super) fn all(cache: &Cache) -> Vec<Result<Self, Error>> {
        files(cache)
            .iter()
            .filter_map(|path| read_versioned(path, VERSION).map_err(Error::from).transpose())
            .collect()
    }

    /// A newer slipway's is an error, since its cluster would be left running.
    pub(super) fn all_of(dir: &ClusterDir, cache: &Cache) -> Result<Vec<Self>, Error> {
        /// What every version has.
        #[derive(Deserialize)]
        struct Owner {
            dir: PathBuf,
        }

        let is_its = |path: &&PathBuf| matches!(read_versioned(path, u32::MAX), Ok(Some(Owner { dir: own })) if own == dir.root());
        let mut found = Vec::new();
        for path in files(cache).iter().filter(is_its) {
            match read_versioned(path, VERSION) {
                Err(newer @ slipway_state::Error::Newer { .. }) => return Err(newer.into()),
                read => found.extend(read.ok().flatten()),
            }
        }
        Ok(found)
    }
}

fn files(cache: &Cache) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths_in(folder(cache)).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    paths
}

fn folder(cache: &Cache) -> PathBuf {
    cache.root().join("clusters")
}

/// This user's local clusters.
pub fn list(cache: &Cache) -> Vec<Result<Listed, Error>> {
    let describe = |registration: Registration| {
        let dir = ClusterDir::at(&registration.dir)?;
        let record = Record::read(&Layout::of(&dir))?;
        Ok(Listed {
            running: registration.is_running(),
            orphaned: record.is_none_or(|record| record.id != registration.id),
            name: registration.name,
            dir: registration.dir,
        })
    };
    Registration::all(cache).into_iter().map(|read| read.and_then(describe)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<super::Registration>(include_str!(
            "../../formats/registration.v1.json"
        ));
    }
}
