//! The common fields under an OpenShift release.
#![cfg(test)]

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use slipway_finding::Status::{self, Fail, Unknown, Warn};

use crate::support::{CA, check, for_openshift, openshift_findings, says, with};

const FULL: &str = include_str!("fixtures/openshift.yaml");
const ED25519: &str = include_str!("fixtures/ed25519.pub");
const ECDSA: &str = include_str!("fixtures/ecdsa.pub");
const AWS: &str = "platform: {aws: {region: us-east-1}}";

fn verdicts(minor: u32, lines: &str) -> Vec<(Status, String)> {
    let findings = openshift_findings(minor, for_openshift(lines));
    findings.into_iter().map(|it| (it.status, it.field.unwrap_or_default())).collect()
}

/// Each case is some lines, the field of their only finding, and words of its message.
#[track_caller]
fn assert_each(status: Status, cases: &[(&str, &str, &str)]) {
    for (lines, field, words) in cases {
        let findings = openshift_findings(19, for_openshift(lines));
        let [finding] = &findings[..] else { panic!("{lines}\n{findings:#?}") };
        assert_eq!(
            (finding.status, finding.field.as_deref().unwrap_or("")),
            (status, *field),
            "{lines}"
        );
        assert!(says(finding, words), "{lines}\n{finding:?}");
    }
}

fn networking(fields: &str) -> String {
    format!("networking: {{machineNetwork: [{{cidr: 192.0.2.0/24}}], {fields}}}")
}

#[test]
fn what_the_release_accepts_earns_nothing() {
    assert_eq!(openshift_findings(19, FULL), []);
    for lines in [
        "",
        "baseDomain: b.test.",
        "metadata: {name: 123}",
        "metadata: {name: '4.10'}",
        "controlPlane: {name: any, replicas: 4}",
        "platform: {none: {}, aws: }",
        "proxy:",
        "proxy: {httpsProxy: 'https://[2001:db8::1]:3128/', noProxy: '*'}",
        "pullSecret: '{\"auths\":{\"*.a.test\":{\"credsStore\":\"x\"}}}'",
        "imageDigestSources: [{source: a.test, mirrors: ['mirror:5000', B.test/c__d]}]",
        "networking: {machineCIDR: 192.0.2.0/24, type: ovnkubernetes, serviceCIDR: 10.2.0.0/24, clusterNetworks: [{cidr: 10.4.0.0/16, hostSubnetLength: 9}]}",
        "networking: {machineNetwork: [{cidr: 100.64.0.0/24}], ovnKubernetesConfig: {ipv4: {internalJoinSubnet: 100.65.0.0/16}}}",
        "controlPlane: {replicas: 1}\nbootstrapInPlace: {installationDisk: /dev/sda}",
        &format!(
            "{AWS}\nnetworking: {{clusterNetworkMTU: 8901}}\npublish: External\ncredentialsMode: Manual"
        ),
        &format!(
            "{AWS}\ncontrolPlane: {{architecture: amd64}}\ncompute: [{{name: worker, architecture: arm64}}]"
        ),
        &format!("sshKey: {:?}", format!("# ours\ncommand=\"a b\" {ED25519}{ECDSA}")),
        &format!("additionalTrustBundle: {:?}", format!("ours\n{CA}\n{CA}")),
    ] {
        assert_eq!(verdicts(19, lines), [], "{lines}");
    }
}

#[test]
fn mistakes_in_names_keys_and_secrets() {
    let cut = format!("sshKey: {}", &ED25519[..60]);
    let trailing = format!("additionalTrustBundle: {:?}", format!("{CA}ours\n"));
    let folded = format!("additionalTrustBundle: {:?}", CA.replace('\n', " "));
    assert_each(
        Fail,
        &[
            (&cut, "sshKey", "not an SSH public key"),
            ("sshKey: ~/.ssh/id_rsa.pub", "sshKey", "path"),
            ("sshKey: '-----BEGIN RSA PRIVATE KEY-----'", "sshKey", "private key"),
            ("sshKey: [a]", "sshKey", "not a list"),
            ("pullSecret: ''", "pullSecret", "required"),
            ("pullSecret: '{\"auths\":{}}'", "pullSecret", "no registry"),
            ("pullSecret: '{\"auths\":{\"a.test\":{}}}'", "pullSecret", "a.test with no auth"),
            (
                "pullSecret: '{\"auths\":{\"a.test\":{\"auth\":\"YWJj\"}}}'",
                "pullSecret",
                "user:password",
            ),
            (&trailing, "additionalTrustBundle", "after its last"),
            (&folded, "additionalTrustBundle", "line of its own"),
            ("additionalTrustBundlePolicy: Alway", "additionalTrustBundlePolicy", "`Always`?"),
        ],
    );
    let fips = |key| verdicts(19, &format!("fips: true\nsshKey: {key}"));
    assert_eq!(fips(ECDSA), [(Unknown, "fips".into())]);
    assert_eq!(fips(ED25519), [(Unknown, "fips".into()), (Fail, "sshKey".into())]);
    for lines in [
        "metadata: {name: a.b}\nplatform: {openstack: {}}",
        "metadata: {name: 1a}\nplatform: {gcp: {}}",
    ] {
        assert_eq!(verdicts(19, lines)[0], (Fail, "metadata.name".into()));
    }
}

#[test]
fn mistakes_in_pools_and_platforms() {
    assert_each(
        Fail,
        &[
            ("controlPlane: {replicas: 0}", "controlPlane.replicas", "1 or more"),
            ("controlPlane: {replicas: 2}", "controlPlane.fencing.credentials", "1 or 3"),
            ("controlPlane: {hyperthreading: on}", "controlPlane.hyperthreading", "Enabled"),
            ("compute: [{name: worker, replicas: -1}]", "compute[0].replicas", "0 or more"),
            ("compute: [{replicas: 1}]", "compute[0].name", "required"),
            ("compute: [{name: edge}]", "compute[0].name", "worker"),
            ("compute: [{name: worker}, {name: worker}]", "compute[1].name", "earlier"),
            ("compute: [{name: worker, platform: {gcp: {}}}]", "compute[0].platform.gcp", "none"),
            (
                "controlPlane: {architecture: s390x}\ncompute: [{name: worker, architecture: arm64}]",
                "compute[0].architecture",
                "mix",
            ),
            ("controlPlane: &a {name: master}\ncompute: [{<<: *a, name: worker}]", "", "duplicate"),
            ("platform: {}", "platform", "no platform"),
            ("platform: {none: {}, external: {}}", "platform", "more than one"),
            ("platform: {local: {}}", "platform.local", "--release kubernetes"),
        ],
    );
}

#[test]
fn a_missing_platform_is_not_blamed_on_what_depends_on_it() {
    let expected = [(Fail, "platform".into()), (Warn, "credentialsMode".into())];
    assert_eq!(verdicts(19, "platform: {}\ncredentialsMode: Manual\npublish: External"), expected);
    assert_eq!(openshift_findings(19, "")[0].field.as_deref(), Some("apiVersion"));
}

#[test]
fn two_nodes_need_fencing_and_its_preview() {
    let node =
        |n| format!("{{hostName: n{n}, address: 'https://c{n}.test', username: u, password: p}}");
    let pair = |second| {
        format!(
            "controlPlane: {{replicas: 2, fencing: {{credentials: [{}, {}]}}}}",
            node(0),
            node(second)
        )
    };
    let preview = |lines| format!("{lines}\nfeatureSet: DevPreviewNoUpgrade");
    assert_eq!(verdicts(19, &preview(pair(1))), []);
    assert_eq!(verdicts(19, &pair(1)), [(Fail, "platform.none.fencingCredentials".into())]);
    assert!(
        verdicts(19, &preview(pair(0)))
            .contains(&(Fail, "controlPlane.fencing.credentials[1].address".into()))
    );
}

#[test]
fn mistakes_in_networks() {
    let pods = |entries: &str| networking(&format!("clusterNetwork: [{entries}]"));
    let services = |entries: &str| networking(&format!("serviceNetwork: [{entries}]"));
    let join = |range: &str| {
        networking(&format!("ovnKubernetesConfig: {{ipv4: {{internalJoinSubnet: {range}}}}}"))
    };
    let (cidr, prefix) =
        ("networking.clusterNetwork[0].cidr", "networking.clusterNetwork[0].hostPrefix");
    let join_field = "networking.ovnKubernetesConfig.ipv4.internalJoinSubnet";
    assert_each(
        Fail,
        &[
            (
                "networking: {machineCIDR: 192.0.2.1/24}",
                "networking.machineNetwork[0]",
                "192.0.2.0/24",
            ),
            ("networking: {machineCIDR: 192.0.02.0/24}", "networking.machineCIDR", "leading zeros"),
            ("networking: {machineCIDR: 10.0.0.0/8}", cidr, "by default 10.128.0.0/14"),
            (&services("100.88.0.0/16"), "networking.serviceNetwork[0]", "transit"),
            (&services("10.0.0.0/11"), "networking.serviceNetwork[0]", "too large"),
            (&services("10.1.0.0/24, 10.2.0.0/24"), "networking.serviceNetwork", "more than one"),
            (&pods("{cidr: 10.4.0.0/16}"), prefix, "required"),
            (&pods("{cidr: 10.4.0.0/16, hostPrefix: 15}"), prefix, "more than all"),
            (&pods("{cidr: 10.4.0.0/16, hostPrefix: 33}"), prefix, "16 to 30"),
            (&pods("{cidr: 10.4.0.0/21, hostPrefix: 23}"), cidr, "4 of the 6"),
            (&join("192.0.0.0/16"), join_field, "overlaps"),
            (&join("100.65.0.0/24"), join_field, "512 nodes"),
            (&networking("clusterNetworkMTU: 1400"), "networking.clusterNetworkMTU", "only on aws"),
            (
                &format!("{AWS}\nnetworking: {{clusterNetworkMTU: 9000}}"),
                "networking.clusterNetworkMTU",
                "8901",
            ),
        ],
    );
}

#[test]
fn dual_stack_needs_both_families_in_every_list() {
    for (from, to, field) in [
        ("  - cidr: 2001:db8::/64\n", "", "networking.machineNetwork"),
        ("hostPrefix: 64", "hostPrefix: 80", "networking.clusterNetwork[1].hostPrefix"),
        ("10.96.0.0/16, 'fd02::/112'", "'fd02::/112', 10.96.0.0/16", "networking.serviceNetwork"),
        ("none: {}", "gcp: {}", "networking"),
    ] {
        let mut findings = openshift_findings(19, FULL.replace(from, to));
        findings.retain(|finding| finding.is_failure() && !says(finding, "capabilities"));
        let fields: Vec<_> = findings.iter().map(|finding| finding.field.as_deref()).collect();
        assert_eq!(fields, [Some(field)]);
    }
    let single = openshift_findings(19, FULL.replace(", 'fd02::/112'", ""));
    assert!(says(&single[0], "Add an IPv6 service network"), "{single:?}");
}

#[test]
fn mistakes_in_proxies_mirrors_and_switches() {
    let direct = |list: &str| format!("proxy: {{noProxy: {list}, httpProxy: 'http://p.test'}}");
    let mirror =
        |source: &str| format!("imageDigestSources: [{{source: '{source}', mirrors: [m.test]}}]");
    let source = "imageDigestSources[0].source";
    assert_each(
        Fail,
        &[
            ("proxy: {}", "proxy", "no proxy"),
            ("proxy: {httpProxy: 'https://p.test'}", "proxy.httpProxy", "start with http://"),
            ("proxy: {httpProxy: 'http://p.test:http'}", "proxy.httpProxy", "port"),
            ("proxy: {httpsProxy: 'http://172.30.0.9:80'}", "proxy.httpsProxy", "serviceNetwork"),
            (&direct("'*.a.test'"), "proxy.noProxy", "on its own"),
            (&direct("'a.test:80'"), "proxy.noProxy", "`a.test:80`"),
            (&direct("'a.test,'"), "proxy.noProxy", "comma"),
            (&direct("[a.test]"), "proxy.noProxy", "not a list"),
            (&mirror("a.test/b:1"), source, "tag"),
            (&mirror("a.test/b/"), source, "not a registry"),
            (&mirror("team/b"), source, "host"),
            (&mirror("docker.io/b"), source, "full form"),
            ("publish: Internal", "publish", "on none"),
            (
                "operatorPublishingStrategy: {ingress: Internal}",
                "operatorPublishingStrategy",
                "Mixed",
            ),
            ("credentialsMode: Manual", "credentialsMode", "Remove"),
            ("featureSet: TechPreview", "featureSet", "TechPreviewNoUpgrade"),
            ("capabilities: {baselineCapabilitySet: None}", "capabilities", "Ingress"),
            ("fips: 'false'", "fips", "without quotes"),
        ],
    );
    assert!(verdicts(19, "featureGates: [A]").contains(&(Fail, "featureGates[0]".into())));
}

#[test]
fn tolerated_forms_warn_with_the_portable_spelling() {
    let blank_line = format!("additionalTrustBundle: {:?}", format!("{CA}\n"));
    assert_each(
        Warn,
        &[
            ("platform:\n  none:", "platform", "`none: {}`"),
            ("baseDomain: B.test", "baseDomain", "`b.test`"),
            ("publish: external", "publish", "`External`"),
            ("controlPlane: {architecture: x86_64}", "controlPlane.architecture", "`amd64`"),
            (
                "proxy:\n  noProxy: a.test, b.test\n  httpProxy: http://p.test",
                "proxy.noProxy",
                "`a.test,b.test`",
            ),
            ("pullSecret: {auths: {a.test: {auth: YTpi}}}", "pullSecret", "single quotes"),
            (&blank_line, "additionalTrustBundle", "blank line"),
            ("fips:\u{a0}false", "", "no-break"),
        ],
    );
    let windows =
        format!("\u{feff}{}", FULL.replace('\n', "\r\n").replace("baseDomain", "BASEDOMAIN"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(openshift_findings(19, &utf16), []);
}

#[test]
fn what_upstream_lets_through_is_named() {
    let mislabelled = format!("sshKey: {}", ED25519.replace("ssh-ed25519", "ssh-rsa"));
    assert_each(
        Warn,
        &[
            ("metadata: {name: 4.10}", "metadata.name", "`4.1`"),
            ("metadata: {name: no}", "metadata.name", "`false`"),
            (
                &networking("networkType: OVNKubernets"),
                "networking.networkType",
                "`OVNKubernetes`?",
            ),
            ("networking: {}", "networking.machineNetwork", "10.0.0.0/16"),
            (
                "controlPlane: {architecture: arm64}",
                "compute[0].architecture",
                "every compute pool",
            ),
            ("cpuPartitioningMode: AllNode", "cpuPartitioningMode", "`AllNodes`?"),
            ("bootstrapInPlace: {installationDisk: /dev/sda}", "bootstrapInPlace", "single"),
            (&mislabelled, "sshKey", "sshd"),
            ("kubernetes: {kubelet: {maxPods: 9}}", "kubernetes", "ignores"),
        ],
    );
}

#[test]
fn the_default_machine_network_is_judged_by_the_api_address() {
    let warnings = |vip: &str| {
        let lines = format!("networking: {{}}\nplatform: {{vsphere: {{apiVIPs: [{vip}]}}}}");
        let findings = openshift_findings(19, for_openshift(&lines));
        findings.iter().filter(|finding| finding.id == "node.no-usable-ip").count()
    };
    assert_eq!([warnings("10.0.0.5"), warnings("192.0.2.5"), warnings("")], [0, 1, 1]);
}

#[test]
fn rules_follow_the_minor() {
    let statuses = |lines: &str, minors: [u32; 3]| {
        minors.map(|minor| verdicts(minor, lines).first().map(|(status, _)| *status))
    };
    assert_eq!(
        statuses(&networking("networkType: OpenShiftSDN"), [9, 15, 19]),
        [None, Some(Warn), Some(Fail)]
    );
    assert_eq!(statuses("cpuPartitioningMode: None", [9, 14, 19]), [Some(Warn), None, None]);
    assert_eq!(
        statuses("controlPlane: {replicas: 2}", [15, 18, 19]),
        [Some(Warn), Some(Warn), Some(Fail)]
    );
    assert_eq!(
        verdicts(25, "featureSet: Future"),
        [(Unknown, String::new()), (Warn, "featureSet".into())]
    );
    assert_eq!(verdicts(12, "platform: {ovirt: {}}"), [(Unknown, "platform.ovirt".into())]);
    assert_eq!(verdicts(19, "platform: {ovirt: {}}")[0], (Fail, "platform".into()));
}

#[test]
fn what_is_left_to_the_installer_shares_one_finding() {
    let lines = "platform: {azure: {anything: 1}}\nfips: true\nnetworking: {networkType: Calico}";
    assert_each(
        Unknown,
        &[(lines, "platform.azure", "platform.azure, fips, networking.networkType")],
    );
}

#[test]
fn kubernetes_ignores_mistakes_in_openshifts_fields() {
    let findings = check(with("fips: 'no'\ncapabilities: {zebra: 1}")).findings;
    let ids: Vec<_> = findings.iter().map(|finding| &finding.id).collect();
    assert_eq!(ids, ["config.ignored-fields"]);
}

const EXTREMES: &[&str] = &[
    "",
    "0",
    "-1",
    "33",
    "128",
    "9223372036854775807",
    "-9223372036854775808",
    "::/0",
    "0.0.0.0/0",
    "fd00::/128",
    "10.0.0.1/32",
    "[]",
    "{}",
    "[[é]]",
    "{é: '<é>'}",
    "é",
    "'${é}'",
    "' '",
];

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_value_panics_or_is_marked_outside_its_line(
        edits in prop::collection::vec((any::<Index>(), select(EXTREMES)), 1..5),
        minor in 0..25_u32,
    ) {
        let mut lines: Vec<_> = FULL.lines().map(str::to_owned).collect();
        for (index, value) in edits {
            let line = index.get_mut(&mut lines);
            if let Some((key, _)) = line.split_once(": ") {
                *line = format!("{key}: {value}");
            }
        }
        for shown in openshift_findings(minor, lines.join("\n")).iter().flat_map(|it| &it.evidence) {
            let width = shown.text.chars().count();
            prop_assert!(shown.columns.is_none_or(|[start, end]| start < end && end <= width));
        }
    }
}
