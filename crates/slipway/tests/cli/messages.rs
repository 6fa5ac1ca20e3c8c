//! What users read, word for word, so that a change of wording shows in review.
//! `INSTA_UPDATE=always cargo test --test cli messages` accepts new wording.

use crate::support::{CONFIG, directory, slipway};

const STATE: &str = include_str!("../../../install/formats/state.v2.json");

/// The command and all that it prints, as on a terminal.
fn session(files: &[(&str, &str)], line: &str) -> String {
    let dir = directory(files);
    let (ran, path) = (slipway(&dir, line), dir.path().canonicalize().unwrap());
    let printed = format!("{}{}", ran.stderr, ran.stdout).replace(path.to_str().unwrap(), "DIR");
    let clock = regex::Regex::new(r"(?m)^ *[0-9.:]+s? +").unwrap();
    let lines =
        printed.lines().map(|it| if it.contains('|') { it.into() } else { clock.replace(it, "") });
    format!("$ slipway {line}\n{}\n(exit {})\n", lines.collect::<Vec<_>>().join("\n"), ran.code)
}

#[test]
fn refusals() {
    let config = ("install-config.yaml", CONFIG);
    let mistyped =
        format!("{CONFIG}controlPlane: {{replicas: 2}}\nnetworking: {{serviceNetwork: [x]}}\n");
    let no_hosts = CONFIG.replace("local: {egress: false}", "none: {}");
    let state = |text| (".slipway/state.json", text);
    let cases: &[(&[_], _)] = &[
        (&[], "create cluster"),
        (&[], "create cluster --release kuberntes"),
        (&[], "create cluster --release 4.19"),
        (&[], "status"),
        (&[], "destroy cluster"),
        (&[], "destroy cluster --infra-id t-bcdfg"),
        (&[], "destroy node w1"),
        (&[], "stop cluster"),
        (&[], "start cluster"),
        (&[], "node logs master-0"),
        (&[], "create cluster --name a --release 4.19"),
        (&[], "create cluster --name My_Cluster"),
        (&[config], "create cluster --masters 5"),
        (&[], "explain networking.nonsense"),
        (&[], "gather --skip-check dns.missng --skip-check dns.missng"),
        (&[("install-config.yml", CONFIG)], "create cluster --release kubernetes"),
        (&[("install-config.yaml", &mistyped)], "create cluster"),
        (&[("install-config.yaml", &no_hosts)], "create cluster --release kubernetes"),
        (&[config], "create install-config"),
        (&[config], "create ignition-configs"),
        (&[config], "create single-node-ignition-config"),
        (&[config, ("manifests/a.yaml", "kind: [")], "create cluster"),
        (&[config, ("auth/kubeconfig", "")], "create cluster"),
        (&[state(STATE)], "create cluster"),
        (&[state(STATE)], "status"),
        (&[config, state(STATE)], "create cluster"),
        (&[config, state("{")], "status"),
        (&[config, state(r#"{"version": 99}"#)], "status"),
        (&[(".openshift_install_state.json", "{}")], "status"),
    ];
    let sessions: Vec<_> = cases.iter().map(|(files, line)| session(files, line)).collect();
    insta::assert_snapshot!(sessions.join("\n"));
}

#[test]
fn help() {
    let sessions = ["--help", "create --help", "destroy cluster --help", "delete cluster"]
        .map(|line| session(&[], line));
    insta::assert_snapshot!(sessions.join("\n"));
}
