//! The commands for a Kubernetes cluster, on a machine that is in trouble.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use slipway_testbed::{Adversity, Run};

use crate::support::{BINARY, Cluster, ENVIRONMENT, OnHosts, PATIENCE, Traces, eventually, seal};

#[test]
#[ignore = "needs root and the package mirrors"]
fn each_command_succeeds_or_says_why_not_and_loses_nothing() {
    let cluster = OnHosts::new(&["cp1", "w1"], 2);
    let (disk, outside) = (cluster.scratch.path(), tempfile::tempdir().unwrap());
    let new_release = |to: &std::path::Path| {
        let mut command = Command::new(BINARY);
        command.envs(ENVIRONMENT).args(["release", "new", &format!("--to=oci:{}", to.display())]);
        command
    };
    new_release(outside.path()).run(PATIENCE).unwrap();
    cluster.configure(|config| {
        config["release"] = format!("oci:{}", outside.path().display()).into();
        config["sshKey"] =
            include_str!("../../../config/tests/config/fixtures/ed25519.pub").trim().into();
    });
    let mut adversity = Adversity::over(disk).unwrap();
    let mut problems = Vec::new();
    problems.extend(
        adversity.endure(|| new_release(&disk.join("release"))).err().map(|it| it.to_string()),
    );
    let mut endure = |kept: &[&str], lines: &[&str]| {
        adversity.keep(&kept.iter().map(|it| cluster.dir.join(it)).collect::<Vec<_>>()).unwrap();
        for line in lines {
            let endured = adversity.endure(|| {
                let mut command = cluster.command(&Vec::from_iter(line.split(' ')));
                command
                    .env("SLIPWAY_CACHE", disk.join("cache"))
                    .env("TMPDIR", disk)
                    .current_dir(disk);
                command
            });
            problems.extend(endured.err().map(|it| it.to_string()));
        }
        assert!(problems.is_empty(), "{}", problems.join("\n\n"));
    };
    endure(
        &["install-config.yaml"],
        &["create ignition-configs", "create manifests", "create cluster"],
    );
    std::fs::copy(cluster.dir.join(".slipway/release/images/probe.tar"), disk.join("probe.tar"))
        .unwrap();
    endure(
        &["install-config.yaml", ".slipway/keys.json", "metadata.json"],
        &[
            "status",
            "create kubeconfig",
            "wait-for bootstrap-complete",
            "gather",
            "analyze",
            "image load probe.tar",
            "destroy node w1 --yes",
        ],
    );
    std::fs::remove_dir_all(&cluster.dir).unwrap();
    endure(&[], &["recover cp1"]);
    assert_eq!(cluster.run("kubectl get nodes -o name"), "node/cp1\n");
    endure(&["install-config.yaml"], &["destroy cluster --yes"]);
    assert_eq!(cluster.sh("cp1", "ls -A /opt"), "");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn an_install_goes_on_when_its_reader_has_left() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 0);
    let closed = || std::io::pipe().unwrap().1;
    let mut create = cluster.command(&["create", "cluster", "-o", "json"]);
    assert!(create.stdout(closed()).stderr(closed()).status().unwrap().success());
    assert_eq!(cluster.json("status")["healthy"], true);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn an_interrupted_test_leaves_no_cluster_running() {
    const VICTIM: &str = "adversity::an_install_goes_on_when_its_reader_has_left";

    // The victim seals itself off, after it has filled the cache.
    drop(seal());
    // Ctrl-C reaches a test's commands too, and a kill reaches only the test.
    for (send, signal) in
        [(kill_process_group as fn(_, _) -> _, Signal::INT), (kill_process, Signal::KILL)]
    {
        let mut watched = Cluster::unconfigured();
        let temporary = watched.scratch.path().to_owned();
        let bystander = temporary.join("another-tests-file");
        std::fs::write(&bystander, "").unwrap();
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--ignored", "--exact", VICTIM]).env("TMPDIR", &temporary);
        let mut test = test.process_group(0).stdout(Stdio::null()).spawn().unwrap();
        let name = watched.dir.file_name().unwrap().to_owned();
        eventually("the victim's cluster", || {
            let folders = std::fs::read_dir(&temporary).unwrap().flatten();
            let found = folders.map(|it| it.path().join(&name)).find(|it| it.exists());
            found.is_some_and(|dir| {
                watched.dir = dir;
                watched.process("master-0", "etcd").is_some()
            })
        });
        let traces = Traces::of(&watched);
        assert!(!traces.found().is_empty());
        send(Pid::from_child(&test), signal).unwrap();
        assert!(!test.wait().unwrap().success());
        eventually("the cluster to go", || traces.found().is_empty() && !watched.dir.exists());
        assert!(bystander.exists());
    }
}
