//! A host image with all that kubeadm expects an administrator to have installed.

use std::process::Command;

use super::containers;
use crate::command::SLOW;
use crate::debian::{Archive, SUITE, Tree};
use crate::hosts::host_image;
use crate::sweeper::Scratch;
use crate::{Context, Result, Run, cache, files};

pub(crate) const KUBERNETES: &str = "1.34.3";
/// The version that the upgrade starts from, and where the hosts have it.
pub(crate) const EARLIER: &str = "1.33.4";
pub(super) const EARLIER_PREFIX: &str = "/opt/earlier";
pub(super) const COREDNS: &str = "1.8.4";
/// Where the hosts have conda-forge's packages.
pub(super) const PREFIX: &str = "/opt/kubernetes";
/// The first suite with etcd 3.5. Its program runs unchanged on the hosts' older one.
const ETCD_SUITE: &str = "trixie";

const PACKAGES: &[&str] = &[
    "busybox-static",
    "catatonit",
    "conntrack",
    "containerd",
    "ethtool",
    "iptables",
    "nftables",
    "runc",
];

const SETTINGS: &[(&str, &str)] = &[
    ("/etc/containerd/config.toml", include_str!("containerd.toml")),
    ("/etc/sysctl.d/kubernetes.conf", "net.ipv4.ip_forward = 1\n"),
    ("/etc/systemd/system/kubelet.service", include_str!("kubelet.service")),
];

pub(super) fn kubeadm_image() -> Result<Tree> {
    let host = host_image()?;
    let conda = [
        format!("kubernetes-client={KUBERNETES}"),
        format!("kubernetes-node={KUBERNETES}"),
        format!("kubernetes-server={KUBERNETES}"),
        format!("coredns={COREDNS}"),
        "cni-plugins=1.3.0".into(),
        "runc=1.4.1".into(),
    ];
    let recipe = (host.root(), &conda, PREFIX, ETCD_SUITE, PACKAGES, SETTINGS, containers::all());
    let root = cache::prepared("kubeadm", recipe, |root| {
        let tree = host.copy_to(root)?;
        tree.install(&Archive::open(SUITE)?, PACKAGES)?;
        Archive::open(ETCD_SUITE)?.unpack("etcd-server", &tree.path("/opt/etcd"))?;
        install_from_conda_forge(&tree, PREFIX, &conda)?;
        tree.write(SETTINGS)?;
        containers::all().iter().try_for_each(|container| container.build(&tree))
    })?;
    Ok(Tree::at(root))
}

/// Hosts that start with the earlier version, and have the later one's programs and images at hand.
pub(super) fn upgrade_image() -> Result<Tree> {
    let later = kubeadm_image()?;
    let conda = ["client", "node", "server"].map(|it| format!("kubernetes-{it}={EARLIER}"));
    let root = cache::prepared(
        "kubeadm-upgrade",
        (later.root(), &conda, containers::earlier()),
        |root| {
            let tree = later.copy_to(root)?;
            tree.shell("cd /usr/local/bin; rm kubeadm kubectl kubelet")?;
            install_from_conda_forge(&tree, EARLIER_PREFIX, &conda)?;
            containers::earlier().iter().try_for_each(|container| container.build(&tree))
        },
    )?;
    Ok(Tree::at(root))
}

fn install_from_conda_forge(tree: &Tree, prefix: &str, packages: &[String]) -> Result {
    let downloads = Scratch::new()?;
    Command::new("micromamba")
        .args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"])
        .arg("--root-prefix")
        .arg(downloads.path())
        .arg("--prefix")
        .arg(tree.path(prefix))
        // runc looks for its libraries by absolute path, and must look where the hosts have them.
        .args(["--relocate-prefix", prefix])
        .args(packages)
        .run(SLOW)
        .context("installing Kubernetes with micromamba, which must be on PATH")?;
    ["kubeadm", "kubectl", "kubelet"].iter().try_for_each(|name| {
        let link = tree.path("/usr/local/bin").join(name);
        files::symlink(format!("{prefix}/bin/{name}"), link)
    })
}
