//! containerd, with the config format of its version.
//! For the versions that have not run, these settings are taken from containerd's source.

use serde_json::{Map, Value, json};

use super::{merge, outbound, pod_network, registries};
use crate::node_spec::{Draft, flags};
use crate::versions::settings::ContainerdConfig;
use crate::{Cgroups, ComponentSpec, Facts, LinkSpec, Probe, paths};

/// Overlayfs cannot keep its upper layer on the others.
const OVERLAY_HOSTS: [&str; 5] = ["ext4", "xfs", "btrfs", "f2fs", "tmpfs"];
const OPT: &str = "/var/lib/containerd/opt";

/// containerd 1 has one plugin for Kubernetes. In containerd 2 it only serves, and the next two do the rest.
const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const OF_SERVER: &str = "disable_tcp_service enable_tls_streaming stream_idle_timeout stream_server_address \
    stream_server_port x509_key_pair_streaming";
const OF_IMAGES: &str = "image_decryption image_pull_progress_timeout image_pull_with_sync_fs \
    max_concurrent_downloads registry stats_collect_period";
/// In containerd 1 these are in the plugin's section `containerd`.
const OF_SNAPSHOTS: &str = "disable_snapshot_annotations discard_unpacked_layers snapshotter";

pub(crate) fn add(draft: &mut Draft<'_>) {
    let facts = draft.facts;
    let unused: Vec<_> = ["aufs", "btrfs", "devmapper", "zfs"]
        .map(|snapshotter| format!("io.containerd.snapshotter.v1.{snapshotter}"))
        .into();
    let layout = draft.cluster.versions.containerd_config();
    let mut config = match layout {
        ContainerdConfig::Of1 => version_2(draft, &unused),
        layout => version_3(draft, &unused, layout),
    };
    let users = in_layout(&draft.cluster.config.kubernetes.containerd, layout);
    users.iter().filter_map(Value::as_object).for_each(|part| merge(&mut config, part));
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
    if facts.has_network_controller() {
        // Device plugins and DRA drivers need this, and containerd 2 has it by default.
        cri["enable_cdi"] = json!(true);
    }
    cri["registry"] = registries::add(draft);
    json!({
        "version": 2,
        "disabled_plugins": unused,
        "grpc": {"address": paths::CONTAINERD_SOCKET},
        "plugins": {CRI: cri, "io.containerd.internal.v1.opt": {"path": OPT}},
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
            IMAGES: images,
            RUNTIME: runtime,
            // NRI stays off as in 1.7, since its socket would outlast the cluster on a host.
            "io.containerd.nri.v1.nri": {"disable": true},
            "io.containerd.internal.v1.opt": {"path": OPT},
        },
    })
}

/// Moves the user's settings to where this containerd looks for them. It would pass over the others,
/// and most instructions, such as gVisor's, are written for one version. Returns the parts to merge.
fn in_layout(settings: &Map<String, Value>, layout: ContainerdConfig) -> Vec<Value> {
    let is_among = |names: &str, key: &str| names.split_whitespace().any(|it| it == key);
    let (mut settings, mut moved) = (settings.clone(), Vec::new());
    let Some(Value::Object(plugins)) = settings.get_mut("plugins") else {
        return vec![settings.into()];
    };
    let mut fields_of = |plugin| match plugins.remove(plugin) {
        Some(Value::Object(fields)) => fields,
        _ => Map::new(),
    };
    let mut put = |part: Value| moved.push(json!({"plugins": part}));
    if layout == ContainerdConfig::Of1 {
        put(json!({CRI: fields_of(RUNTIME)}));
        for (key, value) in fields_of(IMAGES) {
            put(match key.as_str() {
                "pinned_images" => json!({CRI: {"sandbox_image": value["sandbox"]}}),
                _ if is_among(OF_SNAPSHOTS, &key) => json!({CRI: {"containerd": {key: value}}}),
                _ => json!({CRI: {key: value}}),
            });
        }
    } else {
        for (key, value) in fields_of(CRI) {
            match (key.as_str(), value) {
                ("containerd", Value::Object(fields)) => {
                    fields.into_iter().for_each(|(key, value)| {
                        put(match is_among(OF_SNAPSHOTS, &key) {
                            true => json!({IMAGES: {key: value}}),
                            false => json!({RUNTIME: {"containerd": {key: value}}}),
                        })
                    })
                }
                ("sandbox_image", value) => {
                    put(json!({IMAGES: {"pinned_images": {"sandbox": value}}}))
                }
                (_, value) if is_among(OF_SERVER, &key) => put(json!({CRI: {key: value}})),
                (_, value) if is_among(OF_IMAGES, &key) => put(json!({IMAGES: {key: value}})),
                (_, value) => put(json!({RUNTIME: {key: value}})),
            }
        }
    }
    moved.push(settings.into());
    moved
}

/// The settings that both formats spell alike.
fn runtime(facts: &Facts, runc: &str) -> Value {
    let mut settings = json!({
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
    });
    if facts.has_container_policy {
        settings["enable_selinux"] = json!(true);
    }
    settings
}

fn runc() -> String {
    format!("{}/runc", paths::BIN)
}

fn snapshotter(facts: &Facts) -> &'static str {
    if OVERLAY_HOSTS.contains(&facts.state_filesystem.as_str()) { "overlayfs" } else { "native" }
}

fn toml(config: &Value) -> String {
    // Only nulls and numbers beyond i64 have no TOML form, and the config's rules refuse both.
    toml::to_string(config).unwrap_or_default()
}
