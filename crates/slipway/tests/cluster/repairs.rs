//! What breaks on a running host is put back by its agent, or named by `status` and repaired by
//! `create cluster`.

use serde_json::json;

use crate::support::{Cluster, OnHosts, eventually};

impl Cluster {
    /// What `status` says is wrong with the node.
    pub(crate) fn problem_of(&self, node: &str) -> String {
        let status = self.json("status");
        let report = status["nodes"].as_array().unwrap().iter().find(|it| it["name"] == node);
        let problem = report.unwrap()["problem"].as_str().unwrap_or_default();
        assert!(problem.is_empty() || status["healthy"] == false, "{status:#}");
        problem.to_owned()
    }

    #[track_caller]
    fn assert_problem(&self, node: &str, words: &str) {
        let problem = self.problem_of(node);
        assert!(problem.contains(words), "{problem:?}");
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn what_breaks_on_a_host_is_named_and_repaired() {
    let mut cluster = OnHosts::new(&["cp1", "w1"], 2);
    cluster.create();
    components_keep_their_memory(&cluster);
    cluster.start(&cluster.web_pod("steady", "w1"));
    cluster.use_a_newer_slipway();
    cluster.assert_is_upgraded_and_rolled_back();
    packet_rules_come_back_after_a_flush(&cluster);

    let kubelet = || cluster.sh("w1", "pgrep -f '^/opt/slipway/bin/kubelet'");
    let before = kubelet();
    cluster.sh("w1", "cd /opt/slipway; rm bin/runc; printf X | dd of=cni/ptp conv=notrunc");
    cluster.assert_problem("w1", "bin/runc");
    cluster.assert_problem("w1", "cni/ptp");
    cluster.sh("w1", "rm /opt/slipway/bin/slipway");
    cluster.sh("cp1", "truncate --size 100 /var/lib/slipway/spec.json");
    cluster.assert_problem("cp1", "spec.json is damaged");
    cluster.create();
    assert_eq!(cluster.json("status")["healthy"], true);
    assert_eq!(kubelet(), before);

    cluster.sh(
        "w1",
        "mount -t tmpfs -o size=1m full /var/log; cp /opt/slipway/bin/runc /var/log; true",
    );
    cluster.assert_problem("w1", "/var/log is full");
    assert_eq!(cluster.fails("create cluster", 6)["finding"]["id"], "node.disk-full");
    cluster.sh("w1", "umount --lazy /var/log");

    // Neither damaged records nor a missing agent keep a node from being removed.
    cluster.sh("cp1", "cd /var/lib/slipway; truncate --size 100 spec.json; rm host.json");
    cluster.sh("w1", "rm /opt/slipway/bin/slipway");
    // Docker has come since the install, and keeps its images in containerd's store.
    cluster.sh("w1", "mkdir -p /var/lib/docker/volumes; touch /var/lib/containerd/mine");
    // So has podman, with its data on another disk and its networks beside the cluster's.
    cluster.sh("w1", "mkdir -p /run/libpod/exits; touch /etc/cni/net.d/lab.conflist");
    start_a_container_as_podman_does(&cluster);
    // This rule keeps `iptables` from listing the whole table.
    let rule =
        "add chain ip nat mine; add rule ip nat mine ip daddr { 192.0.2.1, 192.0.2.9 } masquerade";
    cluster.sh("w1", &format!("PATH=$PATH:/opt/slipway/bin nft '{rule}'"));
    let said = cluster.run("destroy cluster --yes -o json");
    // The container's published port still answers, and nothing forwards the pod's port any more.
    let ask = |port| {
        let w1 = cluster.hosts.address("w1").unwrap();
        cluster.sh("cp1", &format!("timeout 9 bash -c 'cat </dev/tcp/{w1}/{port}' 2>&1; true"))
    };
    assert_eq!(ask(9090), "podman\n");
    assert!(ask(8081).contains("Connection refused"));
    assert_eq!(cluster.sh("w1", "ls /run/netns"), "cni-podman\n");
    assert!(said.contains("/etc/cni on w1 is left") && !said.contains("/opt/cni on w1"), "{said}");
    let cni_files = "find /etc/cni /opt/cni ! -type d 2>/dev/null; true";
    assert_eq!(cluster.sh("w1", cni_files), "/etc/cni/net.d/lab.conflist\n");
    assert!(said.contains("/var/lib/containerd on w1 is left"), "{said}");
    cluster.sh("w1", "ls /var/lib/containerd/mine");
    for host in ["cp1", "w1"] {
        let left = "ls -d /opt/slipway /opt/.slipway* /etc/slipway /var/lib/slipway; pgrep -l 'kube|etcd'; true";
        assert_eq!(cluster.sh(host, left), "", "{host}");
    }
}

/// Uses the real CNI plugins, and a busybox that outlasts the release.
fn start_a_container_as_podman_does(cluster: &OnHosts) {
    let script = r#"set -e; cp /opt/slipway/bin/busybox /root; ip netns add cni-podman
        export CNI_COMMAND=ADD CNI_CONTAINERID=1 CNI_NETNS=/run/netns/cni-podman CNI_IFNAME=eth0 CNI_PATH=/opt/slipway/cni
        export PATH=$PATH:/opt/slipway/bin XTABLES_LIBDIR=/opt/slipway/lib/xtables
        network='"cniVersion": "1.0.0", "name": "podman"'
        ipam='"type": "host-local", "subnet": "10.88.0.0/24", "dataDir": "/root/ipam", "routes": [{"dst": "0.0.0.0/0"}]'
        ports='"portMappings": [{"hostPort": 9090, "containerPort": 80, "protocol": "tcp"}]'
        result=$(echo "{$network, \"type\": \"ptp\", \"ipam\": {$ipam}}" | $CNI_PATH/ptp)
        echo "{$network, \"type\": \"portmap\", \"runtimeConfig\": {$ports}, \"prevResult\": $result}" | $CNI_PATH/portmap
        systemd-run nsenter --net=$CNI_NETNS /root/busybox nc -ll -p 80 -e /bin/echo podman"#;
    cluster.sh("w1", script);
}

fn components_keep_their_memory(cluster: &OnHosts) {
    assert_eq!(cluster.sh("cp1", "systemctl show -P MemorySwapMax slipway"), "0\n");
    let swap = "pid=$(pgrep -f '^/opt/slipway/bin/etcd'); cd /sys/fs/cgroup
                if [ -d memory ]; then cat memory$(sed -n 's/.*:memory://p' /proc/$pid/cgroup)/memory.swappiness
                else cat .$(sed -n 's/^0:://p' /proc/$pid/cgroup)/memory.swap.max; fi";
    assert_eq!(cluster.sh("cp1", swap), "0\n");

    let node = cluster.json("kubectl get node cp1");
    let [all, for_pods] = ["capacity", "allocatable"].map(|field| {
        let memory = node["status"][field]["memory"].as_str().unwrap();
        memory.trim_end_matches("Ki").parse::<u64>().unwrap()
    });
    assert!(all - for_pods > 1 << 20, "{for_pods} of {all} KiB");
}

fn packet_rules_come_back_after_a_flush(cluster: &OnHosts) {
    let mut pod = cluster.web_pod("web", "w1");
    pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080, "hostPort": 8081}]);
    cluster.start(&pod);
    cluster.run("kubectl expose pod web --port 80 --target-port 8080");
    let url = format!("http://{}:8081", cluster.hosts.address("w1").unwrap());
    let works = || {
        let from_cp1 = format!("timeout 3 /opt/slipway/bin/wget -q -O - {url}; true");
        cluster.sh("cp1", &from_cp1) == "web\n"
            && cluster.fetch("web", "http://web.default").is_some()
    };
    eventually("the host port and the service", works);
    cluster.sh("w1", "/opt/slipway/bin/nft flush ruleset");
    eventually("the host port and the service, after the flush", works);
    eventually("the node's own rules", || {
        cluster.sh("w1", "/opt/slipway/bin/nft list tables").contains("table ip slipway")
    });
    cluster.until_healthy();
    assert_eq!(
        cluster.json("kubectl get pod web")["status"]["containerStatuses"][0]["restartCount"],
        0
    );
}
