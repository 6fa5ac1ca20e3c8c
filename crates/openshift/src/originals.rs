//! Giving the user's files back, after the installer has consumed or replaced them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use slipway_state::{Error, read_limited};

use crate::installer_dir::{KUBECONFIG, MANIFESTS_MARKER, MAX_FILE_BYTES};
use crate::record::Files;
use crate::sync::{Folders, copy, fingerprint, list};

/// The folder, in the cluster directory, for files that the next cluster must not take up.
const SAVED: &str = "saved-files";
/// These are of one cluster, though its ids cannot be read in them. The marker holds only the
/// config, and Ignition encodes its files.
const OF_ONE_CLUSTER: [&str; 7] = [
    KUBECONFIG,
    MANIFESTS_MARKER,
    "arbiter.ign",
    "bootstrap.ign",
    "bootstrap-in-place-for-live-iso.ign",
    "master.ign",
    "worker.ign",
];

impl Folders<'_> {
    /// The user's files that the directory no longer holds as the user wrote them.
    pub(crate) fn consumed(&self, files: &Files) -> Result<BTreeSet<String>, Error> {
        let (mut names, mut consumed) = (BTreeSet::new(), BTreeSet::new());
        list(self.originals, "", &|_| true, &mut names)?;
        for name in names {
            let now = fingerprint(&self.outer.join(&name))?;
            let is_replaced = now.as_ref() == files.synced.get(&name)
                && now != fingerprint(&self.originals.join(&name))?;
            if now.is_none() || is_replaced {
                consumed.insert(name);
            }
        }
        Ok(consumed)
    }

    /// The installer's files that the user has edited, whether or not they were consumed since.
    pub(crate) fn edited(&self, files: &Files) -> BTreeSet<String> {
        let names = files.made.iter().map(String::as_str).chain(OF_ONE_CLUSTER);
        names.filter(|name| self.originals.join(name).exists()).map(str::to_owned).collect()
    }

    /// Puts these files back where the user had them.
    pub(crate) fn give_back<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Error> {
        names.into_iter().try_for_each(|name| copy(self.originals, self.outer, name).map(drop))
    }

    /// Puts these files in a new folder of the directory, and returns that folder if there are any.
    pub(crate) fn set_aside(&self, names: &BTreeSet<String>) -> Result<Option<PathBuf>, Error> {
        let numbered = (2..).map(|number| format!("{SAVED}-{number}"));
        let mut folders =
            [SAVED.to_owned()].into_iter().chain(numbered).map(|it| self.outer.join(it));
        let folder = folders.find(|it| it.symlink_metadata().is_err()).unwrap_or_default();
        names.iter().try_for_each(|name| copy(self.originals, &folder, name).map(drop))?;
        Ok((!names.is_empty()).then_some(folder))
    }

    /// Whether the user's version of a file is of use only to the cluster that has these ids, as a
    /// machine set is. In its old place it would mislead or stop the next install.
    pub(crate) fn belongs_to_cluster(&self, name: &str, ids: &[String]) -> bool {
        let names_an_id = |path: &Path| {
            let bytes = read_limited(path, MAX_FILE_BYTES).ok().flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            ids.iter().any(|id| text.contains(id))
        };
        OF_ONE_CLUSTER.contains(&name)
            || name.ends_with(".tfstate")
            || name.starts_with(".clusterapi_output/")
            || names_an_id(&self.originals.join(name))
    }
}
