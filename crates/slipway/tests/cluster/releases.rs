//! Which release a cluster runs.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use slipway_testbed::Run;

use crate::support::{BINARY, Cluster, events, seal};

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_cluster_keeps_its_agent_under_a_newer_slipway() {
    let _sealed = seal();
    let mut cluster = Cluster::new(1, 0);
    cluster.create();
    let digest = cluster.json("status")["releaseDigest"].clone();

    let newer = cluster.scratch.path().join("slipway");
    // By another process: a file that this one has open for writing cannot be run.
    Command::new("sh")
        .args(["-c", r#"cp "$0" "$1" && echo newer >>"$1""#, BINARY])
        .arg(&newer)
        .run(Duration::from_secs(60))
        .unwrap();
    cluster.launcher = vec![newer.to_str().unwrap().to_owned()];
    let layout = cluster.scratch.path().join("release");
    let built = events(&cluster.run(&format!("release new --to oci:{} -o json", layout.display())));
    assert_ne!(built.last().unwrap()["result"]["digest"], digest);

    cluster.configure(|config| config["compute"][0]["replicas"] = json!(1));
    cluster.create();
    assert_eq!(cluster.json("status")["releaseDigest"], digest);
    let agent = format!("/proc/{}/exe", cluster.process("worker-0", "slipway").unwrap());
    assert!(fs::read(agent).unwrap() == fs::read(BINARY).unwrap());
}
