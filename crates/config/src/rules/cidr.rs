//! Address ranges: reading one, and keeping them apart.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use slipway_finding::Finding;

use crate::cursor::{Cursor, Place};
use crate::report::Report;

pub(super) const OVERLAP: &str = "net.cidr-overlap";
const RESERVED: [(&str, &str); 7] = [
    ("0.0.0.0/8", "unspecified"),
    ("127.0.0.0/8", "loopback"),
    ("169.254.0.0/16", "link-local"),
    ("224.0.0.0/3", "multicast and reserved"),
    ("::/8", "loopback and reserved"),
    ("fe80::/10", "link-local"),
    ("ff00::/8", "multicast"),
];

pub(super) const fn net(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

/// Refuses leading zeros in an address, which some tools read as octal and `IpNet` lets through.
pub(crate) fn parse(text: &str) -> Option<IpNet> {
    let (address, prefix) = text.split_once('/').filter(|(_, prefix)| !prefix.starts_with('+'))?;
    IpNet::new(address.parse().ok()?, prefix.parse().ok()?).ok()
}

#[derive(Clone)]
pub(super) struct Range {
    pub(super) net: IpNet,
    /// Under OpenShift this is upstream's path, which is the current one even for an old spelling.
    pub(super) at: Place,
    pub(super) is_default: bool,
}

impl Range {
    pub(super) fn default_for(at: &Place, net: Ipv4Net) -> Self {
        Self { net: net.into(), at: at.clone(), is_default: true }
    }

    pub(super) fn read(at: &Cursor<'_>, report: &mut Report) -> Option<Self> {
        report.require(at, "Give a range, such as `cidr: 10.0.0.0/16`.");
        let Some(written) = parse(at.text()?) else {
            let fix = "Write an address and a prefix length, such as 10.0.0.0/16.";
            report.reject(at, "is not a CIDR range", fix);
            return None;
        };
        let net = written.trunc();
        if net != written {
            report.reject(at, "has host bits set", format!("Write the range's start: {net}."));
        }
        if let Some((reserved, purpose)) =
            RESERVED.iter().find(|(other, _)| parse(other).is_some_and(|it| overlap(net, it)))
        {
            let problem = format!("overlaps the {purpose} addresses {reserved}");
            report.reject(at, &problem, "Use a private range, such as a part of 10.0.0.0/8.");
            return None;
        }
        Some(Self { net, at: Place::clone(at), is_default: false })
    }

    pub(super) fn is_v6(&self) -> bool {
        self.net.addr().is_ipv6()
    }

    pub(super) fn overlaps(&self, other: IpNet) -> bool {
        overlap(self.net, other)
    }

    pub(super) fn describe(&self) -> String {
        let origin = if self.is_default { "by default " } else { "" };
        format!("{} ({origin}{})", self.at, self.net)
    }
}

/// Blames the later range of each pair that overlaps.
pub(super) fn check_apart(ranges: &[&Range], report: &mut Report) {
    for (index, range) in ranges.iter().enumerate() {
        if let Some(other) = ranges[..index].iter().find(|other| range.overlaps(other.net)) {
            let summary = format!("{} overlaps {}", range.describe(), other.describe());
            let finding = Finding::fail(OVERLAP, summary)
                .fix("Change one of them, so that no address is in both.");
            let places = [&range.at, &other.at];
            report.add(finding, &places[..if other.is_default { 1 } else { 2 }]);
        }
    }
}

/// Returns the list's entries up to the limit, and reports a longer list.
pub(super) fn entries<'a>(at: &Cursor<'a>, limit: usize, report: &mut Report) -> Vec<Cursor<'a>> {
    let mut entries = at.items();
    if entries.len() > limit {
        let summary = format!("{at} has {} entries", entries.len());
        report.fail(at, summary, format!("Use at most {limit}."));
        entries.truncate(limit);
    }
    entries
}

pub(super) fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}
