//! The fake's check that no node ever meets a key that it refuses.

use serde_json::Value;
use slipway_plan::paths;

use super::{Node, World};

/// Each file with what a master signs with, beside the file with what nodes accept.
const SIGNED_AND_ACCEPTED: [(&str, &str); 4] = [
    ("/etc/slipway/pki/ca.pem", paths::CA),
    ("/etc/slipway/pki/etcd-ca.pem", paths::ETCD_CA),
    ("/etc/slipway/pki/front-proxy-ca.pem", "/etc/slipway/pki/front-proxy-ca.crt"),
    ("/etc/slipway/pki/service-account.pub", "/etc/slipway/pki/service-account.pub"),
];

impl Node {
    pub(in crate::converge) fn file(&self, path: &str) -> Option<&str> {
        Some(self.spec.as_ref()?.files.iter().find(|file| file.path == path)?.content.expose())
    }

    /// The first one encrypts.
    pub(in crate::converge) fn encryption_keys(&self) -> Option<Vec<String>> {
        let config: Value =
            serde_json::from_str(self.file("/etc/slipway/encryption.json")?).unwrap();
        let keys = config["resources"][0]["providers"][0]["secretbox"]["keys"].as_array().unwrap();
        Some(keys.iter().map(|key| key["name"].to_string()).collect())
    }
}

impl World {
    /// Called when this node has a new spec.
    pub(super) fn check_keys(&mut self, name: &str) {
        let node = &self.nodes[name];
        let masters =
            self.members.iter().filter_map(|it| Some((&it.name, self.nodes.get(&it.name)?)));
        let others: Vec<_> = match node.encryption_keys() {
            Some(_) => self.nodes.iter().collect(),
            None => masters.collect(),
        };
        for (other_name, other) in others {
            for (signer, verifier) in [(node, other), (other, node)] {
                for (signed, accepted) in SIGNED_AND_ACCEPTED {
                    let Some((signed, accepted)) = signer.file(signed).zip(verifier.file(accepted))
                    else {
                        continue;
                    };
                    let first = &signed[..signed.find("-----END").unwrap()];
                    assert!(
                        accepted.contains(first),
                        "{name} and {other_name} do not trust each other"
                    );
                }
            }
        }
        // A master may store a Secret at any time, and every one that serves has to read it.
        let keys = self
            .nodes
            .iter()
            .filter(|it| self.runs_etcd(it.0) || it.0 == name)
            .filter_map(|it| it.1.encryption_keys());
        let keys = Vec::from_iter(keys);
        self.data.encrypted_with.extend(keys.iter().map(|keys| keys[0].clone()));
        for keys in keys {
            assert!(
                self.data.encrypted_with.iter().all(|it| keys.contains(it)),
                "a master cannot read every Secret"
            );
        }
    }

    pub(super) fn rewrite_secrets(&mut self) {
        let keys = self.nodes.values().filter_map(Node::encryption_keys);
        self.data.encrypted_with = keys.map(|keys| keys[0].clone()).collect();
    }
}
