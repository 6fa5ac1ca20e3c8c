//! The built-in recipes: one whole recipe, and how each minor differs from it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::model::{Document, Source, in_series};
use super::{Recipe, names, read_yaml};
use crate::{Error, files};

const ORIGIN: &str = "that is built in";

static BUILTIN: LazyLock<Result<Builtin, String>> = LazyLock::new(|| {
    let table = read_yaml(include_str!("minors.yaml"))?;
    Ok(Builtin { whole: read_yaml(include_str!("kubernetes.yaml"))?, table })
});

struct Builtin {
    whole: Document,
    table: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    /// The newest comes first.
    minors: Vec<Minor>,
    /// By `PROGRAM VERSION`, and then by architecture.
    sha256: BTreeMap<String, BTreeMap<String, String>>,
}

/// Both maps are by component.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Minor {
    upstream: BTreeMap<String, String>,
    #[serde(default)]
    packages: BTreeMap<String, Vec<Source>>,
}

impl Minor {
    /// Such as `1.34`.
    fn series(&self) -> &str {
        let version = self.upstream.get(names::KUBERNETES);
        version.and_then(|it| it.rsplit_once('.')).map_or("", |(series, _)| series)
    }
}

impl Recipe {
    /// The recipe for a series such as `1.36`, or for exactly one of its patches such as `1.36.9`.
    /// With no version it is the newest, which gives way to the newest that has packages.
    pub fn builtin(version: Option<&str>) -> Result<Self, Error> {
        let builtin = BUILTIN.as_ref().map_err(|problem| Self::invalid(ORIGIN, problem))?;
        let minors = &builtin.table.minors;
        let requested = version.map(|version| version.strip_prefix('v').unwrap_or(version));
        let fits = |minor: &&Minor| {
            requested.is_none_or(|it| it == minor.series() || is_patch_of(it, minor.series()))
        };
        let minor = minors.iter().find(fits).ok_or_else(|| Error::UnknownVersion {
            requested: version.unwrap_or_default().to_owned(),
            known: Self::builtin_minors(),
        })?;
        let recipe = builtin.recipe(minor, requested.filter(|it| *it != minor.series()))?;
        match minors.iter().find(|it| it.packages.contains_key(names::KUBERNETES)) {
            Some(packaged) if requested.is_none() && packaged.series() != minor.series() => {
                Ok(recipe.or_else(builtin.recipe(packaged, None)?))
            }
            _ => Ok(recipe),
        }
    }

    /// The series that have a built-in recipe, such as `1.36`. The newest comes first.
    pub fn builtin_minors() -> Vec<String> {
        let minors = BUILTIN.iter().flat_map(|builtin| &builtin.table.minors);
        minors.map(|minor| minor.series().to_owned()).collect()
    }
}

impl Builtin {
    /// With a `patch`, only sources that give exactly that version of Kubernetes are left.
    fn recipe(&self, minor: &Minor, patch: Option<&str>) -> Result<Recipe, Error> {
        let mut document = self.whole.clone();
        for part in &mut document.components {
            let patch = patch.filter(|_| part.name == names::KUBERNETES);
            let version = patch.or(minor.upstream.get(&part.name).map(String::as_str));
            let Some(version) = version else { continue };
            for upstream in part.sources.iter_mut().filter_map(|source| source.upstream.as_mut()) {
                version.clone_into(&mut upstream.version);
                for download in &mut upstream.downloads {
                    let program =
                        download.file.as_ref().map_or(&*part.name, |it| files::split(it).1);
                    let pins = self.table.sha256.get(&format!("{program} {version}"));
                    download.sha256 = pins.cloned().unwrap_or_default();
                }
            }
            part.sources.extend(minor.packages.get(&part.name).into_iter().flatten().cloned());
            part.sources.retain(|source| patch.is_none() || source.version() == patch);
        }
        Recipe::checked(document).map_err(|problem| Recipe::invalid(ORIGIN, &problem))
    }
}

fn is_patch_of(version: &str, series: &str) -> bool {
    let patch = version.get(series.len() + 1..).filter(|_| in_series(version, series));
    patch.is_some_and(|patch| patch.parse::<u16>().is_ok_and(|number| number.to_string() == patch))
}

/// The last day of a version's support, as far as this slipway knows it.
/// The dates are the upstream projects'. A distribution may patch its package for longer.
pub(crate) fn end_of_support(component: &str, version: &str) -> Option<String> {
    let parts = &BUILTIN.as_ref().ok()?.whole.components;
    parts.iter().find(|part| part.name == component)?.end_of_support(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kubernetes_sources(version: &str) -> Vec<Source> {
        Recipe::builtin(Some(version)).unwrap().parts()[0].sources.clone()
    }

    #[test]
    fn an_exact_version_leaves_no_source_of_another() {
        let versions = |requested| -> Vec<_> {
            kubernetes_sources(requested).iter().map(|s| s.version().unwrap().to_owned()).collect()
        };
        assert_eq!(versions("1.34"), ["1.34.11", "1.34.3"]);
        assert_eq!(versions("1.34.11"), ["1.34.11"]);
        assert_eq!(versions("v1.34.3"), ["1.34.3", "1.34.3"]);
    }

    #[test]
    fn another_versions_pins_give_way_to_checksum_files() {
        let pinned = |version| {
            let downloads = kubernetes_sources(version).remove(0).upstream.unwrap().downloads;
            assert!(downloads.iter().all(|download| download.checksums.is_some()));
            downloads.iter().filter(|download| !download.sha256.is_empty()).count()
        };
        assert_eq!([pinned("1.34.11"), pinned("1.34.3")], [2, 0]);
    }

    #[test]
    fn every_minor_names_the_same_components_and_has_a_last_day() {
        for minor in &BUILTIN.as_ref().unwrap().table.minors {
            let named = Vec::from_iter(minor.upstream.keys());
            assert_eq!(named, ["containerd", "coredns", "etcd", "kubernetes"]);
            assert!(minor.packages.keys().all(|name| named.contains(&name)));
            assert!(end_of_support("kubernetes", minor.series()).is_some(), "{}", minor.series());
        }
    }
}
