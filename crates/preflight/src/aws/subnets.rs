//! The subnets that the user brings.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use slipway_aws::{Form, is_public_subnet};
use slipway_config::aws::Aws;
use slipway_config::{Intent, Setting};
use slipway_finding::{Finding, counted, listed, printable};
use slipway_net::xml::Element;

use super::{Account, MISSING, Outcome};
use crate::Install;

const LAYOUT: &str = "cloud.subnet-layout-invalid";
/// A load balancer asks for this many free addresses in each of its subnets.
const BALANCER_ADDRESSES: u32 = 8;

struct Subnet<'a> {
    given: &'a Setting,
    facts: &'a Element,
    is_public: bool,
}

impl Subnet<'_> {
    fn zone(&self) -> &str {
        self.facts.get("availabilityZone")
    }

    fn fault(&self, id: &str, problem: &str, fix: &str) -> Finding {
        let (name, range, zone) = (&self.given.value, self.facts.get("cidrBlock"), self.zone());
        let kind = if self.is_public { "public" } else { "private" };
        let finding = Finding::fail(id, printable(&format!("{name} {problem}")))
            .fix(fix)
            .field(&self.given.field);
        finding.subject(name).evidence(
            "EC2",
            None,
            printable(&format!("{name}: {kind}, {range} in {zone}")),
        )
    }
}

pub(super) async fn check(install: Install<'_>, aws: &Aws, account: &Account) -> Outcome {
    let ids: Vec<_> = aws.subnets.iter().map(|subnet| subnet.value.as_str()).collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let found = account
        .client
        .describe("DescribeSubnets", &Form::filters(&[("subnet-id", &ids)]), "subnetSet/item")
        .await?;
    let facts_of = |given: &Setting| found.iter().find(|it| it.get("subnetId") == given.value);
    let missing = |Setting { field, value }: &Setting| {
        let finding = Finding::fail(
            MISSING,
            printable(&format!("there is no subnet {value} in {}", aws.region)),
        );
        finding
            .fix("Check the id, the region and the account.")
            .field(field)
            .subject(printable(value))
    };
    let mut findings: Vec<_> =
        aws.subnets.iter().filter(|it| facts_of(it).is_none()).map(missing).collect();
    let vpcs =
        Vec::from_iter(found.iter().map(|subnet| subnet.get("vpcId")).collect::<BTreeSet<_>>());
    if vpcs.len() > 1 {
        let finding = Finding::fail(
            LAYOUT,
            printable(&format!("the subnets are in several VPCs: {}", listed(&vpcs))),
        );
        findings.push(finding.fix("Give subnets of one VPC.").field(&aws.subnets[0].field));
    }
    // The layout of what is left would only mislead.
    if !findings.is_empty() {
        return Ok(findings);
    }
    let (tables, zones) =
        tokio::try_join!(account.client.route_tables(&vpcs), account.client.zones())?;
    let described = aws.subnets.iter().filter_map(|given| {
        Some(Subnet {
            given,
            facts: facts_of(given)?,
            is_public: is_public_subnet(&given.value, &tables),
        })
    });
    let mut subnets: Vec<_> = described.collect();
    findings.extend(subnets.iter().filter_map(|subnet| outside(subnet, install.intent)));
    // Those in Local Zones and Wavelength Zones serve the edge pool alone.
    subnets.retain(|subnet| zones.iter().any(|zone| zone == subnet.zone()));
    findings.extend(layout(&subnets, aws, install.intent));
    findings.extend(subnets.iter().filter(|_| !install.has_begun).filter_map(exhausted));
    if findings.is_empty() {
        findings.push(Finding::pass(
            "cloud.subnets-fit",
            format!("the cluster fits into the config's {}", counted(ids.len(), "subnet")),
        ));
    }
    Ok(findings)
}

fn outside(subnet: &Subnet<'_>, intent: &Intent) -> Option<Finding> {
    let range: IpNet = subnet.facts.get("cidrBlock").parse().ok()?;
    let networks = &intent.machine_networks;
    (!networks.is_empty() && !networks.iter().any(|network| network.contains(&range.network())))
        .then(|| {
            let problem = format!(
                "is {range}, outside the machine network {}",
                listed(networks.iter().map(ToString::to_string))
            );
            subnet.fault(LAYOUT, &problem, "Set networking.machineNetwork to the VPC's range.")
        })
}

fn layout(subnets: &[Subnet<'_>], aws: &Aws, intent: &Intent) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), BTreeMap::new());
    for subnet in subnets {
        if let Some(other) = seen
            .insert((subnet.is_public, subnet.zone()), &subnet.given.value)
            .filter(|_| !aws.subnets_have_roles)
        {
            findings.push(subnet.fault(
                LAYOUT,
                &format!("is of the same kind and zone as {other}"),
                "Give one private and one public subnet for each zone.",
            ));
        }
    }
    let nodes_are_public =
        std::env::var_os("OPENSHIFT_INSTALL_AWS_PUBLIC_ONLY").is_some_and(|it| !it.is_empty());
    let mut for_nodes =
        subnets.iter().filter(|subnet| subnet.is_public == nodes_are_public).peekable();
    if let (None, Some(first)) = (for_nodes.peek(), subnets.first()) {
        let (kind, route) =
            if nodes_are_public { ("public", "with") } else { ("private", "without") };
        let problem = format!("and the other subnets include no {kind} subnet for the nodes");
        let fix = format!(
            "Add a {kind} subnet, one {route} a route to an internet gateway, for each zone."
        );
        findings.push(first.fault(LAYOUT, &problem, &fix));
        return findings;
    }
    for subnet in
        for_nodes.filter(|subnet| intent.is_public && !seen.contains_key(&(true, subnet.zone())))
    {
        let problem = format!("has no public subnet beside it in {}", subnet.zone());
        findings.push(subnet.fault(
            LAYOUT,
            &problem,
            "Add one for the load balancers, or set `publish: Internal`.",
        ));
    }
    let pools = intent.pools.iter().zip(&aws.pools).filter(|(pool, _)| pool.name != "edge");
    let zones: BTreeMap<_, _> =
        pools.flat_map(|(_, pool)| &pool.zones).map(|zone| (&zone.field, &zone.value)).collect();
    for (field, zone) in
        zones.into_iter().filter(|(_, zone)| !seen.contains_key(&(nodes_are_public, zone.as_str())))
    {
        let finding =
            Finding::fail(LAYOUT, printable(&format!("no subnet for nodes is given in {zone}")));
        findings.push(finding.fix("Add one, or take the zone out of the pool.").field(field));
    }
    findings
}

fn exhausted(subnet: &Subnet<'_>) -> Option<Finding> {
    let free: u32 = subnet
        .facts
        .get("availableIpAddressCount")
        .parse()
        .ok()
        .filter(|free| *free < BALANCER_ADDRESSES)?;
    let problem =
        format!("has {free} free addresses, and a load balancer alone needs {BALANCER_ADDRESSES}");
    Some(subnet.fault("cloud.subnet-exhausted", &problem, "Free some, or use a larger subnet."))
}
