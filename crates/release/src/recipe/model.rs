//! The recipe file's structure. The opening comment of `kubernetes.yaml` describes each field.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Document {
    /// Any value is read, so that a wrong one can be shown beside the right one.
    pub(crate) format: serde_json::Value,
    pub(crate) components: Vec<Part>,
    #[serde(default)]
    pub(crate) boot_images: crate::boot::ByArchitecture,
}

/// How to make one component.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Part {
    pub(crate) name: String,
    /// Paths in the release. A `*` in the file name takes every match.
    pub(crate) files: Vec<String>,
    /// More names for a file, in its own folder.
    #[serde(default)]
    pub(crate) links: BTreeMap<String, Vec<String>>,
    /// Dates by release series, such as `1.34`.
    #[serde(default)]
    pub(crate) end_of_support: BTreeMap<String, String>,
    pub(crate) sources: Vec<Source>,
}

/// Exactly one of `upstream`, `conda`, `apt` and `image` is set.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    pub(crate) upstream: Option<Upstream>,
    pub(crate) conda: Option<Conda>,
    pub(crate) apt: Option<Apt>,
    pub(crate) image: Option<Images>,
    /// Where this source keeps a file or a folder of the release, if not at the same path.
    #[serde(default)]
    pub(crate) paths: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upstream {
    pub(crate) version: String,
    pub(crate) downloads: Vec<Download>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Download {
    pub(crate) url: String,
    /// By architecture.
    #[serde(default)]
    pub(crate) sha256: BTreeMap<String, String>,
    /// The publisher's checksum file, for an architecture that `sha256` lacks.
    pub(crate) checksums: Option<String>,
    /// Set when the download is this one file, not an archive.
    pub(crate) file: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conda {
    pub(crate) version: String,
    #[serde(default = "conda_forge")]
    pub(crate) channel: String,
    /// Hashes by `SUBDIR/FILE`.
    pub(crate) packages: BTreeMap<String, String>,
}

fn conda_forge() -> String {
    "conda-forge".to_owned()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Apt {
    /// The first gives the component its version.
    pub(crate) packages: Vec<String>,
    pub(crate) minimum_version: Option<String>,
    /// A suite of Debian's, in place of the one that serves the rest of the build.
    pub(crate) suite: Option<String>,
    /// Also fetch the `lib*` packages that these depend on.
    #[serde(default)]
    pub(crate) with_libraries: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Images {
    pub(crate) version: String,
    /// Pull specs with digests. Where two have the same file, the later one's counts.
    pub(crate) from: Vec<String>,
}

pub(crate) enum Origin<'a> {
    Upstream(&'a Upstream),
    Conda(&'a Conda),
    Apt(&'a Apt),
    Image(&'a Images),
}

impl Source {
    pub(crate) fn origin(&self) -> Option<Origin<'_>> {
        match (&self.upstream, &self.conda, &self.apt, &self.image) {
            (Some(upstream), None, None, None) => Some(Origin::Upstream(upstream)),
            (None, Some(conda), None, None) => Some(Origin::Conda(conda)),
            (None, None, Some(apt), None) => Some(Origin::Apt(apt)),
            (None, None, None, Some(images)) => Some(Origin::Image(images)),
            _ => None,
        }
    }

    /// Known beforehand for all but apt.
    pub(crate) fn version(&self) -> Option<&str> {
        match self.origin()? {
            Origin::Upstream(Upstream { version, .. })
            | Origin::Conda(Conda { version, .. })
            | Origin::Image(Images { version, .. }) => Some(version),
            Origin::Apt(_) => None,
        }
    }
}

impl Part {
    pub(crate) fn end_of_support(&self, version: &str) -> Option<String> {
        let mut dates = self.end_of_support.iter().rev();
        dates.find(|(series, _)| in_series(version, series)).map(|(_, day)| day.clone())
    }
}

/// Whether `version` is `series` itself or one of its releases.
pub(crate) fn in_series(version: &str, series: &str) -> bool {
    version.strip_prefix(series).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub(crate) fn is_at_least(version: &str, minimum: &str) -> bool {
    let numbers = |version: &str| -> Vec<u64> {
        version.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse().ok()).collect()
    };
    numbers(version) >= numbers(minimum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert!(is_at_least("1.10.0", "1.6") && is_at_least("3.4.16", "3.4.16"));
        assert!(!is_at_least("3.3.25", "3.4.16") && !is_at_least("", "1"));
    }
}
