//! Three control-plane hosts, of which some fail.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use slipway_testbed::Run;

use crate::support::{Cluster, OnHosts, PATIENCE, StopOnDrop, entry, eventually};

const MASTERS: [&str; 3] = ["cp1", "cp2", "cp3"];

#[test]
#[ignore = "needs root and the package mirrors"]
fn no_acknowledged_write_is_lost_and_a_dead_master_is_replaced() {
    let mut cluster = OnHosts::new(&["cp1", "cp2", "cp3", "cp4"], 3);
    cluster.create();
    let mut client = Cluster::unconfigured();
    (client.dir, client.launcher) = (cluster.dir.clone(), cluster.launcher.clone());
    let (written, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let write = format!(
                    "kubectl --context test-{} --request-timeout 2s create configmap w{number}",
                    MASTERS[number % 3]
                );
                written
                    .lock()
                    .unwrap()
                    .extend(client.try_run(&write).ok().map(|_| format!("configmap/w{number}\n")));
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        let writes_go_on = || {
            let before = written.lock().unwrap().len();
            eventually("more writes", || written.lock().unwrap().len() > before + 4);
        };
        writes_go_on();
        cluster.hosts.power_off("cp1").unwrap();
        writes_go_on();
        // No context is named, and `auth/kubeconfig` has the address of the master that is down.
        eventually("kubectl", || cluster.try_run("kubectl --request-timeout 5s get nodes").is_ok());
        let status = cluster.status_without_login();
        assert!(
            status["apiProblem"].is_null() && status["nodes"][1]["running"] == true,
            "{status}"
        );
        // It comes back by itself.
        cluster.hosts.power_on("cp1").unwrap();
        cluster.until_healthy();
        cluster.hosts.change_cable("cp2", &["down"]).unwrap();
        writes_go_on();
        cluster.hosts.change_cable("cp2", &["up"]).unwrap();
        writes_go_on();
    });
    let assert_all_there = |cluster: &Cluster| {
        let mut listed = String::new();
        eventually("the API", || {
            cluster.try_run("kubectl get configmaps -o name").map(|it| listed = it).is_ok()
        });
        assert!(written.lock().unwrap().iter().all(|name| listed.contains(name)), "{listed}");
    };
    MASTERS.iter().for_each(|host| cluster.hosts.power_off(host).unwrap());
    MASTERS.iter().for_each(|host| cluster.hosts.power_on(host).unwrap());
    cluster.until_healthy();
    assert_all_there(&cluster);

    cluster.hosts.power_off("cp1").unwrap();
    assert_eq!(cluster.fails("destroy node cp2 --yes", 9)["finding"]["id"], "etcd.quorum-at-risk");
    cluster.list(|hosts| hosts[0] = entry("cp4"));
    assert!(
        cluster.fails("create cluster", 9)["finding"]["fix"]
            .to_string()
            .contains("destroy node cp1")
    );
    let mut merge = cluster.command(&["create", "kubeconfig", "--merge"]);
    merge.env("KUBECONFIG", cluster.scratch.path().join("own-kubeconfig")).run(PATIENCE).unwrap();
    let said = cluster.run("destroy node cp1 --yes -o json");
    assert!(said.contains("slipway rotate all") && said.contains("kubeconfig --merge"), "{said}");
    cluster.create();
    cluster.hosts.power_off("cp3").unwrap();
    eventually("a write on cp4", || {
        cluster
            .try_run("kubectl --context test-cp4 --request-timeout 5s create configmap last")
            .is_ok()
    });
    assert_all_there(&cluster);
    // Two masters that come back after a restore have a quorum of the old members between them.
    cluster.start(&cluster.web_pod("left", "cp2"));
    cluster.hosts.change_cable("cp2", &["down"]).unwrap();
    let said = cluster.confirm("restore cluster");
    assert_eq!(said.last().unwrap()["result"]["removedMasters"], serde_json::json!(["cp2", "cp3"]));
    assert!(said.iter().any(|it| it.to_string().contains("kubeconfig --merge")), "{said:?}");
    assert_all_there(&cluster);
    let until_set_aside = |cluster: &OnHosts, host| {
        eventually("the old data to be set aside", || {
            cluster.sh(host, "ls /var/lib/etcd").starts_with("member.set-aside")
        });
    };
    cluster.hosts.change_cable("cp2", &["up"]).unwrap();
    until_set_aside(&cluster, "cp2");
    eventually("its components and pods to stop", || {
        cluster.sh("cp2", "ps -eo comm= | grep -cE '^(kube|httpd)'; true").trim() == "0"
    });
    // The second one can no longer log in to etcd when it comes back.
    cluster.list(|hosts| hosts.truncate(1));
    cluster.confirm("rotate ca");
    cluster.hosts.power_on("cp3").unwrap();
    until_set_aside(&cluster, "cp3");
    cluster.list(|hosts| hosts.extend(["cp2", "cp3"].map(entry)));
    cluster.create();
    // The second of these is cut short by a host that cannot be cleaned, after etcd has let it go.
    cluster.run("destroy node cp3 --yes");
    cluster.sh("cp2", "mv /usr/bin/systemctl /usr/bin/away");
    assert!(cluster.fails("destroy node cp2 --yes", 6).to_string().contains("systemctl"));
    cluster.sh("cp2", "mv /usr/bin/away /usr/bin/systemctl");
    cluster.run("destroy node cp2 --yes");
    assert!(cluster.fails("destroy node cp4 --yes", 9).to_string().contains("the only master"));
    assert_all_there(&cluster);
    client.dir = client.scratch.path().to_owned();
}
