//! Asking a component whether it is ready.

use std::time::Duration;

use slipway_finding::error_chain;
use slipway_plan::{Identity, Probe};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::{Error, files};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Answer {
    Ready,
    NotReady(String),
    Unreachable(String),
    /// It took the request and said nothing.
    Silent,
}

impl Answer {
    pub(crate) fn problem(self) -> Option<String> {
        match self {
            Self::Ready => None,
            Self::NotReady(why) | Self::Unreachable(why) => Some(why),
            Self::Silent => Some("its health check gets no answer".to_owned()),
        }
    }
}

/// Keeps its connection between checks, and follows renewed certificates.
pub(crate) struct Prober {
    probe: Probe,
    timeout: Duration,
    /// With the digest of the files that it was made from.
    client: Option<(String, reqwest::Client)>,
}

impl Prober {
    pub(crate) fn new(probe: Probe, timeout: Duration) -> Self {
        Self { probe, timeout, client: None }
    }

    pub(crate) fn follow(&mut self, probe: &Probe) {
        self.probe.clone_from(probe);
    }

    pub(crate) async fn check(&mut self) -> Answer {
        let answer = match self.probe.clone() {
            Probe::Socket { path } => {
                // The kernel accepts for a hung process too. A live gRPC server speaks first.
                let greeting = async { UnixStream::connect(&path).await?.read_u8().await };
                let Ok(greeting) = timeout(self.timeout, greeting).await else {
                    return Answer::Silent;
                };
                greeting.map(|_| Answer::Ready).map_err(Error::io(format!("connect to {path}")))
            }
            Probe::Http { url, identity } => self.get(&url, identity.as_ref()).await,
        };
        match answer {
            Ok(answer) => answer,
            Err(Error::Http(error)) if error.is_timeout() => Answer::Silent,
            Err(error) => Answer::Unreachable(error_chain(&error)),
        }
    }

    async fn get(&mut self, url: &str, identity: Option<&Identity>) -> Result<Answer, Error> {
        let digest = files::digest(identity.iter().flat_map(|id| [&id.authority, &id.certificate]));
        let client = match self.client.take() {
            Some((made_from, client)) if made_from == digest => client,
            _ => http_client(identity, self.timeout)?,
        };
        self.client = Some((digest, client.clone()));
        let response = client.get(url).send().await?;
        let status = response.status();
        let body = response.text().await?;
        if status.is_success() {
            return Ok(Answer::Ready);
        }
        // Kubernetes lists every check, and marks the failed ones.
        let failed = body.lines().find(|line| line.starts_with("[-]")).or(body.lines().next());
        let failed: String = failed.unwrap_or_default().chars().take(200).collect();
        Ok(Answer::NotReady(format!("{url} answers {status}: {failed}")))
    }
}

/// Trusts the identity's CA alone, and uses no proxy.
pub(crate) fn http_client(
    identity: Option<&Identity>,
    timeout: Duration,
) -> Result<reqwest::Client, Error> {
    let mut builder = reqwest::Client::builder().no_proxy().timeout(timeout);
    let mut roots = Vec::new();
    if let Some(Identity { authority, certificate }) = identity {
        let read = |path: &str| std::fs::read(path).map_err(Error::io(format!("read {path}")));
        roots.push(reqwest::Certificate::from_pem(&read(authority)?)?);
        builder = builder.identity(reqwest::Identity::from_pem(&read(certificate)?)?);
    }
    Ok(builder.tls_certs_only(roots).build()?)
}

/// How long to wait before the next check: not long at first, when start-up time counts.
pub(crate) fn pause_while_unready(unready_for: Duration) -> Duration {
    (unready_for / 5).clamp(Duration::from_millis(20), Duration::from_secs(1))
}
