//! A developer's day with a local cluster: their source, their registry, their kubeconfig, and the night.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use slipway_testbed::{Registry, Run};

use crate::support::{Cluster, PATIENCE, Traces, eventually, seal, text};

const OWN_KUBECONFIG: &str = "# Mine.\napiVersion: v1\nkind: Config\nclusters:\n- {name: dev, cluster: {server: \"https://work.test\"}}\n\
    users:\n- {name: dev, user: {token: t}}\ncontexts:\n- {name: dev, context: {cluster: dev, user: dev}}\ncurrent-context: dev\n";

impl Cluster {
    /// The exit code of a script that `node shell` runs, and all that it printed.
    pub(crate) fn shell(&self, node: &str, script: &str) -> (i32, String) {
        let output =
            self.command(&["node", "shell", node, "--", "sh", "-c", script]).output().unwrap();
        (output.status.code().unwrap(), text(&output.stdout) + &text(&output.stderr))
    }

    pub(crate) fn assert_can_be_looked_into(&self, node: &str) {
        assert_eq!(self.shell(node, "echo 'a  $b'; exit 42"), (42, "a  $b\n".to_owned()));
        let (_, listed) = self.shell(node, "ctr images list --quiet; ctr containers list");
        assert!(
            listed.contains("slipway.invalid/probe") && listed.contains("io.containerd.runc"),
            "{listed}"
        );

        // `script` gives the shell a terminal.
        let shell = self.command(&["node", "shell", node]);
        let words = [shell.get_program()].into_iter().chain(shell.get_args());
        let line =
            Vec::from_iter(words.map(|it| slipway_finding::shell_word(it.to_str().unwrap())))
                .join(" ");
        let mut terminal = Command::new("timeout");
        terminal.args(["120", "script", "--quiet", "--return", "--command", &line, "/dev/null"]);
        terminal.envs(shell.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keys = terminal.stdin.take().unwrap();
        keys.write_all(b"unset HISTFILE; test -t 0 && echo on-$((1 + 1))\nexit 7\n").unwrap();
        let session = terminal.wait_with_output().unwrap();
        let shown = text(&session.stdout);
        assert!(
            session.status.code() == Some(7) && shown.contains("on-2") && !shown.contains("can't"),
            "{shown}"
        );

        assert!(self.run(&format!("node logs {node} kubelet")).contains("Started kubelet"));
        assert!(self.run(&format!("node logs {node}")).contains("==> containerd.log <=="));
        let refusal = self.fails(&format!("node logs {node} kublet"), 2);
        assert!(refusal["finding"]["fix"].to_string().contains("kubelet"), "{refusal}");
        let mut follow = self.command(&["node", "logs", node, "agent", "--follow"]);
        let mut follow = follow.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.next().unwrap().ends_with("started"));
        self.shell(node, r"printf 'new \033[2J\n' >>/var/log/slipway/agent.log");
        assert_eq!(lines.find(|it| it.starts_with("new ")).unwrap(), r"new \u{1b}[2J");
        crate::support::kill(follow.id().try_into().unwrap(), rustix::process::Signal::TERM);
        assert_eq!(follow.wait().unwrap().code(), Some(8));
    }
}

fn only_an_unchanged_cluster_that_works_gets_no_probe_pods(cluster: &Cluster) {
    let probe_events = || {
        cluster.run("kubectl -n kube-system get events -o name").matches("slipway-probe").count()
    };
    let mut seen = 0;
    eventually("the probes' last events", || {
        std::thread::sleep(Duration::from_secs(2));
        std::mem::replace(&mut seen, probe_events()) == seen
    });
    cluster.create();
    assert_eq!(probe_events(), seen);
    let block = "nft 'add table ip t; add chain ip t c { type filter hook forward priority 0; policy drop; }'";
    assert_eq!(cluster.shell("worker-0", block).0, 0);
    cluster.fails("create cluster --timeout 5s", 6);
    cluster.shell("worker-0", "nft delete table ip t");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_developer_mounts_pushes_looks_inside_stops_and_starts() {
    Registry::install().unwrap();
    let _sealed = seal();
    let (registry, cluster) = (Registry::start("r.test", 5001).unwrap(), Cluster::unconfigured());
    let create = "create cluster --name dev --workers 1";
    assert!(cluster.run(create).contains("on master-0, worker-0, at"));
    assert_eq!(cluster.fails("create cluster --workers 2", 2)["finding"]["id"], "usage");
    only_an_unchanged_cluster_that_works_gets_no_probe_pods(&cluster);
    cluster.write("src/page", "one");
    let config = cluster.read("install-config.yaml").replace(
        "  local: {}\n",
        "  local: {egress: false, mounts: [{host: src, node: /src}, {host: ., node: /all, readOnly: true}]}\n\
         kubernetes: {registries: [{name: \"localhost:5001\"}]}\n",
    );
    // The agent would delete the user's own file along with the one that it wrote.
    let mut with_file = cluster.read("install-config.yaml");
    with_file += "kubernetes: {files: [{path: /src/page, source: src/page}]}\n";
    cluster.write("install-config.yaml", &with_file);
    cluster.run(create);
    cluster.write("install-config.yaml", &config);
    assert!(cluster.try_run(create).unwrap_err().to_string().contains("still has /src/page"));
    assert_eq!(cluster.read("src/page"), "one");
    cluster.write(
        "install-config.yaml",
        &with_file.replace("{path: /src/page, source: src/page}", ""),
    );
    cluster.run(create);
    cluster.write("install-config.yaml", &config);
    cluster.run(create);

    cluster.write("src/page", "two");
    let mounts_work = || {
        assert_eq!(
            cluster.shell("worker-0", "cat /src/page; echo out >/src/out"),
            (0, "two".to_owned())
        );
        assert!(cluster.shell("master-0", "touch /all/new").1.contains("Read-only"));
        assert_eq!(
            cluster.shell("worker-0", "find /all/.slipway /all/auth -mindepth 1"),
            (0, String::new())
        );
    };
    mounts_work();
    registry.push(&cluster.dir.join(".slipway/release/images/probe.tar"), "app:dev").unwrap();
    let mut pod = cluster.web_pod("app", "worker-0");
    let on_stop = "trap 'echo stopped >/src/last; exit' TERM; sleep 9999 & wait";
    pod["spec"]["volumes"] = json!([{"name": "src", "hostPath": {"path": "/src"}}]);
    pod["spec"]["containers"] = json!([{
        "name": "app", "image": "localhost:5001/app:dev", "imagePullPolicy": "Always",
        "command": ["sh", "-c", on_stop], "volumeMounts": [{"name": "src", "mountPath": "/src"}],
    }]);
    cluster.start(&pod);
    let hosting = cluster.json("kubectl -n kube-public get configmap local-registry-hosting");
    assert_eq!(hosting["data"]["localRegistryHosting.v1"], "host: \"localhost:5001\"\n");
    cluster.assert_can_be_looked_into("worker-0");

    let own = cluster.scratch.path().join("kubeconfig");
    fs::write(&own, OWN_KUBECONFIG).unwrap();
    let mut merge = cluster.command(&["create", "kubeconfig", "--merge"]);
    let said = merge.env("KUBECONFIG", &own).run(PATIENCE).unwrap();
    let context = said.split_whitespace().next_back().unwrap();
    let through_own =
        format!("kubectl --kubeconfig {} --context {context} get pod app", own.display());
    assert!(context.starts_with("dev-") && cluster.run(&through_own).contains("Running"), "{said}");

    let traces = Traces::of(&cluster);
    cluster.run("stop cluster");
    traces.assert_gone();
    assert_eq!(cluster.read("src/last"), "stopped\n");
    assert!(
        cluster.run("stop cluster").contains("already")
            && cluster.run("status").contains("Stopped")
    );
    for line in ["node shell worker-0", "destroy node worker-0"] {
        assert_eq!(cluster.fails(line, 4)["finding"]["id"], "node.down");
    }
    cluster.run("start cluster");
    mounts_work();
    eventually("the pod", || {
        cluster.try_run("kubectl exec app -- cat /src/out").is_ok_and(|it| it == "out\n")
    });

    cluster.run("kubectl delete pod app --wait=false");
    assert!(!cluster.run("destroy node worker-0 -o json").contains("kubeconfig --merge"));
    assert!(!cluster.on_node("worker-0", "/").exists());
    cluster.write(
        "install-config.yaml",
        &config
            .replace("replicas: 1\nplatform", "replicas: 0\nplatform")
            .replace("{host: src, node: /src}, ", ""),
    );
    cluster.write("auth/kubeconfig", "");
    assert!(cluster.run("create cluster -o json").contains("create kubeconfig --merge"));
    assert_eq!(cluster.run("kubectl get nodes -o name"), "node/master-0\n");
    assert_eq!(
        cluster.shell("master-0", "ls /src /all/src"),
        (0, "/all/src:\nlast\nout\npage\n\n/src:\n".to_owned())
    );

    cluster.destroy_and_check();
    assert_eq!([cluster.read("src/page"), cluster.read(own)], ["two", OWN_KUBECONFIG]);
}
