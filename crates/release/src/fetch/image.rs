//! The layers of container images, for programs that their projects offer no download of.
//!
//! The built-in recipe's paths in these images were checked against each image's build source.
//! Only stand-in images that hold Debian 12's programs have been pulled.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_registry::{Access, Cause, Client, LayerCache, PullError, Reference};
use tokio::sync::Mutex;

use super::{Artifact, Failure, Fetched};
use crate::Error;
use crate::recipe::Images;
use crate::workspace::Workspace;

pub(super) const LABEL: &str = "image";

pub(super) struct Puller {
    workspace: Arc<Workspace>,
    access: Access,
    /// The layers of each image, or why it is out of reach. Several components share an image.
    pulled: Mutex<BTreeMap<String, Result<Vec<Artifact>, String>>>,
}

impl Puller {
    pub(super) fn new(workspace: &Arc<Workspace>, access: &Access) -> Self {
        Self { workspace: Arc::clone(workspace), access: access.clone(), pulled: Mutex::default() }
    }

    pub(super) async fn fetch(&self, images: &Images) -> Result<Fetched, Failure> {
        let (mut pulled, mut artifacts) = (self.pulled.lock().await, Vec::new());
        for name in &images.from {
            if !pulled.contains_key(name) {
                let layers = match self.pull(name).await {
                    Ok(layers) => Ok(layers),
                    Err(Failure::Unavailable(reason)) => Err(reason),
                    Err(fatal) => return Err(fatal),
                };
                pulled.insert(name.clone(), layers);
            }
            artifacts.extend(pulled[name].clone().map_err(Failure::Unavailable)?);
        }
        Ok(Fetched { version: images.version.clone(), source: LABEL.to_owned(), artifacts })
    }

    async fn pull(&self, name: &str) -> Result<Vec<Artifact>, Failure> {
        let Workspace { cache, events, architecture, .. } = &*self.workspace;
        let reference: Reference = name.parse().map_err(Error::from)?;
        let failed = |error: PullError| match error.cause() {
            Cause::Damaged(_) => Failure::Fatal(Error::Pull { what: reference.name(), error }),
            _ => Failure::Unavailable(error.to_string()),
        };
        let found = Client::new(&self.access).map_err(failed)?.find(&reference).await;
        let image = found.map_err(failed)?.image(architecture).await.map_err(failed)?;
        if image.platform().architecture != *architecture {
            return Err(Failure::Unavailable(format!("{name} has no build for {architecture}")));
        }
        let (store, layers) = (cache.pulled(), &image.manifest.layers);
        let store = LayerCache::open(Some(&store)).map_err(Error::from)?;
        let stored = store.pull(&image, layers, events).await.map_err(failed)?;
        let artifacts =
            layers.iter().zip(stored.paths()).zip(1..).map(|((layer, path), number)| Artifact {
                name: format!("{}:layer-{number}", crate::files::split(&reference.name()).1),
                digest: layer.digest.clone(),
                path: path.clone(),
                file: None,
            });
        Ok(artifacts.collect())
    }
}
