//! Calls that bear with throttling and with listings that lag, and creation that happens once.

use std::time::Duration;

use slipway_aws::{Client, Form, Service, Settings};
use slipway_finding::{Events, Finding, Id, printable};
use slipway_net::xml::Element;
use tokio::time::{Instant, sleep};

use super::Pass;
use super::kinds::{INSTANCE, Kind, NAT, ROUTES, is_leaving, state, tag};
use crate::Error;
use crate::cloud::MachineIds;
use crate::cloud::record::{AwsPlace, Journal, Location};

const PATIENCE: Duration = Duration::from_secs(120);
const CREATION_TRIES: usize = 3;
/// These say that an earlier call has done it.
const DONE_ALREADY: [&str; 3] =
    ["InvalidPermission.Duplicate", "Resource.AlreadyAssociated", "RouteAlreadyExists"];

pub(in crate::cloud) struct Account {
    pub(super) client: Client,
    pub(super) ids: MachineIds,
    pub(super) journal: Journal,
    pub(super) infra_id: String,
    pub(super) place: AwsPlace,
    pub(super) events: Events,
}

impl From<slipway_aws::Error> for Error {
    fn from(error: slipway_aws::Error) -> Self {
        use slipway_aws::Error::{
            CaBundle, CredentialSource, InvalidProfile, NoCredentials, NoRegion, Unreached,
        };
        let code = error.code();
        let (id, fix) = match error {
            NoCredentials | CredentialSource => {
                ("cloud.bad-credentials", "Set AWS_PROFILE, or log in again.")
            }
            _ if error.is_bad_credentials() => {
                ("cloud.bad-credentials", "Renew the key or the session.")
            }
            InvalidProfile => {
                ("cloud.bad-credentials", "Correct ~/.aws/credentials or ~/.aws/config.")
            }
            CaBundle(_) => ("platform.api-unreachable", "Set it to a file of PEM certificates."),
            NoRegion => ("platform.api-unreachable", "Set AWS_REGION to the cluster's region."),
            Unreached(_) => ("platform.api-unreachable", "Check the network and the region."),
            _ if error.is_denied() => (
                Id::CloudPermissionDenied.as_str(),
                "Grant this AWS identity permission for that action.",
            ),
            _ if error.is_throttled() => {
                ("cloud.api-throttled", "Wait until the account is less busy.")
            }
            _ if code.contains("LimitExceeded") || code.starts_with("TooMany") => (
                Id::CloudQuotaExceeded.as_str(),
                "Free some resources of that kind, or have the quota raised.",
            ),
            _ if code.contains("Capacity") || code == "Unsupported" => {
                ("cloud.capacity-unavailable", "Give the pool another type or other zones.")
            }
            _ if code == "InsufficientFreeAddressesInSubnet" => {
                ("cloud.subnet-exhausted", "Free some addresses.")
            }
            _ if error.is_not_found() => ("cloud.resource-missing", "Check what the config names."),
            _ => ("platform.failed", "Fix that."),
        };
        Finding::fail(id, printable(&error.to_string()))
            .fix(format!("{fix} Then run this again to resume."))
            .into()
    }
}

/// Asks more slowly the longer it takes.
pub(super) async fn pause(since: Instant) {
    sleep((since.elapsed() / 4).clamp(Duration::from_millis(250), Duration::from_secs(5))).await;
}

/// Repeats a call while it is throttled, or refused for a reason that `passes`.
pub(super) async fn patiently<T>(
    passes: impl Fn(&slipway_aws::Error) -> bool,
    call: impl AsyncFn() -> Result<T, slipway_aws::Error>,
) -> Result<T, slipway_aws::Error> {
    let started = Instant::now();
    loop {
        match call().await {
            Err(error)
                if (error.is_throttled() || passes(&error)) && started.elapsed() < PATIENCE =>
            {
                pause(started).await
            }
            outcome => return outcome,
        }
    }
}

/// What has just been made is unknown to other calls for a while.
fn lags(error: &slipway_aws::Error) -> bool {
    let of_balancers = ["InvalidSubnet", "InvalidSecurityGroup", "InvalidVPCId"];
    error.is_not_found() && !error.code().starts_with("InvalidAMI")
        || of_balancers.contains(&error.code())
}

impl Account {
    pub(in crate::cloud) async fn open(
        place: &AwsPlace,
        journal: &Journal,
        ids: MachineIds,
        events: &Events,
    ) -> Result<Self, Error> {
        let client = Client::new(Settings {
            region: place.region.clone(),
            endpoints: place.endpoints.clone(),
        })
        .await?;
        let (infra_id, journal, events) = (journal.get().infra_id, journal.clone(), events.clone());
        let account = Self { client, journal, infra_id, place: place.clone(), ids, events };
        let identity = account
            .read(Service::Sts, "GetCallerIdentity", &Form::default(), "GetCallerIdentityResult")
            .await?;
        let number = identity.first().map(|it| it.get("Account")).unwrap_or_default();
        // In another account a run would build a second cluster, or find nothing to destroy.
        if let Some(recorded) = place.account.as_ref().filter(|it| *it != number) {
            let summary = format!(
                "the cluster is in the account {recorded}, but these credentials are for {number:.20}"
            );
            return Err(Finding::fail("cloud.bad-credentials", printable(&summary))
                .fix("Set AWS_PROFILE to that account's.")
                .into());
        }
        let place = AwsPlace {
            account: Some(number.to_owned()),
            region: Some(account.client.region().into()),
            ..place.clone()
        };
        account.journal.change(|it| it.location = Location::Aws(place))?;
        Ok(account)
    }

    pub(super) fn cluster_key(&self) -> String {
        format!("kubernetes.io/cluster/{}", self.infra_id)
    }

    pub(super) fn name(&self, part: &str) -> String {
        format!("{}-{part}", self.infra_id)
    }

    pub(super) fn tags(&self, name: &str, more: &[(&str, &str)]) -> Vec<(String, String)> {
        let key = self.cluster_key();
        let own: Vec<_> = [("Name", name), (&key, "owned")]
            .iter()
            .chain(more)
            .map(|(k, v)| ((*k).into(), (*v).into()))
            .collect();
        let users = self
            .place
            .tags
            .iter()
            .filter(|(key, _)| own.iter().all(|it: &(String, String)| it.0 != *key));
        users.chain(&own).cloned().collect()
    }

    /// The elements at `path`, from all pages.
    pub(super) async fn read(
        &self,
        service: Service,
        action: &str,
        form: &Form,
        path: &str,
    ) -> Result<Vec<Element>, slipway_aws::Error> {
        let pages =
            patiently(|_| false, async || self.client.query(service, action, form).await).await?;
        Ok(pages.iter().flat_map(|page| page.all(path)).cloned().collect())
    }

    /// A call about what may have been made a moment ago.
    pub(super) async fn call(
        &self,
        service: Service,
        action: &str,
        form: &Form,
    ) -> Result<Element, slipway_aws::Error> {
        match patiently(lags, async || self.client.query(service, action, form).await).await {
            Err(error) if DONE_ALREADY.contains(&error.code()) => Ok(Element::default()),
            pages => Ok(pages?.pop().unwrap_or_default()),
        }
    }

    /// The cluster's own, but for those that are listed on after their end.
    pub(super) async fn owned(&self, kind: &Kind) -> Result<Vec<Element>, Error> {
        let (key, form) = (
            self.cluster_key(),
            Form::filters(&[(&format!("tag:{}", self.cluster_key()), &["owned"])]),
        );
        let mut found = self.read(Service::Ec2, kind.describe, &form, kind.listed_at).await?;
        found.retain(|it| {
            tag(it, &key) == "owned" && !["terminated", "deleted", "failed"].contains(&state(it))
        });
        for resource in found.iter().filter(|it| !is_leaving(it)) {
            self.journal.settle(&format!("{} {}", kind.name, tag(resource, "Name")))?;
        }
        Ok(found)
    }

    /// The resource of this name among those `listed`, or else a new one.
    pub(super) async fn ensure(
        &self,
        kind: &Kind,
        listed: &[Element],
        name: &str,
        form: Form,
    ) -> Result<Element, Error> {
        let (key, started, mut tries) = (format!("{} {name}", kind.name), Instant::now(), 0);
        let mut found = named(listed, name).cloned();
        loop {
            if let Some(found) = found {
                return Ok(found);
            }
            if !self.journal.may_appear(&key) {
                let takes_token = [INSTANCE.name, NAT.name, ROUTES.name].contains(&kind.name);
                if !takes_token {
                    self.journal.settle(&key)?;
                }
                let token = slipway_plan::fingerprint(
                    format!("{key} {}", self.journal.ask(&key)?).as_bytes(),
                );
                self.events.info(format!("Creating the {key}"));
                let form = form.clone().maybe("ClientToken", takes_token.then_some(token));
                tries += 1;
                match self
                    .call(Service::Ec2, kind.create, &form)
                    .await
                    .map(|it| kind.made(&it).unwrap_or_default())
                {
                    // The token was that of a try whose result has ended since.
                    Ok(made)
                        if ["terminated", "failed", "deleted"].contains(&state(&made))
                            && tries < CREATION_TRIES =>
                    {
                        self.journal.settle(&key)?
                    }
                    Ok(made) if !made.get(kind.id).is_empty() => return Ok(made),
                    Ok(_) => {
                        return Err(slipway_aws::Error::Invalid(format!(
                            "{} gave no id",
                            kind.create
                        ))
                        .into());
                    }
                    Err(error)
                        if error.code() == "IdempotentParameterMismatch"
                            && tries < CREATION_TRIES =>
                    {
                        self.journal.settle(&key)?
                    }
                    Err(error) if error.is_in_doubt() && tries < CREATION_TRIES => {}
                    Err(error) if error.is_in_doubt() => return Err(error.into()),
                    Err(error) => return self.journal.settle(&key).and(Err(error.into())),
                }
            }
            pause(started).await;
            found = named(&self.owned(kind).await?, name).cloned();
        }
    }
}

pub(super) fn named<'a>(listed: &'a [Element], name: &str) -> Option<&'a Element> {
    listed.iter().find(|it| tag(it, "Name") == name && !is_leaving(it))
}

impl Pass<'_> {
    /// Notes what is new. Returns whether it is to be made.
    pub(super) fn announce(&self, name: &str, what: String) -> bool {
        self.created.borrow_mut().push((name.to_owned(), what));
        !self.is_dry
    }

    /// `detail` is for a dry run's list, and `tags` come besides the cluster's.
    pub(super) async fn ensure(
        &self,
        kind: &Kind,
        listed: &[Element],
        (part, detail): (&str, &str),
        tags: &[(&str, &str)],
        form: Form,
    ) -> Result<Element, Error> {
        let name = self.account.name(part);
        if named(listed, &name).is_none()
            && !self.announce(&name, format!("{} {detail}", kind.name))
        {
            return Ok(Element::default());
        }
        let form = form
            .with("TagSpecification.1.ResourceType", kind.name)
            .tags("TagSpecification.1.Tag", &self.account.tags(&name, tags));
        self.account.ensure(kind, listed, &name, form).await
    }

    /// A change to what exists, which a dry run leaves out.
    pub(super) async fn adjust(
        &self,
        service: Service,
        action: &str,
        form: Form,
    ) -> Result<(), Error> {
        if !self.is_dry {
            self.account.call(service, action, &form).await?;
        }
        Ok(())
    }
}
