//! `analyze` and `gather --redact`: what they read.

use std::fs;
use std::process::Command;

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::analyze::SWAP;
use crate::support::{directory, slipway};

fn shell(dir: &TempDir, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script, env!("CARGO_BIN_EXE_slipway")])
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn answer(dir: &TempDir, arguments: &str) -> Value {
    serde_json::from_str(&shell(dir, &format!("\"$0\" analyze -o json {arguments}"))).unwrap()
}

/// As a writer that cannot seek stores it: with the sizes after the data.
fn streamed_zip(name: &str, content: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new_stream(Vec::new());
    let options = zip::write::SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Deflated);
    for (name, content) in [("first.txt", &b"hello\n"[..]), (name, content)] {
        zip.start_file(name, options).unwrap();
        std::io::Write::write_all(&mut zip, content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn archives_are_read_inside_each_other_and_from_a_pipe() {
    let dir =
        directory(&[("bundle/control-plane/m0/journals/journal.log", &format!("first\n{SWAP}"))]);
    shell(
        &dir,
        "gzip bundle/*/*/*/journal.log; tar -czf a.tar.gz bundle; tar -cJf b.tar.xz a.tar.gz",
    );
    let read = |name: &str| fs::read(dir.path().join(name)).unwrap();
    fs::write(dir.path().join("c.zip"), streamed_zip("in/b.tar.xz", &read("b.tar.xz"))).unwrap();
    fs::write(dir.path().join("d"), zstd::encode_all(&read("c.zip")[..], 1).unwrap()).unwrap();
    for arguments in ["bundle", "--file a.tar.gz", "b.tar.xz", "c.zip", "d", "- <d", "<a.tar.gz"] {
        let cause = answer(&dir, arguments)["cause"].take();
        assert_eq!(
            [&cause["id"], &cause["subject"], &cause["evidence"][0]["line"]],
            [&json!("node.swap-enabled"), &json!("m0"), &json!(2)],
            "{arguments}"
        );
    }
    assert_eq!(
        answer(&dir, "c.zip")["cause"]["evidence"][0]["source"],
        "c.zip!/in/b.tar.xz!/a.tar.gz!/bundle/control-plane/m0/journals/journal.log.gz"
    );
}

#[test]
fn past_a_limit_or_a_break_it_says_so_and_reports_what_it_had_read() {
    let long = format!("{} {SWAP}", "word ".repeat(100_000));
    let dir = directory(&[("a.log", SWAP), ("long.log", &long), ("deep", "text")]);
    shell(
        &dir,
        "seq 200000 >b.log; tar -czf - a.log b.log | head -c 100000 >cut.tgz; for n in $(seq 9); do gzip deep; mv deep.gz deep; done",
    );
    for (arguments, words) in [
        ("cut.tgz", "not read to its end"),
        ("long.log", "longer than 256 KiB"),
        ("deep a.log", "packed over 8 times"),
    ] {
        let answer = answer(&dir, arguments);
        let note = answer["findings"].as_array().unwrap().last().unwrap();
        assert_eq!(
            [&answer["cause"]["id"], &note["id"]],
            ["node.swap-enabled", "analyze.partly-read"],
            "{arguments}"
        );
        assert!(note["summary"].as_str().unwrap().contains(words), "{note}");
    }
}

#[test]
fn text_from_a_ticket_gives_the_same_cause() {
    let line = r#"Mar 04 05:06:07 w1 crio[7]: Error: pulling image "r.test/a": Get "https://r.test/v2/": x509: certificate signed by unknown authority"#;
    let other = "Mar 04 05:06:08 w1 app[8]: cache write said: all fine";
    let log = format!("{other}\n{line}\n{other}\n");
    let utf16 =
        |mark: &str| format!("{mark}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 8] = [
        log.replace('\n', "\r\n").into(),
        log.replace('\n', "\r").into(),
        log.replace('\n', " ").into(),
        log.replace("signed by", "\u{1b}[1;31msigned\u{1b}[0m\u{a0}by").into(),
        log.replace('"', "\\\\\\\"").into(),
        [b"\xef\xbb\xbf\xff", log.as_bytes()].concat(),
        utf16("\u{feff}"),
        [&[0; 600], log.as_bytes()].concat(),
    ];
    let dir = directory(&[]);
    for (number, form) in forms.iter().enumerate() {
        fs::write(dir.path().join("pasted.txt"), form).unwrap();
        let cause = answer(&dir, "pasted.txt")["cause"].take();
        assert_eq!(cause["id"], "registry.untrusted-certificate", "{number}");
        assert!(!cause["evidence"].to_string().contains("all fine"), "{number}: {cause}");
    }
    fs::write(dir.path().join("pasted.txt"), utf16("")).unwrap();
    let printed = shell(&dir, "\"$0\" analyze pasted.txt 2>&1 || true");
    assert!(printed.contains("byte-order mark"), "{printed}");
}

#[test]
fn a_cluster_directory_is_judged_by_its_newest_bundle() {
    let dir = directory(&[
        (".openshift_install.log", "level=fatal msg=Bootstrap failed to complete\n"),
        ("old.txt", SWAP),
        ("new.txt", "write /var/a: no space left on device\n"),
    ]);
    shell(
        &dir,
        "tar -czf log-bundle-20260101.tar.gz old.txt; tar -czf log-bundle-20260102.tar.gz new.txt; rm *.txt",
    );
    let answer = answer(&dir, "");
    shell(&dir, "echo 'level=info msg=Install complete!' >>.openshift_install.log");
    assert_eq!(self::answer(&dir, "")["cause"], Value::Null);
    assert!(
        answer["cause"]["id"] == "node.disk-full" && !answer.to_string().contains("swap"),
        "{answer:#}"
    );
}

#[test]
fn a_redacted_bundle_has_none_of_the_secrets_planted_in_it_and_still_its_cause() {
    let body = "PLANTEDkey0Aa".repeat(5)[..64].to_owned();
    let key = format!(
        "-----BEGIN EC PRIVATE KEY-----\n{body}\nPLANTEDend==\n-----END EC PRIVATE KEY-----\n"
    );
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let (login, hidden_key) = (encoded("me:PLANTED"), encoded(&key));
    let lines = [
        key.clone(),
        key.lines().map(|line| format!("Mar 04 05:06:07 w1 sh[1]: {line}\n")).collect(),
        format!("the rest of a key whose start was cut off:\n{body}\nPLANTEDend=="),
        json!({"key": key}).to_string(),
        format!("client-key-data: {hidden_key}\nsource: data:;base64,{hidden_key}"),
        "source: data:,%7B%22auths%22%3A%7B%22r%22%3A%22PLANTED%22%7D%7D".into(),
        format!("{{\n  \"auth\": \"{login}\"\n}}\nAuthorization: Basic {login}"),
        format!("data:\n  user: {login}\nkind: Secret\nstringData:\n  a: PLANTED"),
        "env:\n- name: DB_PASSWORD\n  value: PLANTED\npassword: |\n  PLANTED one\n  PLANTED two\nnext: 1".into(),
        r#"{"env":[{"name":"API_TOKEN","value":"PLANTED"}]} msg="{\"password\":\"a PLANTED\"}""#.into(),
        "kubeadm join --token plante.d0123456789abcde; vsphere_password = 'a PLANTED'".into(),
        "AWS_SECRET_ACCESS_KEY=PLANTED/x+1 AKIAPLANTED012345678 https://me:PLANTED@proxy.test".into(),
        "curl -H 'Authorization: Bearer PLANTED' eyJPLANTEDaaaa.eyJPLANTEDbbbb.PLANTED sha256~PLANTEDPLANTEDPLANTED1".into(),
        "user: \"kubeadmin\", and password: PLANT-EDabc-De4gh-IjkLm; oc login -u me -p PLANTED".into(),
        "password  =\tPLANTED\n\u{1b}[36mpassword\u{1b}[0m=PLANTED\ntoken: planted\npassword: one PLANTED\nPASSWORD=a&PLANTED;b".into(),
        r#"{"kind":"Secret","stringData":{"a":"PLANTED"}} {'auth': 'PLANTED'} ["--password", "PLANTED"] <password>PLANTED</password>"#.into(),
        "- --password\n- PLANTED\nUsing certificate key:\nPLANTED\nCookie: a=PLANTED\ncurl -u a:PLANTED x\nipmitool -U a -P PLANTED".into(),
        "via http://me:a/PLANTED@proxy.test:3128 or HTTP_PROXY=me:PLANTED@proxy.test".into(),
        "Mar 04 05:06:07 w1 sh[1]: stringData:\nMar 04 05:06:07 w1 sh[1]:   a: PLANTED".into(),
        "&Container{Env:[]EnvVar{EnvVar{Name:DB_PASSWORD,Value:PLANTED,},},}\n['mysql', '-pPLANTED']".into(),
        "token: the server refused it".into(),
        "no name tells that PLANTEDofTheConfig is one".into(),
        SWAP.into(),
    ];
    let config = "apiVersion: v1\nplatform: {vsphere: {password: PLANTEDofTheConfig}}\n";
    let dir = directory(&[
        ("b/journal.log", &lines.join("\n")),
        ("b/auth/kubeconfig", "PLANTED"),
        ("b/a.key", "PLANTED"),
        ("b/core", "\u{7f}ELF PLANTED"),
        ("install-config.yaml", config),
    ]);
    shell(&dir, "gzip b/journal.log; tar -czf theirs.tar.gz b");
    let ran = slipway(&dir, "gather --redact theirs.tar.gz");
    assert!(ran.code == 0 && ran.stdout.contains("a.key"), "{}", ran.stderr);
    let all = shell(&dir, "tar -xzOf theirs-redacted.tar.gz");
    let leaks: Vec<_> = all
        .lines()
        .filter(|line| {
            line.to_lowercase().contains("plant")
                || line.contains(&login)
                || line.contains(&hidden_key[..60])
        })
        .collect();
    assert_eq!(leaks, [""; 0]);
    assert!(all.contains("next: 1") && all.contains("b/core: it is not text"), "{all}");
    assert!(all.contains("token: the server refused it"), "{all}");
    assert_eq!(answer(&dir, "theirs-redacted.tar.gz")["cause"]["id"], "node.swap-enabled");
    assert!(slipway(&dir, "gather --redact theirs.tar.gz").stderr.contains("already exists"));
}
