//! Opening a release by any of its names, with slipway's own credentials.

use slipway_preflight::{Pulls, Wanted};
use slipway_registry::{Access, Client, Location, oci};
use slipway_release::{Payload, Resolver, host_architecture};

use crate::Failure;

pub struct Published {
    pub payload: Payload,
    /// The repository that it is known by. A release that has only been in folders has none.
    pub source: Option<String>,
}

/// `--arch` chooses among a version's builds. Any other name is one build, which must be that.
pub(crate) fn check_build(payload: &Payload, wanted: Option<&str>) -> Result<(), Failure> {
    let entries = payload.found.entries()?;
    let listed = entries.into_iter().filter_map(|entry| entry.platform).map(|it| it.architecture);
    let has: Vec<_> = match payload.found.document.is_index() {
        true => listed.chain([slipway_release::MULTI.to_owned()]).collect(),
        false => vec![payload.image.platform().architecture],
    };
    match wanted.filter(|wanted| has.iter().all(|it| it != wanted)) {
        Some(expected) => {
            let subject = format!("the release {}", payload.version);
            Err(slipway_release::Error::Architecture {
                subject,
                actual: has.join(", "),
                expected: expected.into(),
            }
            .into())
        }
        None => Ok(()),
    }
}

pub(crate) async fn open(
    wanted: &Wanted,
    architecture: Option<&str>,
    pulls: &Pulls,
    access: &Access,
) -> Result<Published, Failure> {
    let client = &Client::new(access)?;
    let location = match wanted {
        Wanted::Image(location) => location.clone(),
        Wanted::Verbatim(reference) => Location::Remote(reference.clone()),
        Wanted::Named(named) => {
            let resolver =
                Resolver { client, route: &access.route, graph_url: pulls.graph_url.as_ref() };
            Location::Remote(resolver.resolve(named, architecture.unwrap_or("amd64")).await?)
        }
    };
    let what = format!("the release {location} cannot be read");
    let found = client
        .open(&location)
        .await
        .map_err(|error| slipway_release::Error::Pull { what, error })?;
    let source = match &location {
        Location::Remote(reference) => Some(reference.name()),
        Location::Folder { .. } => {
            let noted = found.document.descriptor.annotations.get(oci::SOURCE);
            noted
                .and_then(|name| name.parse::<slipway_registry::Reference>().ok())
                .map(|it| it.name())
        }
    };
    let payload = Payload::read(
        found,
        architecture.unwrap_or(host_architecture()),
        &pulls.layers,
        &pulls.events,
    )
    .await?;
    Ok(Published { payload, source })
}
