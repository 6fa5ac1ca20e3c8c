//! The provisioning network, and the bootstrap machine that serves it first.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net};
use url::Url;

use super::mac;
use crate::cursor::Cursor;
use crate::rules::cidr::overlap;
use crate::rules::platforms::{Cluster, Verdicts};
use crate::schema::platforms::values;

const DEFAULT_RANGE: IpNet = IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(172, 22, 0, 0), 24));
/// The default DHCP range starts this far into the network.
const FIRST_LEASE: u8 = 10;

pub(super) struct Network<'a> {
    /// `None`, like the range, after a mistake.
    mode: Option<&'a str>,
    range: Option<IpNet>,
    /// Where the provisioning services listen, if the file says.
    services: Vec<(Cursor<'a>, IpAddr)>,
}

impl<'a> Network<'a> {
    /// Reports what upstream refuses as soon as it reads the file.
    pub(super) fn read(platform: &Cursor<'a>, out: &mut Verdicts<'_>) -> Self {
        let mode = platform.get("provisioningNetwork");
        let mode = match platform.get("provisioningDHCPExternal").boolean() {
            _ if mode.is_given() => out.one_of(&mode, values::PROVISIONING_NETWORKS),
            Some(true) => Some("Unmanaged"),
            _ => Some("Managed"),
        };
        let range = platform.get("provisioningNetworkCIDR");
        let range = if range.is_given() { out.cidr(&range) } else { Some(DEFAULT_RANGE) };

        let (current, old) =
            (platform.get("clusterProvisioningIP"), platform.get("provisioningHostIP"));
        if current.text().zip(old.text()).is_some_and(|(current, old)| current != old) {
            out.reject(&old, &format!("differs from {current}"), format!("Remove {old}."));
        }
        let in_cluster = if current.is_given() { current.clone() } else { old };
        let in_bootstrap = platform.get("bootstrapProvisioningIP");
        let services = [
            out.under(&current).address(&in_cluster).map(|address| (in_cluster, address)),
            out.address(&in_bootstrap).map(|address| (in_bootstrap, address)),
        ];
        Self { mode, range, services: services.into_iter().flatten().collect() }
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.mode == Some("Disabled")
    }

    pub(super) fn check(&self, at: &Cursor<'_>, cluster: &Cluster<'_>, out: &mut Verdicts<'_>) {
        check_bootstrap(at, out);
        if self.is_disabled() {
            for (at, _) in
                self.services.iter().filter(|(_, ip)| cluster.is_off_machine_networks(*ip))
            {
                let problem = format!("is outside {}", cluster.describe_machine_networks());
                let fix = "With no provisioning network, use a free address among the nodes.";
                out.reject(at, &problem, fix);
            }
        } else if let Some(range) = self.mode.and(self.range) {
            self.check_range(&at.get("provisioningNetworkCIDR"), range, cluster, out);
            self.check_services(&at.get("provisioningDHCPRange"), range, out);
        }
    }

    fn check_range(
        &self,
        at: &Cursor<'_>,
        range: IpNet,
        cluster: &Cluster<'_>,
        out: &mut Verdicts<'_>,
    ) {
        if range != range.trunc() {
            let fix = format!("Write the range's start: {}.", range.trunc());
            out.reject(at, "has host bits set", fix);
        }
        if self.mode == Some("Managed") && range.addr().is_ipv6() && range.prefix_len() < 64 {
            out.reject(at, "is too large for DHCPv6", "Use a prefix length of 64 or more.");
        }
        if cluster.context.machine_networks.iter().any(|other| overlap(*other, range)) {
            let summary =
                format!("{at} ({range}) overlaps {}", cluster.describe_machine_networks());
            out.say(at, summary, "Give it a range of its own, or `provisioningNetwork: Disabled`.");
        }
    }

    fn check_services(&self, leases_at: &Cursor<'_>, range: IpNet, out: &mut Verdicts<'_>) {
        let leases = if leases_at.is_given() {
            read_leases(leases_at, range, out)
        } else {
            default_leases(range).filter(|_| self.mode == Some("Managed"))
        };
        for (at, address) in &self.services {
            if !range.contains(address) {
                let problem = format!("is outside the provisioning network {range}");
                out.reject(at, &problem, "Use an address in it, or set provisioningNetworkCIDR.");
            } else if let Some(leases) = leases.as_ref().filter(|it| it.contains(address)) {
                let problem = format!("DHCP also leases: {} to {}", leases.start(), leases.end());
                out.reject(at, &problem, "Use another address, or narrow provisioningDHCPRange.");
            }
        }
    }
}

fn default_leases(range: IpNet) -> Option<RangeInclusive<IpAddr>> {
    let first = match range.network() {
        IpAddr::V4(start) => IpAddr::V4(start.to_bits().checked_add(FIRST_LEASE.into())?.into()),
        IpAddr::V6(start) => IpAddr::V6(start.to_bits().checked_add(FIRST_LEASE.into())?.into()),
    };
    Some(first..=range.broadcast())
}

fn read_leases(
    at: &Cursor<'_>,
    range: IpNet,
    out: &mut Verdicts<'_>,
) -> Option<RangeInclusive<IpAddr>> {
    let ends = at.text()?.split_once(',');
    let leases = (ends.and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?)))
        .filter(|it: &RangeInclusive<IpAddr>| {
            !it.is_empty() && range.contains(it.start()) && range.contains(it.end())
        });
    if leases.is_none() {
        let fix = "Write the first and last address, with a comma and no space between them.";
        out.reject(at, &format!("is not a span of addresses in {range}"), fix);
    }
    leases
}

fn check_bootstrap(platform: &Cursor<'_>, out: &mut Verdicts<'_>) {
    let second = platform.get("provisioningMACAddress");
    let macs = (mac::read(&platform.get("externalMACAddress"), out), mac::read(&second, out));
    if macs.0.is_some() && macs.0 == macs.1 {
        out.reject(&second, "is also externalMACAddress", "Change one, or remove both.");
    }
    for name in ["IP", "Gateway", "DNS"] {
        out.address(&platform.get(&format!("bootstrapExternalStatic{name}")));
    }
    let libvirt = platform.get("libvirtURI");
    if libvirt.text().is_some_and(|uri| !uri.contains(":/")) {
        out.reject(&libvirt, "is not a URI", "Write one such as qemu:///system.");
    }
    for image in ["bootstrapOSImage", "clusterOSImage"].map(|name| platform.get(name)) {
        if image.text().is_some_and(|url| !is_image_url(url)) {
            let fix = "Write an HTTP or HTTPS URL that ends in ?sha256= and the 64-digit checksum.";
            out.reject(&image, "is not a URL with a checksum", fix);
        }
    }
}

fn is_image_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.query_pairs().any(|(name, value)| name == "sha256" && value.len() == 64)
    })
}
