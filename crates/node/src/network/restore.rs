//! Puts back the packet rules that kube-proxy and the port-mapping plugin write. Neither notices when
//! its rules are removed, as they are by `nft flush ruleset` or a reload of the host's firewall.

use std::time::Duration;

use slipway_plan::{Health, NodeSpec, gates};
use slipway_system::process::Input;
use tokio::time::{Instant, sleep};

use super::host_ports;
use crate::agent::Specs;
use crate::board::Board;
use crate::logs;
use crate::process::{Process, run_tool};

const PROXY: &str = "kube-proxy";
const PERIOD: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const LIST_LIMIT: Duration = Duration::from_secs(30);
/// A new kube-proxy reads every service before it writes its first rule. It gets twice as long
/// after each time that it was too slow, so that a large cluster's is not restarted for ever.
const FIRST_RULES_LIMIT: Duration = Duration::from_secs(15);
const LONGEST_FIRST_RULES_LIMIT: Duration = Duration::from_secs(600);
/// Rules that a new kube-proxy has not written by now are reported as missing.
const REPORT_AFTER: Duration = Duration::from_secs(2);

/// What is known about one kube-proxy process.
struct Watched {
    pid: i32,
    since: Instant,
    had_rules: bool,
}

pub(crate) async fn keep_service_rules(specs: Specs, board: Board) {
    let (mut watched, mut limit, mut pause) = (None::<Watched>, FIRST_RULES_LIMIT, RETRY);
    loop {
        sleep(std::mem::replace(&mut pause, RETRY)).await;
        let proxy = board.states().remove(PROXY).filter(|state| state.is_ready());
        let Some(pid) = proxy.and_then(|state| state.pid) else { continue };
        let proxy = match &mut watched {
            Some(known) if known.pid == pid => known,
            other => other.insert(Watched { pid, since: Instant::now(), had_rules: false }),
        };
        let spec = specs.borrow().clone();
        let Some(has_rules) = has_service_rules(&spec).await else { continue };
        if has_rules {
            (proxy.had_rules, limit, pause) = (true, FIRST_RULES_LIMIT, PERIOD);
            board.post(gates::SERVICE_RULES, Ok(()));
            continue;
        }
        if proxy.had_rules || proxy.since.elapsed() > REPORT_AFTER {
            let detail = "kube-proxy's nftables rules are missing, so services do not work";
            board.set(gates::SERVICE_RULES, Health::Starting, Some(detail.to_owned()));
        }
        if proxy.had_rules || proxy.since.elapsed() > limit {
            if !proxy.had_rules {
                limit = (limit * 2).min(LONGEST_FIRST_RULES_LIMIT);
            }
            logs::note("restarting kube-proxy, since its nftables rules are missing");
            // Its supervisor starts it again, and a new kube-proxy writes all its rules.
            if let Some(process) = Process::adopt(PROXY) {
                process.stop().await;
            }
        }
    }
}

/// Returns `None` if `nft` itself failed, which says nothing about the rules.
async fn has_service_rules(spec: &NodeSpec) -> Option<bool> {
    for is_v6 in [false, true] {
        let overlay = spec.network.overlay.iter();
        let pods = overlay.flat_map(|overlay| &overlay.pod_networks).map(|network| network.addr());
        if !pods.chain(spec.api_servers.iter().map(|it| it.ip())).any(|it| it.is_ipv6() == is_v6) {
            continue;
        }
        let family = if is_v6 { "ip6" } else { "ip" };
        let args = ["--terse", "list", "chain", family, PROXY, "nat-prerouting"];
        match run_tool("nft", &args, Input::Empty, LIST_LIMIT).await {
            Ok(chain) if chain.contains("jump") => {}
            Ok(_) => return Some(false),
            Err(crate::Error::Program { output, .. }) if output.contains("No such file") => {
                return Some(false);
            }
            Err(_) => return None,
        }
    }
    Some(true)
}

pub(crate) async fn keep_host_ports(specs: Specs, board: Board) {
    loop {
        let spec = specs.borrow().clone();
        // A user's own network plugin is in charge of its own rules.
        if spec.network.overlay.is_some() {
            board.post(gates::HOST_PORTS, host_ports::restore(&spec).await);
        }
        sleep(PERIOD).await;
    }
}
