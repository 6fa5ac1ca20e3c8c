//! Telling an install-config from an inventory and from a pull secret.

use serde_json::Value;
use slipway_finding::Finding;

use crate::rules::pull_secret;
use crate::{RegistryLogin, yaml};

#[derive(Debug, Clone, PartialEq)]
pub enum FileKind {
    /// Also what cannot be told, since its reader has the best complaints.
    Config,
    Inventory,
    /// Its sound entries, and what is wrong with the rest.
    PullSecret(Vec<RegistryLogin>, Vec<Finding>),
}

/// Goes by the content, since none of the three has a fixed name.
pub fn sniff(name: &str, bytes: &[u8]) -> FileKind {
    let Ok(text) = yaml::decode(bytes) else { return FileKind::Config };
    let remark = text.lines().position(is_remark).map(|index| index + 1);
    let without_remarks = Vec::from_iter(text.lines().filter(|line| !is_remark(line))).join("\n");
    let (whole, text) = (text.trim(), without_remarks.trim());
    let is_key = |line: &str, keys: &[&str]| {
        line.split([':', '"'])
            .next()
            .is_some_and(|word| keys.iter().any(|key| word.eq_ignore_ascii_case(key)))
    };
    let is_config_key = |line| is_key(line, &["apiVersion", "baseDomain", "pullSecret"]);
    let is_group_key =
        |line: &str| is_key(line.trim_start_matches([' ', '"']), &["all", "hosts", "children"]);
    let is_section = |line: &str| {
        let name = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        name.is_some_and(|(name, _)| name.chars().all(|c| c.is_alphanumeric() || "_-:".contains(c)))
    };
    let is_json = text.trim_start_matches('\'').starts_with('{');
    let lower = text.to_ascii_lowercase();
    match () {
        () if is_json
            && !["apiversion", "basedomain", "pullsecret", "hosts\"", "hosts: "]
                .iter()
                .any(|it| lower.contains(it)) =>
        {
            let (logins, findings) = read_pull_secret(name, whole.trim_matches('\''), remark);
            FileKind::PullSecret(logins, findings)
        }
        () if text.lines().any(is_config_key) || is_json && lower.contains("basedomain") => {
            FileKind::Config
        }
        () if text.lines().any(|line| is_section(line) || is_group_key(line)) => {
            FileKind::Inventory
        }
        () => FileKind::Config,
    }
}

/// A comment or a Markdown fence comes along when a secret is copied from notes.
fn is_remark(line: &str) -> bool {
    ["#", "//", "```"].iter().any(|start| line.trim_start().starts_with(start))
}

/// `remark` is the number of the first line that is a comment or a fence.
fn read_pull_secret(
    name: &str,
    text: &str,
    remark: Option<usize>,
) -> (Vec<RegistryLogin>, Vec<Finding>) {
    let mut findings = Vec::new();
    let mut malformed = |problem: String, fix: &str| {
        findings.push(
            Finding::fail(pull_secret::MALFORMED, format!("{name} {problem}"))
                .fix(fix)
                .subject(name),
        );
    };
    let auths = pull_secret::parse(text).and_then(|secret: Value| pull_secret::auths_of(&secret));
    let auths =
        auths.and_then(|all| if all.is_empty() { Err("has no entries".into()) } else { Ok(all) });
    let logins = match auths {
        Ok(auths) => pull_secret::logins(&auths, &mut malformed),
        Err(problem) => {
            let fix = match remark {
                Some(line) => {
                    &format!("Remove line {line}. JSON has no comments and no Markdown fences.")
                }
                None => "Download it again, and save it unchanged.",
            };
            malformed(problem, fix);
            Vec::new()
        }
    };
    (logins, findings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inventory_may_hold_a_configs_words_and_a_config_an_inventorys() {
        for (text, kind) in [
            (
                "[masters]\nm\n[all:vars]\n# {\"apiVersion\": 1}\nplugin={\"apiVersion\": 1}",
                FileKind::Inventory,
            ),
            ("all:\n  vars:\n    audit:\n      apiVersion: v1", FileKind::Inventory),
            ("# The lab.\n{\nall: {hosts: {m: {}}}}", FileKind::Inventory),
            ("platform:\n  none:\n    hosts: []\napiVersion: v1", FileKind::Config),
            ("{\n \"baseDomain\": \"a\",\n \"hosts\": []}", FileKind::Config),
        ] {
            assert_eq!(sniff("it", text.as_bytes()), kind, "{text}");
        }
    }

    #[test]
    fn a_comment_or_a_fence_in_a_pull_secret_is_named_with_its_line() {
        let auths = r#""auths": {"a.test": {"auth": "YTpi"}}"#;
        for (text, line) in [
            (format!("# The lab's pullSecret.\n\n{{{auths}}}"), "line 1."),
            (format!("\n{{{auths}}}\n# For the lab."), "line 3."),
            (format!("```json\n{{{auths}}}\n```"), "line 1."),
            (format!("{{\n  // For the lab.\n{auths}}}"), "line 2."),
        ] {
            let FileKind::PullSecret(_, findings) = sniff("it", text.as_bytes()) else { panic!() };
            assert!(format!("{findings:?}").contains(line), "{findings:?}");
        }
    }

    #[test]
    fn a_hosts_own_key_beats_its_url() {
        for host in ["a.test", "z.test"] {
            let secret = format!(
                r#"{{"auths": {{"https://{host}/v2/": {{"auth": "YTpi"}}, "{host}": {{"auth": "Yzpk"}}}}}}"#
            );
            let FileKind::PullSecret(logins, _) = sniff("it", secret.as_bytes()) else { panic!() };
            assert_eq!(logins.iter().map(|it| it.auth.expose()).collect::<Vec<_>>(), ["Yzpk"]);
        }
    }
}
