//! Turning a release into the folder that a node has.
//!
//! Each layer is unpacked once. A release's tree is hard links into its layers, so releases that
//! differ in one layer share the rest.

mod inventory;
pub(crate) mod layer;

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use slipway_finding::Events;
use slipway_finding::Progress;
use slipway_registry::oci::Descriptor;

use self::inventory::{Inventory, Item, Likeness, UNTOUCHED};
use crate::release::Image;
use crate::workspace::Workspace;
use crate::{Cache, Error, files, prune};

const LAYERS_AT_ONCE: usize = 4;

pub(crate) async fn unpack(
    image: &Arc<Image>,
    cache: &Cache,
    events: &Events,
) -> Result<PathBuf, Error> {
    let tree = cache.trees().join(image.descriptor.digest.hex());
    prune::touch(cache, &image.descriptor.digest);
    if is_whole(image, cache, &tree) {
        return Ok(tree);
    }
    let workspace = Workspace::lock(cache, &image.contents.architecture, events).await?;
    // Another process may have done the work while this one waited.
    if !is_whole(image, cache, &tree) {
        let budget = Arc::new(layer::Budget::default());
        let total = image.manifest.layers.iter().map(|layer| layer.size).sum();
        let progress = Progress::new(events, "Unpacking the release");
        let mut layers = image.manifest.layers.clone();
        layers.sort_by(|a, b| (b.size, &b.digest).cmp(&(a.size, &a.digest)));
        layers.dedup_by(|a, b| a.digest == b.digest);
        let mut unpacking = stream::iter(layers)
            .map(|layer| prepare(&workspace, Arc::clone(image), layer, Arc::clone(&budget)))
            .buffer_unordered(LAYERS_AT_ONCE);
        let mut done = 0;
        while let Some(size) = unpacking.try_next().await? {
            done += size;
            progress.report(done, Some(total));
        }
        let (image, tree) = (Arc::clone(image), tree.clone());
        workspace.run(move |workspace| link_tree(workspace, &image, &tree)).await?;
    }
    Ok(tree)
}

fn is_whole(image: &Image, cache: &Cache, tree: &Path) -> bool {
    let blobs = cache.blobs();
    image.all_blobs().all(|blob| blobs.has(blob))
        && image.manifest.layers.iter().all(|layer| {
            Inventory::load(&layer::folder(cache, layer)).is_ok_and(|items| items.matches(tree))
        })
}

/// The paths in a copy of the release that are missing or have changed.
pub(crate) fn damaged(image: &Image, cache: &Cache, tree: &Path) -> Vec<String> {
    let contents = fs::metadata(tree.join(crate::contents::FILE));
    let has_own_times = contents.is_ok_and(|found| found.mtime() != UNTOUCHED as i64);
    let likeness = if has_own_times { Likeness::Copy } else { Likeness::Exact };
    let layers = image.manifest.layers.iter();
    let inventories = layers.filter_map(|it| Inventory::load(&layer::folder(cache, it)).ok());
    let mut paths: Vec<String> =
        inventories.flat_map(|it| Vec::from_iter(it.damaged(tree, likeness).cloned())).collect();
    paths.sort();
    paths.dedup();
    paths
}

async fn prepare(
    workspace: &Arc<Workspace>,
    image: Arc<Image>,
    layer: Descriptor,
    budget: Arc<layer::Budget>,
) -> Result<u64, Error> {
    let work = move |workspace: &Workspace| {
        let blobs = workspace.cache.blobs();
        if !blobs.has(&layer) {
            blobs.copy_from(&image.blobs, &layer, workspace.scratch())?;
        }
        layer::ensure_unpacked(workspace, &layer, &budget)?;
        Ok(layer.size)
    };
    workspace.run(work).await
}

fn link_tree(workspace: &Workspace, image: &Image, tree: &Path) -> Result<(), Error> {
    let origin = image.blobs.path(&image.descriptor.digest);
    let draft = workspace.new_path();
    let mut whole = Inventory::default();
    layer::create_folder(&draft)?;
    for layer in &image.manifest.layers {
        let folder = layer::folder(&workspace.cache, layer);
        for (path, item) in Inventory::load(&folder)?.iter() {
            // This is what keeps one layer from writing through a link of another.
            whole.add(path, item.clone()).map_err(|problem| Error::invalid(&origin, problem))?;
            let to = draft.join(path);
            match item {
                Item::Folder => layer::create_folder(&to)?,
                Item::Link(target) => symlink(target, &to).map_err(Error::io("create", &to))?,
                Item::File { .. } => fs::hard_link(folder.join(layer::FILES).join(path), &to)
                    .map_err(Error::io("create", &to))?,
            }
        }
    }
    let archives = image.contents.images.all().map(|image| image.archive.as_str());
    if let Some(path) = archives.iter().chain(&["bin/slipway"]).find(|path| !whole.has_file(path)) {
        return Err(Error::invalid(&origin, format!("it has no {path}")));
    }
    for blob in [&image.manifest.config, &image.descriptor] {
        workspace.cache.blobs().copy_from(&image.blobs, blob, workspace.scratch())?;
    }
    workspace.discard(tree)?;
    files::publish(&draft, tree)
}
