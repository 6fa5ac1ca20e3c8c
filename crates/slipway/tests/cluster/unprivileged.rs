//! A cluster of an ordinary user's.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use serde_json::json;
use slipway_testbed::{Run, Sealed, install_on_machine};

use crate::support::{
    AS_NOBODY, BINARY, Cluster, ENVIRONMENT, PATIENCE, Traces, eventually, seal, serve_page,
};

#[test]
#[ignore = "needs root and the package mirrors"]
fn an_ordinary_user_with_subordinate_ids_gets_the_same_cluster() {
    install_on_machine(&["uidmap"]).unwrap();
    let _sealed = seal();
    let mut cluster = Cluster::new(1, 2);
    let home = cluster.scratch.path().to_owned();
    let release = format!("oci:{}", home.join("release").display());
    Command::new(BINARY)
        .envs(ENVIRONMENT)
        .args(["release", "new", "--to", &release])
        .run(PATIENCE)
        .unwrap();
    fs::copy(BINARY, home.join("slipway")).unwrap();
    cluster.configure(|config| {
        config["release"] = json!(release);
        config["platform"]["local"] = json!({"mounts": [{"host": "src", "node": "/src"}]});
    });
    cluster.write("src/mine", "");
    fs::write(home.join("ranges"), "").unwrap();
    Command::new("chown").args(["-R", "65534:65534"]).arg(&home).run(PATIENCE).unwrap();
    let (tun, mut make_tun) = (home.join("tun"), Command::new("mknod"));
    make_tun.arg("--mode=600").arg(&tun).args(["c", "10", "200"]).run(PATIENCE).unwrap();
    let with_tun = format!(r#"mount --bind "$0/tun" /dev/net/tun && {AS_NOBODY}"#);
    let (folder, program) = (home.to_str().unwrap(), format!("{}/slipway", home.display()));
    cluster.launcher =
        ["unshare", "--mount", "sh", "-c", &with_tun, folder, &program].map(String::from).into();

    let refused = cluster.fails("create cluster", 9);
    assert_eq!(refused["findings"].as_array().unwrap().len(), 1);
    assert!(
        refused["finding"]["fix"].as_str().unwrap().contains("usermod --add-subuids"),
        "{refused}"
    );
    assert!(!cluster.dir.join(".slipway").exists());

    fs::write(home.join("ranges"), "nobody:3000000:65536\n").unwrap();
    cluster.add_disks("worker-0", &[("data", "16Mi")]);
    assert_eq!(cluster.fails("create cluster", 9)["finding"]["id"], "local.disks-unavailable");
    cluster.add_disks("worker-0", &[]);
    let has_egress = || !cluster.create().contains(&"local.egress-unavailable".to_owned());
    assert!(!has_egress());
    assert_eq!(cluster.run("kubectl get nodes -o wide").matches("containerd://2.").count(), 3);
    cluster.assert_pods_talk(["worker-0", "worker-1"]);
    let deny = json!({"podSelector": {"matchLabels": {"app": "b"}}});
    cluster.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "b"}, "spec": deny}));
    cluster.run("kubectl expose pod a --type LoadBalancer --port 8080");
    eventually("the policy", || cluster.fetch("a", "http://b.default").is_none());
    cluster.until_addresses("a", "127.0.0.1");
    cluster.claim("data", json!(null), "Filesystem");
    assert_eq!(cluster.with_claims(&["data"], &[], "echo x >/data/x; cat /data/x"), "x\n");
    assert_eq!(
        cluster.shell("worker-1", "stat -c %u /src/mine; touch /src/new"),
        (0, "0\n".to_owned())
    );
    assert_eq!(fs::metadata(cluster.dir.join("src/new")).unwrap().uid(), 65534);
    for pid in cluster.processes() {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        assert!(!status.contains("\nUid:\t0\t"), "{status}");
    }

    // The hub still runs the first binary, so the newer one has to be another file.
    let replace = r#"cd "$0" && cp slipway newer && echo newer >>newer && mv newer slipway"#;
    Command::new("sh").args(["-c", replace]).arg(&home).run(PATIENCE).unwrap();
    let mut build = Command::new(home.join("slipway"));
    build
        .envs(ENVIRONMENT)
        .args(["release", "new", "--to", &format!("{release}-newer")])
        .run(PATIENCE)
        .unwrap();
    Command::new("chown")
        .args(["-R", "65534:65534"])
        .arg(home.join("release-newer"))
        .run(PATIENCE)
        .unwrap();
    cluster.configure(|config| config["release"] = json!(format!("{release}-newer")));
    let containers = cluster.containers();
    assert_eq!(cluster.change_release("upgrade cluster")["changed"], true);
    assert_eq!(cluster.containers(), containers);

    cluster.run("stop cluster");
    cluster.configure(|config| config["platform"]["local"]["mounts"][0]["readOnly"] = json!(true));
    fs::set_permissions(tun, fs::Permissions::from_mode(0o666)).unwrap();
    assert!(has_egress());
    serve_page(8000);
    let outside = format!("http://{}:8000", Sealed::ADDRESS);
    eventually("the outside", || cluster.fetch("a", &outside).as_deref() == Some("outside"));

    assert!(cluster.shell("worker-1", "touch /src/new").1.contains("Read-only"));
    cluster.run("kubectl delete pod b --wait=false");
    cluster.run("destroy node worker-1");
    assert!(!cluster.on_node("worker-1", "/").exists());

    // What this user's `rm -r` would leave must not be built on.
    fs::remove_file(cluster.dir.join(".slipway/state.json")).unwrap();
    assert_eq!(cluster.fails("create cluster", 9)["finding"]["id"], "node.leftover-state");
    let traces = Traces::of(&cluster);
    cluster.run("destroy cluster");
    traces.assert_gone();
    assert!(!cluster.dir.join(".slipway").exists() && cluster.dir.join("src/new").exists());
}
