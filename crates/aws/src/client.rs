//! Signed calls.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::{Method, RequestBuilder, Url};
use serde_json::Value;
use slipway_net::xml::Element;
use slipway_net::{Backoff, Http, Route, is_busy, read_limited};
use tokio::sync::Mutex;

use crate::{Error, Form, Service};

const CREDENTIALS_DEADLINE: Duration = Duration::from_secs(30);
const CALL_DEADLINE: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_CA_BUNDLE_BYTES: u64 = 4 << 20;
pub(crate) const MAX_PAGES: usize = 200;
const MAKES_ANOTHER: [&str; 3] = ["AllocateAddress", "CreateInternetGateway", "CreateVpc"];
const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// With none, that of the environment or the profile.
    pub region: Option<String>,
    /// URLs by service name. They count before `AWS_ENDPOINT_URL`.
    pub endpoints: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Client {
    http: Http,
    /// Asked again when what it gave is about to expire, since an install can outlast a session.
    provider: Option<SharedCredentialsProvider>,
    credentials: Arc<Mutex<Credentials>>,
    region: String,
    endpoints: Vec<(String, String)>,
    /// `AWS_ENDPOINT_URL`, or the profile's `endpoint_url`.
    shared_endpoint: Option<String>,
}

struct Call<'a> {
    service: Service,
    action: &'a str,
    url: Url,
    headers: Vec<(&'static str, String)>,
    /// A call without one is a GET or a DELETE.
    body: Option<String>,
}

/// A bundle's comments name its authorities, and are not always UTF-8.
fn read_ca_bundle(path: &Path) -> Result<String, Error> {
    let bytes = slipway_state::read_limited(path, MAX_CA_BUNDLE_BYTES)
        .map_err(|error| Error::CaBundle(error.to_string()))?
        .ok_or_else(|| Error::CaBundle(format!("{} does not exist", path.display())))?;
    let text = slipway_text::decode(&bytes, slipway_text::Malformed::Replace);
    match text.map_err(|error| Error::CaBundle(error.to_string()))? {
        text if text.contains("-----BEGIN CERTIFICATE-----") => Ok(text.into()),
        _ => Err(Error::CaBundle(format!("{} holds no certificate", path.display()))),
    }
}

impl Client {
    /// Takes credentials from the standard chain: variables, profiles, SSO, then the machine's role.
    pub async fn new(settings: Settings) -> Result<Self, Error> {
        let load = async {
            let loader = aws_config::from_env();
            let config = match settings.region {
                Some(region) => loader.region(Region::new(region)).load().await,
                None => loader.load().await,
            };
            let provider = config.credentials_provider().ok_or(Error::NoCredentials)?;
            match provider.provide_credentials().await {
                Ok(credentials) => Ok((config, credentials)),
                Err(CredentialsError::CredentialsNotLoaded(_)) => Err(Error::NoCredentials),
                Err(CredentialsError::InvalidConfiguration(_)) => Err(Error::InvalidProfile),
                Err(_) => Err(Error::CredentialSource),
            }
        };
        let loaded = tokio::time::timeout(CREDENTIALS_DEADLINE, load).await;
        let (config, credentials) = loaded.map_err(|_| Error::CredentialSource)??;
        let region = config.region().ok_or(Error::NoRegion)?.to_string();
        // It becomes a part of host names.
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(Error::Invalid(format!("{region:.40?} is not a region")));
        }
        let mut route = Route::of_this_machine();
        let bundle = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty());
        route.trust.bundle = bundle.map(|path| read_ca_bundle(path.as_ref())).transpose()?;
        let shared_endpoint = config.endpoint_url().map(str::to_owned);
        Ok(Self {
            http: Http::new(&route)?,
            provider: config.credentials_provider(),
            credentials: Arc::new(Mutex::new(credentials)),
            region,
            endpoints: settings.endpoints,
            shared_endpoint,
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// The same, as another account's role, for an hour.
    pub async fn assuming(&self, role: &str) -> Result<Self, Error> {
        let form = Form::of(&[("RoleArn", role), ("RoleSessionName", "slipway")]);
        let answer = self.query(Service::Sts, "AssumeRole", &form).await?.pop().unwrap_or_default();
        let part =
            |name: &str| answer.get(&format!("AssumeRoleResult/Credentials/{name}")).to_owned();
        let credentials = Credentials::new(
            part("AccessKeyId"),
            part("SecretAccessKey"),
            Some(part("SessionToken")),
            None,
            "role",
        );
        Ok(Self { provider: None, credentials: Arc::new(Mutex::new(credentials)), ..self.clone() })
    }

    async fn credentials(&self) -> Credentials {
        let mut current = self.credentials.lock().await;
        let is_running_out =
            current.expiry().is_some_and(|at| at < SystemTime::now() + CALL_DEADLINE * 3);
        if let Some(provider) = self.provider.as_ref().filter(|_| is_running_out)
            && let Ok(Ok(fresh)) =
                tokio::time::timeout(CREDENTIALS_DEADLINE, provider.provide_credentials()).await
        {
            *current = fresh;
        }
        current.clone()
    }

    /// A call to a query API. Gives every page of its answer.
    pub async fn query(
        &self,
        service: Service,
        action: &str,
        parameters: &Form,
    ) -> Result<Vec<Element>, Error> {
        let (mut pages, mut next) = (Vec::new(), None);
        while pages.len() < MAX_PAGES {
            let mut form = self.endpoint(service)?;
            let fixed = [("Action", action), ("Version", service.version())];
            form.query_pairs_mut()
                .clear()
                .extend_pairs(fixed)
                .extend_pairs(&parameters.0)
                .extend_pairs(&next);
            let (url, body) = (self.endpoint(service)?, form.query().map(str::to_owned));
            let page = self
                .xml(&Call {
                    service,
                    action,
                    url,
                    headers: vec![("content-type", FORM.into())],
                    body,
                })
                .await?;
            let [marker, next_marker] =
                ["Marker", "NextMarker"].map(|it| page.get(&format!("{action}Result/{it}")));
            let tokens =
                [("NextToken", page.get("nextToken")), ("Marker", next_marker), ("Marker", marker)];
            next = tokens
                .into_iter()
                .find(|(_, token)| !token.is_empty())
                .map(|(name, token)| (name, token.to_owned()));
            pages.push(page);
            if next.is_none() {
                return Ok(pages);
            }
        }
        Err(Error::Invalid(format!("{action} is over the limit of {MAX_PAGES} pages")))
    }

    /// One page from Route 53. `path` is the parts after the API's version, and `content` what a change asks.
    pub async fn route53(
        &self,
        action: &str,
        path: &[&str],
        query: &[(&str, &str)],
        content: Option<&str>,
    ) -> Result<Element, Error> {
        let service = Service::Route53;
        let mut url = self.endpoint(service)?;
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().push(service.version()).extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let body = content.map(|it| {
            format!("<{action}Request xmlns=\"https://route53.amazonaws.com/doc/2013-04-01/\">{it}</{action}Request>")
        });
        let headers =
            Vec::from_iter(body.as_ref().map(|_| ("content-type", "text/xml".to_owned())));
        self.xml(&Call { service, action, url, headers, body }).await
    }

    /// A call to Service Quotas.
    pub async fn quotas(&self, action: &str, input: &Value) -> Result<Value, Error> {
        self.json(Service::Quotas, action, input).await
    }

    /// A call to a service that speaks JSON.
    pub(crate) async fn json(
        &self,
        service: Service,
        action: &str,
        input: &Value,
    ) -> Result<Value, Error> {
        let target = ("x-amz-target", format!("{}.{action}", service.version()));
        let headers = vec![("content-type", "application/x-amz-json-1.1".into()), target];
        let call = Call {
            service,
            action,
            url: self.endpoint(service)?,
            headers,
            body: Some(input.to_string()),
        };
        serde_json::from_slice(&self.send(&call).await?).map_err(|_| unreadable(action))
    }

    fn endpoint(&self, service: Service) -> Result<Url, Error> {
        let given = self
            .endpoints
            .iter()
            .find(|(name, _)| name == service.name())
            .map(|(_, url)| url.clone());
        let own = || {
            std::env::var(format!("AWS_ENDPOINT_URL_{}", service.id()))
                .ok()
                .filter(|it| !it.is_empty())
        };
        let url = given
            .or_else(own)
            .or(self.shared_endpoint.clone())
            .unwrap_or_else(|| service.home(&self.region).0);
        let scheme = if url.contains("://") { "" } else { "https://" };
        Url::parse(&format!("{scheme}{url}"))
            .map_err(|_| Error::Invalid(format!("the endpoint of {} is not a URL", service.name())))
    }

    async fn xml(&self, call: &Call<'_>) -> Result<Element, Error> {
        let body = self.send(call).await?;
        // A change may be answered with nothing.
        Element::parse(&body)
            .or_else(|| {
                (body.is_empty() && call.action.starts_with("Change")).then(Element::default)
            })
            .ok_or_else(|| unreadable(call.action))
    }

    async fn send(&self, call: &Call<'_>) -> Result<Vec<u8>, Error> {
        let mut backoff = Backoff::default();
        loop {
            let answer = async {
                let response = self.http.send(self.signed(call, self.credentials().await)?).await?;
                Ok((response.status(), read_limited(response, MAX_ANSWER_BYTES).await?))
            };
            let (error, may_pass) = match answer.await {
                Ok((status, body)) if status.is_success() => return Ok(body),
                Ok((status, body)) => {
                    let error = refusal(call.action, status.as_u16(), &body);
                    let may_pass = error.is_throttled() || is_busy(status);
                    (error, may_pass)
                }
                Err(Error::Unreached(error)) => {
                    let may_pass = error.obstacle == slipway_net::Obstacle::Broken;
                    (error.into(), may_pass)
                }
                Err(error) => (error, false),
            };
            // One that may have been carried out is not sent again, unless that makes no second.
            let may_pass =
                may_pass && (error.is_throttled() || !MAKES_ANOTHER.contains(&call.action));
            if !may_pass || !backoff.pause().await {
                return Err(error);
            }
        }
    }

    fn signed(&self, call: &Call<'_>, credentials: Credentials) -> Result<RequestBuilder, Error> {
        let unsigned = || Error::Invalid(format!("{} cannot be signed", call.action));
        let method = match (&call.body, call.action.starts_with("Delete")) {
            (Some(_), _) => Method::POST,
            (None, true) => Method::DELETE,
            (None, false) => Method::GET,
        };
        let identity = credentials.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(call.service.home(&self.region).1)
            .name(call.service.name())
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build();
        let headers = || call.headers.iter().map(|(name, value)| (*name, value.as_str()));
        let body = call.body.clone().unwrap_or_default();
        let request = SignableRequest::new(
            method.as_str(),
            call.url.as_str(),
            headers(),
            SignableBody::Bytes(body.as_bytes()),
        );
        let signature =
            sign(request.map_err(|_| unsigned())?, &parameters.map_err(|_| unsigned())?.into());
        let signature = signature.map_err(|_| unsigned())?;
        let request = self.http.request(method.clone(), call.url.clone()).timeout(CALL_DEADLINE);
        let all = headers().chain(signature.output().headers());
        Ok(all.fold(request, |request, (name, value)| request.header(name, value)).body(body))
    }
}

fn refusal(action: &str, status: u16, body: &[u8]) -> Error {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let xml = Element::parse(body).unwrap_or_default();
    match (xml.search("Error"), json["__type"].as_str()) {
        (Some(error), _) => Error::refused(action, error.get("Code"), error.get("Message")),
        _ if xml.name == "InvalidChangeBatch" => {
            Error::refused(action, &xml.name, xml.get("Messages/Message"))
        }
        (_, Some(kind)) => {
            let message = json["Message"].as_str().or(json["message"].as_str()).unwrap_or_default();
            Error::refused(action, kind.rsplit('#').next().unwrap_or(kind), message)
        }
        _ => Error::refused(action, &format!("status {status}"), ""),
    }
}

fn unreadable(action: &str) -> Error {
    Error::Invalid(format!("the answer to {action} cannot be read"))
}
