//! The baseline: how long default kubeadm takes to make a three-node cluster, and to upgrade it.

mod api;
mod config;
mod containers;
mod finish_line;
mod image;
mod upgrade;

use std::process::Command;
use std::time::{Duration, Instant};

pub(crate) use api::Api;
use containers::Container;
pub(crate) use image::{EARLIER, KUBERNETES};
pub(crate) use upgrade::time_kubeadm_upgrade;

use crate::command::SLOW;
use crate::debian::{self, Tree};
use crate::{Context, Error, Hosts, Result, Run};

const CONTROL_PLANE: &str = "master";
const WORKERS: [&str; 2] = ["worker-0", "worker-1"];
const NODES: [&str; 3] = [CONTROL_PLANE, WORKERS[0], WORKERS[1]];
const STEP_LIMIT: Duration = Duration::from_secs(5 * 60);

/// Times one install on fresh hosts: from `kubeadm init`, through both joins at once, until
/// all nodes are Ready and one pod is Running.
///
/// Booting the hosts, starting containerd, importing images and laying the pod network all
/// happen before the clock starts.
pub fn time_kubeadm() -> Result<Duration> {
    debian::require_root("run the kubeadm baseline")?;
    let image = image::kubeadm_image()?;
    install(&prepare(&image, KUBERNETES, &containers::all())?, &image)
}

fn prepare(image: &Tree, version: &str, containers: &[Container]) -> Result<Hosts> {
    let hosts = Hosts::boot_from(image, &NODES)?;
    NODES.iter().try_for_each(|node| prepare_node(&hosts, node, containers))?;
    let config = config::kubeadm(hosts.address(CONTROL_PLANE)?, version);
    hosts.write(CONTROL_PLANE, "/root/kubeadm.yaml", config)?;
    Command::new("sync").run(SLOW)?;
    Ok(hosts)
}

fn kubectl(hosts: &Hosts, image: &Tree) -> Result<Command> {
    let mut kubectl = hosts.on_network(image.path(image::PREFIX).join("bin/kubectl"));
    kubectl
        .arg("--kubeconfig")
        .arg(hosts.written_file(CONTROL_PLANE, "/etc/kubernetes/admin.conf")?);
    Ok(kubectl)
}

fn prepare_node(hosts: &Hosts, node: &str, containers: &[Container]) -> Result {
    let network = config::pod_network(hosts.address(node)?);
    hosts.write(node, "/etc/cni/net.d/10-pods.conflist", network)?;
    // kubelet is not started: it would crash and restart on kubeadm's clock until it is configured.
    // containerd is restarted so that it has surely loaded the pod network.
    let mut steps = vec!["systemctl enable kubelet && systemctl restart containerd".to_owned()];
    for peer in NODES.iter().filter(|peer| **peer != node) {
        let address = hosts.address(peer)?;
        steps.push(format!("ip route add {} via {address}", config::pod_subnet(address)));
    }
    for container in containers {
        if node == CONTROL_PLANE || !container.control_plane_only {
            steps.push(format!("ctr --namespace k8s.io images import {}", container.archive()));
        }
    }
    hosts.run(node, &steps.join(" && "), STEP_LIMIT).map(drop)
}

fn install(hosts: &Hosts, image: &Tree) -> Result<Duration> {
    // Not in the cache, whose path may be too long for a socket.
    let folder = tempfile::tempdir().context("making a folder for kubectl")?;
    let kubectl = kubectl(hosts, image)?;

    let start = Instant::now();
    let printed = hosts.run(CONTROL_PLANE, "kubeadm init --config kubeadm.yaml", STEP_LIMIT)?;
    let join = &join_command(&printed)?;
    std::thread::scope(|scope| {
        let joins = WORKERS.map(|node| scope.spawn(move || hosts.run(node, join, STEP_LIMIT)));
        let api = Api::start(kubectl, folder.path())?;
        let finished = finish_line::wait(&api, NODES.len(), STEP_LIMIT);
        let elapsed = start.elapsed();
        for join in joins {
            join.join().map_err(|_| Error::new("a join panicked"))??;
        }
        finished.map(|()| elapsed)
    })
}

/// The command that `kubeadm init` ends its output with.
fn join_command(printed: &str) -> Result<String> {
    let start = printed.rfind("kubeadm join ");
    let missing = || Error::new(format!("kubeadm init printed no join command:\n{printed}"));
    start.map(|start| printed[start..].trim().to_owned()).ok_or_else(missing)
}
