//! The secrets that a bundle or an analysis must hide, whatever form they appear in.

use slipway_finding::Redactor;
use slipway_state::ClusterDir;

use crate::ConfigFile;

/// The secrets that a directory is known to hold.
pub fn secrets_in(dir: &ClusterDir, config: &ConfigFile) -> Redactor {
    let mut secrets = Redactor::default();
    config.portable().iter().flat_map(|it| &it.secrets).for_each(|it| secrets.learn(it.expose()));
    let password = slipway_state::read_limited(&dir.root().join("auth/kubeadmin-password"), 4096);
    password.into_iter().flatten().for_each(|it| secrets.learn(&String::from_utf8_lossy(&it)));
    secrets
}
