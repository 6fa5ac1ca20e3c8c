//! The distribution protocol, for one repository.

pub(crate) mod challenge;
mod registry;
mod setback;
mod token;
mod transport;
mod upload;

use std::sync::Arc;

use reqwest::header::{ACCEPT, CONTENT_RANGE, CONTENT_TYPE, HeaderName, LINK, RANGE};
use reqwest::{Method, Response, StatusCode, Url};
use serde::Deserialize;

use self::registry::Scope;
pub(crate) use self::registry::{Registry, Rights};
use self::transport::{Answer, Call};
pub(crate) use self::transport::{SILENCE, Transport};
use crate::oci::{self, Descriptor};
use crate::{Cause, Digest, Document};

const MAX_TAG_PAGES: usize = 500;

#[derive(Clone)]
pub(crate) struct Remote {
    registry: Arc<Registry>,
    scope: Scope,
}

impl Remote {
    pub(crate) fn new(registry: Arc<Registry>, repository: &str, rights: Rights) -> Self {
        Self { registry, scope: Scope { repository: repository.to_owned(), rights } }
    }

    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.registry.host, self.scope.repository)
    }

    /// `version` is a tag or a digest.
    pub(crate) async fn manifest(&self, version: &str) -> Result<Document, Cause> {
        // With fewer types, a registry hides the image or swaps in one platform's manifest.
        let accepted = [oci::INDEX, oci::DOCKER_LIST, oci::MANIFEST, oci::DOCKER_MANIFEST];
        let call = Call::new(Method::GET, self.url(&format!("manifests/{version}")).await?);
        let answer = self.ask(call.header(ACCEPT, accepted.join(", "))).await?;
        let media_type = header(&answer.response, &CONTENT_TYPE).unwrap_or_default().to_owned();
        Document::new(answer.body, &media_type)
    }

    /// For a blob no larger than a manifest. The caller checks the digest.
    pub(crate) async fn small_blob(&self, digest: &Digest) -> Result<Vec<u8>, Cause> {
        Ok(self.ask(Call::new(Method::GET, self.blob_url(digest).await?)).await?.body)
    }

    /// The response, and the offset at which its body starts: a server may ignore the range.
    pub(crate) async fn blob(
        &self,
        blob: &Descriptor,
        from: u64,
    ) -> Result<(Response, u64), Cause> {
        let mut call = Call::new(Method::GET, self.blob_url(&blob.digest).await?).streamed();
        if from > 0 {
            call = call.header(RANGE, format!("bytes={from}-"));
        }
        let response = self.ask(call).await?.response;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return Ok((response, 0));
        }
        let range = header(&response, &CONTENT_RANGE).and_then(|text| text.strip_prefix("bytes "));
        match range.and_then(|range| range.split('-').next()?.parse().ok()) {
            Some(start) if start <= from => Ok((response, start)),
            _ => Err(Cause::Invalid("it sent another part of a blob than was asked for".into())),
        }
    }

    pub(crate) async fn has_blob(&self, digest: &Digest) -> Result<bool, Cause> {
        match self.ask(Call::new(Method::HEAD, self.blob_url(digest).await?)).await {
            Err(Cause::Missing) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    pub(crate) async fn tags(&self) -> Result<Vec<String>, Cause> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut tags, mut url) = (Vec::new(), self.url("tags/list?n=1000").await?);
        for _ in 0..MAX_TAG_PAGES {
            let answer = self.ask(Call::new(Method::GET, url.clone())).await?;
            let page: Page = serde_json::from_slice(&answer.body)
                .map_err(|_| Cause::Invalid("its list of tags cannot be read".into()))?;
            tags.extend(page.tags.into_iter().flatten());
            let link =
                header(&answer.response, &LINK).and_then(|link| link.split(['<', '>']).nth(1));
            match link.and_then(|link| url.join(link).ok()) {
                Some(next) => url = next,
                None => return Ok(tags),
            }
        }
        Err(Cause::Invalid(format!("its tags are over the limit of {MAX_TAG_PAGES} pages")))
    }

    async fn ask(&self, call: Call) -> Result<Answer, Cause> {
        self.registry.ask(&self.scope, call).await
    }

    async fn blob_url(&self, digest: &Digest) -> Result<Url, Cause> {
        self.url(&format!("blobs/{digest}")).await
    }

    async fn url(&self, path: &str) -> Result<Url, Cause> {
        self.registry.url(&format!("/v2/{}/{path}", self.scope.repository)).await
    }
}

fn header<'a>(response: &'a Response, name: &HeaderName) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
