//! The kubelet: its configuration and its two certificates.

use serde_json::{Value, json};
use slipway_config::InstallConfig;

use super::{CIPHER_SUITES, http_probe, merge};
use crate::node_spec::{Draft, cluster_authority, comma_separated, flags};
use crate::{
    CertificateRequest, CertificateSpec, Cgroups, Cluster, ComponentSpec, Facts, Node, Renewal,
    Role, Usage, component_kubeconfig, gates, paths, ports,
};

pub(crate) const NAME: &str = "kubelet";

pub(super) fn kubeconfig_path() -> String {
    paths::config("kubelet.kubeconfig")
}

/// The first certificates of a kubelet, by path. It renews them itself, by CSR.
pub(crate) fn certificates(
    cluster: &Cluster,
    node: &Node,
) -> [(&'static str, CertificateRequest); 2] {
    let client = CertificateRequest::client(
        &format!("system:node:{}", node.name),
        Some("system:nodes"),
        cluster.config.kubernetes.certificate_lifetime,
    );
    let names = [node.name.clone()]
        .into_iter()
        .chain(node.addresses().into_iter().map(|it| it.to_string()));
    [
        (paths::KUBELET_CLIENT, client.clone()),
        (paths::KUBELET_SERVER, client.serving(Usage::Server, names)),
    ]
}

pub(crate) fn add(draft: &mut Draft<'_>) {
    let node = draft.node;
    if node.role == Role::Master {
        let rescued = certificates(draft.cluster, node).map(|(path, request)| CertificateSpec {
            path: path.to_owned(),
            owner: 0,
            authority: cluster_authority(),
            request,
            renewal: Renewal::Rescue { stamp: paths::KUBELET_REISSUED.to_owned() },
        });
        draft.spec.certificates.extend(rescued);
    }
    let mut config = configuration(draft);
    merge(&mut config, &draft.cluster.config.kubernetes.kubelet);
    let flags = flags! {
        "config" => draft.json_file(&paths::config("kubelet.json"), &config),
        "kubeconfig" => draft.file(&kubeconfig_path(), component_kubeconfig(paths::KUBELET_CLIENT).expose()),
        "hostname-override" => node.name,
        "node-ip" => comma_separated(&node.addresses()),
    };
    let mut kubelet =
        ComponentSpec::new(NAME, &flags, http_probe(ports::KUBELET_HEALTH, "/healthz"))
            .after(&["containerd", gates::IMAGES, gates::NETWORK, gates::API])
            .restarts_on(paths::KUBELET_REISSUED);
    if let Some(path) = kubelet.env.get_mut("PATH").filter(|_| draft.facts.has_network_controller())
    {
        *path = format!("{}/wrappers:{path}", paths::RELEASE);
    }
    draft.spec.components.push(kubelet);
}

fn configuration(draft: &Draft<'_>) -> Value {
    let (cluster, facts) = (draft.cluster, draft.facts);
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {
            "anonymous": {"enabled": false},
            "webhook": {"enabled": true},
            "x509": {"clientCAFile": paths::CA},
        },
        "authorization": {"mode": "Webhook"},
        "readOnlyPort": 0,
        "rotateCertificates": true,
        // The API server and metrics-server verify the kubelet against the cluster's CA.
        "serverTLSBootstrap": true,
        "tlsCipherSuites": CIPHER_SUITES,
        "seccompDefault": true,
        "podPidsLimit": 4096,
        "enableProfilingHandler": false,
        "cgroupDriver": if facts.has_systemd { "systemd" } else { "cgroupfs" },
        "clusterDomain": "cluster.local",
        "clusterDNS": Vec::from_iter(cluster.dns_address()),
        "containerRuntimeEndpoint": format!("unix://{}", paths::CONTAINERD_SOCKET),
        "volumePluginDir": "/var/lib/kubelet/volumeplugins",
    });
    let mut set =
        |settings: Value| settings.as_object().iter().for_each(|it| merge(&mut config, it));
    // A subnet also loses its first two addresses and its last.
    let addresses = 1_u64
        << (draft.node.pod_subnet.max_prefix_len() - draft.node.pod_subnet.prefix_len()).min(16);
    set(json!({"maxPods": addresses.saturating_sub(3).min(110)}));
    let is_reserved = draft.node.role == Role::Master && cluster.masters_are_tainted();
    let own =
        cluster.host(draft.node).into_iter().flat_map(|host| &host.taints).map(String::as_str);
    let taints: Vec<_> = own
        .chain(is_reserved.then_some("node-role.kubernetes.io/control-plane:NoSchedule"))
        .map(taint)
        .collect();
    if !taints.is_empty() {
        set(json!({"registerWithTaints": taints}));
    }
    cluster
        .host(draft.node)
        .iter()
        .flat_map(|it| &it.provider_id)
        .for_each(|id| set(json!({"providerID": id})));
    // A node whose agent does not report its memory keeps the settings that its pods were admitted under.
    if let Some(mib) = reserved_memory_mib(&cluster.config, draft.node.role, facts) {
        set(json!({"kubeReserved": {"memory": format!("{mib}Mi")}}));
    }
    facts.resolver.iter().for_each(|file| set(json!({"resolvConf": file})));
    if facts.cgroups == Cgroups::V2 {
        // Pods get none by default, and swap that is off now may be back after a reboot.
        set(json!({"failSwapOn": false}));
    }
    // Cgroups that cannot be used may be of either version.
    if facts.cgroups != Cgroups::V2 && cluster.versions.kubelet_refuses_cgroup_v1() {
        set(json!({"failCgroupV1": false}));
    }
    if facts.shares_kernel {
        // The disk and the swap are the machine owner's. Evicting pods would free next to nothing.
        set(json!({
            "failSwapOn": false,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {
                "memory.available": "100Mi",
                "nodefs.available": "0%",
                "nodefs.inodesFree": "0%",
                "imagefs.available": "0%",
            },
        }));
        // cAdvisor measures other file systems through devices that such a node does not have.
        if !["ext4", "xfs"].contains(&facts.state_filesystem.as_str()) {
            set(json!({"localStorageCapacityIsolation": false}));
        }
    }
    if facts.user_namespace {
        set(json!({"featureGates": {"KubeletInUserNamespace": true}}));
    }
    if facts.cgroups == Cgroups::Unusable {
        set(json!({"cgroupsPerQOS": false, "enforceNodeAllocatable": []}));
    }
    config
}

/// The kubelet adds its reservations up, and `reservedMemory` must equal their sum.
fn user_reserves_memory(config: &InstallConfig) -> bool {
    let own = &config.kubernetes.kubelet;
    let has_memory = |field| own.get(field).is_some_and(|it: &Value| it.get("memory").is_some());
    has_memory("kubeReserved") || has_memory("systemReserved") || own.contains_key("reservedMemory")
}

/// The memory that pods may never take from the node's own components. It is `None` where
/// the user reserves memory, or the machine's memory is not known.
pub fn reserved_memory_mib(config: &InstallConfig, role: Role, facts: &Facts) -> Option<u64> {
    // A machine's total differs a little between boots, which must not restart the kubelet.
    const STEP: u64 = 128;

    let total = facts.memory_mib.filter(|_| !user_reserves_memory(config))?;
    let share = match role {
        Role::Master => (total / 4).clamp(1024, 4096),
        Role::Worker => (total / 16).clamp(256, 1024),
    };
    // Nodes that share a machine each see all its memory, so they keep room for each other too.
    let neighbours = if facts.shares_kernel { 2048 } else { 0 };
    // The kubelet does not start if it has nothing left for pods.
    Some((share + neighbours).min(total * 2 / 3) / STEP * STEP)
}

/// From `KEY[=VALUE]:EFFECT`.
pub fn taint(text: &str) -> Value {
    let (label, effect) = text.rsplit_once(':').unwrap_or((text, ""));
    match label.split_once('=') {
        Some((key, value)) => json!({"key": key, "value": value, "effect": effect}),
        None => json!({"key": label, "effect": effect}),
    }
}
