//! `analyze`: how it reasons.

use serde_json::{Value, json};

use crate::support::{directory, refusal, slipway};

pub(crate) const SWAP: &str = "Mar 04 05:06:07 w1 kubelet[7]: F0304 05:06:07.1 7 run.go:72] failed to run Kubelet: running with swap on is not supported\n";
const DENIED: &str = "Mar 04 05:00:01 boot release-image-download.sh[9]: Error: reading manifest 1 in r.test/ocp/release: unauthorized: authentication required\n";
const REFUSED: &str = "DEBUG Still waiting for the Kubernetes API: Get https://api.a.test:6443/version: dial tcp 192.0.2.1:6443: connect: connection refused\n";
const GAVE_UP: &str = "FATAL Bootstrap failed to complete\n";

pub(crate) fn analyze(files: &[(&str, &str)]) -> Value {
    let ran = slipway(&directory(files), "analyze . -o json");
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    serde_json::from_str(&ran.stdout).unwrap()
}

fn cause(log: &str) -> Value {
    analyze(&[("a.log", log)])["cause"]["id"].take()
}

fn unit(text: &str) -> String {
    format!("Mar 04 05:00:09 boot systemd[1]: {text}\n")
}

#[test]
fn symptoms_are_no_cause_however_many_and_say_where_to_look() {
    let log = REFUSED.repeat(1000) + GAVE_UP;
    let dir = directory(&[("a.log", &log)]);
    let said = slipway(&dir, "analyze a.log").stdout;
    assert!(said.contains("only symptoms") && said.contains("Look next"), "{said}");
    assert_eq!(cause(&log), Value::Null);
    assert_eq!(cause(&(REFUSED.repeat(1000) + SWAP + &log)), "node.swap-enabled");
    assert!(
        slipway(&directory(&[("a.log", "all is well\n")]), "analyze .")
            .stdout
            .contains("no failure")
    );
}

#[test]
fn a_cause_on_one_host_is_linked_to_the_symptom_on_another() {
    let died = "F0304 05:00:00.1 7 controllermanager.go:1] no ClusterID found. A ClusterID is required for the cloud provider to function properly\n";
    let waits = "W0304 05:01:00.1 8 sdn.go:1] Could not find an allocated subnet for node: n1, Waiting...\n";
    let answer = analyze(&[
        ("hosts/n1/node.log", waits),
        ("hosts/m1/controllers.log", &format!("starting\n{died}")),
    ]);
    let (cause, chain) = (&answer["cause"], &answer["chain"]);
    assert_eq!(*chain, json!(["aws.cluster-id-missing", "symptom.no-subnet"]));
    assert_eq!([&cause["subject"], &answer["findings"][1]["subject"]], ["m1", "n1"]);
    assert_eq!(
        cause["evidence"],
        json!([{"source": "hosts/m1/controllers.log", "line": 2, "text": died.trim()}])
    );
}

#[test]
fn an_error_that_was_resolved_is_not_the_cause() {
    let (starting, started) = (
        unit("Starting Download the OpenShift Release Image..."),
        unit("Started Download the OpenShift Release Image."),
    );
    let died = unit("release-image.service: Main process exited, code=exited, status=1/FAILURE");
    assert_eq!(cause(&[&starting, DENIED].concat()), "registry.unauthorized");
    assert_eq!(cause(&[&starting, DENIED, &started].concat()), Value::Null);
    assert_eq!(cause(&[&starting, DENIED, &started, SWAP].concat()), "node.swap-enabled");
    assert_eq!(cause(&[&starting, DENIED, &started].concat().replace('\n', " ")), Value::Null);
    // A restart is no recovery.
    assert_eq!(cause(&[&starting, DENIED, &died, &started].concat()), "registry.unauthorized");
    let quota = "ERROR Error: creating EIP: AddressLimitExceeded: too many\n";
    assert_eq!(cause(quota), "cloud.quota-exceeded");
    assert_eq!(
        cause(&[quota, "INFO Creating infrastructure resources...\n", GAVE_UP].concat()),
        Value::Null
    );
}

#[test]
fn the_collectors_errors_are_not_why_an_install_failed() {
    let collector = "Gathering rendered assets...\ncp: cannot open '/var/opt/openshift/tls/a.crt' for reading: Permission denied\n";
    assert_eq!(cause(collector), "gather.permission-denied");
    assert_eq!(cause(&[collector, DENIED].concat()), "registry.unauthorized");
    assert_eq!(cause(&[GAVE_UP, collector].concat()), Value::Null);
    let full = "tar: x: Cannot write: No space left on device\n";
    assert_eq!(analyze(&[("bundle/gather.log", full)])["cause"], Value::Null);
}

#[test]
fn with_no_rule_the_first_clue_is_what_killed_a_unit() {
    let chatter = |number| {
        format!(
            "Mar 04 05:00:00 boot web[3]: E0304 05:00:00.1 3 a.go:1] error polling shard {number}: busy\n"
        )
    };
    let killer = "Mar 04 05:00:08 boot widget.sh[4]: Error: starting: loading plan: the flux table is corrupt: exit status 2\n";
    let log: String = (0..1000)
        .map(chatter)
        .chain([
            killer.into(),
            unit("widget.service: Failed with result 'exit-code'."),
            GAVE_UP.into(),
        ])
        .collect();
    let answer = analyze(&[("a.log", &log)]);
    let clue = &answer["clues"][0];
    assert_eq!((&answer["cause"], &clue["line"]), (&Value::Null, &json!(1001)), "{answer:#}");
    let [start, end] = [0, 1].map(|it| clue["columns"][it].as_u64().unwrap() as usize);
    assert_eq!(&killer[start..end], "the flux table is corrupt");
}

#[test]
fn conditions_and_service_records_are_read_and_settings_are_not() {
    let operator = |status: &str| {
        format!(
            "apiVersion: config.openshift.io/v1\nkind: ClusterOperator\nmetadata:\n  name: ingress\nspec:\n  script: echo no space left on device\nstatus:\n  conditions:\n  - message: 'creating a balancer: AccessDenied: User: arn:aws:iam::1:user/a is not\n      authorized to perform: elasticloadbalancing:CreateLoadBalancer'\n    status: \"{status}\"\n    type: Degraded\n"
        )
    };
    let degraded = analyze(&[("ingress.yaml", &operator("True"))])["cause"].take();
    assert_eq!(
        (&degraded["id"], &degraded["evidence"][0]["line"]),
        (&json!("cloud.permission-denied"), &json!(9))
    );
    assert!(
        degraded["evidence"][0]["text"]
            .as_str()
            .unwrap()
            .contains("ClusterOperator ingress Degraded=True")
    );
    assert_eq!(analyze(&[("ingress.yaml", &operator("False"))])["findings"], json!([]));

    let failed = json!({"phase": "stage end", "result": "failure", "stage": "pull-release-image", "errorMessage": DENIED});
    let ended = json!({"phase": "service end", "result": "success"});
    let name = "bootstrap/services/release-image.json";
    for show in [|it: Value| format!("{it:#}"), |it: Value| it.to_string()] {
        assert_eq!(
            analyze(&[(name, &show(json!([failed])))])["cause"]["id"],
            "registry.unauthorized"
        );
        assert_eq!(analyze(&[(name, &show(json!([failed, ended])))])["cause"], Value::Null);
    }
    let request = json!({"items": [{"kind": "CertificateSigningRequest", "metadata": {"name": "csr-a"}, "spec": {"signerName": "kubernetes.io/kubelet-serving"}, "status": {}}]});
    assert_eq!(
        analyze(&[("csr.json", &format!("{request:#}"))])["cause"]["id"],
        "node.csr-pending"
    );
}

#[test]
fn a_teams_rules_are_used_explained_and_held_to_their_examples() {
    let rule = "[[cause]]\nid = 'team.vpn'\nmeaning = 'The VPN is down.'\nfix = 'Ring us.'\n[[cause.pattern]]\nline = ['tun\\d gone']\nexamples = ['tun0 gone']\n";
    let dir = directory(&[("rules/a.toml", rule), ("a.log", "vpnd: TUN7 gone\n")]);
    assert!(slipway(&dir, "analyze a.log --rules rules").stdout.contains("Cause [team.vpn]"));
    assert!(slipway(&dir, "explain team.vpn --rules rules").stdout.contains("Ring us."));
    assert!(slipway(&dir, "explain node.disk-full").stdout.contains("no space left"));
    assert!(slipway(&dir, "explain node.disk").stderr.contains("node.disk-full"));
    for (broken, words) in [
        (rule.replace("'tun0 gone'", "'other'"), "does not match"),
        (rule.replace("tun\\d", "(tun"), "unclosed group"),
        (rule.replace("meaning", "meening"), "line 3"),
        (format!("version = 2\nnew = 1\n{rule}"), "version is 2"),
    ] {
        let ran = slipway(&directory(&[("rules/a.toml", &broken)]), "analyze . --rules rules");
        assert!(
            ran.code == 1 && ran.stderr.contains("a.toml") && ran.stderr.contains(words),
            "{}",
            ran.stderr
        );
    }
    assert_eq!(refusal(&[], "analyze nothing.log"), (1, "analyze.input-unread".into()));
}

#[test]
fn log_text_stays_text_and_keeps_no_secret() {
    let hostile = "<script>alert(1)</script> \u{7}\u{1b}c password=hunter2";
    let log = format!("{hostile}\n{} {hostile}\n", SWAP.trim());
    let dir = directory(&[("hosts/<b>/a.log", &log)]);
    let said = slipway(&dir, "analyze . --html page.html").stdout;
    let page = std::fs::read_to_string(dir.path().join("page.html")).unwrap();
    for shown in [&said, &page] {
        assert!(
            shown.contains("alert(1)")
                && !shown.contains(['\u{7}', '\u{1b}'])
                && !shown.contains("hunter2"),
            "{shown}"
        );
    }
    assert!(
        page.contains("Timeline") && !page.contains("<script") && !page.contains("><b></"),
        "{page}"
    );
}

#[test]
fn only_a_units_own_success_clears_it_and_what_is_long_past_yields_to_what_dies_now() {
    let others = unit("node-image-overlay.service: Deactivated successfully.");
    assert_eq!(cause(&[DENIED, &others].concat()), "registry.unauthorized");
    let later = "Mar 04 06:00:00 boot app[2]: fine\n".repeat(200);
    let crash = "Mar 04 05:00:08 boot bootkube.sh[4]: F0304 05:00:08.1 1 a.go:1] couldn't find any bootstrap node IPs\n".to_owned() + &unit("bootkube.service: Failed with result 'exit-code'.");
    assert_eq!(cause(&[&*crash, &later].concat()), "node.no-usable-ip");
    assert_eq!(
        cause(&[crash, unit("Started Bootstrap a Kubernetes cluster."), later.clone()].concat()),
        Value::Null
    );
    let old = "Feb 02 05:00:00 boot dnf[3]: write /var/a: no space left on device\n";
    let dying =
        "Mar 04 06:00:01 boot kubelet[7]: F0304 06:00:01.1 7 a.go:1] the flux table is corrupt\n";
    let answer = analyze(&[("a.log", &[old, &later, dying].concat())]);
    assert_eq!((&answer["cause"], &answer["clues"][0]["line"]), (&Value::Null, &json!(202)));
    let run = |words: &str| {
        format!(
            "level=debug msg=OpenShift Installer 4.19.3\nlevel=fatal msg=failed to fetch Cluster: {words}\n"
        )
    };
    assert_eq!(
        cause(&(run("AddressLimitExceeded") + &run("the flux table is corrupt"))),
        Value::Null
    );
}

#[test]
fn in_a_must_gather_a_crash_that_the_pod_survived_is_no_cause() {
    let taken = "listen tcp :80: bind: address already in use";
    let pod = |ready| {
        format!(
            "apiVersion: v1\nkind: Pod\nstatus:\n  conditions: []\n  containerStatuses:\n  - lastState:\n      terminated:\n        message: '{taken}'\n    ready: {ready}\n"
        )
    };
    assert_eq!(
        analyze(&[("pod.yaml", &pod(true)), ("logs/previous.log", taken)])["cause"],
        Value::Null
    );
    assert_eq!(cause(&pod(false)), "node.port-in-use");
    let piped = analyze(&[(
        "pasted.yaml",
        &format!("{}2026-03-04T05:06:07.1Z {}", pod(true), &SWAP[SWAP.find("F0304").unwrap()..]),
    )]);
    assert_eq!(
        (&piped["cause"]["id"], &piped["cause"]["subject"]),
        (&json!("node.swap-enabled"), &Value::Null)
    );
    let report = directory(&[("sos_logs/ui.log", taken), ("sos_commands/a", "")]);
    assert!(slipway(&report, "analyze .").stdout.contains("input is empty"));
}
