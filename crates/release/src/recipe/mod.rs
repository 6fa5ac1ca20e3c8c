//! Recipes: the components of a release and where to get each.

mod builtin;
mod check;
mod model;

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use slipway_finding::{printable, redact};
use slipway_registry::Digest;
use slipway_text::{Malformed, decode, normalize_whitespace, pasting_mistake};

pub(crate) use self::builtin::end_of_support;
use self::model::Document;
pub(crate) use self::model::{
    Apt, Conda, Download, Images, Origin, Part, Source, Upstream, is_at_least,
};
use crate::{Error, files};

const MAX_RECIPE_BYTES: u64 = 1 << 20;

/// Components that the build treats in a way of their own.
pub(crate) mod names {
    pub(crate) const KUBERNETES: &str = "kubernetes";
    pub(crate) const ETCD: &str = "etcd";
    pub(crate) const AGENT: &str = "slipway";
    pub(crate) const LIBRARIES: &str = "libraries";
    pub(crate) const BUSYBOX: &str = "busybox";
    pub(crate) const CATATONIT: &str = "catatonit";
    pub(crate) const COREDNS: &str = "coredns";
}

/// It serializes as a recipe file has it, without its stand-in.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Recipe {
    document: Document,
    /// Stands for the recipe in cache keys.
    #[serde(skip)]
    digest: Digest,
    #[serde(skip)]
    stand_in: Option<Box<Self>>,
}

impl Recipe {
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        let bytes = files::read(path, MAX_RECIPE_BYTES)?;
        let text = decode(&bytes, Malformed::Refuse).map_err(|error| error.to_string());
        let recipe = text.and_then(|text| Self::checked(read_yaml(&normalize_whitespace(text))?));
        recipe.map_err(|problem| Self::invalid(&path.display().to_string(), &problem))
    }

    /// Where this recipe's upstream downloads are out of reach, `packaged` is built from packages.
    #[must_use]
    pub fn or_else(self, packaged: Self) -> Self {
        Self { stand_in: Some(Box::new(packaged)), ..self }
    }

    pub(crate) fn stand_in(&self) -> Option<&Self> {
        self.stand_in.as_deref()
    }

    pub(crate) fn without_upstream(&self) -> Self {
        let mut document = self.document.clone();
        for part in &mut document.components {
            part.sources.retain(|source| source.upstream.is_none());
        }
        Self::new(document)
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.document.components
    }

    /// The version that Kubernetes' first source has.
    pub(crate) fn kubernetes_version(&self) -> &str {
        let part = self.parts().iter().find(|part| part.name == names::KUBERNETES);
        part.and_then(|part| part.sources.first()?.version()).unwrap_or_default()
    }

    pub(crate) fn boot_images(&self, architecture: &str) -> crate::BootImages {
        self.document.boot_images.get(architecture).cloned().unwrap_or_default()
    }

    pub(crate) fn digest(&self) -> &Digest {
        &self.digest
    }

    fn checked(document: Document) -> Result<Self, String> {
        check::check(&document)?;

        Ok(Self::new(document))
    }

    fn new(document: Document) -> Self {
        Self { digest: Digest::of(&files::json(&document)), document, stand_in: None }
    }

    fn invalid(origin: &str, problem: &str) -> Error {
        Error::Recipe { origin: origin.to_owned(), problem: printable(&redact(problem)) }
    }
}

fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // A snippet would show neighbouring lines, and an address there may hold a password.
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        match error.location().and_then(|at| pasting_mistake(text, at.line() as usize)) {
            Some(fix) => format!("{error}: {fix}"),
            None => error.to_string(),
        }
    })
}

/// Shows no addresses, which may hold passwords.
impl std::fmt::Debug for Recipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recipe({})", self.digest)
    }
}
