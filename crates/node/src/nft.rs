//! Which `nft` a node uses. One before 1.1.2 crashes on the sets that a later one has written, whoever
//! owns them. So where the host has its own, on which its firewall depends, that one writes all.

use std::path::Path;
use std::time::Duration;

use slipway_plan::paths;
use slipway_state::{create_private_dir, remove_if_present};
use slipway_system::process::Input;

use crate::Error;
use crate::process::run_program;

const PLACES: [&str; 3] = ["/usr/sbin/nft", "/sbin/nft", "/usr/bin/nft"];
/// What kube-proxy needs.
const OLDEST: [u32; 3] = [1, 0, 1];

pub(crate) async fn prefer_the_hosts() -> Result<(), Error> {
    let link = Path::new(paths::HOST_TOOLS).join("nft");
    let Some(own) = usable().await else { return Ok(remove_if_present(&link)?) };
    if std::fs::read_link(&link).is_ok_and(|it| it == Path::new(own)) {
        return Ok(());
    }
    create_private_dir(Path::new(paths::HOST_TOOLS))?;
    remove_if_present(&link)?;
    std::os::unix::fs::symlink(own, link).map_err(Error::io("link to the host's nft"))
}

pub(crate) async fn usable() -> Option<&'static str> {
    let path = PLACES.into_iter().find(|it| Path::new(it).exists())?;
    let mut command = tokio::process::Command::new(path);
    command.arg("-V");
    let described = run_program("nft", command, Input::Empty, Duration::from_secs(10)).await;
    serves_kube_proxy(&described.ok()?).then_some(path)
}

fn serves_kube_proxy(described: &str) -> bool {
    let words: Vec<_> = described.split_whitespace().collect();
    let version = words.get(1).unwrap_or(&"").trim_start_matches('v').split('.');
    version.map(|it| it.parse().unwrap_or(0)).ge(OLDEST)
        && words.windows(2).any(|it| it == ["json:", "yes"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_that_is_too_old_or_lacks_json_is_passed_over() {
        let serves = |version, json| {
            serves_kube_proxy(&format!("nftables v{version} (Name)\n  cli:\tno\n  json:\t\t{json}"))
        };
        assert!(serves("1.0.1", "yes") && serves("1.0.6.1", "yes") && serves("1.10.0", "yes"));
        assert!(!serves("0.9.8", "yes") && !serves("1.0.0", "yes") && !serves("1.1.3", "no"));
    }
}
