//! Faults injected into a real cluster. Each ends the wait by itself, with its cause and a bundle.

use std::fs;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::process::Signal;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Value, json};
use slipway_testbed::Run;

use crate::support::{Cluster, PATIENCE, events, eventually, kill, seal, text};

impl Cluster {
    /// Runs a script as root on a node.
    pub(crate) fn on(&self, node: &str, script: &str) {
        let init = self.process(node, "init").unwrap().to_string();
        let mut enter = Command::new("nsenter");
        enter.args(["--net", "--mount", "--target", &init, "/opt/slipway/bin/sh", "-ec", script]);
        enter.env("PATH", "/usr/bin:/opt/slipway/bin").run(PATIENCE).unwrap();
    }

    fn restart(&self, node: &str, program: &str) {
        kill(self.process(node, program).unwrap(), Signal::KILL);
    }

    /// With a deadline that it never reaches.
    #[track_caller]
    fn names(&self, command: &str, id: &str, node: &str) -> Value {
        let output = self.output(&format!("{command} --timeout 3m -o json"));
        let failed = events(&text(&output.stdout)).pop().unwrap();
        assert!(
            failed["finding"]["id"] == id
                && failed["finding"]["subject"].to_string().contains(node),
            "{failed:#}"
        );
        assert!(
            matches!(output.status.code(), Some(5 | 6))
                && !failed.to_string().contains("install.timeout"),
            "{failed:#}"
        );
        let mut analyze =
            self.command(&["analyze", "-o", "json", failed["bundle"].as_str().unwrap()]);
        let again: Value = serde_json::from_str(&analyze.run(PATIENCE).unwrap()).unwrap();
        assert!(
            again["cause"]["id"] == id || again["cause"].is_null() && id.starts_with("node."),
            "{again:#}"
        );
        failed
    }

    fn block(&self, node: &str, rule: &str) {
        self.on(node, &format!("nft 'table ip fault {{ chain c {{ type filter hook input priority 0; {rule}; }}; }}'"));
    }
}

const WAIT: &str = "wait-for install-complete";
const CREATE: &str = "create cluster";

#[test]
#[ignore = "needs root and the package mirrors"]
fn faults_on_a_node_are_named() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 1);
    cluster.create();

    let mut foreign = fs::read(cluster.dir.join(".slipway/release/bin/busybox")).unwrap();
    // The ELF header's machine, as s390x.
    foreign[18] = 22;
    fs::write(cluster.on_node("worker-0", "/var/foreign"), foreign).unwrap();
    cluster.on(
        "worker-0",
        "chmod +x /var/foreign; mount -o bind /var/foreign /opt/slipway/bin/kube-proxy",
    );
    cluster.restart("worker-0", "kube-proxy");
    cluster.names(WAIT, "release.arch-mismatch", "worker-0");
    cluster.on("worker-0", "umount /opt/slipway/bin/kube-proxy");
    cluster.create();

    cluster.on("worker-0", "mount -t tmpfs -o size=4k full /var/lib/containerd; cat /opt/slipway/bin/busybox >/var/lib/containerd/fill || true");
    cluster.restart("worker-0", "containerd");
    cluster.names(WAIT, "node.disk-full", "worker-0");
    cluster.on("worker-0", "umount -l /var/lib/containerd");
    cluster.restart("worker-0", "containerd");
    cluster.create();

    let network =
        fs::File::open(format!("/proc/{}/ns/net", cluster.process("master-0", "init").unwrap()))
            .unwrap();
    let scheduler = cluster.process("master-0", "kube-scheduler").unwrap();
    let agent = cluster.process("master-0", "slipway").unwrap();
    let taken = std::thread::spawn(move || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        kill(agent, Signal::STOP);
        kill(scheduler, Signal::KILL);
        let mut listener = None;
        eventually("the port", || listener.insert(TcpListener::bind("127.0.0.1:10259")).is_ok());
        kill(agent, Signal::CONT);
        listener
    });
    let taken = taken.join().unwrap();
    cluster.names(WAIT, "node.port-in-use", "master-0");
    assert_eq!(cluster.json("analyze")["cause"]["id"], "node.port-in-use");
    let waited = cluster.output(&format!("{WAIT} --keep-waiting --timeout 10s"));
    assert!(
        ["warning [node.port-in-use]", "install.timeout"]
            .iter()
            .all(|it| text(&waited.stderr).contains(it)),
        "{waited:?}"
    );
    drop(taken);
    cluster.create();
    assert_eq!(cluster.json("analyze")["cause"], Value::Null);

    let mut pod = cluster.web_pod("shop", "master-0");
    let ending = ["sh", "-c", "echo hunter2 >/dev/termination-log"];
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    pod["spec"]["initContainers"] =
        json!([{"name": "init", "image": cluster.busybox(), "command": ending}]);
    pod["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["sh", "-c", "echo hunter2; sleep 5"]}, "periodSeconds": 1});
    pod["spec"]["containers"][0]["env"] = json!([{"name": "DSN", "value": "app/hunter2"}]);
    cluster.apply(&pod);
    eventually("the probe's event", || {
        let events = cluster.command(&["kubectl", "get", "events"]).run(PATIENCE).unwrap();
        events.contains("Readiness probe")
    });
    cluster.power_off("worker-0");
    let failed = cluster.names(WAIT, "node.down", "worker-0");
    let all = Command::new("tar")
        .args(["-xOf", failed["bundle"].as_str().unwrap()])
        .run(PATIENCE)
        .unwrap();
    let missing: Vec<_> = all.lines().filter(|line| line.starts_with("missing: ")).collect();
    assert_eq!(missing, ["missing: nodes/worker-0: it is not running"]);
    for name in [
        "nodes/master-0/agent-state.json",
        "nodes/master-0/logs/etcd.log",
        "nodes/master-0/network/ip-route.txt",
        "resources/events.json",
        r#""name": "shop""#,
        "Readiness probe",
    ] {
        assert!(all.contains(name), "{name}");
    }
    assert!(!all.contains("PRIVATE KEY") && !all.contains("hunter2"));
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn faults_in_the_settings_and_the_network_are_named() {
    let _sealed = seal();
    let cluster = Cluster::new(1, 1);
    let set = |settings: Value| cluster.configure(|config| config["kubernetes"] = settings);
    set(json!({"apiServer": {"extraArgs": {"tls-cert-file": "/etc/slipway/pki/ca.crt"}}}));
    cluster.names(CREATE, "tls.certificate-invalid", "master-0");

    // What has been mended is no longer named, though its lines are still in the log.
    set(json!({"apiServer": {"extraArgs": {"no-such-flag": 1}}}));
    let failed = cluster.names(CREATE, "node.component-failed", "master-0");
    assert!(failed["finding"]["evidence"].to_string().contains("unknown flag"), "{failed:#}");

    set(json!({}));
    cluster.block("master-0", "iifname != lo tcp dport 6443 ip saddr & 0.0.0.255 > 1 drop");
    let failed = cluster.names(CREATE, "net.port-blocked", "worker-0");
    assert!(
        failed["finding"]["evidence"].to_string().contains("6443/tcp of master-0"),
        "{failed:#}"
    );
    cluster.on("master-0", "nft delete table ip fault");
    cluster.create();

    cluster.block("worker-0", "udp dport 4789 drop");
    let failed = cluster.names(WAIT, "net.port-blocked", "worker-0");
    assert!(failed["finding"]["evidence"].to_string().contains("4789/udp"), "{failed:#}");
    cluster.on("worker-0", "nft delete table ip fault");

    let corefile =
        json!({"data": {"Corefile": ".:53 {\n loop\n forward . 127.0.0.1\n}\n"}}).to_string();
    cluster
        .command(&[
            "kubectl",
            "-n",
            "kube-system",
            "patch",
            "configmap",
            "coredns",
            "-p",
            &corefile,
        ])
        .run(PATIENCE)
        .unwrap();
    cluster.run("kubectl -n kube-system delete pod -l k8s-app=kube-dns --grace-period=0 --force");
    cluster.names(WAIT, "dns.forwarding-loop", "");
}
