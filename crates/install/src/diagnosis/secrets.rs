//! The secrets that a bundle or an analysis must hide, whatever form they appear in.

use slipway_config::{Document, FILE_NAME, Target};
use slipway_finding::Redactor;
use slipway_state::ClusterDir;

/// The secrets that a directory is known to hold.
pub fn secrets_in(dir: &ClusterDir) -> Redactor {
    let mut secrets = Redactor::default();
    let config = Document::read(&dir.root().join(FILE_NAME)).ok();
    let config = config.and_then(|it| it.portable(Target::NEWEST_OPENSHIFT));
    config.iter().flat_map(|it| &it.secrets).for_each(|it| secrets.learn(it.expose()));
    let password = slipway_state::read_limited(&dir.root().join("auth/kubeadmin-password"), 4096);
    password.into_iter().flatten().for_each(|it| secrets.learn(&String::from_utf8_lossy(&it)));
    secrets
}
