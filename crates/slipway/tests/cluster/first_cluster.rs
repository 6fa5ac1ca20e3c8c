//! What a newcomer gets from the one command.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use slipway_testbed::{Run, code_blocks, install_on_machine};

use crate::support::{BINARY, Cluster, ENVIRONMENT, PATIENCE, Traces, eventually, seal};

fn network_settings() -> String {
    let script = "ip -brief -4 address; ip route show table all | grep -v ::; nft list ruleset
                  cd /proc/sys; grep . net/ipv4/ip_forward vm/overcommit_memory kernel/panic*";
    Command::new("sh").args(["-ec", script]).run(PATIENCE).unwrap()
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn one_command_gives_a_working_and_secure_cluster_that_leaves_no_trace() {
    install_on_machine(&["nftables", "curl"]).unwrap();
    let _sealed = seal();
    let before = network_settings();
    let cluster = Cluster::unconfigured();
    cluster.run("create cluster --release kubernetes --dry-run");
    assert!(!cluster.dir.exists());
    let printed = cluster.run("create cluster --release kubernetes");
    assert!(printed.contains("kubectl get nodes") && printed.contains("KUBECONFIG='"), "{printed}");

    let nodes = cluster.run("kubectl get nodes --no-headers");
    let rows: Vec<_> =
        nodes.lines().map(|row| Vec::from_iter(row.split_whitespace().take(3)).join(" ")).collect();
    assert_eq!(
        rows,
        ["master-0 Ready control-plane", "worker-0 Ready worker", "worker-1 Ready worker"]
    );
    assert_eq!(cluster.run("kubectl get nodes -o wide").matches("containerd://2.").count(), 3);
    cluster.assert_pods_talk(["worker-0", "worker-1"]);
    cluster.assert_a_pod_cannot_pass_for_another();
    cluster.run("wait-for bootstrap-complete");
    cluster.run("wait-for install-complete");
    eventually("the probes to go", || {
        !cluster.run("kubectl get pods,services -A").contains("probe")
    });

    nodes_see_only_the_release(&cluster);
    defaults_are_secure(&cluster);
    a_second_run_changes_nothing(&cluster);
    assert_eq!(network_settings(), before);

    let found = Traces::of(&cluster).found().join("\n");
    assert!(["process", "mount", "cgroup"].iter().all(|kind| found.contains(kind)), "{found}");
    cluster.destroy_and_check();
    let left: Vec<_> =
        fs::read_dir(&cluster.dir).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["install-config.yaml"]);
}

/// `tests/packages.rs` runs the part of the first command that builds slipway.
#[test]
#[ignore = "needs root and the package mirrors"]
fn the_readmes_commands_work_as_typed() {
    let _sealed = seal();
    let mut cluster = Cluster::unconfigured();
    cluster.dir = cluster.scratch.path().join("demo");
    let blocks = code_blocks(include_str!("../../../../README.md"), "sh");
    let first = blocks[0].split_once(" && ").unwrap().1;
    let script = format!("PATH=$(dirname \"$0\"):$PATH\n{first}{}", blocks[1]);
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script, BINARY]).envs(ENVIRONMENT).current_dir(&cluster.scratch);
    let printed = shell.env_remove("SUDO_USER").run(PATIENCE).unwrap();
    let is_ready_node = |row: &&str| row.contains(" Ready ") && row.contains(" v1.");
    assert_eq!(printed.lines().filter(is_ready_node).count(), 3, "{printed}");
    assert!(!cluster.dir.join(".slipway").exists());
}

fn nodes_see_only_the_release(cluster: &Cluster) {
    let root = format!("/proc/{}/root", cluster.process("worker-0", "kubelet").unwrap());
    let mut names: Vec<_> =
        fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["dev", "etc", "opt", "proc", "run", "sys", "tmp", "var"]);
    for path in ["opt/slipway/new", "proc/sys/vm/swappiness"] {
        let opened = fs::File::options().create(true).append(true).open(format!("{root}/{path}"));
        assert_eq!(opened.unwrap_err().kind(), std::io::ErrorKind::ReadOnlyFilesystem, "{path}");
    }
}

fn defaults_are_secure(cluster: &Cluster) {
    let api = cluster.json("status")["api"].as_str().unwrap().to_owned();
    let mut anonymous = Command::new("curl");
    anonymous
        .args(["--silent", "--noproxy", "*", "--cacert"])
        .arg(cluster.on_node("master-0", "/etc/slipway/pki/ca.crt"));
    assert!(
        anonymous.arg(format!("{api}/version")).run(PATIENCE).unwrap().contains("Unauthorized")
    );
    assert!(!cluster.run("kubectl auth whoami").contains("system:masters"));

    cluster.run("kubectl create secret generic s --from-literal=k=secret-needle");
    cluster.run("kubectl create configmap c --from-literal=k=plain-needle");
    let holds = |node: &str, folder: &str, needle: &str| {
        Command::new("grep")
            .args(["-rqF", "--", needle])
            .arg(cluster.on_node(node, folder))
            .run(PATIENCE)
            .is_ok()
    };
    assert!(holds("master-0", "/var/lib/etcd", "plain-needle"));
    assert!(!holds("master-0", "/var", "secret-needle"));
    assert!(holds("master-0", "/var/log/kubernetes", "/namespaces/default/secrets"));

    let ca_key = cluster.read(cluster.on_node("master-0", "/etc/slipway/pki/ca.key"));
    let key_line = ca_key.lines().nth(2).unwrap();
    assert!(holds("master-0", "/var/lib/slipway", key_line));
    assert!(
        !holds("worker-0", "/etc", key_line) && !holds("worker-0", "/var/lib/slipway", key_line)
    );

    let etcd = fs::metadata(cluster.on_node("master-0", "/var/lib/etcd")).unwrap();
    assert!(etcd.uid() != 0 && etcd.mode() & 0o777 == 0o700);
    for path in [".slipway", "auth/kubeconfig"] {
        assert_eq!(fs::metadata(cluster.dir.join(path)).unwrap().mode() & 0o077, 0, "{path}");
    }
    let kubelet = cluster.run("kubectl get --raw /api/v1/nodes/worker-0/proxy/configz");
    for setting in
        [r#""anonymous":{"enabled":false}"#, r#""seccompDefault":true"#, r#""mode":"Webhook""#]
    {
        assert!(kubelet.contains(setting), "{setting}: {kubelet}");
    }
}

fn a_second_run_changes_nothing(cluster: &Cluster) {
    let programs = ["slipway", "etcd", "kube-apiserver", "containerd", "kubelet", "kube-proxy"];
    let look = || {
        let files = ["install-config.yaml", "auth/kubeconfig", ".slipway/state.json"]
            .map(|file| cluster.read(file));
        (programs.map(|program| cluster.process("master-0", program).unwrap()), files)
    };
    let before = look();
    assert_eq!(cluster.planned(), [""; 0]);
    cluster.create();
    assert!(look() == before);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn two_clusters_run_side_by_side_and_one_outlives_its_directory() {
    let _sealed = seal();
    let (kept, deleted) = (Cluster::new(1, 0), Cluster::new(1, 0));
    std::thread::scope(|scope| {
        scope.spawn(|| kept.create());
        deleted.create();
    });
    // Without workers, the master runs workloads.
    kept.start(&kept.web_pod("only-here", "master-0"));
    assert_eq!(deleted.run("kubectl get pods -o name"), "");

    let traces = Traces::of(&deleted);
    eventually("the directory to go", || fs::remove_dir_all(&deleted.dir).is_ok());
    let listed = |cluster: &Cluster| {
        let all = kept.json("status --all");
        all["clusters"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["dir"] == cluster.dir.to_str().unwrap())
            .cloned()
    };
    let entry = listed(&deleted).unwrap();
    assert!(entry["orphaned"] == true && entry["running"] == true, "{entry}");
    let mut destroy = deleted.command(&["destroy", "cluster"]);
    destroy.env("OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE", "r.test/ocp:1").run(PATIENCE).unwrap();
    traces.assert_gone();
    assert!(listed(&deleted).is_none() && !deleted.dir.exists());
    assert_eq!(listed(&kept).unwrap()["orphaned"], false);
    kept.run("wait-for install-complete");
}
