//! The steps of upstream's guide to upgrading a kubeadm cluster, timed.

use std::time::Duration;

use super::api::Api;
use super::image::{EARLIER, KUBERNETES, PREFIX, upgrade_image};
use super::{CONTROL_PLANE, NODES, STEP_LIMIT, containers, install, kubectl, prepare};
use crate::{Context, Hosts, Result, debian, wait_until};

/// Returns the upgrade's time, and the longest pause in writes. The new programs and images are on
/// the hosts before the clock starts.
pub(crate) fn time_kubeadm_upgrade() -> Result<[Duration; 2]> {
    debian::require_root("run the kubeadm baseline")?;
    let image = upgrade_image()?;
    let containers: Vec<_> = containers::all().into_iter().chain(containers::earlier()).collect();
    let hosts = prepare(&image, EARLIER, &containers)?;
    install(&hosts, &image)?;
    // The install's last pod has no controller, and `kubectl drain` would refuse it.
    on_master(&hosts, "delete pods --all --now")?;
    let folder = tempfile::tempdir().context("making a folder for kubectl")?;
    let api = Api::start(kubectl(&hosts, &image)?, folder.path())?;
    api.time_with_writes(|| NODES.iter().try_for_each(|node| upgrade(&hosts, node)))
}

fn upgrade(hosts: &Hosts, node: &str) -> Result {
    let run = |script: String| hosts.run(node, &script, STEP_LIMIT * 2).map(drop);
    // Its preflight would run the real pause image. Leaving that out only makes kubeadm faster.
    let upgrade = format!("{PREFIX}/bin/kubeadm upgrade");
    match node {
        CONTROL_PLANE => run(format!(
            "{upgrade} apply v{KUBERNETES} --yes --skip-phases=preflight,addon/coredns"
        ))?,
        _ => until_it_works(hosts, node, &format!("{upgrade} node --skip-phases=preflight"))?,
    }
    on_master(hosts, &format!("drain {node} --ignore-daemonsets"))?;
    run(format!(
        "ln -sf {PREFIX}/bin/kubelet /usr/local/bin/kubelet && systemctl restart kubelet"
    ))?;
    let has_version = format!("--for=jsonpath={{.status.nodeInfo.kubeletVersion}}=v{KUBERNETES}");
    on_master(hosts, &format!("wait node/{node} {has_version} --timeout=5m"))?;
    on_master(hosts, &format!("wait node/{node} --for=condition=Ready --timeout=5m"))?;
    on_master(hosts, &format!("uncordon {node}"))
}

fn on_master(hosts: &Hosts, kubectl_words: &str) -> Result {
    let script = format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {kubectl_words}");
    until_it_works(hosts, CONTROL_PLANE, &script)
}

/// The master's new kubelet restarts the API server, so a command is tried again as an operator would.
fn until_it_works(hosts: &Hosts, node: &str, script: &str) -> Result {
    wait_until(script, STEP_LIMIT * 2, || Ok(hosts.run(node, script, STEP_LIMIT * 2).is_ok()))
}
