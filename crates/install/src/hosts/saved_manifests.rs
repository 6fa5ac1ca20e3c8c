//! `manifests/` as it is kept in the masters' copy of the directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use slipway_finding::{Finding, printable};
use slipway_plan::fingerprint;
use slipway_state::{ClusterDir, Error, create_private_dir, read_limited, write_durably};

use crate::manifests::{DEPTH_LIMIT, FILE_LIMIT, is_applied, is_untouched};
use crate::{Failure, Stage};

/// Each file's fingerprint, by its path in the directory.
pub(crate) type Fingerprints = BTreeMap<String, String>;

/// For names and contents together. In base64, and with the other files, that stays below the 32 MiB
/// that an agent takes.
pub(crate) const SIZE_LIMIT: u64 = 16 << 20;

/// Each file's content in base64, by its path below `manifests/`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SavedManifests(BTreeMap<String, String>);

impl SavedManifests {
    /// Also returns the names of the files that are left out. The files that `create cluster` applies
    /// get room first, and small ones before large ones.
    pub(crate) fn read(dir: &ClusterDir) -> Result<(Self, Vec<String>), Error> {
        let (mut saved, mut left_out, mut room) = (BTreeMap::new(), Vec::new(), SIZE_LIMIT);
        let mut files = list(dir)?;
        files.sort_by_key(|(name, size)| (!is_applied(name), *size));
        for (name, _) in files {
            let content = read_limited(&dir.manifests().join(&name), room).ok().flatten();
            let fitting = name.to_str().zip(content).and_then(|(name, content)| {
                room = room.checked_sub((name.len() + content.len()) as u64)?;
                Some((name.to_owned(), BASE64_STANDARD.encode(content)))
            });
            match fitting {
                Some((name, content)) => drop(saved.insert(name, content)),
                None => left_out.push(shown(&name)),
            }
        }
        Ok((Self(saved), left_out))
    }

    /// Writes the files that the directory lacks, and none if any name or content is not valid.
    /// Returns the names of the user's own files that differ from the copy's, which stay.
    pub(crate) fn restore(&self, dir: &ClusterDir) -> Result<Vec<String>, Failure> {
        let decode = |(name, content): (&String, &String)| {
            let content = BASE64_STANDARD.decode(content).ok().filter(|_| is_safe(name));
            content.map(|it| (PathBuf::from(name), it)).ok_or_else(|| {
                let summary =
                    format!("the master's copy has a bad manifest: {:.200}", printable(name));
                let finding = Finding::fail("state.damaged", summary).fix("Name another master.");
                Failure::new(Stage::Other, finding)
            })
        };
        let mut differing = Vec::new();
        for (name, content) in self.0.iter().map(decode).collect::<Result<Vec<_>, _>>()? {
            let path = dir.manifests().join(&name);
            match read_limited(&path, FILE_LIMIT)? {
                Some(own) if own == content => {}
                Some(own) if !is_generated(&own) => differing.push(shown(&name)),
                _ => {
                    create_private_dir(path.parent().unwrap_or(dir.root()))?;
                    write_durably(&path, &content)?;
                }
            }
        }
        Ok(differing)
    }
}

/// Of the files that the user has written or edited, and that `create cluster` applies.
pub(crate) fn fingerprints(dir: &ClusterDir) -> Result<Fingerprints, Error> {
    let mut found = Fingerprints::new();
    for (name, _) in list(dir)?.into_iter().filter(|(name, _)| is_applied(name)) {
        let content = read_limited(&dir.manifests().join(&name), FILE_LIMIT)?;
        let written = content.filter(|it| !is_generated(it));
        found.extend(written.map(|it| (shown(&name), fingerprint(&it))));
    }
    Ok(found)
}

fn is_generated(content: &[u8]) -> bool {
    str::from_utf8(content).is_ok_and(is_untouched)
}

fn shown(name: &Path) -> String {
    format!("manifests/{}", name.display())
}

/// Whether [`list`] could have given this name, so that it stays below `manifests/`.
pub(crate) fn is_safe(name: &str) -> bool {
    name.split('/').count() <= DEPTH_LIMIT
        && name.split('/').all(|it| !it.is_empty() && !it.starts_with('.') && !it.contains('\0'))
}

/// Each file's path below `manifests/`, and its size. As in `create cluster`, links are followed and
/// hidden files are passed over.
pub(crate) fn list(dir: &ClusterDir) -> Result<Vec<(PathBuf, u64)>, Error> {
    let mut files = Vec::new();
    let mut folders = Vec::from_iter(dir.manifests().is_dir().then(PathBuf::new));
    while let Some(below) = folders.pop() {
        let folder = dir.manifests().join(&below);
        for entry in fs::read_dir(&folder).map_err(Error::io("list", &folder))? {
            let entry = entry.map_err(Error::io("list", &folder))?;
            let name = below.join(entry.file_name());
            match fs::metadata(entry.path()) {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                Ok(it) if it.is_file() => files.push((name, it.len())),
                Ok(it) if it.is_dir() && name.iter().count() < DEPTH_LIMIT => folders.push(name),
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory(files: &[(&str, &[u8])]) -> (tempfile::TempDir, ClusterDir) {
        let folder = tempfile::tempdir().unwrap();
        let dir = ClusterDir::at(&folder.path().join("cluster")).unwrap();
        for (name, content) in files {
            let path = dir.manifests().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        (folder, dir)
    }

    #[test]
    fn files_come_back_byte_for_byte_and_replace_none_of_the_users() {
        let files: [(&str, &[u8]); 3] =
            [("a/b/utf16.yaml", b"\xff\xfea\0\r\0\n\0"), ("NOTES", b""), ("mine.yaml", b"old")];
        let (_first, from) = directory(&files);
        let (_second, to) = directory(&[("mine.yaml", b"new")]);
        let (saved, left_out) = SavedManifests::read(&from).unwrap();
        assert_eq!(left_out, [""; 0]);
        assert_eq!(saved.restore(&to).unwrap(), ["manifests/mine.yaml"]);
        for (name, content) in [files[0], files[1], ("mine.yaml", b"new")] {
            assert_eq!(fs::read(to.manifests().join(name)).unwrap(), content);
        }
    }

    #[test]
    fn what_does_not_fit_is_named_and_applied_files_get_room_first() {
        let half = vec![b'#'; SIZE_LIMIT as usize / 2];
        let (_folder, dir) =
            directory(&[("a.txt", &half[1..]), ("b.yaml", &half), ("c.txt", b"small")]);
        let (saved, left_out) = SavedManifests::read(&dir).unwrap();
        assert_eq!(Vec::from_iter(saved.0.keys()), ["b.yaml", "c.txt"]);
        assert_eq!(left_out, ["manifests/a.txt"]);
    }

    #[test]
    fn a_name_that_leaves_the_folder_is_refused_before_anything_is_written() {
        let (folder, dir) = directory(&[]);
        let outside = folder.path().join("outside").display().to_string();
        for name in ["../install-config.yaml", "z/../../x", &outside, "z//x", "", ".git/config"] {
            let files = ["a.yaml", name].map(|it| (it.to_owned(), String::new()));
            let failure = SavedManifests(files.into()).restore(&dir).unwrap_err();
            assert_eq!(failure.finding.id, "state.damaged");
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{name}");
        }
    }
}
