//! What is in a cluster directory stays as it is when a command is refused.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{CONFIG, directory, slipway};

/// The first release's state, which does not say what the platform is.
const STATE: &str = include_str!("../../../install/formats/state.v1.json");
const LOCAL: (&str, &str) =
    (".slipway/local/platform.json", include_str!("../../../platform/formats/platform.v1.json"));
const HOSTS: (&str, &str) =
    (".slipway/hosts.json", include_str!("../../../platform/formats/hosts.v1.json"));
const CLOUD: (&str, &str) =
    (".slipway/cloud.json", include_str!("../../../platform/formats/cloud.v1.json"));

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| match path.is_dir() {
            true => contents(&path),
            false => [(path.clone(), fs::read(path).unwrap())].into(),
        })
        .collect()
}

/// The exit code and the first failure's id, which `preflight` and `create cluster` must agree on.
fn refused_by_all(files: &[(&str, &str)]) -> (i32, String) {
    let dir = directory(files);
    let before = contents(dir.path());
    let created = slipway(&dir, "create cluster -o json");
    let id = created.last_event()["finding"]["id"].as_str().unwrap().to_owned();
    for line in ["preflight -o json", "preflight --offline -o json"] {
        let ran = slipway(&dir, line);
        let printed: Value = serde_json::from_str(&ran.stdout).unwrap();
        let failure =
            printed["findings"].as_array().unwrap().iter().find(|it| it["status"] == "fail");
        assert_eq!(
            (ran.code, &failure.unwrap()["id"]),
            (created.code, &id.as_str().into()),
            "{line}"
        );
    }
    assert!(contents(dir.path()) == before);
    (created.code, id)
}

#[test]
fn a_changed_platform_is_refused_before_anything_is_written() {
    let local = "{local: {egress: false}}";
    let hosts = "{none: {hosts: [{name: cp1, role: master, address: 127.0.0.1, port: 1}]}}";
    for (record, platform) in [(LOCAL, hosts), (HOSTS, local), (CLOUD, local), (CLOUD, hosts)] {
        let config = format!(
            "apiVersion: v1\nmetadata: {{name: test}}\nbaseDomain: slipway.test\nplatform: {platform}\n"
        );
        let files = [("install-config.yaml", &*config), (".slipway/state.json", STATE), record];
        assert_eq!(refused_by_all(&files), (3, "config.immutable".into()), "{}", record.0);
    }
}

#[test]
fn preflight_refuses_the_files_that_create_cluster_refuses() {
    let with = |file| refused_by_all(&[("install-config.yaml", CONFIG), file]);
    for manifest in ["kind: [", "kind: ConfigMap\nmetadata: {name: a}"] {
        assert_eq!(with(("manifests/a.yaml", manifest)), (3, "manifest.invalid".into()));
    }
    for path in ["auth/kubeconfig", ".slipway/release/notes.txt"] {
        assert_eq!(with((path, "mine")), (1, "state.foreign".into()));
    }
}

#[test]
fn destroy_leaves_a_folder_that_slipway_did_not_make() {
    let dir = directory(&[
        (".slipway/notes.txt", "mine"),
        (".slipway/local/settings", "mine"),
        (".slipway/state.json", r#"{"theme": "dark"}"#),
        ("metadata.json", "mine"),
    ]);
    let before = contents(dir.path());
    assert_eq!(slipway(&dir, "destroy cluster -o json").last_event()["result"]["destroyed"], false);
    assert!(contents(dir.path()) == before);
}
