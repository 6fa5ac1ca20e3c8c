//! Finding a manifest: at the mirrors in order, then at the source.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use slipway_net::Route;

use crate::reference::below;
use crate::remote::{Registry, Remote, Rights, Transport};
use crate::{Credentials, Error, Found, Layout, Location, PullError, Reference, Repository};

/// Who pulls, and by which way.
#[derive(Debug, Clone, Default)]
pub struct Access {
    /// `route.trust.insecure` also allows plain HTTP.
    pub route: Route,
    pub credentials: Credentials,
    pub mirrors: Vec<Mirror>,
}

/// As in `imageDigestSources`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mirror {
    /// `host[/path]`, or `*.domain`.
    pub source: String,
    pub mirrors: Vec<String>,
    pub never_contact_source: bool,
}

/// Remembers connections and tokens, and which logins were refused, so none is tried twice.
pub struct Client {
    transport: Arc<Transport>,
    mirrors: Vec<Mirror>,
    registries: Mutex<HashMap<String, Arc<Registry>>>,
}

impl Client {
    pub fn new(access: &Access) -> Result<Self, PullError> {
        let transport = Transport::new(access).map_err(|e| PullError::new("this machine", e))?;
        let mirrors = access.mirrors.clone();
        Ok(Self { transport: Arc::new(transport), mirrors, registries: Mutex::default() })
    }

    /// Looks for a tag at the mirrors too, where `release mirror` and oc put one.
    pub async fn open(&self, location: &Location) -> Result<Found, PullError> {
        match location {
            Location::Remote(reference) => self.find_among(reference, self.places(reference)).await,
            Location::Folder { path, tag } => {
                let layout = Layout::open(path)?;
                let entry = layout.choose(tag.as_deref())?;
                let mut found =
                    Repository::folder(layout.root()).find(entry.digest.as_str()).await?;
                found.document.descriptor.annotations = entry.annotations;
                Ok(found)
            }
        }
    }

    /// As a node would: mirrors serve only pulls by digest.
    pub async fn find(&self, reference: &Reference) -> Result<Found, PullError> {
        let places = reference.digest().map_or((Vec::new(), true), |_| self.places(reference));
        self.find_among(reference, places).await
    }

    async fn find_among(
        &self,
        reference: &Reference,
        (mirrors, may_ask_source): (Vec<Reference>, bool),
    ) -> Result<Found, PullError> {
        let mut failure: Option<PullError> = None;
        for mirror in &mirrors {
            match self.repository(mirror).find(reference.version()).await {
                Ok(found) => return Ok(found),
                Err(error) => failure = Some(error.at_mirror().after(failure)),
            }
        }
        match failure {
            Some(failure) if !may_ask_source => Err(failure),
            _ => (self.repository(reference).find(reference.version()).await)
                .map_err(|error| error.after(failure)),
        }
    }

    /// The repositories that stand in for this one, in order.
    pub fn mirrors_of(&self, reference: &Reference) -> Vec<Reference> {
        self.places(reference).0
    }

    /// Whether the policy of its mirrors allows asking this repository itself.
    pub fn may_contact(&self, reference: &Reference) -> bool {
        self.places(reference).1
    }

    /// That very repository, whatever mirrors it has.
    pub fn repository(&self, reference: &Reference) -> Repository {
        Repository::remote(self.remote(reference, Rights::Pull))
    }

    /// A repository to write to. A folder is made if need be.
    pub fn destination(&self, location: &Location) -> Result<Repository, Error> {
        Ok(match location {
            Location::Remote(reference) => Repository::remote(self.remote(reference, Rights::Push)),
            Location::Folder { path, .. } => Repository::folder(Layout::create(path)?.root()),
        })
    }

    /// Tries the login for `host[/path]`. False means that the registry asks for none.
    pub async fn log_in(&self, scope: &str) -> Result<bool, PullError> {
        let host = scope.split('/').next().unwrap_or(scope);
        self.registry(host).log_in(scope).await.map_err(|cause| PullError::new(host, cause))
    }

    fn remote(&self, reference: &Reference, rights: Rights) -> Remote {
        Remote::new(self.registry(reference.registry()), reference.repository(), rights)
    }

    fn registry(&self, host: &str) -> Arc<Registry> {
        let mut known = self.registries.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(Registry::new(host, Arc::clone(&self.transport)));
        Arc::clone(known.entry(host.to_owned()).or_insert_with(new))
    }

    /// The most specific source counts, with all the entries that name it.
    fn places(&self, reference: &Reference) -> (Vec<Reference>, bool) {
        let name = reference.name();
        let rest = |source: &str| match source.strip_prefix('*') {
            Some(domain) if reference.registry().ends_with(domain) => {
                below(&name, reference.registry())
            }
            _ => below(&name, source),
        };
        let fitting = self.mirrors.iter().filter_map(|entry| Some((entry, rest(&entry.source)?)));
        let Some((best, rest)) = fitting.max_by_key(|(entry, _)| entry.source.len()) else {
            return (Vec::new(), true);
        };
        let entries = || self.mirrors.iter().filter(|entry| entry.source == best.source);
        let mut places = Vec::new();
        for mirror in entries().flat_map(|entry| &entry.mirrors) {
            places.extend(format!("{mirror}{rest}").parse().ok().filter(|it| !places.contains(it)));
        }
        let may_ask_source = places.is_empty() || entries().all(|it| !it.never_contact_source);
        (places, may_ask_source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_source_gives_its_mirrors_with_the_rest_appended() {
        let entry = |source: &str, mirror: &str| Mirror {
            source: source.to_owned(),
            mirrors: vec![mirror.to_owned()],
            never_contact_source: false,
        };
        let mirrors = vec![
            entry("q.test", "all.test"),
            entry("q.test/ocp", "one.test/x"),
            entry("q.test/ocp", "two.test"),
            entry("*.corp.test", "wild.test/w"),
        ];
        let client = Client::new(&Access { mirrors, ..Access::default() }).unwrap();
        let of = |name: &str| -> Vec<_> {
            client.mirrors_of(&name.parse().unwrap()).iter().map(Reference::name).collect()
        };
        assert_eq!(of("q.test/ocp/release"), ["one.test/x/release", "two.test/release"]);
        assert_eq!(of("q.test/ocp-dev/release"), ["all.test/ocp-dev/release"]);
        assert_eq!(of("a.corp.test/b"), ["wild.test/w/b"]);
        assert!(of("q.test:5000/ocp").is_empty());
    }
}
