//! kube-controller-manager and kube-scheduler.

use super::{CIPHER_SUITES, add_users_flags, api_server, https_probe};
use crate::node_spec::{Draft, Flags, cluster_authority, comma_separated, flags};
use crate::{ComponentSpec, Usage, component_kubeconfig, gates, paths, ports};

/// How long a leader tries to renew its lease. Upstream's ten seconds end before a node's balancer
/// has given up a server that hangs.
pub const LEADER_PATIENCE_SECONDS: u64 = 15;

pub(crate) fn add(draft: &mut Draft<'_>) {
    let cluster = draft.cluster;
    let lifetime = cluster.config.kubernetes.certificate_lifetime.as_secs();
    // The signer takes one certificate, and during a rotation the trusted file has two.
    let signer = match draft.keys.has_later_ca() {
        true => draft.file(&paths::pki("ca-signing.crt"), &draft.keys.cluster.certificate),
        false => paths::CA.to_owned(),
    };
    let manager = flags! {
        "cluster-name" => cluster.config.name,
        "service-cluster-ip-range" => comma_separated(cluster.service_networks()),
        // Pod subnets come from the plan. This flag is for CNIs that read it.
        "cluster-cidr" => comma_separated(&cluster.pod_networks()),
        "root-ca-file" => paths::CA,
        "cluster-signing-cert-file" => signer,
        "cluster-signing-key-file" => draft.file(&paths::pki("ca.key"), draft.keys.cluster.key().expose()),
        "cluster-signing-duration" => format!("{lifetime}s"),
        "service-account-private-key-file" => api_server::service_account_key(),
        "use-service-account-credentials" => true,
        "terminated-pod-gc-threshold" => 1000,
        "flex-volume-plugin-dir" => "/var/lib/kubelet/volumeplugins",
        // At the default of 20, making each controller's account takes five seconds.
        // The API server's priority and fairness is what protects it.
        "kube-api-qps" => 500,
        "kube-api-burst" => 1000,
    };
    add_one(
        draft,
        "kube-controller-manager",
        ports::CONTROLLER_MANAGER,
        manager,
        &cluster.config.kubernetes.controller_manager_args,
    );
    add_one(
        draft,
        "kube-scheduler",
        ports::SCHEDULER,
        Flags::new(),
        &cluster.config.kubernetes.scheduler_args,
    );
}

fn add_one(draft: &mut Draft<'_>, name: &str, port: u16, mut flags: Flags, users: &Flags) {
    let ca = cluster_authority();
    let request = draft.client(&format!("system:{name}"), None);
    let client = draft.certificate(&paths::pki(&format!("{name}-client.pem")), &ca, request);
    let mut names = vec!["127.0.0.1".to_owned()];
    // Whoever scrapes its metrics from elsewhere can then verify it.
    if users.contains_key("bind-address") {
        names.extend(
            draft.node.addresses().iter().map(ToString::to_string).chain([draft.node.name.clone()]),
        );
    }
    // Without a certificate, the component would generate an RSA key at each start.
    let request = draft.client(name, None).serving(Usage::Server, names);
    let serving = draft.certificate(&paths::pki(&format!("{name}.pem")), &ca, request);
    let path = paths::config(&format!("{name}.kubeconfig"));
    let kubeconfig = draft.file(&path, component_kubeconfig(&client).expose());
    flags.extend(flags! {
        "kubeconfig" => kubeconfig,
        "authentication-kubeconfig" => kubeconfig,
        "authorization-kubeconfig" => kubeconfig,
        "authentication-skip-lookup" => true,
        "client-ca-file" => paths::CA,
        "bind-address" => "127.0.0.1",
        "secure-port" => port,
        "tls-cert-file" => serving,
        "tls-private-key-file" => serving,
        "tls-cipher-suites" => CIPHER_SUITES.join(","),
        "profiling" => false,
        // With one control plane there is no rival, and a restart need not wait out a lease.
        "leader-elect" => draft.cluster.is_highly_available(),
        "leader-elect-renew-deadline" => format!("{LEADER_PATIENCE_SECONDS}s"),
        "leader-elect-lease-duration" => format!("{}s", LEADER_PATIENCE_SECONDS + 5),
    });
    add_users_flags(&mut flags, users);
    let port = flags.get("secure-port").and_then(|it| it.parse().ok()).unwrap_or(port);
    let component = ComponentSpec::new(name, &flags, https_probe(port, "/healthz"));
    draft.spec.components.push(component.after(&[gates::API]).restarts_on(&client));
}
