//! Which platform the file names, and whether the release has it.

use std::ops::RangeInclusive;

use crate::cursor::{Cursor, Place};
use crate::report::Report;
use crate::rules::platform::refuse_several;

const EVERY: RangeInclusive<u32> = 0..=u32::MAX;

/// Each platform with the minors that install on it. Of several, upstream takes the first.
const PLATFORMS: [(&str, RangeInclusive<u32>); 14] = [
    ("alibabacloud", 10..=15),
    ("aws", EVERY),
    ("azure", EVERY),
    ("baremetal", EVERY),
    ("gcp", EVERY),
    ("ibmcloud", 9..=u32::MAX),
    ("libvirt", 0..=15),
    ("none", EVERY),
    ("external", 14..=u32::MAX),
    ("openstack", EVERY),
    ("vsphere", EVERY),
    ("ovirt", 0..=13),
    ("powervs", 10..=u32::MAX),
    ("nutanix", 11..=u32::MAX),
];

pub(super) fn read(at: &Cursor<'_>, minor: u32, report: &mut Report) -> Option<&'static str> {
    refuse_slipway_fields(at, report);
    let mut named: Vec<_> =
        PLATFORMS.iter().filter(|(name, _)| at.get(name).is_written()).collect();
    // To upstream a key with no value is no platform, so it does not compete with a real one.
    if named.iter().any(|(name, _)| at.get(name).has_value()) {
        named.retain(|(name, _)| at.get(name).has_value());
    }
    let Some((name, minors)) = named.first() else {
        if !at.is_reported() && at.entries().is_empty() {
            let fix = "Name one, such as `platform: {none: {}}` for machines that you provide.";
            report.fail(at, "the file names no platform", fix);
        }
        return None;
    };
    let key = at.get(name);
    let on_key = Place { path: at.path.clone(), line: key.line };
    if named.len() > 1 {
        let names: Vec<_> = named.iter().map(|(name, _)| *name).collect();
        refuse_several(at, &names, report);
    } else if !key.has_value() {
        report.unportable(
            &on_key,
            &format!("`{name}:` with no value"),
            format!("Write `{name}: {{}}`."),
        );
    }
    if !minors.contains(&minor) {
        let bound = match minor < *minors.start() {
            true => format!("4.{} or later", minors.start()),
            false => format!("4.{} or earlier", minors.end()),
        };
        let summary = format!("OpenShift 4.{minor} does not install on {name}");
        report.fail(&on_key, summary, format!("Use another platform, or release {bound}."));
    }
    Some(name)
}

/// With no platform to judge them by, says which settings will narrow the choice of one.
pub(super) fn warn_of_dependents(root: &Cursor<'_>, report: &mut Report) {
    let holding =
        |at: &Cursor<'_>, values: &[&str]| at.text().is_some_and(|text| values.contains(&text));
    let mut dependents =
        vec![root.get("credentialsMode"), root.get("networking").get("clusterNetworkMTU")];
    dependents.extend(Some(root.get("publish")).filter(|at| holding(at, &["Internal", "Mixed"])));
    let pools = root.get("compute").items();
    dependents
        .extend(pools.iter().map(|pool| pool.get("name")).filter(|at| holding(at, &["edge"])));
    for at in dependents.iter().filter(|at| at.text().is_some()) {
        let summary = format!("{at} is set to what only some clouds have, and the file names none");
        report.warn(at, summary, "Name the platform, then check the file again.");
    }
}

fn refuse_slipway_fields(at: &Cursor<'_>, report: &mut Report) {
    let none = at.get("none");
    for field in [at.get("local"), none.get("hosts"), none.get("cloudProvider")] {
        if field.is_written() {
            let summary = format!("{field} needs a Kubernetes release, and this one is OpenShift");
            report.fail(&field, summary, "Use `--release kubernetes`, or remove the field.");
        }
    }
}
