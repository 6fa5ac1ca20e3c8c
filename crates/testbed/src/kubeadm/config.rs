//! kubeadm's configuration and the pod network's.

use std::net::Ipv4Addr;

use serde_json::json;

use super::containers::{ETCD_TAG, REPOSITORY};
use super::image::COREDNS;

/// kubeadm's defaults, except where a host that shares a kernel and a disk and has no registry
/// cannot use them. Leaving out CoreDNS only makes kubeadm faster.
pub(super) fn kubeadm(api_address: Ipv4Addr, version: &str) -> String {
    let documents = [
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": api_address.to_string()},
            "skipPhases": ["addon/coredns"],
        }),
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "kubernetesVersion": format!("v{version}"),
            "imageRepository": REPOSITORY,
            "dns": {"imageTag": format!("v{COREDNS}")},
            "etcd": {"local": {"imageTag": ETCD_TAG}},
            "networking": {"podSubnet": "10.244.0.0/16"},
        }),
        // However full the machine's disk is, images must stay and pods must run.
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupDriver": "cgroupfs",
            "evictionHard":
                {"imagefs.available": "0%", "nodefs.available": "0%", "nodefs.inodesFree": "0%"},
            "imageGCHighThresholdPercent": 100,
        }),
        // kube-proxy is privileged, and by default would raise the machine's conntrack limit.
        json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0},
            "mode": "nftables",
        }),
    ];
    documents.map(|document| format!("{document}\n")).join("---\n")
}

pub(super) fn pod_subnet(node: Ipv4Addr) -> String {
    format!("10.244.{}.0/24", node.octets()[3])
}

pub(super) fn pod_network(node: Ipv4Addr) -> String {
    let bridge = json!({
        "type": "bridge",
        "hairpinMode": true,
        "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": pod_subnet(node)},
    });
    json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string()
}
