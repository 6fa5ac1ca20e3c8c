//! AWS: an account that a cluster is to be made in, or the instances that hosts already are.

mod dns;
mod hosts;
mod machines;
mod permissions;
mod quotas;
mod subnets;
mod tags;

use slipway_aws::{Client, Error, Form, Service, Settings};
use slipway_config::aws::Aws;
use slipway_finding::{Finding, Id, Status, printable};

pub(crate) use self::hosts::check_hosts;
use crate::Install;

const MISSING: &str = "cloud.resource-missing";

/// A client whose credentials work.
struct Account {
    client: Client,
    arn: String,
}

/// What a check found, or the call that kept it from looking.
type Outcome = Result<Vec<Finding>, Error>;

pub(crate) async fn check(install: Install<'_>, aws: &Aws) -> Vec<Finding> {
    let settings = Settings { region: Some(aws.region.clone()), endpoints: aws.endpoints.clone() };
    let account = match Account::open(settings).await {
        Ok(account) => account,
        Err(error) => return vec![trouble("the AWS account", &error)],
    };
    let machines = async {
        let (findings, cores) = machines::check(install, aws, &account).await;
        [findings, quotas::check(install, aws, &account, cores).await].concat()
    };
    let (machines, subnets, dns, permissions) = tokio::join!(
        machines,
        subnets::check(install, aws, &account),
        dns::check(install, aws, &account),
        permissions::check(install, aws, &account),
    );
    let mut findings = vec![Finding::pass(
        "cloud.credentials-accepted",
        format!("AWS accepts the credentials of {}", account.arn),
    )];
    findings.extend(machines);
    for (what, outcome) in
        [("the subnets", subnets), ("DNS", dns), ("the permissions", permissions)]
    {
        findings.extend(settle(what, outcome));
    }
    findings
}

impl Account {
    async fn open(settings: Settings) -> Result<Self, Error> {
        let client = Client::new(settings).await?;
        let pages = client.query(Service::Sts, "GetCallerIdentity", &Form::default()).await?;
        let arn =
            pages.first().map(|page| page.get("GetCallerIdentityResult/Arn")).unwrap_or_default();
        Ok(Self { arn: printable(arn), client })
    }
}

fn settle(what: &str, outcome: Outcome) -> Vec<Finding> {
    outcome.unwrap_or_else(|error| match error.is_bad_credentials() {
        // STS has accepted them, so one service's doubt proves nothing.
        true => vec![Finding { status: Status::Unknown, ..trouble(what, &error) }],
        false => vec![trouble(what, &error)],
    })
}

fn trouble(what: &str, error: &Error) -> Finding {
    let credentials =
        "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or log in again.";
    let (status, id, fix) = match error {
        _ if error.is_bad_credentials() => (
            Status::Fail,
            "cloud.bad-credentials",
            "Replace the key or renew the session. Check the clock too, and that the account has this region.",
        ),
        Error::NoCredentials | Error::CredentialSource => {
            (Status::Unknown, "cloud.bad-credentials", credentials)
        }
        Error::InvalidProfile => (
            Status::Unknown,
            "cloud.bad-credentials",
            "Correct ~/.aws/credentials or ~/.aws/config.",
        ),
        Error::CaBundle(_) => {
            (Status::Unknown, "platform.api-unreachable", "Set it to a file of PEM certificates.")
        }
        Error::NoRegion => {
            (Status::Unknown, "platform.api-unreachable", "Set AWS_REGION to the hosts' region.")
        }
        _ if error.is_denied() => (
            Status::Unknown,
            Id::CloudPermissionDenied.as_str(),
            "Grant this AWS identity permission for that action.",
        ),
        _ if error.is_throttled() => {
            (Status::Unknown, "cloud.api-throttled", "Try again when the account is less busy.")
        }
        _ if ["OptInRequired", "Blocked", "PendingVerification"].contains(&error.code()) => (
            Status::Fail,
            "cloud.account-restricted",
            "Enable the region, or ask AWS support to lift the block.",
        ),
        Error::Unreached(_) => (
            Status::Unknown,
            "platform.api-unreachable",
            "Check the network, the region and AWS_ENDPOINT_URL.",
        ),
        _ => (Status::Unknown, "cloud.transient-error", "Try again, or check it in the console."),
    };
    let verb = if status == Status::Fail { "cannot be used" } else { "could not be checked" };
    Finding::new(status, id, printable(&format!("{what} {verb}: {error}"))).fix(fix)
}
