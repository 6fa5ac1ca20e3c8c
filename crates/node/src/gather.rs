//! This node's part of a log bundle. It writes nothing, so it works on a full disk.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use slipway_finding::error_chain;
use slipway_plan::{Gathered, PROTOCOL_VERSION, paths};
use slipway_state::paths_in;
use slipway_system::process::{Input, output};

use crate::process::run_tool;
use crate::{health, logs};

const LOG_BYTES: u64 = 4 << 20;
const POD_LOG_BYTES: u64 = 256 << 10;
const MAX_POD_LOGS: usize = 60;
const TOOL_LIMIT: Duration = Duration::from_secs(5);

const TOOLS: [(&str, &str, &[&str]); 6] = [
    ("network/ip-addr.txt", "busybox", &["ip", "addr"]),
    ("network/ip-route.txt", "busybox", &["ip", "route"]),
    ("network/ip6-route.txt", "busybox", &["ip", "-6", "route"]),
    ("network/netstat.txt", "busybox", &["netstat", "-lntu"]),
    ("network/nftables.txt", "nft", &["list", "ruleset"]),
    ("disk.txt", "busybox", &["df", "-k", "/", "/var/lib", paths::LOGS]),
];

const FILES: [(&str, &str); 3] = [
    ("network/resolv.conf", "/etc/resolv.conf"),
    ("kernel.txt", "/proc/version"),
    ("memory.txt", "/proc/meminfo"),
];

pub(crate) async fn gather() -> Gathered {
    let mut gathered = Gathered { version: PROTOCOL_VERSION, ..Gathered::default() };
    let mut add = |name: &str, text: Result<String, String>| match text {
        Ok(text) => drop(gathered.files.insert(name.to_owned(), text)),
        Err(why) => gathered.gaps.push(format!("{name}: {why}")),
    };
    let tools =
        join_all(TOOLS.map(|(_, tool, args)| run_tool(tool, args, Input::Empty, TOOL_LIMIT)));
    let (state, outputs, journal) = tokio::join!(health::report(), tools, journal());
    let state = state.map(|state| serde_json::to_string_pretty(&state).unwrap_or_default());
    add("agent-state.json", state.map_err(|error| error_chain(&error)));
    for ((name, ..), output) in TOOLS.iter().zip(outputs) {
        add(name, output.map_err(|error| error_chain(&error)));
    }
    journal.into_iter().for_each(|text| add("journal.log", Ok(text)));
    for (name, path) in FILES {
        add(name, fs::read_to_string(path).map_err(|error| error.to_string()));
    }
    let is_log = |path: &PathBuf| path.extension().is_some_and(|it| it == "log");
    // Users' own pods are left out: what they log is their business.
    let is_system = |pod: &PathBuf| {
        pod.file_name().is_some_and(|it| it.to_string_lossy().starts_with("kube-system_"))
    };
    let pods = paths_in("/var/log/pods").filter(is_system);
    let of_pods = pods.flat_map(paths_in).flat_map(paths_in).filter(is_log);
    for (path, bytes) in logs::all()
        .map(|it| (it, LOG_BYTES))
        .chain(of_pods.take(MAX_POD_LOGS).map(|it| (it, POD_LOG_BYTES)))
    {
        let name =
            path.to_string_lossy().replacen(paths::LOGS, "logs", 1).replacen("/var/log/", "", 1);
        add(&name, logs::end_of(&path, bytes).map_err(|error| error.to_string()));
    }
    gathered
}

/// Returns the machine's own warnings, if it has a journal.
async fn journal() -> Option<String> {
    let mut command = tokio::process::Command::new("journalctl");
    command.args(["--boot", "--no-pager", "--quiet", "--priority=warning", "--lines=2000"]);
    let output = output(&mut command, Input::Empty, TOOL_LIMIT).await.ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
