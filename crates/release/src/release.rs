//! A release image, in the cache or in a layout.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slipway_finding::Events;
use slipway_registry::oci::{self, Descriptor, Index, Manifest, Platform};
use slipway_registry::{BlobStore, Copier, Digest, Layout, MAX_DOCUMENT_BYTES, Repository};

use crate::{
    Cache, Contents, Error, PREFIX, Payload, contents, export, files, host_architecture, prune,
    unpack,
};

const MAX_LAYERS: usize = 128;
const MAX_IMAGE_BYTES: u64 = 8 << 30;

#[derive(Debug, Clone)]
pub struct Release(Arc<Image>);

#[derive(Debug)]
pub(crate) struct Image {
    pub(crate) blobs: BlobStore,
    pub(crate) is_cached: bool,
    pub(crate) descriptor: Descriptor,
    pub(crate) manifest: Manifest,
    pub(crate) contents: Contents,
}

impl Release {
    /// Opens the release in an OCI layout: of several architectures, this machine's if it is there.
    /// Its layers are verified when they are used.
    pub fn open_layout(path: &Path) -> Result<Self, Error> {
        Self::open_layout_for(path, host_architecture())
    }

    pub fn open_layout_for(path: &Path, architecture: &str) -> Result<Self, Error> {
        let layout = Layout::open(path)?;
        let mut image = layout.choose(None)?;
        if [oci::INDEX, oci::DOCKER_LIST].contains(&image.media_type.as_str()) {
            let entries = layout.blobs().read_json::<Index>(&image.digest)?.manifests;
            let ours = Some(Platform::linux(architecture));
            let chosen = entries.iter().find(|entry| entry.platform == ours).or(entries.first());
            image = chosen.ok_or_else(|| Error::invalid(path, "its index is empty"))?.clone();
        }
        if ![oci::MANIFEST, oci::DOCKER_MANIFEST].contains(&image.media_type.as_str()) {
            let problem = format!("it lists a {:?}, not an image", image.media_type);
            return Err(Error::invalid(path, problem));
        }
        Ok(Self(Arc::new(Image::open(layout.blobs(), &image.digest, path)?)))
    }

    /// Brings the image that `payload` was read from into the cache.
    pub async fn pull(payload: &Payload, cache: &Cache, events: &Events) -> Result<Self, Error> {
        let image = &payload.image;
        if let Some(release) = Self::cached(cache, image.descriptor.digest.as_str())? {
            return Ok(release);
        }
        check_size(&image.manifest, Path::new(&image.repository.to_string()))?;
        files::create_folder(cache.root())?;
        let found = image.repository.find(image.descriptor.digest.as_str()).await?;
        let copier = Copier::of(&found, None).await?;
        copier.run(&Repository::folder(cache.root()), "Pulling the release", events).await?;
        Self::in_cache(cache, found.digest())
    }

    /// A release that was built or unpacked with this cache, if all of it is still there.
    pub fn cached(cache: &Cache, digest: &str) -> Result<Option<Self>, Error> {
        use slipway_registry::Error::{Damaged, Invalid, Io};
        match Self::in_cache(cache, &digest.parse()?) {
            Ok(release) => Ok(Some(release)),
            Err(Error::Store(Io { source, .. })) if source.kind() == ErrorKind::NotFound => {
                Ok(None)
            }
            Err(Error::Store(Damaged { .. } | Invalid { .. })) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Of the image's manifest, as `sha256:HEX`.
    pub fn digest(&self) -> &str {
        self.0.descriptor.digest.as_str()
    }

    pub fn contents(&self) -> &Contents {
        &self.0.contents
    }

    /// Writes the release to a new or empty folder, or over the release in a layout.
    pub fn write_layout(&self, path: &Path) -> Result<(), Error> {
        export::write_layout(&[&self.0], path, &self.0.contents.version).map(drop)
    }

    /// The folder that a node has at [`PREFIX`]. It belongs to the cache: link to its files or
    /// copy them, but never change them. Afterwards [`Self::cached`] finds the release.
    pub async fn unpack(&self, cache: &Cache, events: &Events) -> Result<PathBuf, Error> {
        unpack::unpack(&self.0, cache, events).await
    }

    /// The paths in `tree`, a copy of the unpacked release, that are missing or have changed.
    pub fn damaged_files(&self, cache: &Cache, tree: &Path) -> Vec<String> {
        unpack::damaged(&self.0, cache, tree)
    }

    pub(crate) fn image(&self) -> &Image {
        &self.0
    }

    pub(crate) fn in_cache(cache: &Cache, digest: &Digest) -> Result<Self, Error> {
        let image = Image::open(cache.blobs(), digest, cache.root())?;
        prune::touch(cache, digest);
        Ok(Self(Arc::new(Image { is_cached: true, ..image })))
    }
}

impl Image {
    fn open(blobs: BlobStore, digest: &Digest, origin: &Path) -> Result<Self, Error> {
        let json = blobs.read(digest)?;
        let manifest: Manifest = serde_json::from_slice(&json)
            .map_err(|error| Error::invalid(origin, format!("its manifest: {error}")))?;
        check_size(&manifest, origin)?;
        for blob in manifest.blobs() {
            blobs.open(blob)?;
        }
        let contents = read_contents(&blobs, &manifest, origin)?;
        let platform: Platform = blobs.read_json(&manifest.config.digest)?;
        if platform != Platform::linux(&contents.architecture) {
            let problem = format!("its config and {} name different platforms", contents::FILE);
            return Err(Error::invalid(origin, problem));
        }
        let media_type = match manifest.media_type.as_str() {
            "" => oci::MANIFEST,
            given => given,
        };
        let descriptor = Descriptor::of(media_type, &json);
        Ok(Self { blobs, is_cached: false, descriptor, manifest, contents })
    }

    /// The manifest comes last, so that whoever copies in order never has it without the rest.
    pub(crate) fn all_blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.manifest.blobs().chain([&self.descriptor])
    }
}

fn check_size(manifest: &Manifest, origin: &Path) -> Result<(), Error> {
    let size = manifest.blobs().fold(0, |sum: u64, blob| sum.saturating_add(blob.size));
    if manifest.layers.len() > MAX_LAYERS || size > MAX_IMAGE_BYTES {
        let limits = format!("{MAX_LAYERS} layers and {} GiB", MAX_IMAGE_BYTES >> 30);
        return Err(Error::invalid(origin, format!("it is over the limit of {limits}")));
    }
    Ok(())
}

fn read_contents(blobs: &BlobStore, manifest: &Manifest, origin: &Path) -> Result<Contents, Error> {
    let wanted = format!("{PREFIX}/{}", contents::FILE);
    let missing = || Error::invalid(origin, format!("its last layer has no {wanted}"));
    let last = manifest.layers.last().filter(|layer| layer.size <= MAX_DOCUMENT_BYTES);
    let layer = blobs.read(&last.ok_or_else(missing)?.digest)?;
    let find = || -> std::io::Result<Option<Vec<u8>>> {
        let tar = slipway_compression::decode(layer.as_slice())?.take(MAX_DOCUMENT_BYTES);
        for entry in tar::Archive::new(tar).entries()?.raw(true) {
            let mut entry = entry?;
            if *entry.path_bytes() == wanted.as_bytes()[1..] {
                let mut json = Vec::new();
                entry.read_to_end(&mut json)?;
                return Ok(Some(json));
            }
        }
        Ok(None)
    };
    let json =
        find().map_err(|error| Error::invalid(origin, format!("its last layer: {error}")))?;
    Contents::parse(&json.ok_or_else(missing)?, origin)
}
