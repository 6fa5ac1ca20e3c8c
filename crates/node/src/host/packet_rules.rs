//! Removing the cluster's packet rules from a host, where other container engines may have theirs.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use ipnet::IpNet;
use slipway_plan::{CNI_NETWORK, paths};
use slipway_system::process::Input;
use tokio::process::Command;

use super::{TOOL_LIMIT, other_engines};
use crate::Error;
use crate::network_controller::{GUARD_TABLE, POLICY_TABLE};
use crate::process::{run_program, run_tool};

const TABLES: [&str; 4] = ["slipway", "kube-proxy", POLICY_TABLE, GUARD_TABLE];
/// The kubelet puts these among the host's own iptables chains.
const KUBELET_CHAINS: [&str; 3] = ["KUBE-FIREWALL", "KUBE-IPTABLES-HINT", "KUBE-KUBELET-CANARY"];
/// The CNI plugin `portmap` makes one such chain for each container that publishes ports.
const CONTAINER_CHAIN: &str = "CNI-DN-";
/// All of that plugin's users, such as podman and nerdctl, share these chains.
const SHARED_CHAIN: &str = "CNI-HOSTPORT-";

/// Each command may fail, since an earlier run that was cut short may have done its work.
pub(super) async fn remove(pod_networks: &[IpNet]) {
    let ruleset = nft("list ruleset").await.unwrap_or_default();
    let of_pods = match other_engines::has_one_with_cni_run() {
        true => Some(chains_of_pods(&port_rules(&ruleset).await, pod_networks)),
        false => None,
    };
    let is_pods = |chain: &str| of_pods.as_ref().is_none_or(|chains| chains.contains(chain));
    for command in removals(&ruleset, is_pods) {
        let _ = nft(&command).await;
    }
}

async fn nft(command: &str) -> Result<String, Error> {
    run_tool("nft", &["--handle", command], Input::Empty, TOOL_LIMIT).await
}

fn chains_in(ruleset: &str) -> impl Iterator<Item = &str> {
    ruleset.lines().filter_map(|line| value_of("chain", line.trim()))
}

/// `nft` cannot always show the addresses in rules that `iptables` wrote. Each chain is listed by
/// itself, since `iptables` refuses to list a whole table in which `nft` has written a rule.
async fn port_rules(ruleset: &str) -> String {
    let is_portmaps = |it: &&str| it.starts_with(CONTAINER_CHAIN) || it.starts_with(SHARED_CHAIN);
    let mut rules = String::new();
    for chain in BTreeSet::from_iter(chains_in(ruleset).filter(is_portmaps)) {
        for program in ["iptables", "ip6tables"] {
            let mut list = Command::new(format!("{}/{program}", paths::BIN));
            list.env_clear().env("XTABLES_LIBDIR", paths::IPTABLES_EXTENSIONS);
            list.args(["--table", "nat", "--list-rules", chain]);
            // A chain may exist for only one IP family.
            let listed = run_program(program, list, Input::Empty, TOOL_LIMIT).await;
            rules += &listed.unwrap_or_default();
        }
    }
    rules
}

/// A chain is a pod's if it forwards to a pod network, or if the rule that jumps to it names
/// slipway's network. The name is enough on a host whose records are damaged.
fn chains_of_pods(nat_rules: &str, pod_networks: &[IpNet]) -> BTreeSet<String> {
    let own_network = format!(r#"name: \"{CNI_NETWORK}\""#);
    let chains = nat_rules.lines().filter_map(|rule| {
        if rule.contains(&own_network) {
            return value_of("-j", rule);
        }
        let to: SocketAddr = value_of("--to-destination", rule)?.parse().ok()?;
        value_of("-A", rule).filter(|_| pod_networks.iter().any(|it| it.contains(&to.ip())))
    });
    chains.map(str::to_owned).collect()
}

fn value_of<'a>(option: &str, rule: &'a str) -> Option<&'a str> {
    rule.split(' ').skip_while(|word| *word != option).nth(1)
}

/// The `nft` commands in their order: a chain can be deleted only once no rule jumps to it.
fn removals(ruleset: &str, is_pods: impl Fn(&str) -> bool) -> Vec<String> {
    let is_shared =
        chains_in(ruleset).any(|chain| chain.starts_with(CONTAINER_CHAIN) && !is_pods(chain));
    let is_own = |chain: &str| {
        KUBELET_CHAINS.contains(&chain)
            || chain.starts_with(CONTAINER_CHAIN) && is_pods(chain)
            || chain.starts_with(SHARED_CHAIN) && !is_shared
    };
    let delete = |what: String| format!("flush {what}; delete {what}");
    let (mut table, mut chain) = ("", "");
    let (mut rules, mut chains, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    for line in ruleset.lines().map(str::trim) {
        match line.split_once(" {").and_then(|(start, _)| start.split_once(' ')) {
            Some(("table", family_and_name)) => {
                table = family_and_name;
                let is_own = table.split_once(' ').is_some_and(|(_, name)| TABLES.contains(&name));
                tables.extend(is_own.then(|| delete(format!("table {table}"))));
            }
            Some(("chain", name)) => {
                chain = name;
                chains.extend(is_own(name).then(|| delete(format!("chain {table} {name}"))));
            }
            _ if value_of("jump", line).is_some_and(is_own) => {
                let handle = line.rsplit_once("# handle ").map(|(_, handle)| handle);
                rules.extend(handle.map(|it| format!("delete rule {table} {chain} handle {it}")));
            }
            _ => {}
        }
    }
    [rules, chains, tables].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAT_RULES: &str = r#"-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"slipway\" id: \"1\"" -j CNI-DN-pod
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"podman\" id: \"2\"" -j CNI-DN-other
-A CNI-DN-pod -p tcp --dport 81 -j DNAT --to-destination 10.128.0.5:80
-A CNI-DN-flannel -p tcp --dport 82 -j DNAT --to-destination [fd01::5]:80
-A CNI-DN-other -p tcp --dport 83 -j DNAT --to-destination 10.88.0.2:80
-A DOCKER -p tcp --dport 84 -j DNAT --to-destination 172.17.0.2:80"#;

    const RULESET: &str = "table ip nat { # handle 1
        chain PREROUTING { # handle 1
            fib daddr type local counter jump CNI-HOSTPORT-DNAT # handle 4
            counter jump DOCKER # handle 5
        }
        chain CNI-HOSTPORT-DNAT { # handle 2
            tcp dport { 81, 85 } counter jump CNI-DN-pod # handle 6
        }
        chain CNI-DN-pod { # handle 3
        }
        chain CNI-DN-other { # handle 7
        }
    }
    table ip6 slipway { # handle 2
    }
    table inet slipway-mine { # handle 3
    }";

    #[test]
    fn a_published_port_is_a_pods_by_its_address_or_its_networks_name() {
        let of_pods = |networks: &[&str]| {
            let networks = Vec::from_iter(networks.iter().map(|it| it.parse().unwrap()));
            Vec::from_iter(chains_of_pods(NAT_RULES, &networks))
        };
        assert_eq!(of_pods(&["10.128.0.0/14", "fd01::/48"]), ["CNI-DN-flannel", "CNI-DN-pod"]);
        assert_eq!(of_pods(&[]), ["CNI-DN-pod"]);
    }

    #[test]
    fn the_shared_chains_go_only_if_no_other_container_needs_them() {
        let chain = |name| format!("flush chain ip nat {name}; delete chain ip nat {name}");
        let jump = "delete rule ip nat CNI-HOSTPORT-DNAT handle 6";
        let table = "flush table ip6 slipway; delete table ip6 slipway";
        assert_eq!(removals(RULESET, |it| it == "CNI-DN-pod"), [jump, &chain("CNI-DN-pod"), table]);
        let all = [
            "delete rule ip nat PREROUTING handle 4",
            jump,
            &chain("CNI-HOSTPORT-DNAT"),
            &chain("CNI-DN-pod"),
            &chain("CNI-DN-other"),
            table,
        ];
        assert_eq!(removals(RULESET, |_| true), all);
    }
}
