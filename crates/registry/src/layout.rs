//! OCI image layouts: the folders behind `oci:PATH`.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::blobs::{SCRATCH_PREFIX, persist, read_document, scratch_file};
use crate::oci::{self, Descriptor, Index};
use crate::{BlobStore, Error};

/// Others hold the lock only while they rewrite the index, so this is ample.
const LOCK_WAIT: Duration = Duration::from_secs(10);
/// The content of a layout's `oci-layout` file.
pub const LAYOUT_MARKER: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;

#[derive(Debug, Clone)]
pub struct Layout {
    root: PathBuf,
}

impl Layout {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let root = fs::canonicalize(root).map_err(Error::io("open", root))?;
        let marker = root.join("oci-layout");
        if !marker.exists() {
            return Err(Error::NotALayout(root));
        }
        let document: serde_json::Value = serde_json::from_slice(&read_document(&marker)?)
            .map_err(|problem| Error::invalid(&marker, problem))?;
        if document["imageLayoutVersion"] != "1.0.0" {
            return Err(Error::invalid(&marker, "its imageLayoutVersion is not 1.0.0"));
        }
        Ok(Self { root })
    }

    /// Opens a layout, or starts one where there is nothing or an empty folder.
    pub fn create(root: &Path) -> Result<Self, Error> {
        fs::create_dir_all(root).map_err(Error::io("create", root))?;
        if !root.join("oci-layout").exists() {
            for entry in fs::read_dir(root).map_err(Error::io("list", root))? {
                let name = entry.map_err(Error::io("list", root))?.file_name();
                // A killed run may have left its first scratch file, and a new disk is not quite empty.
                if name != "lost+found" && !name.as_bytes().starts_with(SCRATCH_PREFIX.as_bytes()) {
                    return Err(Error::Occupied(root.to_owned()));
                }
            }
            replace(root, "oci-layout", LAYOUT_MARKER)?;
        }
        Self::open(root)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn blobs(&self) -> BlobStore {
        BlobStore::under(&self.root)
    }

    pub fn index(&self) -> Result<Index, Error> {
        let path = self.root.join("index.json");
        serde_json::from_slice(&read_document(&path)?)
            .map_err(|problem| Error::invalid(&path, problem))
    }

    /// The image with this tag. With none: the only image, or the one marked as the main one.
    pub fn choose(&self, tag: Option<&str>) -> Result<Descriptor, Error> {
        let mut entries = self.entries()?;
        let is_main = |entry: &Descriptor| entry.annotations.contains_key(oci::SOURCE);
        match tag {
            Some(_) => entries.retain(|entry| tag_of(entry) == tag),
            None if entries.iter().any(is_main) => entries.retain(is_main),
            None => {}
        }
        let tags: Vec<_> = entries.iter().filter_map(tag_of).take(5).collect();
        let problem = match (entries.as_slice(), tag) {
            ([only], _) => return Ok(only.clone()),
            ([], Some(tag)) => format!("it has no image tagged {tag}"),
            (all, _) => format!(
                "it lists {} images, not one; name one as oci:PATH:TAG ({})",
                all.len(),
                tags.join(", ")
            ),
        };
        Err(Error::invalid(&self.root, problem))
    }

    pub(crate) fn find(&self, tag: &str) -> Result<Option<Descriptor>, Error> {
        Ok(self.entries()?.into_iter().find(|entry| tag_of(entry) == Some(tag)))
    }

    pub(crate) fn tags(&self) -> Result<Vec<String>, Error> {
        Ok(self.entries()?.iter().filter_map(tag_of).map(str::to_owned).collect())
    }

    /// Moves a tag, and keeps all else in the index as it is, fields unknown here included.
    pub(crate) fn tag(&self, image: &Descriptor, tag: &str) -> Result<(), Error> {
        let (marker, path) = (self.root.join("oci-layout"), self.root.join("index.json"));
        let lock = slipway_state::lock_within(&marker, LOCK_WAIT);
        let lock = lock.and_then(|lock| lock.ok_or(ErrorKind::TimedOut.into()));
        let _lock = lock.map_err(Error::io("lock", &marker))?;
        let mut index = match path.exists() {
            true => serde_json::from_slice(&read_document(&path)?),
            false => serde_json::to_value(Index::new(Vec::new())),
        }
        .map_err(|problem| Error::invalid(&path, problem))?;
        let entries = index.get_mut("manifests").and_then(serde_json::Value::as_array_mut);
        let entries = entries.ok_or_else(|| Error::invalid(&path, "it has no manifests"))?;
        entries.retain(|entry| entry["annotations"][oci::REF_NAME] != tag);
        entries.push(serde_json::json!(image.clone().annotated(oci::REF_NAME, tag)));
        replace(&self.root, "index.json", index.to_string().as_bytes())
    }

    /// A layout that is still being filled has no index yet.
    fn entries(&self) -> Result<Vec<Descriptor>, Error> {
        match self.root.join("index.json").exists() {
            true => Ok(self.index()?.manifests),
            false => Ok(Vec::new()),
        }
    }

    /// Call this last: a layout must not list an image before it holds its blobs.
    pub fn set_index(&self, index: &Index) -> Result<(), Error> {
        let json = serde_json::to_vec(index).map_err(|error| Error::invalid(&self.root, error))?;
        replace(&self.root, "index.json", &json)
    }
}

fn tag_of(entry: &Descriptor) -> Option<&str> {
    entry.annotations.get(oci::REF_NAME).map(String::as_str)
}

fn replace(folder: &Path, name: &str, bytes: &[u8]) -> Result<(), Error> {
    let path = folder.join(name);
    let mut file = scratch_file(folder)?;
    file.write_all(bytes).map_err(Error::io("write", &path))?;
    persist(file, &path)
}
