//! One timed `slipway create cluster`.
//!
//! The clock covers the whole process, and only the cached release exists beforehand. So unlike
//! kubeadm's time, it includes making the nodes, importing images, starting two replicas of
//! CoreDNS, and proving DNS and traffic between nodes.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::agents;
use crate::command::SLOW;
use crate::{Context, Result, Run, cache, files};

const NODES: [&str; 3] = ["master-0", "worker-0", "worker-1"];
const INSTALL_CONFIG: &str = "\
apiVersion: v1
metadata: {name: bench}
baseDomain: slipway.test
release: kubernetes
controlPlane: {name: master, replicas: 1}
compute: [{name: worker, replicas: 2}]
platform: {local: {egress: false}}
";

/// The wall times of the install and of a second run, and the largest agent's peak memory in KiB.
pub(super) fn time_slipway(binary: &Path) -> Result<(Duration, Duration, u64)> {
    // On the same disk as kubeadm's hosts. It stays until the cluster in it has been destroyed.
    let runs = cache::folder("runs")?;
    let dir = tempfile::TempDir::with_prefix_in("", &runs).context(runs.display())?.keep();
    files::write(dir.join("install-config.yaml"), INSTALL_CONFIG)?;
    let slipway = |verb| {
        let mut command = Command::new(binary);
        // From packages, the release has the very Kubernetes build that kubeadm is given.
        command.env("SLIPWAY_SOURCES", "packages").env("AWS_EC2_METADATA_DISABLED", "true");
        command.args([verb, "cluster", "--dir"]).arg(&dir).run(SLOW)
    };

    Command::new("sync").run(SLOW)?;
    let create = || {
        let start = Instant::now();
        slipway("create").map(|_| start.elapsed())
    };
    let measured = create().and_then(|first| {
        // The first run's probe pods are still being removed.
        std::thread::sleep(Duration::from_secs(3));
        Ok((first, create()?, largest_agent(&dir)?))
    });
    let cleaned = slipway("destroy").and_then(|_| files::remove_tree(&dir));
    if let (Err(_), Err(also)) = (&measured, &cleaned) {
        eprintln!("{also}");
    }
    measured.and_then(|measured| cleaned.map(|()| measured))
}

fn largest_agent(dir: &Path) -> Result<u64> {
    NODES.iter().try_fold(0, |largest, node| {
        let root = dir.join(".slipway/local/nodes").join(node).join("root");
        Ok(agents::peak_kib(agents::AGENT, &root)?.max(largest))
    })
}
