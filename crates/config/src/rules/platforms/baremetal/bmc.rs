//! Management controllers, and what each kind can do.

use std::collections::HashSet;

use crate::cursor::Cursor;
use crate::rules::platforms::Verdicts;
use crate::suggest::nearest;

pub(super) struct Driver {
    pub(super) scheme: &'static str,
    pub(super) secure_boot: bool,
}

const DRIVERS: &[Driver] = &[
    Driver { scheme: "ibmc", secure_boot: false },
    Driver { scheme: "idrac", secure_boot: false },
    Driver { scheme: "idrac-redfish", secure_boot: true },
    Driver { scheme: "idrac-virtualmedia", secure_boot: true },
    Driver { scheme: "ilo4", secure_boot: true },
    Driver { scheme: "ilo4-virtualmedia", secure_boot: true },
    Driver { scheme: "ilo5", secure_boot: true },
    Driver { scheme: "ilo5-redfish", secure_boot: true },
    Driver { scheme: "ilo5-virtualmedia", secure_boot: true },
    Driver { scheme: "ipmi", secure_boot: false },
    Driver { scheme: "irmc", secure_boot: true },
    Driver { scheme: "libvirt", secure_boot: false },
    Driver { scheme: "redfish", secure_boot: true },
    Driver { scheme: "redfish-uefihttp", secure_boot: true },
    Driver { scheme: "redfish-virtualmedia", secure_boot: true },
];

impl Driver {
    pub(super) fn of_address(address: &str) -> Option<&'static Self> {
        DRIVERS.iter().find(|driver| driver.scheme.eq_ignore_ascii_case(scheme(address)))
    }

    fn needs_pxe(&self) -> bool {
        !self.scheme.ends_with("-virtualmedia") && !self.scheme.ends_with("-uefihttp")
    }
}

/// Without its `+http` or `+https`. A bare host means IPMI.
fn scheme(address: &str) -> &str {
    let scheme = address.split_once("://").map_or("ipmi", |(scheme, _)| scheme);
    scheme.strip_suffix("+https").or(scheme.strip_suffix("+http")).unwrap_or(scheme)
}

pub(super) fn check_all(hosts: &Cursor<'_>, has_no_pxe: bool, out: &mut Verdicts<'_>) {
    let mut seen = HashSet::new();
    for bmc in hosts.items().iter().map(|host| host.get("bmc")) {
        let fix = "The installer needs each BMC's address and login to power the host on.";
        out.require(&bmc, fix);
        for name in ["address", "username", "password"].iter().filter(|_| bmc.is_given()) {
            out.require(&bmc.get(name), fix);
        }
        let at = bmc.get("address");
        let Some(address) = at.text() else { continue };
        if !seen.insert(address) {
            out.reject(&at, "an earlier host also has", "Give each host its own BMC's address.");
        }
        match Driver::of_address(address) {
            None => {
                let schemes = DRIVERS.iter().map(|driver| driver.scheme);
                let example = nearest(scheme(address), schemes).unwrap_or("redfish-virtualmedia");
                let fix = format!("Start it with a driver's name, such as {example}://.");
                out.reject(&at, "names no known driver", fix);
            }
            Some(driver) if has_no_pxe && driver.needs_pxe() => {
                let problem = "boots over PXE, but provisioningNetwork is Disabled";
                let fix = "Use a virtual-media driver, such as redfish-virtualmedia://.";
                out.under(&bmc).reject(&at, problem, fix);
            }
            Some(_) => {}
        }
    }
}
