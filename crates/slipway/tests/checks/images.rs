//! `image check` on files, operators, bundles and catalogs, and on `manifests/` in preflight.

use std::fs::File;

use base64::Engine;
use serde_json::{Value, json};
use slipway_testbed::images::Format;

use crate::support::{Ran, World};

const WORKLOADS: &str = "# Source: chart/templates/disks.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: disks, namespace: storage}
spec:
  template:
    spec:
      containers:
      - {name: main, image: 'r.test:5000/multi:1', env: [{name: PASSWORD, value: registry-password-91c4}]}
      - name: sidecar
        image: r.test:5000/x86:1
---
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: pinned}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          nodeSelector: {kubernetes.io/arch: amd64}
          initContainers: [{name: a, image: 'r.test:5000/pinned:1'}]
";

fn world() -> World {
    let mut world = World::new();
    world.log_in(&[]);
    for (name, architectures) in
        [("multi", &["amd64", "arm64", "ppc64le"][..]), ("x86", &["amd64"]), ("pinned", &["amd64"])]
    {
        world
            .registry
            .put(&format!("{name}:1"), &Format::Oci.program(name, architectures).unwrap())
            .unwrap();
    }
    world
}

fn csv(claims: &[&str], operand: &str) -> Value {
    let labels: serde_json::Map<_, _> = claims
        .iter()
        .map(|it| (format!("operatorframework.io/arch.{it}"), json!("supported")))
        .collect();
    let container = json!({"name": "m", "image": "r.test:5000/multi:1", "env": [{"name": "RELATED_IMAGE_PROXY", "value": operand}]});
    let deployment =
        json!({"name": "manager", "spec": {"template": {"spec": {"containers": [container]}}}});
    json!({
        "apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion",
        "metadata": {"name": "disks.v1", "labels": labels},
        "spec": {"install": {"spec": {"deployments": [deployment]}}},
    })
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn the_matrix_honours_placement_whether_from_a_file_a_folder_or_a_pipe() {
    let world = world();
    let path = world.user.write("chart/deep/all.yaml", WORKLOADS);
    world.user.write("windows.txt", slipway_testbed::utf16(WORKLOADS));
    let options = "image check --arch amd64 --arch ppc64le";
    let mut piped =
        world.user.command(env!("CARGO_BIN_EXE_slipway"), &format!("{options} -o json -"));
    let from_files = ["chart", "windows.txt"]
        .map(|input| world.user.slipway(&format!("{options} -o json {input}")));
    for ran in from_files.into_iter().chain([Ran::of(piped.stdin(File::open(path).unwrap()))]) {
        let finding = ran.exits(9).one(
            "fail",
            "image.arch-mismatch",
            "cannot run on ppc64le: it is built for amd64 only; used by DaemonSet storage/disks",
        );
        assert_eq!(
            (&finding["subject"], &finding["evidence"][0]["line"]),
            (&json!("r.test:5000/x86:1"), &json!(11))
        );
    }
    let matrix = "amd64  ppc64le  IMAGE\nyes    yes      r.test:5000/multi:1\nyes    -        r.test:5000/pinned:1\nyes    NO       r.test:5000/x86:1\n";
    assert!(world.user.slipway(&format!("{options} chart")).stdout.starts_with(matrix));
    world.user.slipway("image check chart --arch x86_64 --strict").exits(0);
    assert_eq!(
        world.user.slipway("image check chart -o json").exits(0).ids("warn"),
        ["image.arch-mismatch"; 2]
    );
    world.user.slipway("image check r.test:5000/x86:1 --arch arm64").exits(9);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn what_cannot_be_read_or_reached_is_unknown_and_hides_nothing_else() {
    let world = world();
    let pod = |image: &str| json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"image": image}]}});
    let pods = ["${IMAGE}", "nowhere.test/a", "r.test:5000/closed/a"].map(pod);
    let list = json!({"kind": "List", "items": pods});
    world.user.write("in/list.json", list.to_string());
    world.user.write(
        "in/torn.yaml",
        format!("password: [registry-password-91c4\n---\n{}", pod("r.test:5000/multi:1")),
    );
    let ran = world.user.slipway("image check in --arch amd64 -o json").exits(0);
    let mut ids = ran.ids("unknown");
    ids.sort();
    assert_eq!(
        ids,
        [
            "image.input-unread",
            "image.not-checked",
            "registry.unauthorized",
            "registry.unreachable"
        ]
    );
    assert!(ran.shows("r.test:5000/multi:1"));
    world.user.slipway("image check in --arch amd64 --strict").exits(9);
    world.user.slipway("image check r.test:5000/multi:2 -o json").exits(9).one(
        "fail",
        "registry.image-missing",
        "",
    );
    world.user.slipway("image check absent.yaml -o json").exits(2).one(
        "fail",
        "usage",
        "absent.yaml",
    );
    world.user.slipway("image check - -o json").exits(0).one("unknown", "image.none-found", "");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_csv_that_overclaims_is_flagged_in_a_file_a_bundle_and_a_catalog() {
    let world = world();
    world.user.write("honest.json", csv(&[], "r.test:5000/x86:1").to_string());
    assert_eq!(world.user.slipway("image check honest.json -o json").exits(0).ids("fail"), [""; 0]);

    let boastful = csv(&["amd64", "ppc64le"], "r.test:5000/x86:1");
    let yaml = serde_saphyr::to_string(&boastful).unwrap();
    world.user.write("bundle/manifests/csv.yaml", &yaml);
    let label = json!({"operators.operatorframework.io.bundle.manifests.v1": "manifests/"});
    world
        .registry
        .put(
            "bundle:1",
            &Format::Oci
                .image("amd64", label, &[&[("manifests/csv.yaml", yaml.as_bytes())]])
                .unwrap(),
        )
        .unwrap();
    let entry = |property: Value| {
        let related = json!([{"name": "", "image": "r.test:5000/bundle:1"}, {"name": "proxy", "image": "r.test:5000/x86:1"}]);
        let bundle = json!({"schema": "olm.bundle", "name": "disks.v1", "image": "r.test:5000/bundle:1", "relatedImages": related, "properties": [property]});
        format!("{:#}\n{bundle:#}", json!({"schema": "olm.package", "name": "disks"}))
    };
    let embedded = base64::engine::general_purpose::STANDARD.encode(boastful.to_string());
    world.user.write(
        "catalog/disks/catalog.json",
        entry(json!({"type": "olm.bundle.object", "value": {"data": embedded}})),
    );
    world.user.write("catalog/.indexignore", "**/*\n!catalog.json\n");
    world.user.write("catalog/disks/ci.yaml", "[");
    let catalog = entry(
        json!({"type": "olm.csv.metadata", "value": {"labels": boastful["metadata"]["labels"]}}),
    );
    let label = json!({"operators.operatorframework.io.index.configs.v1": "/configs"});
    world
        .registry
        .put(
            "catalog:1",
            &Format::Docker
                .image("amd64", label, &[&[("configs/disks/catalog.json", catalog.as_bytes())]])
                .unwrap(),
        )
        .unwrap();

    for input in ["bundle", "r.test:5000/bundle:1", "catalog", "r.test:5000/catalog:1"] {
        let ran = world.user.slipway(&format!("image check {input} --arch amd64 -o json")).exits(9);
        ran.one(
            "fail",
            "image.arch-overclaimed",
            "disks.v1 claims ppc64le, but these images lack a build for it: r.test:5000/x86:1",
        );
        assert_eq!(ran.json()["findings"].as_array().unwrap().len(), 1, "{ran:#?}");
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn preflight_checks_the_users_manifests_against_the_pools_that_would_run_them() {
    let mut world = world();
    world.config["release"] = json!(world.publish("4.19.3", &["amd64", "arm64"]).name);
    world.user.write("manifests/disks.yaml", WORKLOADS);
    world.set_architectures("arm64", "amd64");
    world.preflight("").exits(0).one("pass", "image.runs", "");
    world.set_architectures("amd64", "arm64");
    world.preflight("").exits(9).one(
        "fail",
        "image.arch-mismatch",
        "r.test:5000/x86:1 cannot run on arm64",
    );
}
