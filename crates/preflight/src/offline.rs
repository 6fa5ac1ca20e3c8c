//! What a run without the network can tell of an install, and what it must leave open.

use slipway_config::{Intent, Site, Target};
use slipway_finding::Finding;

use crate::Wanted;
use crate::manifests::FOLDERS;
use crate::release::architecture;

/// Judges the release by its name, and gives an `unknown` for each check that needs the network.
pub fn check_offline(
    intent: &Intent,
    release: Option<&Wanted>,
    folder: Option<&std::path::Path>,
) -> Vec<Finding> {
    let is_openshift = intent.target != Target::Kubernetes;
    let mut unchecked = Vec::new();
    if is_openshift {
        unchecked.push("whether nodes can pull the release with pullSecret, and whether its images suit their architecture");
    } else if release.is_some() {
        unchecked
            .push("whether the release can be fetched, and is built for the nodes' architecture");
    }
    match &intent.site {
        Site::Local { .. } => unchecked.push("whether this machine can run the nodes"),
        Site::Existing(existing) => {
            if !existing.hosts.is_empty() {
                unchecked.push("whether the hosts can be reached, and are fit to be nodes");
            }
            if existing.on_aws {
                unchecked.push("whether each host's EC2 instance has the cluster tag, kubernetes.io/cluster/ID");
            }
        }
        Site::Aws(_) => unchecked.push("the AWS account's credentials, permissions, quotas, machine types, subnets and DNS zones"),
        Site::VSphere(..) => unchecked.push("the vCenter login, its privileges, the objects that the config names, and the virtual addresses"),
        Site::OnPremises(_) | Site::Other(_) => unchecked.push("the platform's machines and credentials"),
    }
    if is_openshift
        && matches!(intent.site, Site::Existing(_) | Site::VSphere(..) | Site::OnPremises(_))
    {
        unchecked.push("the DNS names of the API and the apps, and the addresses behind them");
    }
    if folder.is_some_and(|folder| FOLDERS.iter().any(|name| folder.join(name).is_dir())) {
        unchecked.push("the images in the directory's manifests");
    }
    let mismatch = release.and_then(|release| architecture::by_name(release, &intent.pools));
    unchecked.into_iter().map(left_unchecked).chain(mismatch).collect()
}

/// The same for a pull secret on its own.
pub fn check_pull_secret_offline() -> Vec<Finding> {
    vec![left_unchecked("whether the registries accept the pull secret's entries")]
}

fn left_unchecked(what: &str) -> Finding {
    Finding::unknown("preflight.offline", format!("--offline does not check {what}"))
        .fix("Run preflight without --offline, on the machine that will install.")
}
