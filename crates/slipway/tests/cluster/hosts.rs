//! The life of a cluster on hosts that exist.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use slipway_testbed::{Hosts, Run};

use crate::support::matrix::Matrix;
use crate::support::{Cluster, OnHosts, PATIENCE, entry, events, eventually, text};

/// Kills `create cluster` at its first event that has these words.
fn kill_at(cluster: &Cluster, is_there: impl Fn(&Value) -> bool) {
    let mut child = cluster
        .command(&["create", "cluster", "-o", "json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut seen = Vec::new();
    let was_there = lines.any(|line| {
        seen.push(line.clone());
        is_there(&serde_json::from_str(&line).unwrap())
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(was_there, "{seen:#?}");
}

const COREDNS: &str = "manifests/01-slipway-coredns.yaml";
const OWN_FILE: &str = "manifests/team/own.yaml";
const OWN: &str = "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: own}";

fn assert_ssh_options_are_remembered_and_a_failed_login_stops_no_node(cluster: &OnHosts) {
    let status = || -> Value {
        serde_json::from_str(&cluster.plain_command("status -o json").run(PATIENCE).unwrap())
            .unwrap()
    };
    let assert_running_but = |status: Value, problem: &str| {
        let node = &status["nodes"][0];
        assert!(node["running"] == true && node["problem"].to_string().contains(problem), "{node}");
    };
    assert_running_but(cluster.status_without_login(), "Permission denied");
    assert_eq!(status()["nodes"][0]["problem"], Value::Null);
    let (config, away) =
        (cluster.hosts.ssh_config(), cluster.hosts.ssh_config().with_extension("away"));
    std::fs::rename(&config, &away).unwrap();
    assert_running_but(status(), &format!("remembers --ssh-config {}", config.display()));
    std::fs::rename(away, config).unwrap();
}

/// Returns the edited add-on.
fn assert_a_copy_that_lacks_an_applied_edit_is_refused(cluster: &OnHosts) -> String {
    let older = cluster.read(".slipway/inputs.json");
    cluster.run("create manifests");
    let generated = cluster.read(COREDNS);
    let edited = generated.replace("  Corefile: |", "  edited: here\n  Corefile: |");
    cluster.write(COREDNS, &edited);
    cluster.write(OWN_FILE, OWN);
    cluster.create();
    cluster.write(".slipway/inputs.json", &older);
    cluster.write(COREDNS, &generated);
    let refused = &cluster.fails("create cluster", 9)["finding"];
    assert!(refused["summary"].to_string().ends_with(&format!("changed {COREDNS}\"")), "{refused}");
    // With the edit, as after a `git pull`, the copy is current again.
    cluster.write(COREDNS, &edited);
    assert_eq!(cluster.planned(), [""; 0]);
    edited
}

fn assert_a_copy_without_manifests_reverts_no_add_on(cluster: &OnHosts) {
    let path = "/var/lib/slipway/directory.json";
    let mut copy: Value = serde_json::from_str(&cluster.sh("cp1", &format!("cat {path}"))).unwrap();
    copy["files"].as_object_mut().unwrap().remove("inputs.json");
    let first_version = json!({"version": 1, "files": copy["files"]});
    cluster.hosts.write("cp1", path, first_version.to_string()).unwrap();
    std::fs::remove_dir_all(&cluster.dir).unwrap();
    cluster.run("recover cp1");
    cluster.write("files/own.txt", "own");
    assert!(cluster.create().contains(&"state.outdated".to_owned()));
    assert_eq!(cluster.json("kubectl -n kube-system get cm coredns")["data"]["edited"], "here");
    cluster.run("create manifests");
    assert!(!cluster.create().contains(&"state.outdated".to_owned()));
    assert!(cluster.json("kubectl -n kube-system get cm coredns")["data"]["edited"].is_null());
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn killed_in_any_phase_an_install_goes_on_and_destroy_gives_the_hosts_back() {
    let mut cluster = OnHosts::new(&["cp1", "w1", "w2"], 2);
    cluster.list(|hosts| {
        (hosts[1]["labels"], hosts[1]["taints"]) =
            (json!({"zone": "a"}), json!(["team=x:PreferNoSchedule"]))
    });
    let files = json!([{"source": "files/own.txt", "path": "/etc/team/own.txt"}]);
    cluster.configure(|config| config["kubernetes"] = json!({"files": files}));
    cluster.write("files/own.txt", "own");
    // Another account has etcd's usual id.
    cluster.sh("cp1", "useradd --system --uid 232 --no-log-init other");
    cluster.sh("w1", "mkdir -p /var/cni/bin /var/lib/etcd; ln -s /var/cni /opt/cni; echo mine >/opt/cni/bin/mine");
    cluster
        .sh("w1", "mkdir /var/logs; ln -s /var/logs /var/log/slipway; echo mine >/var/logs/mine");
    let before = ["cp1", "w1"].map(|host| (host, cluster.traces(host)));
    assert_eq!(
        cluster.planned(),
        ["cp1: configure, and start a new etcd cluster", "w1: configure (it is new)"]
    );
    before.iter().for_each(|(host, traces)| cluster.assert_as_before(host, traces));

    kill_at(&cluster, |event| event["phase"] == "hosts");
    let is_sending = |event: &Value| event["task"] == "Sending the release to cp1";
    kill_at(&cluster, |event| is_sending(event) && event["bytes"].as_u64() > Some(200 << 20));
    eventually("the receiver's end", || {
        cluster.sh("cp1", "pgrep -fc 'node [r]eceive'; true").trim() == "0"
    });
    let spoil = "cd /opt/.slipway.partial; file=$(find . -type f -size +1k ! -name slipway | xargs ls -Sr | head -n 1); printf X | dd of=$file conv=notrunc; du -sm | cut -f1";
    let had: u64 = cluster.sh("cp1", spoil).trim().parse().unwrap();
    let totals = std::cell::RefCell::new(Vec::new());
    kill_at(&cluster, |event| {
        totals.borrow_mut().extend(event["total"].as_u64().filter(|_| is_sending(event)));
        event["phase"] == "bootstrap"
    });
    let whole: u64 = cluster.sh("cp1", "du -sm /opt/slipway | cut -f1").trim().parse().unwrap();
    let mut totals = totals.take();
    totals.dedup();
    assert!(
        totals.len() == 2 && totals[0] >> 20 <= whole - had + 5,
        "{totals:?} with {had} of {whole} MiB there"
    );
    kill_at(&cluster, |event| event["phase"] == "verify");
    cluster.create();

    let processes = || {
        ["cp1", "w1"].map(|host| {
            cluster.sh(
                host,
                "pgrep -f '^/opt/slipway/bin/(kube|etcd|containerd |slipway internal node run)'",
            )
        })
    };
    let running = processes();
    assert_eq!(cluster.planned(), [""; 0]);
    cluster.create();
    assert_eq!(processes(), running);
    // It reads its rules back, on a host that came without /etc/protocols.
    let proxy = || cluster.sh("w1", "pgrep -f '^/opt/slipway/bin/kube-proxy'; true");
    let first = proxy();
    cluster.sh("w1", &format!("kill {first}"));
    eventually("kube-proxy's restart", || !["", &first].contains(&proxy().as_str()));
    cluster.run("wait-for install-complete --timeout 2m");
    let node = cluster.json("kubectl --context test-cp1 get node w1");
    assert_eq!(
        [&node["metadata"]["labels"]["zone"], &node["spec"]["taints"][0]["key"]],
        ["a", "team"]
    );
    assert!(
        cluster
            .sh("w1", "systemctl list-units 'cri-containerd-*' kubepods.slice; ls /opt/slipway/bin")
            .contains("kubepods.slice")
    );

    cluster.assert_can_be_looked_into("w1");
    cluster.run("stop cluster");
    let left = "ps -eo comm= | grep -E 'kube|etcd|containerd|slipway|catatonit|coredns'; systemctl is-enabled slipway; true";
    assert_eq!(["cp1", "w1"].map(|host| cluster.sh(host, left)), ["disabled\n"; 2]);
    assert_eq!(cluster.json("status")["nodes"][1]["running"], false);
    cluster.run("start cluster");
    assert_eq!(cluster.sh("w1", "systemctl is-enabled slipway"), "enabled\n");

    assert_eq!(cluster.sh("cp1", "systemctl show -P OOMScoreAdjust slipway"), "-999\n");
    let checked = "stat -c %U:%G:%u /var/lib/etcd; stat -c %a /etc/systemd/system/slipway.service; cat /etc/team/own.txt";
    assert_eq!(cluster.sh("cp1", checked), "etcd:etcd:233\n600\nown");
    cluster.run("kubectl label node w1 by-hand=1");
    cluster.list(|hosts| hosts[1] = entry("w1"));
    assert_eq!(
        cluster.planned().last().unwrap(),
        "w1: remove the label zone, remove the taint team:PreferNoSchedule"
    );

    // The others are installed, and the command fails for the one that is not.
    cluster.hosts.power_off("w2").unwrap();
    cluster.list(|hosts| hosts.push(entry("w2")));
    cluster.configure(|config| config["kubernetes"]["kubelet"] = json!({"maxPods": 50}));
    assert_eq!(cluster.fails("create cluster", 4)["finding"]["subject"], "w2");
    assert!(cluster.sh("w1", "cat /etc/slipway/kubelet.json").contains("\"maxPods\": 50"));
    let node = cluster.json("kubectl get node w1");
    let labels = &node["metadata"]["labels"];
    assert!(
        labels["zone"].is_null() && labels["by-hand"] == "1" && node["spec"]["taints"].is_null(),
        "{node}"
    );
    cluster.hosts.power_on("w2").unwrap();
    let older = cluster.read(".slipway/state.json");
    cluster.create();
    let current = cluster.read(".slipway/state.json");
    cluster.write(".slipway/state.json", &older);
    for line in ["create cluster", "destroy node w1 --yes", "destroy cluster --yes"] {
        assert_eq!(cluster.fails(line, 9)["finding"]["id"], "state.outdated");
    }
    let is_outdated = || cluster.json("status")["findings"].to_string().contains("state.outdated");
    assert!(is_outdated());
    cluster.write(".slipway/state.json", &current);
    assert!(!is_outdated());
    cluster.assert_pods_talk(["w1", "w2"]);
    cluster.assert_services_get_the_nodes_addresses();
    // Its pods would run twice.
    cluster.sh("w2", "systemctl stop ssh");
    assert!(
        cluster
            .fails("destroy node w2 --yes --timeout 5s", 6)
            .to_string()
            .contains("w2 to fall silent")
    );
    cluster.hosts.power_off("w2").and_then(|()| cluster.hosts.power_on("w2")).unwrap();
    assert_eq!(cluster.fails("destroy node w2", 2)["finding"]["id"], "usage");
    let moved = "mkdir /srv/a /srv/b; touch /srv/a/mine /srv/b/mine; mv /var/log/slipway /srv/a; \
                 ln -s /srv/a /var/log/slipway; mount --bind /srv/b /var/log/pods; \
                 mount --bind /var/log/containers /var/log/containers";
    cluster.sh("w2", moved);
    let said = cluster.run("destroy node w2 --yes -o json");
    assert!(
        said.contains("/srv/a on w2 is left") && said.contains("/var/log/pods on w2"),
        "{said}"
    );
    assert!(!said.contains("/var/log/containers"), "{said}");
    cluster.sh("w2", "ls /srv/a/mine /srv/b/mine");
    assert!(
        !cluster.run("kubectl get nodes").contains("w2")
            && cluster.sh("w2", "ls -A /opt").is_empty()
    );
    cluster.list(|hosts| drop(hosts.pop()));

    assert_ssh_options_are_remembered_and_a_failed_login_stops_no_node(&cluster);
    let edited = assert_a_copy_that_lacks_an_applied_edit_is_refused(&cluster);
    let config = cluster.read("install-config.yaml");
    std::fs::remove_dir_all(&cluster.dir).unwrap();
    cluster.write("install-config.yaml", &config.replace("files/own.txt", "install-config.yaml"));
    assert!(
        cluster.fails("create cluster --skip-check node.leftover-state", 9)["finding"]["fix"]
            .to_string()
            .contains("slipway recover")
    );
    cluster.write("install-config.yaml", &config);
    let empty_cache = cluster
        .command(&["recover", "cp1"])
        .env("SLIPWAY_CACHE", cluster.scratch.path().join("cache"))
        .output()
        .unwrap();
    assert!(empty_cache.status.success(), "{}", text(&empty_cache.stderr));
    assert_eq!(
        [COREDNS, OWN_FILE, "files/own.txt"].map(|it| cluster.read(it)),
        [&edited, OWN, "own"]
    );
    assert!(!cluster.sh("cp1", "cat /var/lib/slipway/directory.json").contains("ssh.json"));
    cluster.plain_command("create cluster").run(PATIENCE).unwrap();
    cluster.run("kubectl exec a -- true");
    assert_a_copy_without_manifests_reverts_no_add_on(&cluster);

    assert_eq!(cluster.fails("destroy cluster", 2)["finding"]["id"], "usage");
    cluster.run("destroy cluster --yes");
    before.iter().for_each(|(host, traces)| cluster.assert_as_before(host, traces));
    assert!(!cluster.dir.join(".slipway").exists());
    assert_eq!(cluster.sh("cp1", "getent passwd etcd; getent group etcd; true"), "");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_dual_stack_cluster_is_installed_through_a_jump_host_and_outlives_its_certificates() {
    let mut cluster = OnHosts::new(&["cp1", "w1", "jump"], 2);
    for (host, number) in [("cp1", 11), ("w1", 12)] {
        let unit = format!(
            "[Service]\nExecStart=ip address add fd00::{number}/64 dev eth0 nodad\n[Install]\nWantedBy=multi-user.target\n"
        );
        cluster.hosts.write(host, "/etc/systemd/system/address.service", unit).unwrap();
        cluster.sh(host, "systemctl enable --now address");
        let hidden = cluster.hosts.address(host).unwrap().to_string();
        assert!(
            cluster
                .hosts
                .on_network("ip")
                .args(["route", "add", "prohibit", &hidden])
                .status()
                .unwrap()
                .success()
        );
    }
    let settings = std::fs::read_to_string(cluster.hosts.ssh_config()).unwrap();
    std::fs::write(cluster.hosts.ssh_config(), settings + "Host cp1 w1\n  ProxyJump jump\n")
        .unwrap();
    cluster.configure(|config| {
        config["networking"] = json!({
            "machineNetwork": [{"cidr": "fd00::/64"}, {"cidr": "192.0.2.0/24"}],
            "clusterNetwork": [{"cidr": "fd01::/48"}, {"cidr": "10.128.0.0/14"}],
            "serviceNetwork": ["fd02::/112", "172.30.0.0/16"],
        });
    });
    cluster.create();
    // The proof has used IPv6. This is from one node to the other's end of the IPv4 tunnel.
    assert!(
        cluster
            .sh("w1", "/opt/slipway/bin/ping -c 1 -W 5 10.128.0.0")
            .contains("1 packets received")
    );
    assert_eq!(
        cluster.json("status")["nodes"][1]["second"],
        json!({"address": "192.0.2.12", "podSubnet": "10.128.2.0/23"})
    );

    // kubectl does not go through the jump host, so it gets a way of its own for a while.
    let own_address = |verb: &str| {
        let line = format!("address {verb} fd00::1/64 dev testbed0 nodad");
        assert!(cluster.hosts.on_network("ip").args(line.split(' ')).status().unwrap().success());
    };
    own_address("add");
    Matrix::start(&cluster, ["cp1", "w1"]).check_families();
    cluster.run("kubectl delete pods -A -l pod --wait=false");
    own_address("delete");

    // The lifetime is shortened only now, since each renewal restarts the only API server.
    cluster.configure(|config| config["kubernetes"] = json!({"certificateLifetime": "1m"}));
    cluster.create();
    ["cp1", "w1"].iter().for_each(|host| cluster.hosts.power_off(host).unwrap());
    std::thread::sleep(std::time::Duration::from_secs(62));
    ["cp1", "w1"].iter().for_each(|host| cluster.hosts.power_on(host).unwrap());
    cluster.create();
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn firewalld_gets_the_clusters_ports_and_loses_them_again() {
    let names = ["cp1", "w1"];
    let cluster = OnHosts::on(Hosts::boot_with_firewalld(&names).unwrap(), &names, 2);
    let open = || {
        cluster.sh("cp1", "firewall-cmd --list-ports; firewall-cmd --permanent --list-ports; firewall-cmd --zone=trusted --list-sources")
    };
    eventually("firewalld", || {
        names.iter().all(|host| {
            cluster.hosts.run(host, "firewall-cmd --state", crate::support::PATIENCE).is_ok()
        })
    });
    cluster.sh(
        "cp1",
        "firewall-cmd --add-port=6443/tcp; firewall-cmd --permanent --add-port=6443/tcp",
    );
    let before = open();
    let checked = events(&text(&cluster.output("create cluster --dry-run -o json").stdout));
    assert!(checked.last().unwrap()["event"] == "done" && open() == before, "{checked:#?}");
    cluster.create();
    assert_eq!(open().matches("4789/udp").count(), 2);
    // Debian 12's would crash on the sets of the release's newer nft.
    assert!(
        cluster
            .sh("w1", "firewall-cmd --reload && nft list ruleset")
            .contains("table ip kube-proxy")
    );
    cluster.run("destroy cluster --yes");
    assert_eq!(open(), before);
    let rules = cluster.sh("w1", "nft list ruleset").to_lowercase();
    assert!(rules.contains("firewalld") && !rules.contains("kube"), "{rules}");
    assert!(!rules.contains("slipway"), "{rules}");
}
