//! Where things are on a node.

pub const RELEASE: &str = "/opt/slipway";
/// Where a host collects the release, until all of it is verified.
pub const PARTIAL_RELEASE: &str = "/opt/.slipway.partial";
/// The release that is not in use: the next one before an upgrade reaches the node, and then the earlier one.
pub const OTHER_RELEASE: &str = "/opt/.slipway.other";
/// In a host's release: which it is, and for which role.
pub const RELEASE_MARK: &str = ".mark";
pub const BIN: &str = "/opt/slipway/bin";
/// The release's `iptables` finds these only through `XTABLES_LIBDIR`.
pub const IPTABLES_EXTENSIONS: &str = "/opt/slipway/lib/xtables";
/// Links to those of the host's own tools that are used in place of the release's.
pub const HOST_TOOLS: &str = "/run/slipway/bin";
pub const AGENT: &str = "/opt/slipway/bin/slipway";
/// A link to the agent, which under this name stands between containerd and runc.
pub const RUNC_WITHOUT_CGROUPS: &str = "/var/lib/slipway/runc-without-cgroups";
pub const SPEC: &str = "/var/lib/slipway/spec.json";
pub const STATE: &str = "/var/lib/slipway";
pub const SNAPSHOTS: &str = "/var/lib/slipway/snapshots";
/// Holds the cluster's id once [`CA`] no longer gives it.
pub const CLUSTER_ID: &str = "/etc/slipway/cluster-id";
pub const LOGS: &str = "/var/log/slipway";
pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
/// Exists once this node has been an etcd member.
pub const ETCD_WAL: &str = "/var/lib/etcd/member/wal";
pub const KUBELET_CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
pub const KUBELET_SERVER: &str = "/var/lib/kubelet/pki/kubelet-server-current.pem";
/// Changes when slipway, not the kubelet, replaces the kubelet's certificates, or needs it to start anew.
pub(crate) const KUBELET_REISSUED: &str = "/var/lib/slipway/kubelet-reissued";
/// The files that the agent has written for `kubernetes.files`.
pub const USERS_FILES: &str = "/var/lib/slipway/users-files.json";
pub const CA: &str = "/etc/slipway/pki/ca.crt";
/// On a master: the CA that signs, with its key.
pub const SIGNING_CA: &str = "/etc/slipway/pki/ca.pem";
pub const ETCD_CA: &str = "/etc/slipway/etcd/ca.crt";
pub const ETCD_CLIENT: &str = "/etc/slipway/pki/agent-etcd-client.pem";
pub const AGENT_CLIENT: &str = "/etc/slipway/pki/agent.pem";
pub const STORAGE_OPERATOR_CLIENT: &str = "/etc/slipway/pki/storage-operator.pem";
pub const DISK_MAKER_SOCKET: &str = "/run/slipway/disk-maker.sock";
pub const NETWORK_CONTROLLER_SOCKET: &str = "/run/slipway/network-controller.sock";
/// On a local master, the platform listens here for the services that it is to publish.
pub const PUBLISHER_SOCKET: &str = "/var/lib/slipway-publisher.sock";
pub const VOLUME_LINKS: &str = "/mnt/local-storage";

pub const ETCD_DATA: &str = "/var/lib/etcd";
pub(crate) const ETCD_PKI: &str = "/etc/slipway/etcd";
pub const CONFIG: &str = "/etc/slipway";
pub(crate) const TRUST: &str = "/etc/slipway/trust";
pub(crate) const TRUST_BUNDLE: &str = "/etc/slipway/trust/additional.crt";

pub(crate) fn config(name: &str) -> String {
    format!("{CONFIG}/{name}")
}

pub(crate) fn pki(name: &str) -> String {
    format!("{CONFIG}/pki/{name}")
}
