//! Killed components, killed installers and power cuts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Cluster, eventually, kill, seal};

#[test]
#[ignore = "needs root and the package mirrors"]
fn killed_components_come_back_and_take_nothing_with_them() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 0);
    cluster.create();
    cluster.start(&cluster.web_pod("steady", "master-0"));
    let survivors = || {
        let pod = cluster.json("kubectl get pod steady")["status"]["containerStatuses"][0].clone();
        let processes = ["etcd", "kubelet"].map(|program| cluster.process("master-0", program));
        (processes, pod["containerID"].clone(), pod["restartCount"].clone())
    };
    let before = survivors();

    for program in ["slipway", "containerd", "kube-apiserver", "kube-proxy", "slipway"] {
        cluster.kill_and_await("master-0", program);
        cluster.until_healthy();
    }
    let containerd = cluster.process("master-0", "containerd").unwrap();
    kill(containerd, Signal::STOP);
    eventually("the hang to show", || {
        cluster.json("status")["nodes"][0]["components"]["containerd"]["health"] != "ready"
    });
    kill(containerd, Signal::CONT);
    // Now one that this agent only adopted, and so is not the parent of.
    cluster.kill_and_await("master-0", "kube-scheduler");
    cluster.run("wait-for install-complete");
    assert_eq!(survivors(), before);
    assert_eq!(cluster.fetch("steady", "http://127.0.0.1:8080").unwrap(), "steady");
    assert_eq!(cluster.command_lines().matches("/opt/slipway/bin/etcd\0").count(), 1);
    assert_eq!(cluster.json("status")["nodes"][0]["components"]["kube-scheduler"]["restarts"], 1);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn after_a_power_cut_the_same_cluster_starts_with_its_data() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 1);
    cluster.create();
    cluster.run("kubectl create configmap kept --from-literal=k=v");
    cluster.start(&cluster.web_pod("kept", "worker-0"));
    let identity = || (cluster.read("metadata.json"), cluster.json("kubectl get configmap kept"));
    let before = identity();

    cluster.power_off("worker-0");
    assert_eq!(cluster.json("status")["nodes"][1]["running"], false);
    assert_eq!(cluster.fails("wait-for install-complete", 6)["finding"]["id"], "node.down");
    cluster.create();

    cluster.run("kubectl delete node master-0");
    assert_eq!(cluster.planned(), ["master-0: configure (Kubernetes has no such Node)"]);
    std::fs::remove_file(cluster.dir.join(".slipway/release/bin/runc")).unwrap();
    assert!(cluster.problem_of("worker-0").contains("bin/runc"));
    assert_eq!(cluster.planned()[0], "master-0: put back the release's bin/runc");
    cluster.create();
    assert_eq!(cluster.problem_of("worker-0"), "");

    let api = cluster.json("status")["api"].as_str().unwrap().to_owned();
    cluster.cut_power();
    assert_eq!(cluster.json("status")["healthy"], false);
    // Something else has the API's port by now, and the cache has been cleared.
    let _squatter = std::net::TcpListener::bind(api.trim_start_matches("https://")).unwrap();
    let mut create = cluster.command(&["create", "cluster"]);
    assert!(
        create
            .env("SLIPWAY_CACHE", cluster.scratch.path().join("empty"))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(identity(), before);
    eventually("the pod", || cluster.fetch("kept", "http://127.0.0.1:8080").is_some());
    cluster.destroy_and_check();
}

/// Runs `create cluster`, signals it some time after a phase begins, and returns its exit code.
fn interrupt(cluster: &Cluster, phase: &str, after: Duration, signal: Signal) -> Option<i32> {
    let mut create = cluster.command(&["create", "cluster", "-o", "json"]);
    let mut child = create.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mark = format!(r#""phase":"{phase}""#);
    let line = lines.find(|line| line.contains(&mark) || line.contains(r#""failed""#)).unwrap();
    assert!(!line.contains(r#""failed""#), "{line}");
    std::thread::sleep(after);
    kill(child.id().try_into().unwrap(), signal);
    child.wait().unwrap().code()
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn an_install_killed_in_any_phase_is_finished_by_the_next() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 1);
    let moments =
        [("release", 5), ("machines", 5), ("machines", 30), ("bootstrap", 20), ("bootstrap", 300)];
    for (phase, after) in moments {
        assert_eq!(interrupt(&cluster, phase, Duration::from_millis(after), Signal::KILL), None);
    }
    let metadata = cluster.read("metadata.json");
    assert_eq!(interrupt(&cluster, "verify", Duration::from_millis(200), Signal::INT), Some(8));
    cluster.create();
    assert_eq!(cluster.read("metadata.json"), metadata);
    assert_eq!(cluster.command_lines().matches("\0local\0hub\0").count(), 1);
    eventually("the probes to go", || {
        !cluster.run("kubectl get pods,services -A").contains("probe")
    });
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_half_made_cluster_is_destroyed_whole() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 2);
    for after in [0, 5, 15, 30, 60, 150, 1000] {
        interrupt(&cluster, "machines", Duration::from_millis(after), Signal::KILL);
        cluster.destroy_and_check();
    }
}
