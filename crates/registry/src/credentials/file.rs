//! Docker's `config.json`. An error repeats nothing of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::Value;
use slipway_finding::Secret;
use slipway_text::Malformed;

use super::{Login, Proof, helper};
use crate::reference::{below, canonical_host};
use crate::{Cause, Error};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Default)]
pub(super) struct AuthFile {
    pub(super) source: String,
    /// The key is a scope.
    pub(super) logins: BTreeMap<String, Proof>,
    /// The key is a host.
    pub(super) helpers: BTreeMap<String, String>,
    /// This helper serves all other hosts.
    pub(super) store: Option<String>,
}

impl AuthFile {
    /// The file may be a pipe, as in `-a <(vault read ...)`.
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let bad = |problem: String| Error::BadCredentials { path: path.to_owned(), problem };
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(Error::io("read", path))? as u64 > MAX_BYTES {
            return Err(bad("it is over the limit of 1 MiB".to_owned()));
        }
        let text = slipway_text::decode(&bytes, Malformed::Replace)
            .map_err(|error| bad(error.to_string()))?;
        // Errors of the untyped parser give a position and never the text.
        let json: Value = match text.trim() {
            "" => Value::Null,
            text => serde_json::from_str(text).map_err(|error| bad(error.to_string()))?,
        };
        let entries = |name: &str| json[name].as_object().into_iter().flatten();
        let mut file = Self { source: path.display().to_string(), ..Self::default() };
        // A host's own key replaces its URL.
        let mut auths: Vec<_> = entries("auths").collect();
        auths.sort_by_key(|(key, _)| !key.contains("://"));
        for (key, entry) in auths {
            let proof = proof(entry).map_err(|()| bad("an auth is not base64".to_owned()))?;
            file.logins.extend(proof.map(|proof| (scope(key), proof)));
        }
        let named = |(key, name): (&String, &Value)| Some((scope(key), name.as_str()?.to_owned()));
        file.helpers = entries("credHelpers").filter_map(named).collect();
        file.store = json["credsStore"].as_str().filter(|name| !name.is_empty()).map(Into::into);
        Ok(file)
    }

    /// A helper named for the host beats the entries, of which the longest that fits wins.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Login>, Cause> {
        let host = name.split('/').next().unwrap_or(name);
        if let Some(helper) = self.helpers.get(host) {
            return helper::ask(helper, host).await;
        }
        let fitting = self.logins.iter().filter(|(scope, _)| below(name, scope).is_some());
        match (fitting.max_by_key(|(scope, _)| scope.len()), &self.store) {
            (Some((scope, proof)), _) => {
                let origin = format!("the entry for {scope} in {}", self.source);
                Ok(Some(Login { proof: proof.clone(), origin }))
            }
            (None, Some(store)) => helper::ask(store, host).await,
            (None, None) => Ok(None),
        }
    }
}

/// A URL stands for its whole host.
fn scope(key: &str) -> String {
    let url = key.strip_prefix("https://").or(key.strip_prefix("http://"));
    let name = url.map_or(key, |url| url.split('/').next().unwrap_or(url)).trim_end_matches('/');
    let (host, path) = name.split_at(name.find('/').unwrap_or(name.len()));
    canonical_host(host) + path
}

fn proof(entry: &Value) -> Result<Option<Proof>, ()> {
    let text = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
    let login = match (text("identitytoken"), text("auth"), text("username").zip(text("password")))
    {
        (Some(token), ..) => return Ok(Some(Proof::Identity(Secret::new(token)))),
        (_, Some(auth), _) => {
            let compact: String = auth.split_whitespace().collect();
            STANDARD_NO_PAD.decode(compact.trim_end_matches('=')).map_err(drop)?
        }
        (_, _, Some((user, password))) => format!("{user}:{password}").into_bytes(),
        _ => return Ok(None),
    };
    Ok(Some(Proof::Basic(Secret::new(STANDARD.encode(login.trim_ascii_end())))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_longest_key_that_ends_on_a_boundary_wins() {
        let keys = [
            "r.test:5001/ns",
            "r.test:5001/ns/ap",
            "https://r.test:5001/x",
            "r.test",
            "https://index.docker.io/v1/",
        ];
        let auths: BTreeMap<_, _> =
            keys.map(|key| (key, serde_json::json!({"auth": "YTpi"}))).into();
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, serde_json::json!({"auths": auths}).to_string()).unwrap();
        let file = AuthFile::read(path.path()).unwrap();
        for (name, scope) in [
            ("r.test:5001/ns/app", Some("r.test:5001/ns")),
            ("r.test:5001/other", Some("r.test:5001")),
            ("docker.io/library/a", Some("docker.io")),
            ("r.test:5002/ns", None),
        ] {
            let origin = file.find(name).await.unwrap().map(|login| login.origin);
            assert_eq!(origin.as_deref().and_then(|text| text.split(' ').nth(3)), scope);
        }
    }
}
