//! vSphere: each vCenter's certificate and login, its objects, and the privileges on them.
//!
//! ESXi hosts' certificates are not checked, though the boot image goes straight to such a host.

mod objects;
mod privileges;

use futures_util::future::join_all;
use slipway_config::Vips;
use slipway_config::vsphere::{VCenter, VSphere};
use slipway_finding::{Finding, Id, Status, printable};
use slipway_net::{Obstacle, Route};
use slipway_vsphere::{Error, Session};

use crate::Install;

const UNTRUSTED: &str = "vsphere.untrusted-certificate";
const TRUST: &str = "Add vCenter's CAs, from https://VCENTER/certs/download.zip, to this machine's \
                     trust store or to SSL_CERT_FILE.";

pub(crate) async fn check(install: Install<'_>, vsphere: &VSphere, vips: &Vips) -> Vec<Finding> {
    // Without virtual addresses, OpenShift's user makes the machines.
    let makes_machines = !vips.api.is_empty() || !install.is_openshift();
    join_all(vsphere.vcenters.iter().map(|it| check_one(install, it, makes_machines)))
        .await
        .concat()
}

async fn check_one(install: Install<'_>, vcenter: &VCenter, makes_machines: bool) -> Vec<Finding> {
    let VCenter { server, port, user, password, topologies } = vcenter;
    let open = async |route: &Route| {
        Session::open(&server.value, *port, &user.value, password, route).await
    };
    let (mut route, mut findings) = (Route::of_this_machine(), Vec::new());
    let mut opened = open(&route).await;
    if matches!(&opened, Err(Error::Unreached(it)) if it.obstacle == Obstacle::Untrusted)
        && install.intent.trust_bundle.is_some()
    {
        route.trust.bundle.clone_from(&install.intent.trust_bundle);
        opened = open(&route).await;
        if opened.is_ok() && makes_machines && install.is_openshift() {
            let summary = format!(
                "the certificate of {} is trusted only through additionalTrustBundle, which openshift-install does not use for vCenter",
                server.value
            );
            findings.push(Finding::warn(UNTRUSTED, summary).fix(TRUST).field(&server.field));
        }
    }
    let session = match opened {
        Ok(session) => session,
        Err(error) => return vec![refusal(vcenter, &error, makes_machines).subject(&server.value)],
    };
    let look = async {
        let mut held = vec![objects::Held {
            place: privileges::Place::Root,
            object: session.root()?,
            setting: server,
        }];
        for topology in topologies {
            let (found, missing) = objects::find(&session, topology, makes_machines).await?;
            held.extend(found);
            let new: Vec<_> =
                missing.into_iter().filter(|finding| !findings.contains(finding)).collect();
            findings.extend(new);
        }
        let maker = match (install.is_openshift(), makes_machines) {
            (false, _) => privileges::Maker::Slipway,
            (true, true) => privileges::Maker::OpenShiftInstall,
            (true, false) => privileges::Maker::User,
        };
        findings.extend(privileges::check(&session, &held, &user.value, maker).await?);
        Ok(())
    };
    if let Err(error) = look.await {
        findings.push(refusal(vcenter, &error, makes_machines));
    }
    if findings.is_empty() {
        let summary = format!(
            "{} ({}) accepts the login, and has the objects and privileges",
            server.value,
            session.product()
        );
        findings.push(Finding::pass("vsphere.ready", printable(&summary)).subject(&server.value));
    }
    session.close().await;
    findings
}

fn refusal(vcenter: &VCenter, error: &Error, makes_machines: bool) -> Finding {
    let VCenter { server, user, .. } = vcenter;
    // The cluster itself does not verify vCenter, so only an installer that logs in is stopped.
    let of_certificate = if makes_machines { Status::Fail } else { Status::Unknown };
    let (status, id, fix) = match error {
        Error::Fault { kind, .. } if kind == "InvalidLogin" => {
            let summary =
                printable(&format!("{} refuses the login of {}", server.value, user.value));
            let fix =
                "Correct the password, and write the user with its domain: NAME@vsphere.local.";
            return Finding::fail("cloud.bad-credentials", summary).fix(fix).field(&user.field);
        }
        Error::NoPermission { method, .. } => {
            let status = if *method == "Login" { Status::Fail } else { Status::Unknown };
            (
                status,
                Id::VSpherePermissionDenied.as_str(),
                "Give the account a role on the vCenter, Read-only at the least.",
            )
        }
        Error::Unreached(it) if matches!(it.obstacle, Obstacle::Untrusted | Obstacle::Expired) => {
            (of_certificate, UNTRUSTED, TRUST)
        }
        Error::Unreached(it) if it.obstacle == Obstacle::WrongName => {
            (of_certificate, "tls.name-mismatch", "Use a name that vCenter's certificate lists.")
        }
        _ => (
            Status::Unknown,
            "platform.api-unreachable",
            "Check the server's name and port, and the network path to it.",
        ),
    };
    let verb = if status == Status::Fail { "cannot be used" } else { "could not be checked" };
    Finding::new(status, id, printable(&format!("the vCenter {} {verb}: {error}", server.value)))
        .fix(fix)
        .field(&server.field)
}
