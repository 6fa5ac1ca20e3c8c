//! containerd, with the config format of its version.

use serde_json::{Value, json};

use super::{outbound, pod_network, registries};
use crate::node_spec::{Draft, flags};
use crate::versions::settings::ContainerdConfig;
use crate::{Cgroups, ComponentSpec, Facts, LinkSpec, Probe, paths};

/// Overlayfs cannot keep its upper layer on the others.
const OVERLAY_HOSTS: [&str; 5] = ["ext4", "xfs", "btrfs", "f2fs", "tmpfs"];
const OPT: &str = "/var/lib/containerd/opt";

pub(crate) fn add(draft: &mut Draft<'_>) {
    let facts = draft.facts;
    let unused: Vec<_> = ["aufs", "btrfs", "devmapper", "zfs"]
        .map(|snapshotter| format!("io.containerd.snapshotter.v1.{snapshotter}"))
        .into();
    let config = match draft.cluster.versions.containerd_config() {
        ContainerdConfig::Of1 => version_2(draft, &unused),
        layout => version_3(draft, &unused, layout),
    };
    let config = draft.file(&paths::config("containerd.toml"), &toml(&config));

    let probe = Probe::Socket { path: paths::CONTAINERD_SOCKET.to_owned() };
    let mut containerd = ComponentSpec::new("containerd", &flags! { "config" => config }, probe);
    // The agent passes this on to `ctr`.
    containerd.env.insert("CONTAINERD_SNAPSHOTTER".to_owned(), snapshotter(facts).to_owned());
    let containerd = outbound::reaches_outside(draft, containerd);
    draft.spec.components.push(containerd);
}

fn version_2(draft: &mut Draft<'_>, unused: &[String]) -> Value {
    let facts = draft.facts;
    let mut cri = runtime(facts, &runc());
    cri["sandbox_image"] = json!(draft.cluster.images.pause.reference);
    cri["disable_cgroup"] = json!(facts.cgroups == Cgroups::Unusable);
    cri["cni"]["bin_dir"] = json!(pod_network::PLUGINS);
    cri["containerd"]["snapshotter"] = json!(snapshotter(facts));
    cri["registry"] = registries::add(draft);
    json!({
        "version": 2,
        "disabled_plugins": unused,
        "grpc": {"address": paths::CONTAINERD_SOCKET},
        "plugins": {"io.containerd.grpc.v1.cri": cri, "io.containerd.internal.v1.opt": {"path": OPT}},
    })
}

/// It names no socket, since 2.3 moved that setting and the default is the same.
fn version_3(draft: &mut Draft<'_>, unused: &[String], layout: ContainerdConfig) -> Value {
    let facts = draft.facts;
    let mut runtime = if facts.cgroups == Cgroups::Unusable {
        let path = paths::RUNC_WITHOUT_CGROUPS;
        draft.spec.links.push(LinkSpec { path: path.to_owned(), target: paths::AGENT.to_owned() });
        runtime(facts, path)
    } else {
        runtime(facts, &runc())
    };
    let mut images = json!({
        "snapshotter": snapshotter(facts),
        "pinned_images": {"sandbox": draft.cluster.images.pause.reference},
        "registry": registries::add(draft),
    });
    if layout == ContainerdConfig::Since2_1 {
        runtime["cni"]["bin_dirs"] = json!([pod_network::PLUGINS]);
        // Logins by host need this, and pulls should not go another way without them.
        images["use_local_image_pull"] = json!(true);
    } else {
        runtime["cni"]["bin_dir"] = json!(pod_network::PLUGINS);
    }
    json!({
        "version": 3,
        "disabled_plugins": unused,
        "plugins": {
            "io.containerd.cri.v1.images": images,
            "io.containerd.cri.v1.runtime": runtime,
            // NRI stays off as in 1.7, since its socket would outlast the cluster on a host.
            "io.containerd.nri.v1.nri": {"disable": true},
            "io.containerd.internal.v1.opt": {"path": OPT},
        },
    })
}

/// The settings that both formats spell alike.
fn runtime(facts: &Facts, runc: &str) -> Value {
    json!({
        "restrict_oom_score_adj": facts.shares_kernel || !facts.can_lower_oom_score,
        "disable_apparmor": facts.user_namespace,
        "disable_hugetlb_controller": true,
        "cni": {"conf_dir": pod_network::CONFIGS},
        "containerd": {
            "default_runtime_name": "runc",
            "runtimes": {"runc": {
                "runtime_type": "io.containerd.runc.v2",
                "options": {"BinaryName": runc, "SystemdCgroup": facts.has_systemd},
            }},
        },
    })
}

fn runc() -> String {
    format!("{}/runc", paths::BIN)
}

fn snapshotter(facts: &Facts) -> &'static str {
    if OVERLAY_HOSTS.contains(&facts.state_filesystem.as_str()) { "overlayfs" } else { "native" }
}

fn toml(config: &Value) -> String {
    // Only nulls and numbers beyond i64 have no TOML form, and no config here holds either.
    toml::to_string(config).unwrap_or_default()
}
