//! Files of the release that have been deleted or changed on a host. The host's own tools look for
//! them, since the agent may be one of those files.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use slipway_plan::{Role, Shipment, paths};
use slipway_system::process::Input;

use super::login::{Login, finish};
use super::transfer;

const LIMIT: Duration = Duration::from_secs(60);

/// Lists the links, and the files that have not been written to since the release's mark was.
/// `-printf` needs GNU `find`, so damage goes unnoticed on a host that has another.
const LIST: &str = r#"cd "$0" && find . -type l -printf '%P\tlink\t%l\n' -o -type f ! -newer "$1" -printf '%P\t%m\t%s\n'"#;

/// Starts a transfer's folder with the intact files, so that only the others are sent.
const REUSE: &str = r#"rm -rf "$1" && cp -al "$0" "$1" && cd "$1" && shift && rm -rf -- "$@""#;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Damage {
    /// The files that are missing on the host, or have been changed there.
    pub(super) on_host: Vec<String>,
    /// The files that the host has as it received them, and the directory's copy does not.
    pub(super) in_directory: Vec<String>,
}

/// Finds nothing on a host that has no release or another one, or whose files cannot be listed.
pub(super) async fn find(login: &Login, tree: &Path, role: Role) -> Damage {
    let (Ok(wanted), true) = (transfer::contents(tree, role), login.holds(tree, role)) else {
        return Damage::default();
    };
    let command = login.command(&["sh", "-c", LIST, paths::RELEASE, paths::RELEASE_MARK]);
    match finish(("list the release", LIMIT), command, Input::Empty).await {
        Ok(listing) => compare(wanted, &String::from_utf8_lossy(&listing)),
        Err(_) => Damage::default(),
    }
}

fn compare(wanted: Shipment, listing: &str) -> Damage {
    let untouched: BTreeMap<_, _> = listing.lines().filter_map(|it| it.split_once('\t')).collect();
    let mut damage = Damage::default();
    for file in wanted.files {
        let (mode, size) = (format!("{:o}", file.mode), file.size.to_string());
        match untouched.get(file.path.as_str()).and_then(|facts| facts.split_once('\t')) {
            Some(found) if found == (&mode, &size) => {}
            // A copy of the directory loses its execute bits in a zip file, for example.
            Some((own, _)) if own == mode || own == "755" => damage.in_directory.push(file.path),
            _ => damage.on_host.push(file.path),
        }
    }
    for (path, target) in wanted.links {
        if untouched.get(path.as_str()) != Some(&&*format!("link\t{target}")) {
            damage.on_host.push(path);
        }
    }
    damage
}

/// If this fails, the transfer sends every file.
pub(super) async fn reuse_intact_files(login: &Login, damaged: &[String]) {
    let start = ["sh", "-c", REUSE, paths::RELEASE, paths::PARTIAL_RELEASE, paths::RELEASE_MARK];
    let words: Vec<_> = start.into_iter().chain(damaged.iter().map(String::as_str)).collect();
    let _ = finish(("reuse the release", LIMIT), login.command(&words), Input::Empty).await;
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_narrowed_or_damaged_copy_in_the_directory_is_not_blamed_on_the_host() {
        let tree = tempfile::tempdir().unwrap();
        for (name, content) in [("private", "1234"), ("cut", "12"), ("gone", "1234")] {
            std::fs::write(tree.path().join(name), content).unwrap();
            std::fs::set_permissions(tree.path().join(name), PermissionsExt::from_mode(0o700))
                .unwrap();
        }
        std::fs::write(tree.path().join("zipped"), "1234").unwrap();
        let mut wanted = transfer::contents(tree.path(), Role::Master).unwrap();
        wanted.files.sort_by_key(|file| file.path.clone());
        assert_eq!(
            compare(wanted, "private\t755\t4\ncut\t755\t4\nzipped\t755\t4\n"),
            Damage {
                on_host: vec!["gone".to_owned()],
                in_directory: vec!["cut".to_owned(), "zipped".to_owned()]
            }
        );
    }
}
