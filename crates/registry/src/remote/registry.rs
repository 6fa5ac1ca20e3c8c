//! One registry: how it is reached, and how each repository's requests are authorised.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::{Method, StatusCode, Url};
use slipway_finding::Secret;
use slipway_net::Obstacle;
use tokio::sync::OnceCell;

use super::challenge::Challenge;
use super::setback::Setback;
use super::token;
use super::transport::{Answer, Call, Transport};
use crate::Cause;
use crate::credentials::{Login, Proof};
use crate::reference::DOCKER_HUB;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub(super) repository: String,
    pub(super) rights: Rights,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Rights {
    Pull,
    Push,
}

pub(crate) struct Registry {
    pub(super) host: String,
    pub(super) transport: Arc<Transport>,
    greeting: OnceCell<Greeting>,
    greeting_setback: tokio::sync::Mutex<Setback>,
    sessions: Mutex<HashMap<Scope, Arc<tokio::sync::Mutex<Session>>>>,
    /// The origins of logins that were refused. Trying one again could lock its account.
    refused: Mutex<Vec<String>>,
}

/// The answer to `/v2/`.
struct Greeting {
    base: Url,
    challenge: Option<Challenge>,
}

#[derive(Default)]
struct Session {
    /// Some registries challenge only when a repository is asked for.
    challenge: Option<Challenge>,
    grant: Option<Grant>,
    setback: Setback,
    /// Until an answer has shown that the grant works, requests go one at a time.
    is_proven: bool,
}

#[derive(Clone, Default)]
pub(super) struct Grant {
    pub(super) header: Option<Secret>,
    /// Where the login came from, if there is one.
    origin: Option<String>,
    /// Set for a token.
    expires: Option<Instant>,
}

impl Registry {
    pub(crate) fn new(host: &str, transport: Arc<Transport>) -> Self {
        let (greeting, greeting_setback, sessions, refused) = Default::default();
        Self { host: host.to_owned(), transport, greeting, greeting_setback, sessions, refused }
    }

    pub(super) async fn url(&self, path: &str) -> Result<Url, Cause> {
        self.greeting().await?.base.join(path).map_err(|error| Cause::Invalid(error.to_string()))
    }

    /// Gives only a successful answer.
    pub(super) async fn ask(&self, scope: &Scope, call: Call) -> Result<Answer, Cause> {
        let is_own = call.url.origin() == self.greeting().await?.base.origin();
        let shared = self.session(scope);
        let mut may_renew = true;
        loop {
            let mut session = shared.lock().await;
            let grant = self.current_grant(scope, &mut session).await?;
            let alone = (!session.is_proven).then_some(session);
            let answer =
                self.transport.exchange(&call, grant.header.as_ref().filter(|_| is_own)).await;
            let mut session = match alone {
                Some(session) => session,
                None => shared.lock().await,
            };
            let was_proven = std::mem::replace(&mut session.is_proven, true);
            let answer = answer?;
            let is_from_here = is_own && answer.response.url().origin() == call.url.origin();
            match answer.status() {
                status if status.is_success() => return Ok(answer),
                StatusCode::NOT_FOUND => return Err(Cause::Missing),
                StatusCode::UNAUTHORIZED if is_from_here => {}
                // A firewall says 403 too, but not in a registry's words.
                StatusCode::FORBIDDEN if is_from_here && answer.error_code().is_some() => {
                    return Err(grant.origin.map_or_else(|| self.no_login(), Cause::Denied));
                }
                _ => return Err(answer.refusal()),
            }
            // A token may have run out early, or be for less than the registry now asks.
            let challenge = Challenge::of(&answer.response);
            let is_basic = challenge == Some(Challenge::Basic) && grant.header.is_some();
            if challenge.is_some() && !is_basic && std::mem::take(&mut may_renew) {
                *session = Session { challenge, ..Session::default() };
                continue;
            }
            let cause = match grant.origin {
                None => self.no_login(),
                Some(origin) if grant.expires.is_some() => Cause::Denied(origin),
                Some(origin) => Cause::WrongLogin(origin),
            };
            if !was_proven {
                session.grant = None;
                session.setback.note(cause.clone(), Duration::ZERO);
            }
            return Err(cause);
        }
    }

    pub(super) async fn grant(&self, scope: &Scope) -> Result<Grant, Cause> {
        self.current_grant(scope, &mut *self.session(scope).lock().await).await
    }

    /// `name` is `host[/path]`. False means that no login is asked for.
    pub(crate) async fn log_in(&self, name: &str) -> Result<bool, Cause> {
        let Some(challenge) = &self.greeting().await?.challenge else { return Ok(false) };
        let grant = self.authorise(challenge, name, &[]).await?;
        // A token service has judged the login already. A Basic one is judged by the registry.
        if grant.expires.is_some() {
            return Ok(true);
        }
        let call = Call::new(Method::GET, self.url("/v2/").await?);
        let answer = self.transport.exchange(&call, grant.header.as_ref()).await?;
        match answer.status() {
            status if status.is_success() => Ok(true),
            // ECR refuses a token that has run out with 403.
            status if status == 401 || status == 403 && answer.error_code().is_some() => {
                Err(grant.origin.map_or_else(|| self.no_login(), Cause::WrongLogin))
            }
            _ => Err(answer.refusal()),
        }
    }

    fn session(&self, scope: &Scope) -> Arc<tokio::sync::Mutex<Session>> {
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(sessions.entry(scope.clone()).or_default())
    }

    async fn current_grant(&self, scope: &Scope, session: &mut Session) -> Result<Grant, Cause> {
        let is_current = |grant: &&Grant| grant.expires.is_none_or(|end| end > Instant::now());
        if let Some(grant) = session.grant.as_ref().filter(is_current) {
            return Ok(grant.clone());
        }
        let Some(challenge) =
            session.challenge.as_ref().or(self.greeting().await?.challenge.as_ref())
        else {
            return session.setback.unless_standing(async { Ok(Grant::default()) }).await;
        };
        let actions = if scope.rights == Rights::Push { "pull,push" } else { "pull" };
        let wanted = format!("repository:{}:{actions}", scope.repository);
        let name = format!("{}/{}", self.host, scope.repository);
        let scopes = [wanted.as_str()];
        let grant =
            session.setback.unless_standing(self.authorise(challenge, &name, &scopes)).await?;
        Ok(session.grant.insert(grant).clone())
    }

    async fn authorise(&self, to: &Challenge, name: &str, scopes: &[&str]) -> Result<Grant, Cause> {
        let login = self.transport.credentials.find(name).await?;
        let origin = login.as_ref().map(|login| login.origin.clone());
        let refused = || self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(origin) = origin.as_ref().filter(|origin| refused().contains(origin)) {
            return Err(Cause::WrongLogin(origin.clone()));
        }
        let Challenge::Bearer { realm, service, scope } = to else {
            let header = match login {
                Some(Login { proof: Proof::Basic(auth), .. }) => Some(token::basic(&auth)),
                _ => None,
            };
            return Ok(Grant { header, origin, expires: None });
        };
        let mut scopes = scopes.to_vec();
        scopes.extend(scope.iter().flat_map(|asked| asked.split(' ')));
        scopes.dedup();
        let request = token::Request { realm, service: service.as_deref(), scopes: &scopes };
        match (request.send(&self.transport, login.as_ref()).await?, origin) {
            (token::Reply::Token(header, expires), origin) => {
                Ok(Grant { header: Some(header), origin, expires: Some(expires) })
            }
            (_, None) => Err(self.no_login()),
            (token::Reply::Forbidden, Some(origin)) => Err(Cause::Denied(origin)),
            (token::Reply::Unauthorized, Some(origin)) => {
                refused().push(origin.clone());
                Err(Cause::WrongLogin(origin))
            }
        }
    }

    fn no_login(&self) -> Cause {
        Cause::NoLogin(self.transport.credentials.lack())
    }

    async fn greeting(&self) -> Result<&Greeting, Cause> {
        let greet = async || match self.greet("https").await {
            Err(Cause::Unreached(refusal)) if self.transport.insecure => {
                // With no port given, a plain server is on another one.
                let may_be_plain = refusal.obstacle == Obstacle::NotTls
                    || refusal.obstacle == Obstacle::Broken
                    || !self.host.contains(':') && refusal.obstacle == Obstacle::Connection;
                if may_be_plain { self.greet("http").await } else { Err(refusal.into()) }
            }
            outcome => outcome,
        };
        let attempt = async || self.greeting_setback.lock().await.unless_standing(greet()).await;
        self.greeting.get_or_try_init(attempt).await
    }

    async fn greet(&self, scheme: &str) -> Result<Greeting, Cause> {
        let host = if self.host == DOCKER_HUB { "registry-1.docker.io" } else { &self.host };
        let base = Url::parse(&format!("{scheme}://{host}/v2/"))
            .map_err(|error| Cause::Invalid(error.to_string()))?;
        let answer = self.transport.exchange(&Call::new(Method::GET, base.clone()), None).await?;
        match answer.status().as_u16() {
            200 | 404 => Ok(Greeting { base, challenge: None }),
            401 => Ok(Greeting {
                base,
                challenge: Challenge::of(&answer.response).map(Challenge::unscoped),
            }),
            _ => Err(answer.refusal()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use crate::{Access, Client};

    /// A registry that answers the first request for `failing` with 503, and has no image.
    fn serve(failing: &'static str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let challenge = format!("401 No\r\nwww-authenticate: Bearer realm=\"http://{host}/token\"");
        let mut has_failed = false;
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let is_plain = reader.fill_buf().unwrap().starts_with(b"GET");
                let lines = reader.lines().take(if is_plain { 100 } else { 0 });
                let request: String =
                    lines.map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
                let status = match request.strip_prefix("GET ").unwrap_or_default() {
                    // So long a pause is not waited for, which keeps the test quick.
                    path if path.starts_with(failing)
                        && !std::mem::replace(&mut has_failed, true) =>
                    {
                        "503 Busy\r\nretry-after: 3600"
                    }
                    path if path.starts_with("/token") => "200 OK",
                    path if path.contains("Bearer t") => "404 Not Found",
                    _ => &challenge,
                };
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 13\r\n\r\n{{\"token\":\"t\"}}"
                );
            }
        });
        host
    }

    #[tokio::test]
    async fn a_passing_failure_of_the_greeting_or_the_token_service_is_not_kept() {
        for failing in ["/v2/ ", "/token"] {
            let mut access = Access::default();
            access.route.trust.insecure = true;
            let client = Client::new(&access).unwrap();
            let image = format!("{}/app:1", serve(failing)).parse().unwrap();
            let error = async || client.find(&image).await.err().unwrap().to_string();
            let errors = [error().await, error().await];
            assert!(errors[0].contains("503") && errors[1].contains("does not have"), "{errors:?}");
        }
    }
}
