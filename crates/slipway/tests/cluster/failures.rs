//! An install that cannot succeed says why, and long before its deadline.

use std::fs;

use serde_json::json;

use crate::support::{Cluster, seal, text};

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_failure_names_the_phase_the_node_and_the_last_lines_and_can_be_mended() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 1);
    cluster.configure(|config| {
        config["kubernetes"] = json!({"apiServer": {"extraArgs": {"no-such-flag": 1}}})
    });
    let output = cluster.output("create cluster --timeout 1h");
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(5), "{said}");
    for part in ["bootstrap phase", "kube-apiserver on master-0", "unknown flag: --no-such-flag"] {
        assert!(said.contains(part), "{part}: {said}");
    }

    cluster.configure(|config| {
        config["kubernetes"] = json!({"kubelet": {"cpuManagerPolicy": "nonsense"}})
    });
    let failed = cluster.fails("create cluster --timeout 1h", 6);
    assert_eq!(failed["finding"]["id"], "node.component-failed");
    assert!(failed["finding"]["evidence"].to_string().contains("nonsense"), "{failed}");

    cluster.configure(|config| config["kubernetes"] = json!({}));
    cluster.write(
        "manifests/bad.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}",
    );
    let failed = cluster.fails("create cluster", 6);
    assert_eq!(failed["finding"]["subject"], "manifests/bad.yaml");

    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: 'hunter2!'}}";
    cluster.write("manifests/bad.yaml", secret);
    let failed = cluster.fails("create cluster --timeout 1h", 6);
    assert!(
        failed["finding"]["id"] == "manifest.invalid" && !failed.to_string().contains("hunter2"),
        "{failed}"
    );

    fs::remove_file(cluster.dir.join("manifests/bad.yaml")).unwrap();
    cluster.create();
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn the_proof_fails_when_dns_or_pod_traffic_does_not_work() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 1);
    cluster.create();
    let summary =
        |line: &str| cluster.fails(line, 6)["finding"]["summary"].as_str().unwrap().to_owned();
    let nft = |rules: &str| {
        let kubelet = cluster.process("worker-0", "kubelet").unwrap().to_string();
        let mut enter = std::process::Command::new("nsenter");
        enter.args(["--net", "--mount", "--target", &kubelet, "/opt/slipway/bin/nft", rules]);
        assert!(enter.status().unwrap().success());
    };
    nft(
        "table ip fault { chain c { type filter hook forward priority 0; tcp dport 8080 drop; }; }",
    );
    let said = summary("wait-for install-complete --timeout 40s");
    assert!(said.contains("to reach the pod on"), "{said}");
    nft("delete table ip fault");

    cluster.run("kubectl -n kube-system delete service kube-dns");
    let said = summary("wait-for install-complete --timeout 40s");
    assert!(said.contains("cluster DNS"), "{said}");
    cluster.create();
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn what_would_harm_an_installed_cluster_is_refused() {
    let _sealed = seal();
    let (cluster, other) = (Cluster::new(1, 0), Cluster::new(1, 0));
    let timed_out = other.fails("create cluster --timeout 1ms", 5);
    assert_eq!(timed_out["finding"]["id"], "install.timeout");
    cluster.create();
    let refusal =
        |line: &str, code| cluster.fails(line, code)["finding"]["id"].as_str().unwrap().to_owned();

    assert_eq!(refusal("create cluster --release kubernetes:1.34.11", 9), "release.conflict");
    cluster.run("status --release kubernetes:1.34.11");
    let config = cluster.read("install-config.yaml");
    cluster.configure(|config| config["networking"] = json!({"serviceNetwork": ["172.31.0.0/16"]}));
    assert_eq!(refusal("create cluster", 3), "config.immutable");
    cluster.write("install-config.yaml", &config);
    let state = cluster.read(".slipway/state.json");
    cluster.configure(|config| {
        let host = json!({"name": "cp1", "role": "master", "address": "127.0.0.1"});
        config["platform"] = json!({"none": {"hosts": [host]}});
    });
    assert_eq!(refusal("create cluster", 3), "config.immutable");
    assert_eq!(cluster.read(".slipway/state.json"), state);
    cluster.write("install-config.yaml", &config);
    assert_eq!(cluster.planned(), [""; 0]);

    let keys = cluster.read(".slipway/keys.json");
    cluster.write(".slipway/keys.json", &other.read(".slipway/keys.json"));
    assert_eq!(refusal("create cluster", 9), "node.leftover-state");
    cluster.write(".slipway/keys.json", &keys);

    let copy = Cluster::unconfigured();
    let files = [
        ".slipway/state.json",
        ".slipway/keys.json",
        ".slipway/local/platform.json",
        ".slipway/local/registration.json",
    ];
    for file in files.into_iter().chain(["install-config.yaml"]) {
        copy.write(file, &cluster.read(file));
    }
    assert_eq!(copy.fails("create cluster", 9)["finding"]["id"], "local.copied-directory");
    copy.run("destroy cluster");

    let lock = fs::File::open(&cluster.dir).unwrap();
    lock.lock().unwrap();
    assert_eq!(refusal("create cluster", 1), "state.locked");
    assert_eq!(refusal("destroy cluster", 1), "state.locked");
    lock.unlock().unwrap();
    cluster.until_healthy();

    cluster.run("kubectl config set-credentials elsewhere --token=not-ours");
    cluster.run("destroy cluster");
    let kept = fs::read_dir(cluster.dir.join("auth")).unwrap().next().unwrap().unwrap().path();
    assert!(cluster.read(kept).contains("not-ours"));
}
