//! Opening the release that `release info` and `release mirror` are given.

use std::path::Path;

use slipway_preflight::Pulls;
use slipway_registry::{Access, Repository};
use slipway_release::{Payload, Recipe, host_architecture};

use crate::published::{Published, check_build, open};
use crate::request::{Kind, Request};
use crate::{Context, Failure};

/// `kubernetes` is built first, if the cache does not have it.
pub async fn open_release(
    context: &Context,
    name: &str,
    architecture: Option<&str>,
    (pulls, access): (&Pulls, &Access),
) -> Result<Published, Failure> {
    let published = match Request::parse(name, Path::new(""))?.kind {
        Kind::Published(wanted) => open(&wanted, architecture, pulls, access).await?,
        Kind::Kubernetes(version) => {
            let release =
                crate::release::build(context, Recipe::builtin(version.as_deref())?).await?;
            let found = Repository::folder(context.cache.root()).find(release.digest()).await;
            let found = found.map_err(slipway_release::Error::from)?;
            let payload =
                Payload::read(found, host_architecture(), &pulls.layers, &pulls.events).await?;
            Published { payload, source: None }
        }
    };
    check_build(&published.payload, architecture)?;
    Ok(published)
}
