//! `networking`.

use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net};

use super::cidr::{self, Range, entries, net};
use super::{current_or_old, number_in};
use crate::cursor::{Cursor, Place};
use crate::report::Report;
use crate::suggest::nearest;
use crate::{ClusterNetwork, NetworkType, Networking};

pub(super) const DEFAULT_PODS: Ipv4Net = net([10, 128, 0, 0], 14);
pub(super) const DEFAULT_SERVICES: Ipv4Net = net([172, 30, 0, 0], 16);
pub(super) const DEFAULT_HOST_PREFIX: u8 = 23;
const MAX_HOST_PREFIX: u8 = 28;
/// API servers with the bitmap allocator refuse more than 20 host bits, and DNS takes address 10.
const SERVICE_PREFIXES: RangeInclusive<u8> = 12..=28;
const SERVICE_PREFIXES_V6: RangeInclusive<u8> = 108..=124;
const HOST_PREFIX_V6: u8 = 64;
/// A node's end of the tunnel is named by the 32 bits before its host prefix.
const POD_PREFIXES_V6: RangeInclusive<u8> = 32..=64;
const MTUS: RangeInclusive<u32> = 576..=9000;
const MAX_RANGES: usize = 32;
const OPENSHIFT_PLUGINS: [&str; 2] = ["OVNKubernetes", "OpenShiftSDN"];

/// The section, with what the rules that span sections need to know about it.
pub(super) struct Networks {
    pub(super) networking: Networking,
    /// Each range and its host prefix. `None` if any entry is wrong.
    pub(super) pods: Option<Vec<(Range, u8)>>,
    /// `None` if any entry is wrong.
    pub(super) machines: Option<Vec<Range>>,
    /// Where the file asks for a network plugin of OpenShift's.
    pub(super) openshift_plugin: Option<(Place, &'static str)>,
}

pub(super) fn read(at: &Cursor<'_>, report: &mut Report) -> Networks {
    let mut field = |current, old| current_or_old(at.get(current), at.get(old), report);
    let type_at = field("networkType", "type");
    let machines_at = field("machineNetwork", "machineCIDR");
    let pods_at = field("clusterNetwork", "clusterNetworks");
    let services_at = field("serviceNetwork", "serviceCIDR");

    let (network_type, plugin) = network_type(&type_at, report);
    let machines = machine_ranges(&machines_at, report);
    let pods = pod_ranges(&pods_at, report);
    let services = service_ranges(&services_at, report);
    let pod_ranges = pods.iter().flatten().map(|(range, _)| range);
    let mut ranges: Vec<_> = machines.iter().flatten().chain(pod_ranges).chain(&services).collect();
    // Defaults go first, so that the blame falls on a range that the user wrote.
    ranges.sort_by_key(|range| !range.is_default);
    cidr::check_apart(&ranges, report);

    let pods: Option<Vec<_>> = pods
        .into_iter()
        .map(|pod| pod.and_then(|(range, prefix)| Some((range, prefix?))))
        .collect();
    pods.iter().for_each(|pods| check_families(pods, &services, report));
    let machines: Option<Vec<_>> = machines.into_iter().collect();
    let cluster_network = |(range, host_prefix): &(Range, u8)| ClusterNetwork {
        cidr: range.net,
        host_prefix: *host_prefix,
    };
    let networking = Networking {
        network_type,
        machine_networks: machines.iter().flatten().map(|range| range.net).collect(),
        cluster_networks: pods.iter().flatten().map(cluster_network).collect(),
        service_networks: services.iter().map(|range| range.net).collect(),
        mtu: mtu(&at.get("clusterNetworkMTU"), report),
    };
    let openshift_plugin = plugin.map(|plugin| (Place::clone(&type_at), plugin));
    Networks { networking, pods, machines, openshift_plugin }
}

fn network_type(at: &Cursor<'_>, report: &mut Report) -> (NetworkType, Option<&'static str>) {
    let Some(written) = at.text() else { return (NetworkType::BuiltIn, None) };
    if written.eq_ignore_ascii_case("None") {
        return (NetworkType::None, None);
    }
    let plugin = OPENSHIFT_PLUGINS.into_iter().find(|name| name.eq_ignore_ascii_case(written));
    if plugin.is_none() {
        let choices = "Leave it out for the built-in network, or use None and add your own plugin.";
        let fix = match nearest(written, OPENSHIFT_PLUGINS.into_iter().chain(["None"])) {
            Some(name) => format!("Did you mean {name}? {choices}"),
            None => choices.to_owned(),
        };
        report.reject(at, "is not a network that slipway installs", fix);
    }
    (NetworkType::BuiltIn, plugin)
}

fn machine_ranges(at: &Cursor<'_>, report: &mut Report) -> Vec<Option<Range>> {
    if at.text().is_some() {
        return vec![Range::read(at, report)];
    }
    entries(at, MAX_RANGES, report)
        .iter()
        .map(|entry| Range::read(&entry.get("cidr"), report))
        .collect()
}

fn pod_ranges(at: &Cursor<'_>, report: &mut Report) -> Vec<Option<(Range, Option<u8>)>> {
    if !at.is_given() {
        return vec![Some((Range::default_for(at, DEFAULT_PODS), Some(DEFAULT_HOST_PREFIX)))];
    }
    let entries = entries(at, MAX_RANGES, report);
    let mut first_prefix = None;
    let read_entry = |entry: &Cursor<'_>| {
        let range = Range::read(&entry.get("cidr"), report)?;
        let IpNet::V4(net) = range.net else {
            let prefix = host_prefix_v6(entry, &range, report);
            return Some((range, prefix));
        };
        let prefix = host_prefix(entry, net, report);
        first_prefix = first_prefix.or(prefix);
        if let Some(first) = first_prefix.filter(|first| prefix.is_some_and(|p| p != *first)) {
            let problem = format!("differs from an earlier entry's {first}");
            report.reject(&entry.get("hostPrefix"), &problem, "Use one hostPrefix throughout.");
        }
        Some((range, prefix))
    };
    entries.iter().map(read_entry).collect()
}

fn host_prefix(entry: &Cursor<'_>, net: Ipv4Net, report: &mut Report) -> Option<u8> {
    let widest = net.prefix_len();
    if widest > MAX_HOST_PREFIX {
        let problem = format!("is smaller than the /{MAX_HOST_PREFIX} that one node needs");
        report.reject(&entry.get("cidr"), &problem, format!("Use one such as {DEFAULT_PODS}."));
        return None;
    }
    let (current, old) = (entry.get("hostPrefix"), entry.get("hostSubnetLength"));
    let is_old = old.is_given() && !current.is_given();
    let at = current_or_old(current, old, report);
    if is_old {
        return number_in(&at, 32 - MAX_HOST_PREFIX..=32 - widest, report).map(|bits| 32 - bits);
    }
    let prefix = if at.is_given() { at.integer()? } else { DEFAULT_HOST_PREFIX.into() };
    let problem = match u8::try_from(prefix) {
        Ok(prefix) if (widest..=MAX_HOST_PREFIX).contains(&prefix) => return Some(prefix),
        _ if prefix < widest.into() => format!("gives each node more than all of {net}"),
        _ => format!("gives each node less than the /{MAX_HOST_PREFIX} that it needs"),
    };
    let origin = if at.is_given() { "" } else { " by default" };
    let fix = format!("Use a hostPrefix from {widest} to {MAX_HOST_PREFIX}.");
    report.fail(&at, format!("{at} is {prefix}{origin}, which {problem}"), fix);
    None
}

fn host_prefix_v6(entry: &Cursor<'_>, range: &Range, report: &mut Report) -> Option<u8> {
    let at = entry.get("hostPrefix");
    if !POD_PREFIXES_V6.contains(&range.net.prefix_len()) {
        report.reject(&entry.get("cidr"), "is not from /32 to /64", "Use one such as fd01::/48.");
    } else if at.integer().is_some_and(|it| it != i64::from(HOST_PREFIX_V6)) {
        report.reject(&at, "is not what an IPv6 network takes", "Write 64, or leave it out.");
    } else {
        return Some(HOST_PREFIX_V6);
    }
    None
}

/// One for each family. The first is the cluster's main family.
fn service_ranges(at: &Cursor<'_>, report: &mut Report) -> Vec<Range> {
    if !at.is_given() {
        return vec![Range::default_for(at, DEFAULT_SERVICES)];
    }
    let entries =
        if at.text().is_some() { vec![at.clone()] } else { entries(at, MAX_RANGES, report) };
    let mut ranges: Vec<Range> = Vec::new();
    for at in &entries {
        let Some(range) = Range::read(at, report) else { continue };
        if ranges.iter().any(|it| it.is_v6() == range.is_v6()) {
            let summary = format!("{} is a second service network", range.describe());
            report.fail(
                &range.at,
                summary,
                "Keep one: the API server takes one range of each family.",
            );
            continue;
        }
        let (prefixes, example) = if range.is_v6() {
            (SERVICE_PREFIXES_V6, "fd02::/112".to_owned())
        } else {
            (SERVICE_PREFIXES, DEFAULT_SERVICES.to_string())
        };
        if !prefixes.contains(&range.net.prefix_len()) {
            let (widest, narrowest) = prefixes.into_inner();
            let problem = if range.net.prefix_len() < widest {
                "is too large for the API server"
            } else {
                "is too small to hold cluster DNS at its tenth address"
            };
            let fix = format!("Use a range from /{widest} to /{narrowest}, such as {example}.");
            report.fail(&range.at, format!("{} {problem}", range.describe()), fix);
        }
        ranges.push(range);
    }
    ranges
}

fn check_families(pods: &[(Range, u8)], services: &[Range], report: &mut Report) {
    let (Some((first_pods, _)), Some(first)) = (pods.first(), services.first()) else { return };
    let is_dual = pods.iter().any(|(it, _)| it.is_v6() != first_pods.is_v6());
    if first_pods.is_v6() != first.is_v6() || is_dual != (services.len() > 1) {
        let blamed = if first.is_default { first_pods } else { first };
        let fix = "Give clusterNetwork and serviceNetwork the same families, and start both with the same one.";
        report.fail(
            &blamed.at,
            "the pod and the service networks differ in their use of IPv4 and IPv6",
            fix,
        );
    }
}

fn mtu(at: &Cursor<'_>, report: &mut Report) -> Option<u32> {
    // Upstream reads 0 as not set.
    if at.integer() == Some(0) { None } else { number_in(at, MTUS, report) }
}
