//! Simulating the identity's policies for the actions without which no install succeeds.

use slipway_aws::Form;
use slipway_aws::{Error, Service};
use slipway_config::aws::Aws;
use slipway_finding::{Finding, Id, Status, printable};

use super::{Account, Outcome};
use crate::Install;

const ALWAYS: &str = "ec2:AuthorizeSecurityGroupIngress ec2:CreateSecurityGroup ec2:CreateTags \
    ec2:DescribeImages ec2:DescribeInstances ec2:DescribeSubnets ec2:RunInstances ec2:TerminateInstances \
    elasticloadbalancing:CreateListener elasticloadbalancing:CreateLoadBalancer \
    elasticloadbalancing:CreateTargetGroup elasticloadbalancing:RegisterTargets \
    ec2:RevokeSecurityGroupIngress elasticloadbalancing:AddTags elasticloadbalancing:ModifyLoadBalancerAttributes";
const FOR_KUBERNETES: &str = "ec2:GetConsoleOutput elasticloadbalancing:DescribeTargetHealth";
/// The bootstrap machine's Ignition file goes through a bucket.
const FOR_OPENSHIFT: &str = "s3:CreateBucket s3:PutObject s3:GetObject";
const FOR_A_NEW_VPC: &str = "ec2:AllocateAddress ec2:AssociateRouteTable ec2:AttachInternetGateway \
    ec2:CreateInternetGateway ec2:CreateNatGateway ec2:CreateRoute ec2:CreateRouteTable ec2:CreateSubnet ec2:CreateVpc \
    ec2:DescribeVpcAttribute ec2:ModifyVpcAttribute";
const FOR_DNS: &str = "route53:ChangeResourceRecordSets";
const FOR_A_NEW_ZONE: &str =
    "route53:ChangeTagsForResource route53:CreateHostedZone route53:ListTagsForResource";

pub(super) async fn check(install: Install<'_>, aws: &Aws, account: &Account) -> Outcome {
    if account.arn.ends_with(":root") {
        return Ok(Vec::new());
    }
    let has_dns = !aws.user_provides_dns && aws.zone_role.is_none();
    let groups = [
        (ALWAYS, true),
        ("iam:PassRole", install.is_openshift() || aws.pools.iter().any(|it| it.profile.is_some())),
        (FOR_OPENSHIFT, install.is_openshift()),
        (FOR_KUBERNETES, !install.is_openshift()),
        (FOR_A_NEW_VPC, aws.subnets.is_empty()),
        (FOR_DNS, has_dns),
        (FOR_A_NEW_ZONE, has_dns && aws.hosted_zone.is_none()),
    ];
    let actions: Vec<_> = groups
        .iter()
        .filter(|(_, applies)| *applies)
        .flat_map(|(it, _)| it.split_whitespace())
        .collect();
    let query = Form::default()
        .list("ActionNames.member", &actions)
        .with("ContextEntries.member.1.ContextKeyName", "aws:RequestedRegion")
        .with("ContextEntries.member.1.ContextKeyType", "string")
        .with("ContextEntries.member.1.ContextKeyValues.member.1", &aws.region)
        .with("PolicySourceArn", principal(account).await?);
    let pages = account.client.query(Service::Iam, "SimulatePrincipalPolicy", &query).await?;
    let results: Vec<_> = pages
        .iter()
        .flat_map(|it| it.all("SimulatePrincipalPolicyResult/EvaluationResults/member"))
        .collect();
    if results.is_empty() {
        return Err(Error::Invalid("the simulation gave no results".into()));
    }
    let denied: Vec<_> =
        results.into_iter().filter(|result| result.get("EvalDecision") != "allowed").collect();
    if denied.is_empty() {
        return Ok(vec![Finding::pass(
            "cloud.permissions-granted",
            format!("the identity may perform the {} main actions of an install", actions.len()),
        )]);
    }
    // A policy for certain resources or tags may allow what a simulation denies. But without a
    // credentialsMode the installer runs the same simulation, and stops on it.
    let is_certain = install.is_openshift() && !aws.has_credentials_mode
        || denied.iter().any(|it| {
            it.get("EvalDecision") == "explicitDeny"
                && it.all("MissingContextValues/member").is_empty()
                // The simulation names no context that an organisation's policy has missed.
                && it.get("OrganizationsDecisionDetail/AllowedByOrganizations") != "false"
        });
    let names: Vec<_> = denied.iter().map(|result| result.get("EvalActionName")).collect();
    let summary = printable(&format!("{} may not perform {}", account.arn, names.join(", ")));
    let finding = Finding::new(
        if is_certain { Status::Fail } else { Status::Warn },
        Id::CloudPermissionDenied.as_str(),
        summary,
    );
    let finding = finding
        .fix("Allow these actions, or lift the policy that denies them.")
        .subject(&account.arn);
    Ok(vec![denied.iter().take(3).fold(finding, |finding, it| {
        finding.evidence(
            "IAM's simulation",
            None,
            printable(&format!("{}: {}", it.get("EvalActionName"), it.get("EvalDecision"))),
        )
    })])
}

/// A session's ARN names its role without the role's path, so IAM is asked for that.
async fn principal(account: &Account) -> Result<String, Error> {
    let Some(role) =
        account.arn.split_once(":assumed-role/").and_then(|(_, rest)| rest.split('/').next())
    else {
        return Ok(account.arn.clone());
    };
    let pages =
        account.client.query(Service::Iam, "GetRole", &Form::of(&[("RoleName", role)])).await?;
    Ok(pages.first().map(|page| page.get("GetRoleResult/Role/Arn")).unwrap_or_default().to_owned())
}
