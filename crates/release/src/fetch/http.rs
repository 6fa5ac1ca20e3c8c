//! Verified downloads that retry, and resume where a connection or a process ended.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{Client, Response, StatusCode, Url};
use slipway_finding::Progress;
use slipway_finding::error_chain;
use slipway_registry::Digest;
use tokio::sync::{Mutex, Semaphore};

use super::{Artifact, Failure, MAX_DOWNLOAD_BYTES, digest_of};
use crate::workspace::Workspace;
use crate::{Error, files};

const DOWNLOADS_AT_ONCE: usize = 8;
const MAX_TEXT_BYTES: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_secs(60 * 60);
/// Tries in a row that get no further than the ones before.
const FRUITLESS_TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Downloader {
    workspace: Arc<Workspace>,
    client: OnceLock<Result<Client, String>>,
    slots: Semaphore,
    /// Two components may share a download, and must not both append to it.
    busy: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    /// Servers that took no connection in time, so that only one download waits for each.
    silent: Mutex<HashMap<String, String>>,
}

/// Why one try ended early.
enum Setback {
    Passing(String),
    /// No connection came about in time.
    Silent(String),
    Lasting(String),
    Local(Error),
}

impl From<reqwest::Error> for Setback {
    fn from(error: reqwest::Error) -> Self {
        let silent = error.is_connect() && error.is_timeout();
        // An address may hold a token in its path or query.
        let reason = error_chain(&error.without_url());
        if silent { Self::Silent(reason) } else { Self::Passing(reason) }
    }
}

impl Downloader {
    pub(super) fn new(workspace: &Arc<Workspace>) -> Self {
        Self {
            workspace: Arc::clone(workspace),
            client: OnceLock::new(),
            slots: Semaphore::new(DOWNLOADS_AT_ONCE),
            busy: Mutex::default(),
            silent: Mutex::default(),
        }
    }

    pub(super) async fn text(&self, url: &Url) -> Result<String, Failure> {
        let read = || async {
            let mut response = self.get(url, 0).await?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > MAX_TEXT_BYTES {
                    return Err(Setback::Lasting("it is over the limit of 1 MiB".to_owned()));
                }
            }
            Ok(String::from_utf8_lossy(&body).into_owned())
        };
        self.retry(url, || 0, read).await
    }

    pub(super) async fn download(&self, url: &Url, digest: Digest) -> Result<Artifact, Failure> {
        let turn = Arc::clone(self.busy.lock().await.entry(digest.clone()).or_default());
        let _turn = turn.lock().await;
        let path = self.workspace.cache.download(&digest);
        if digest_of(&path).await.as_ref() != Some(&digest) {
            let _slot = self.slots.acquire().await;
            self.download_to(url, &digest, &path).await?;
        }
        Ok(Artifact { name: file_name(url), digest, path, file: None })
    }

    async fn download_to(&self, url: &Url, expected: &Digest, path: &Path) -> Result<(), Failure> {
        let partial = path.with_extension("partial");
        files::create_folder(path.parent().unwrap_or(path))?;
        let progress = Progress::new(&self.workspace.events, file_name(url));
        // Bytes left by an earlier run may be anything, so they alone earn a second chance.
        let mut inherited = size_of(&partial) > 0;
        loop {
            self.retry(url, || size_of(&partial), || self.append(url, &partial, &progress)).await?;
            let unreadable = || Error::io("read", &partial)(std::io::ErrorKind::Other.into());
            let actual = digest_of(&partial).await.ok_or_else(unreadable)?;
            if actual == *expected {
                return Ok(files::publish(&partial, path)?);
            }
            fs::remove_file(&partial).map_err(Error::io("remove", &partial))?;
            if !std::mem::take(&mut inherited) {
                let (download, expected) = (describe(url), expected.clone());
                return Err(Error::Mismatch { download, expected, actual }.into());
            }
        }
    }

    async fn append(&self, url: &Url, partial: &Path, progress: &Progress) -> Result<(), Setback> {
        let local = |error| Setback::Local(Error::io("write", partial)(error));
        let too_big = || Setback::Lasting("it is over the limit of 4 GiB".to_owned());
        let mut size = size_of(partial);
        let mut response = self.get(url, size).await?;
        if size > 0 && !continues_at(&response, size) {
            size = 0;
            if response.status() != StatusCode::OK {
                response = self.get(url, 0).await?;
            }
        }
        let total = response.content_length().map(|rest| rest.saturating_add(size));
        if total.is_some_and(|total| total > MAX_DOWNLOAD_BYTES) {
            return Err(too_big());
        }
        let mut file = File::options().create(true).append(true).open(partial).map_err(local)?;
        file.set_len(size).map_err(local)?;
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
            if size > MAX_DOWNLOAD_BYTES {
                file.set_len(0).map_err(local)?;
                return Err(too_big());
            }
            file.write_all(&chunk).map_err(local)?;
            progress.report(size, total);
        }
        Ok(())
    }

    async fn get(&self, url: &Url, from: u64) -> Result<Response, Setback> {
        let client = self.client.get_or_init(new_client);
        let mut request = client.clone().map_err(Setback::Lasting)?.get(url.clone());
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        let response = request.send().await?;
        let answer = format!("the server answered {}", response.status());
        match response.status().as_u16() {
            200 => Ok(response),
            206 | 416 if from > 0 => Ok(response),
            408 | 429 | 500.. => Err(Setback::Passing(answer)),
            _ => Err(Setback::Lasting(answer)),
        }
    }

    async fn retry<T, F: Future<Output = Result<T, Setback>>>(
        &self,
        url: &Url,
        reached: impl Fn() -> u64,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let server = url.origin().ascii_serialization();
        let deadline = (Instant::now() + DEADLINE).into();
        let (mut furthest, mut fruitless) = (reached(), 0);
        let reason = loop {
            if let Some(reason) = self.silent.lock().await.get(&server) {
                break reason.clone();
            }
            let reason = match tokio::time::timeout_at(deadline, attempt()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(Setback::Local(error))) => return Err(error.into()),
                Ok(Err(Setback::Lasting(reason))) => break reason,
                Ok(Err(Setback::Silent(reason))) if furthest == 0 => {
                    self.silent.lock().await.insert(server, reason.clone());
                    break reason;
                }
                Ok(Err(Setback::Passing(reason) | Setback::Silent(reason))) => reason,
                Err(_) => break format!("it took over {}", humantime::format_duration(DEADLINE)),
            };
            fruitless = if reached() > furthest { 0 } else { fruitless + 1 };
            furthest = furthest.max(reached());
            if fruitless == FRUITLESS_TRIES {
                break reason;
            }
            self.workspace.events.debug(format!("Retrying {}: {reason}", describe(url)));
            tokio::time::sleep(FIRST_PAUSE * (1 << fruitless)).await;
        };
        Err(Failure::Unavailable(format!("{}: {reason}", describe(url))))
    }
}

fn new_client() -> Result<Client, String> {
    Client::builder()
        .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(STALL_TIMEOUT)
        .build()
        .map_err(|error| error_chain(&error))
}

/// Asks once for each address, and reads no body. The caller sets the deadline.
pub(super) async fn all_answer(urls: Vec<Url>) -> bool {
    static CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
    let Ok(client) = CLIENT.get_or_init(new_client) else { return false };
    let ask = async |url| client.get(url).send().await?.error_for_status().map(drop);
    try_join_all(urls.into_iter().map(ask)).await.is_ok()
}

pub(super) fn parse_url(text: &str) -> Result<Url, Failure> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Failure::Unavailable("its address is not a valid http or https URL".into()))
}

pub(super) fn file_name(url: &Url) -> String {
    files::split(url.path()).1.to_owned()
}

/// Names a download without the parts of its address that can hold credentials.
fn describe(url: &Url) -> String {
    format!("{} from {}", file_name(url), url.origin().ascii_serialization())
}

fn continues_at(response: &Response, offset: u64) -> bool {
    let range = response.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
    response.status() == StatusCode::PARTIAL_CONTENT
        && range.is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
}

fn size_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}
