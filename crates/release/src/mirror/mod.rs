//! Copying a release, its components and their signatures to one repository or folder.

mod signatures;

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use slipway_finding::Events;
use slipway_net::Route;
use slipway_registry::oci::{self, kernel_name};
use slipway_registry::{
    Cause, Client, Copier, Found, LayerCache, Layout, Location, PullError, Reference,
};

use crate::signature::stores;
use crate::{Error, MULTI, Payload, Tag};

const OCP_COMPONENTS: &str = "quay.io/openshift-release-dev/";
const IMAGES_AT_ONCE: usize = 16;

pub struct Mirroring<'a> {
    pub payload: &'a Payload,
    /// The repository that the release is known by, unless it has only ever been in a folder.
    pub source: Option<String>,
    pub to: &'a Location,
    pub client: &'a Client,
    /// The way to the signature stores.
    pub route: &'a Route,
    pub events: &'a Events,
}

#[derive(Debug)]
pub struct Mirrored {
    pub tag: String,
    /// The repositories for which the destination now stands.
    pub sources: BTreeSet<String>,
    pub signatures: usize,
    pub copied_bytes: u64,
}

impl Mirroring<'_> {
    /// Tags are those that `oc adm release mirror` gives.
    pub async fn run(&self) -> Result<Mirrored, Error> {
        let Self { payload, events, .. } = self;
        let platform = payload.image.platform().architecture;
        let built_for =
            if payload.found.document.is_index() { MULTI } else { kernel_name(&platform) };
        let version =
            Some(payload.version.as_str()).filter(|it| !it.is_empty()).unwrap_or("release");
        let prefix = format!("{}-{built_for}", version.replace('+', "_"));
        let tag = match self.to {
            Location::Remote(reference) => reference.tag(),
            Location::Folder { tag, .. } => tag.as_deref(),
        };
        let tag = tag.unwrap_or(&prefix).to_owned();

        self.refuse_to_hide_other_image(&tag)?;

        let count = payload.components.len();
        events.phase(
            "plan",
            format!("Reading the manifests of {version} and its {count} components"),
        );
        let mut release = payload.found.clone();
        let source = self.source.as_deref().unwrap_or_default();
        release.document.descriptor = release.document.descriptor.annotated(oci::SOURCE, source);
        let (mut copier, mut signatures) = plan(&release, &tag).await?;
        let mut sources: BTreeSet<_> = self.source.iter().cloned().collect();
        let components = self.all_components().await?;
        let plans = stream::iter(&components).map(|component| self.component(component, &prefix));
        let mut plans = plans.buffered(IMAGES_AT_ONCE);
        while let Some((source, (more, signed))) = plans.try_next().await? {
            sources.insert(source);
            copier.add(more);
            signatures += signed;
        }

        let to = self.client.destination(self.to)?;
        let scratch = tempfile::tempdir().map_err(Error::io("write to", &std::env::temp_dir()))?;
        let _cleanup = slipway_state::Cleanup::of(scratch.path());
        if let Some(kept) = signatures::of_release(self, scratch.path()).await? {
            copier.add(Copier::of(&kept, Some(&stores::tag(payload.found.digest()))).await?);
            signatures += 1;
        }
        events.phase("copy", format!("Copying to {to}"));
        let copied_bytes = copier.run(&to, "Mirroring", events).await?;
        // A copy of a copy no longer says where the release itself came from.
        if sources.iter().any(|it| it.starts_with(OCP_COMPONENTS)) {
            sources.insert(crate::resolve::OCP.to_owned());
        }
        sources.remove(&to.to_string());
        Ok(Mirrored { tag, sources, signatures, copied_bytes })
    }

    /// In a folder, an image that loses its tag can no longer be found. Only a tag that the user
    /// named may move, and only from one mirrored release to another.
    fn refuse_to_hide_other_image(&self, tag: &str) -> Result<(), Error> {
        let Location::Folder { path, tag: named } = self.to else { return Ok(()) };
        let is_other = |image: oci::Descriptor| {
            let may_move = named.is_some() && image.annotations.contains_key(oci::SOURCE);
            !may_move && image.digest != *self.payload.found.digest()
        };
        match Layout::open(path).and_then(|layout| layout.choose(Some(tag))).is_ok_and(is_other) {
            true => Err(Error::OtherImages(path.clone())),
            false => Ok(()),
        }
    }

    async fn component(&self, tag: &Tag, prefix: &str) -> Result<(String, (Copier, usize)), Error> {
        let planned = async {
            let reference: Reference = tag.image.parse()?;
            if reference.digest().is_none() {
                let problem = "it is named by tag, and a mirror serves only pulls by digest";
                return Err(PullError::new(reference, Cause::Invalid(problem.to_owned())));
            }
            let found = self.payload.find_component(&reference, self.client).await?;
            Ok((reference.name(), plan(&found, &format!("{prefix}-{}", tag.name)).await?))
        };
        planned
            .await
            .map_err(|error| Error::Pull { what: format!("the component {}", tag.name), error })
    }

    /// Each architecture of a multi release has its own list, though the lists usually agree.
    async fn all_components(&self) -> Result<Vec<Tag>, Error> {
        let mut tags = self.payload.components.clone();
        let cache = LayerCache::open(None)?;
        for entry in self.payload.found.entries()? {
            let Some(platform) = entry.platform.filter(|it| it.os == "linux") else { continue };
            if entry.digest == self.payload.image.descriptor.digest {
                continue;
            }
            let found = self.payload.found.clone();
            let other =
                Payload::read(found, &platform.architecture, &cache, &Events::discard()).await?;
            for mut tag in other.components {
                if tags.iter().all(|known| known.image != tag.image) {
                    tag.name = format!("{}-{}", tag.name, kernel_name(&platform.architecture));
                    tags.push(tag);
                }
            }
        }
        Ok(tags)
    }
}

/// The image with its sigstore signatures, and their number.
async fn plan(found: &Found, tag: &str) -> Result<(Copier, usize), PullError> {
    let mut copier = Copier::of(found, Some(tag)).await?;
    let tags: Vec<_> =
        copier.digests().map(|digest| format!("sha256-{}.sig", digest.hex())).collect();
    let mut count = 0;
    for tag in tags {
        if let Some(signature) = found.repository.look_for(&tag).await? {
            copier.add(Copier::of(&signature, Some(&tag)).await?);
            count += 1;
        }
    }
    Ok((copier, count))
}
