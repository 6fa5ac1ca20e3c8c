//! Refusals, exit codes and output, common to all commands.

use std::fs;

use serde_json::Value;

use crate::support::{CONFIG, directory, refusal, slipway, slipway_with};

#[test]
fn kubernetes_is_never_guessed() {
    let aws = CONFIG.replace("local: {egress: false}", "aws: {region: us-east-1}");
    assert_eq!(refusal(&[], "create cluster --dir new"), (2, "release.not-chosen".into()));
    assert_eq!(
        refusal(&[("install-config.yaml", &aws)], "create cluster"),
        (2, "release.not-chosen".into())
    );
    assert_eq!(refusal(&[], "create cluster --release 4.19"), (3, "config.invalid".into()));
    assert_eq!(
        refusal(&[("install-config.yaml", CONFIG)], "agent create image --release kubernetes"),
        (2, "usage".into())
    );
    let openshift = [(".openshift_install_state.json", "{}"), ("metadata.json", "{}")];
    for line in ["create cluster --release kubernetes", "status"] {
        assert_eq!(refusal(&openshift, line), (1, "release.unsupported".into()));
    }
    assert_eq!(refusal(&openshift, "destroy cluster"), (2, "release.not-chosen".into()));
}

#[test]
fn every_config_mistake_is_shown_with_its_line_and_no_secret() {
    let config = format!("{CONFIG}controlPlane: {{replicas: 2}}\npullSecret: '{{hunter2'\n");
    let dir = directory(&[("install-config.yaml", &config)]);
    let ran = slipway(&dir, "create cluster");
    assert_eq!((ran.code, ran.stdout.as_str()), (3, ""));
    assert!(
        ran.stderr.contains("5 | controlPlane: {replicas: 2}") && ran.stderr.contains("pullSecret"),
        "{}",
        ran.stderr
    );
    assert!(!ran.stderr.contains("hunter2"));
    assert_eq!(
        slipway(&dir, "create cluster -o json").last_event()["findings"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn what_is_wrong_in_the_directory_stops_it_before_any_download() {
    let broken_manifest = [("install-config.yaml", CONFIG), ("manifests/a.yaml", "kind: [")];
    assert_eq!(refusal(&broken_manifest, "create cluster"), (3, "manifest.invalid".into()));
    let misnamed = [("install-config.yml", CONFIG)];
    assert_eq!(
        refusal(&misnamed, "create cluster --release kubernetes"),
        (3, "config.invalid".into())
    );

    let foreign = format!("{CONFIG}controlPlane: {{architecture: s390x}}\n");
    let ran = slipway(&directory(&[("install-config.yaml", &foreign)]), "create cluster");
    assert_eq!(ran.code, 9);
    assert!(ran.stderr.contains("[release.arch-mismatch]"), "{}", ran.stderr);
}

#[test]
fn a_newer_directory_is_refused_and_a_damaged_one_can_still_be_destroyed() {
    let newer = [("install-config.yaml", CONFIG), (".slipway/state.json", r#"{"version": 99}"#)];
    let by_id = "destroy cluster --yes --infra-id t-abcde";
    for line in ["create cluster", "status", "destroy cluster", by_id, "kubectl get pods"] {
        assert_eq!(refusal(&newer, line), (1, "state.newer-version".into()));
    }
    let emptied = directory(&[]);
    let entry = serde_json::json!({"version": 2, "dir": emptied.path()}).to_string();
    let cache = directory(&[("clusters/a.json", &entry)]);
    assert!(slipway_with(&cache, &emptied, "destroy cluster").stderr.contains("newer-version"));
    assert_eq!(slipway_with(&cache, &directory(&[]), "destroy cluster").code, 0);

    let damaged = [("install-config.yaml", CONFIG), (".slipway/state.json", "{")];
    assert_eq!(refusal(&damaged, "status"), (1, "state.damaged".into()));
    let dir = directory(&damaged);
    assert_eq!(slipway(&dir, "destroy cluster -o json").last_event()["result"]["destroyed"], true);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn a_directory_without_a_cluster_is_left_alone() {
    for line in [
        "status",
        "wait-for install-complete",
        "create kubeconfig",
        "image load x",
        "kubectl get pods",
    ] {
        assert_eq!(refusal(&[], line), (1, "cluster.not-found".into()));
    }
    let foreign = [("auth/kubeconfig", "someone else's"), ("metadata.json", "{}")];
    assert_eq!(
        refusal(&foreign, "create cluster --release kubernetes"),
        (1, "state.foreign".into())
    );
    let dir = directory(&foreign);
    assert_eq!(slipway(&dir, "destroy cluster -o json").last_event()["result"]["destroyed"], false);
    assert!(
        dir.path().join("auth/kubeconfig").exists() && dir.path().join("metadata.json").exists()
    );
}

#[test]
fn usage_errors_exit_2() {
    for line in [
        "create nonsense",
        "create cluster --timeout soon",
        "create cluster --timeout 0s",
        "release new --to here",
    ] {
        assert_eq!(slipway(&directory(&[]), line).code, 2, "{line}");
    }
}

#[test]
fn a_path_stays_text_on_the_terminal() {
    let ran = slipway(&directory(&[]), "status --dir \u{1b}[2J");
    assert!(ran.stderr.contains(r"\u{1b}[2J") && !ran.stderr.contains('\u{1b}'), "{}", ran.stderr);
}

#[test]
fn version_and_completion_print_results() {
    let dir = directory(&[]);
    let version: Value = serde_json::from_str(&slipway(&dir, "version -o json").stdout).unwrap();
    assert_eq!(version["version"], env!("CARGO_PKG_VERSION"));
    assert!(slipway(&dir, "completion bash").stdout.contains("wait-for"));
}

#[test]
fn a_secret_on_the_command_line_is_refused_and_not_repeated() {
    let pull_secret = r#"{"auths":{"r.test":{"auth":"hunter2"}}}"#;
    for line in [
        &format!("preflight --offline {pull_secret}"),
        &format!("create install-config --pull-secret-file={pull_secret}"),
        "recover bob:hunter2@127.0.0.1",
        "recover ssh://bob:hunter2:x@127.0.0.1:1",
        "gather --master 127.0.0.1,al:x@127.0.0.1,bob:hunter2@127.0.0.1",
        "gather --bootstrap=bob:hunter2@127.0.0.1",
        "image info bob:@127.0.0.1/a",
        &format!("image info bob:hunter2@127.0.0.1/a@sha256:{:064}", 0),
        &format!("release info bob:hunter2@127.0.0.1/a@sha256:{:064}", 0),
    ] {
        let ran = slipway(&directory(&[]), line);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{line}");
        assert!(
            ran.stderr.starts_with("error") && !ran.stderr.contains("hunter2"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_misspelt_check_is_pointed_out() {
    let skipping = |id| slipway(&directory(&[]), &format!("version --skip-check {id}")).stderr;
    assert!(skipping("release.unsigend").contains("The nearest is release.unsigned."));
    assert_eq!(skipping("release.unsigned"), "");
}

#[test]
fn a_result_replaces_only_an_earlier_result() {
    for page in ["<!doctype html>\n<html lang=\"en\">\n<title>My shop</title>", "<!doc"] {
        let files = [("a.log", "fine\n"), ("index.html", page)];
        for line in ["analyze a.log --html index.html", "agent graph --output-file index.html"] {
            assert_eq!(refusal(&files, line), (2, "usage".into()));
        }
    }
    let files = [("a.log", "no space left on device\n"), ("b.log", "fine\n")];
    assert_eq!(refusal(&files, "analyze --html a.log b.log"), (2, "usage".into()));
    let dir = directory(&files);
    for _ in 0..2 {
        assert_eq!(slipway(&dir, "analyze a.log --html a.html").code, 0);
    }
    let unwritten = slipway(&dir, "analyze a.log --html no/a.html -o json").stdout;
    assert_eq!(serde_json::from_str::<Value>(&unwritten).unwrap()["event"], "failed");
}

#[test]
fn a_new_config_finds_its_release_from_its_own_directory() {
    let dir = directory(&[]);
    let ran = slipway(&dir, "create install-config --dir new --platform local --release oci:./r");
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let config = fs::read_to_string(dir.path().join("new/install-config.yaml")).unwrap();
    assert!(config.contains(&format!("oci:{}/r", dir.path().display())), "{config}");
}
