//! A `machineNetwork` that nobody chose. Clouds create the default network; elsewhere the machines
//! are in whatever network exists, and components drop every address outside the configured one.

use std::net::IpAddr;

use slipway_finding::Finding;

use super::Cluster;
use super::networking::DEFAULT_MACHINES;
use crate::cursor::Cursor;
use crate::report::Report;
use crate::rules::cidr::Range;

pub(super) fn warn_if_left_at_default(
    root: &Cursor<'_>,
    machines: &[Range],
    cluster: Cluster,
    report: &mut Report,
) {
    let (Some(name @ ("baremetal" | "none" | "vsphere")), [range]) = (cluster.platform, machines)
    else {
        return;
    };
    if range.net != DEFAULT_MACHINES.into() {
        return;
    }
    // The API's virtual address is the file's only sign of where the machines are.
    let platform = root.get("platform").get(name);
    let candidates = platform.get("apiVIPs").items().into_iter().chain([platform.get("apiVIP")]);
    let vip = candidates
        .filter_map(|at| Some((at.text()?.parse::<IpAddr>().ok()?, at)))
        .find(|(address, _)| address.is_ipv4());
    let at = root.get("networking").get("machineNetwork");
    let (consequence, places) = match &vip {
        // Bare metal refuses such an address outright.
        Some((address, _)) if range.net.contains(address) || name == "baremetal" => return,
        Some((_, vip)) => (format!("{vip} is outside it, so machines"), vec![&*at, vip]),
        None if range.is_default => ("machines outside it".to_owned(), vec![&*at]),
        None => return,
    };
    let summary = format!(
        "{at} is left at its default, {DEFAULT_MACHINES}; {consequence} may find no address to use"
    );
    let finding = Finding::warn("node.no-usable-ip", summary)
        .fix("Name the machines' own subnet, as in `machineNetwork: [{cidr: 192.0.2.0/24}]`.");
    report.add(finding, &places);
}
