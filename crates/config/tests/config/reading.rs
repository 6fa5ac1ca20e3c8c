//! Files as people save them, and files that cannot be read.

use slipway_config::Document;

use crate::support::{FULL, check, clean, only_finding, says, with};

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let forms: [Vec<u8>; 5] = [
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        windows.into_bytes(),
        FULL.replace('\n', "\r").into_bytes(),
        [b"# caf\xe9\n", FULL.as_bytes()].concat(),
    ];
    for form in forms {
        assert_eq!(clean(form), clean(FULL));
    }
    for unmarked in [utf16(FULL, u16::to_le_bytes), utf16(FULL, u16::to_be_bytes)] {
        let finding = &check(unmarked).findings[0];
        assert!(finding.is_failure() && says(finding, "byte-order mark"), "{finding:?}");
    }
}

#[test]
fn tolerated_spellings_read_the_same() {
    for (portable, typed) in [
        ("baseDomain: example.test", "BASEDOMAIN: Example.Test."),
        ("networkType: None", "networktype: none"),
        ("  name: demo", "\u{a0} name:\u{a0}demo"),
        ("maxPods", "maxpods"),
        ("arm64", "aarch64"),
        ("replicas: 3", "replicas: 3.0"),
        ("egress: false", "egress: No"),
        ("audit-log", "--audit-log"),
        (".example.test,198.51.100.0/24", ".example.test , 198.51.100.0/24,"),
        (".example.test,198.51.100.0/24", "[.example.test, 198.51.100.0/24]"),
        ("END CERTIFICATE-----\n", "END CERTIFICATE-----\n\n  issued last May\n"),
        ("additionalTrustBundle: |", "additionalTrustBundle: >"),
        ("apiVersion: v1", "---\napiVersion: v1"),
    ] {
        assert!(FULL.contains(portable), "{portable}");
        assert_eq!(clean(FULL.replace(portable, typed)), clean(FULL), "{typed}");
    }
    assert_eq!(clean(with("platform:\n  local:")), clean(with("")));
}

#[test]
fn aliases_and_merges_apply() {
    let config = clean(with(
        "controlPlane: &pool\n  replicas: 1\n  architecture: x86_64\ncompute:\n- <<: *pool\n  replicas: 5",
    ));
    assert_eq!(config.compute.replicas, 5);
    assert_eq!(config.compute.architecture.as_deref(), Some("amd64"));
}

#[test]
fn unreadable_text_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "empty"),
        ("# nothing\n", "empty"),
        ("- a\n", "not a YAML map"),
        ("a: b\0", "not text"),
        ("a:\n\tb: c\n", "tabs"),
        ("a: [b\n", "not valid YAML"),
        ("```yaml\na: b\n```\n", "Markdown"),
        ("a: {{ name }}\n", "template"),
        ("a: &x [*x]\n", "alias"),
    ] {
        let finding = only_finding(text);
        assert!(finding.is_failure() && says(&finding, cause), "{finding:?}");
    }
    assert!(says(&check(b"a: caf\xe9").findings[0], "UTF-8"));
}

#[test]
fn limits_are_stated() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9));
    let bomb = format!("l0: &l0 x\n{}", (1..12).map(level).collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a, ".repeat(1000));
    let deepen = |n: usize| format!("d{n}: &d{n} [[*d{}]]\n", n - 1);
    let deep_by_alias = format!("d0: &d0 x\n{}", (1..40).map(deepen).collect::<String>());
    for (text, limit) in [
        ("#".repeat((1 << 20) + 1), "1 MiB"),
        (format!("a: {}", "[".repeat(5000)), "32 levels"),
        (format!("a:\n{}", "- ".repeat(5000)), "32 levels"),
        (deep_by_alias, "32 levels"),
        (bomb, "50000 values"),
        (wide, "4 MiB"),
    ] {
        let finding = only_finding(&text);
        assert!(says(&finding, limit), "{finding:?}");
    }
}

#[test]
fn a_flood_of_warnings_does_not_hide_a_failure() {
    let unknown: String = (0..5000).map(|n| format!("field{n}: 1\n")).collect();
    let checked = check(with(&format!("{unknown}controlPlane: {{replicas: 2}}")));
    assert_eq!(checked.findings.len(), 101);
    assert!(checked.config.is_none());
}

#[test]
fn a_file_is_read_from_disk() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    assert!(says(&Document::read(&path).unwrap_err()[0], "cannot read"));
    std::fs::write(&path, FULL).unwrap();
    assert_eq!(Document::read(&path).unwrap().release(), Some("kubernetes:1.34"));
}
