//! `release new` for several architectures, from a recipe of stand-in programs.

use serde_json::{Value, json};
use slipway_testbed::images::{digest, oc};
use slipway_testbed::{Message, Web};

use crate::support::{Ran, World, words};

const FILES: [(&str, &str); 9] = [
    (
        "kubernetes",
        "bin/kube-apiserver bin/kube-controller-manager bin/kube-scheduler bin/kube-proxy bin/kubelet bin/kubectl",
    ),
    ("etcd", "bin/etcd"),
    ("containerd", "bin/containerd bin/containerd-shim-runc-v2 bin/ctr"),
    ("runc", "bin/runc"),
    ("cni-plugins", "cni/ptp cni/bridge cni/host-local cni/loopback cni/portmap cni/bandwidth"),
    ("coredns", "bin/coredns"),
    ("catatonit", "bin/catatonit"),
    ("busybox", "bin/busybox"),
    ("ca-certificates", "share/ca-certificates.crt"),
];

/// A static ELF header, and the applets that busybox must list.
fn program(architecture: &str) -> Vec<u8> {
    let mut bytes = b"\x7fELF\x02\x01\x01".to_vec();
    bytes.resize(64, 0);
    (bytes[0x12], bytes[0x20]) = (if architecture == "arm64" { 183 } else { 62 }, 64);
    [&bytes[..], b"[\0[[\0httpd\0nc\0nslookup\0sh\0usleep\0wget\0\0"].concat()
}

/// The component called `x86_only` has the same download for every architecture.
fn recipe(server: &Web, x86_only: &str) -> String {
    let component = |(name, files): (&str, &str)| {
        let [arch, for_arm] = if name == x86_only { ["amd64"; 2] } else { ["{arch}", "arm64"] };
        let hashes = json!({"amd64": digest(&program("amd64"))[7..], "arm64": digest(&program(for_arm))[7..]});
        let download = |file| json!({"file": file, "url": format!("http://{}/{arch}/{file}", server.address), "sha256": hashes});
        let downloads: Vec<Value> = files.split(' ').map(download).collect();
        json!({"name": name, "files": Vec::from_iter(files.split(' ')), "sources": [{"upstream": {"version": "1.34.1", "downloads": downloads}}]})
    };
    json!({"format": 1, "components": FILES.map(component)}).to_string()
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn several_architectures_make_an_index_that_oc_reads_and_a_foreign_program_is_refused() {
    let (oc, mut world) = (oc().unwrap(), World::new());
    world.log_in(&[]);
    // The network is sealed, and the recipe's only source is this server.
    world.user.set("SLIPWAY_SOURCES", "all");
    let server = Web::start("127.0.0.1:0", None, |it| {
        Message::response(200, program(if it.is("/arm64/") { "arm64" } else { "amd64" }))
    })
    .unwrap();
    world.user.write("recipe.yaml", recipe(&server, ""));
    world.user.write("wrong.yaml", recipe(&server, "runc"));
    world.user.write("x86", program("amd64"));
    world.user.write("arm", program("arm64"));
    let new = |options: &str| {
        world.user.slipway(&format!(
            "release new -o json --arch amd64 --arch aarch64 --agent amd64=x86 {options}"
        ))
    };

    assert!(new("--recipe recipe.yaml --to oci:out").exits(2).shows("--agent arm64=PATH"));
    assert!(
        new("--recipe recipe.yaml --to oci:out --agent arm64=x86")
            .exits(1)
            .shows("is built for amd64, not for arm64")
    );
    assert!(server.seen("GET").is_empty());
    assert!(
        new("--recipe wrong.yaml --to oci:out --agent arm64=arm")
            .exits(1)
            .shows("bin/runc is built for amd64, not for arm64")
    );
    assert!(!world.user.path("out").exists());

    let sound = "--recipe recipe.yaml --agent arm64=arm --to";
    let built = new(&format!("{sound} oci:out")).exits(0).result();
    for to in ["oci:out", "r.test:5000/k8s", "oci:tagged:v1"] {
        let again = new(&format!("{sound} {to}")).exits(0).result();
        assert_eq!(again["digest"], built["digest"]);
        world
            .user
            .slipway(&format!("release info {}", again["release"].as_str().unwrap()))
            .exits(0);
    }
    assert!(world.user.path("tagged/index.json").exists());
    let theirs =
        Ran::of(&mut world.user.command(&oc, "adm release info r.test:5000/k8s:1.34.1")).exits(0);
    assert!(theirs.shows(built["digest"].as_str().unwrap()) && theirs.shows("multi (linux/amd64)"));
    assert_eq!(
        words(&world.user.slipway("release info r.test:5000/k8s:1.34.1").stdout),
        words(&theirs.stdout)
    );
    assert!(
        world
            .user
            .slipway("release info oci:out --arch arm64")
            .exits(0)
            .shows("multi (linux/arm64)")
    );

    world.config["platform"] =
        json!({"none": {"hosts": [{"name": "a", "role": "master", "address": "a"}]}});
    for (architecture, code) in [("arm64", 0), ("ppc64le", 9)] {
        world.set_architectures(architecture, architecture);
        for name in ["oci:out", "r.test:5000/k8s:1.34.1"] {
            world.preflight(&format!("--release {name}")).exits(code);
        }
    }

    // In a cloud only the image shows that this is no OpenShift release.
    world.set_architectures("amd64", "amd64");
    world.config["platform"] = json!({"aws": {"region": "us-west-2"}});
    world.config["sshKey"] =
        include_str!("../../../config/tests/config/fixtures/ed25519.pub").trim().into();
    world.write_config();
    let create =
        |what| world.user.slipway(&format!("create {what} --release r.test:5000/k8s:1.34.1"));
    assert!(create("ignition-configs").exits(0).shows("node.ign"));
    assert!(create("cluster --dry-run").exits(4).shows("Getting the release"));
}
