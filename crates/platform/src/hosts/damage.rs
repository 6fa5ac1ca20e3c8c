//! Files of the release that have been deleted or changed on a host. The host's own tools look for
//! them, since the agent may be one of those files.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use slipway_plan::{Role, paths};

use super::login::{Login, finish};
use super::transfer;

const LIMIT: Duration = Duration::from_secs(60);

/// Lists the links, and the files that have not been written to since the release's mark was.
const LIST: &str = r#"cd "$0" && find . -type l -printf '%P -> %l\n' -o -type f ! -newer "$1" -printf '%P %s %m\n'"#;

/// Starts a transfer's folder with the intact files, so that only the others are sent.
const REUSE: &str = r#"rm -rf "$1" && cp -al "$0" "$1" && cd "$1" && shift && rm -rf -- "$@""#;

/// Finds nothing on a host that has no release or another one, or whose files cannot be listed.
pub(super) async fn find(login: &Login, tree: &Path, role: Role) -> Vec<String> {
    let (Ok(wanted), true) = (transfer::contents(tree, role), login.holds(tree, role)) else {
        return Vec::new();
    };
    let command = login.command(&["sh", "-c", LIST, paths::RELEASE, paths::RELEASE_MARK]);
    let Ok(listing) = finish(("list the release", LIMIT), command, Stdio::null(), &[]).await else {
        return Vec::new();
    };
    let listing = String::from_utf8_lossy(&listing);
    let intact: BTreeSet<_> = listing.lines().collect();
    let files = wanted
        .files
        .into_iter()
        .map(|file| (format!("{} {} {:o}", file.path, file.size, file.mode & 0o755), file.path));
    let links = wanted.links.into_iter().map(|(path, to)| (format!("{path} -> {to}"), path));
    let damaged = files.chain(links).filter(|(line, _)| !intact.contains(line.as_str()));
    damaged.map(|(_, path)| path).collect()
}

/// If this fails, the transfer sends every file.
pub(super) async fn reuse_intact_files(login: &Login, damaged: &[String]) {
    let start = ["sh", "-c", REUSE, paths::RELEASE, paths::PARTIAL_RELEASE, paths::RELEASE_MARK];
    let words: Vec<_> = start.into_iter().chain(damaged.iter().map(String::as_str)).collect();
    let _ = finish(("reuse the release", LIMIT), login.command(&words), Stdio::null(), &[]).await;
}
