//! Each component's flags, files and certificates.
//!
//! The defaults follow kube-bench's `cis-1.12`. Its checks of static pod manifests and kubeadm's
//! files do not apply. Its manual checks were judged from the generated settings, and
//! `docs/security.md` lists the six that are not met. The others are met as follows:
//!
//! - 1.1.9, 1.1.10, 1.1.20, 1.1.21, 4.1.3, 4.1.4, 4.1.7 and 4.1.8: the CNI config, certificates,
//!   keys and kubeconfigs have mode 600, and belong to root or to etcd.
//! - 1.2.1, 1.2.27 to 1.2.29, 1.3.1, 2.7, 4.2.4 and 4.2.11 to 4.2.14: these modules set the values,
//!   such as `secretbox` for Secrets and `terminated-pod-gc-threshold`.
//! - 1.2.20, 4.2.5 and 4.2.8: upstream's timeouts and event rate are left as they are.
//! - 3.1.2 and 3.1.3: no user has a service account's token, and bootstrap tokens are off.
//! - 3.2.1 and 3.2.2: the audit policy logs the requests of users and workloads.

pub(crate) mod api_server;
pub(crate) mod containerd;
pub(crate) mod controllers;
pub(crate) mod disk_maker;
pub(crate) mod etcd;
pub(crate) mod kube_proxy;
pub(crate) mod kubelet;
pub(crate) mod network_controller;
mod outbound;
pub(crate) mod pod_network;
mod registries;
pub(crate) mod users_files;

use serde_json::{Map, Value};

use crate::node_spec::Flags;
use crate::{Identity, Probe, paths};

/// TLS 1.2 suites with forward secrecy and authenticated encryption. Go fixes those of TLS 1.3.
const CIPHER_SUITES: [&str; 6] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
];

fn http_probe(port: u16, path: &str) -> Probe {
    Probe::Http { url: format!("http://127.0.0.1:{port}{path}"), identity: None }
}

fn https_probe(port: u16, path: &str) -> Probe {
    let identity =
        Identity { authority: paths::CA.to_owned(), certificate: paths::AGENT_CLIENT.to_owned() };
    Probe::Http { url: format!("https://127.0.0.1:{port}{path}"), identity: Some(identity) }
}

/// Maps merge key by key, and anything else replaces. A key with no value is taken out.
fn merge(base: &mut Value, changes: &Map<String, Value>) {
    if !base.is_object() {
        *base = Value::Object(Map::new());
    }
    for (key, change) in changes {
        match change {
            Value::Object(changes) => merge(&mut base[key], changes),
            Value::Null => drop(base.as_object_mut().map(|fields| fields.remove(key))),
            other => base[key] = other.clone(),
        }
    }
}

/// The user's flags replace slipway's. Naming one more plugin or gate does not undo slipway's own.
fn add_users_flags(flags: &mut Flags, users: &Flags) {
    for (name, value) in users {
        let value = match (name.as_str(), flags.get(name)) {
            ("enable-admission-plugins" | "feature-gates", Some(ours)) => format!("{ours},{value}"),
            _ => value.clone(),
        };
        flags.insert(name.clone(), value);
    }
}
