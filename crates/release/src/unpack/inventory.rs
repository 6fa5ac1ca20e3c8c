//! The list of what a layer unpacked to. It keeps paths apart and shows later damage.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, files};

const FILE: &str = "inventory.json";
const MAX_ITEMS: usize = 20_000;

/// The modification time of every unpacked file, in seconds. Any write changes it.
pub(super) const UNTOUCHED: u64 = 946_684_800;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Item {
    Folder,
    File { size: u64, mode: u32 },
    Link(String),
}

/// How closely a file must match the one that was unpacked.
#[derive(Debug, Clone, Copy)]
pub(super) enum Likeness {
    Exact,
    /// Copying a folder changes its files' times and may narrow their modes.
    Copy,
}

/// Sorted by path, so a folder comes before what is in it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Inventory(BTreeMap<String, Item>);

impl Inventory {
    pub(super) fn load(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE);
        serde_json::from_slice(&files::read(&path, 16 << 20)?)
            .map_err(|error| Error::invalid(&path, error))
    }

    pub(super) fn save(&self, folder: &Path) -> Result<(), Error> {
        files::write(&folder.join(FILE), files::json(self))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Item)> {
        self.0.iter()
    }

    pub(super) fn has_file(&self, path: &str) -> bool {
        matches!(self.0.get(path), Some(Item::File { .. }))
    }

    /// Adds an item and the folders above it, unless that could lead outside the tree.
    pub(super) fn add(&mut self, path: &str, item: Item) -> Result<(), String> {
        if !files::is_clean_path(path) {
            return Err(format!("the path {path:?} is not allowed"));
        }
        if let Item::Link(target) = &item
            && !files::is_inner_link(path, target)
        {
            return Err(format!("the link {path} leads outside the release, to {target:?}"));
        }
        let folders = path.match_indices('/').map(|(end, _)| (&path[..end], Item::Folder));
        for (path, item) in folders.chain([(path, item)]) {
            match (self.0.get(path), &item) {
                (None, _) => drop(self.0.insert(path.to_owned(), item)),
                (Some(Item::Folder), Item::Folder) => {}
                (Some(_), _) => return Err(format!("it has {path} twice")),
            }
        }
        if self.0.len() > MAX_ITEMS {
            return Err(format!("it is over the limit of {MAX_ITEMS} files"));
        }
        Ok(())
    }

    /// Whether every item is under `root` as it was unpacked.
    pub(super) fn matches(&self, root: &Path) -> bool {
        self.damaged(root, Likeness::Exact).next().is_none()
    }

    /// The items that are missing under `root`, or have changed.
    pub(super) fn damaged(&self, root: &Path, likeness: Likeness) -> impl Iterator<Item = &String> {
        let is_intact = move |path: &Path, item: &Item| {
            fs::symlink_metadata(path).is_ok_and(|found| match item {
                Item::Folder => found.is_dir(),
                Item::Link(target) => fs::read_link(path).is_ok_and(|to| to == Path::new(target)),
                Item::File { size, mode } => {
                    let is_alike = match likeness {
                        Likeness::Exact => {
                            found.mode() & 0o7777 == *mode && found.mtime() == UNTOUCHED as i64
                        }
                        Likeness::Copy => (found.mode() ^ mode) & 0o100 == 0,
                    };
                    found.is_file() && found.len() == *size && is_alike
                }
            })
        };
        self.0.iter().filter(move |(path, item)| !is_intact(&root.join(path), item)).map(|it| it.0)
    }
}
