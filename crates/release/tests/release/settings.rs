//! What the environment and the machine decide.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use serde_json::json;
use slipway_registry::Digest;
use slipway_release::{Cache, Sources};

use crate::support::files::{conda, deb, program};
use crate::support::{World, assert_fails, walk};

/// Runs the calling test again with no variables but these, and an empty home folder.
/// True in the first run, which then has nothing left to do.
pub(crate) fn passed_again_with(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "SLIPWAY_TEST_AGAIN";
    if env::var_os(MARK).is_some() {
        return false;
    }
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--include-ignored", "--exact", thread::current().name().unwrap()])
        .current_dir(&home);
    command.env_clear().env(MARK, "1").env("HOME", home.path()).envs(variables.iter().copied());
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(printed.contains(" 1 passed"), "{printed}");
    true
}

#[test]
fn the_defaults_are_the_home_folders_cache_and_all_sources() {
    if !passed_again_with(&[("XDG_CACHE_HOME", "relative"), ("SLIPWAY_CACHE", "")]) {
        let expected = env::home_dir().unwrap().join(".cache/slipway");
        assert_eq!(Cache::from_env().unwrap().root(), expected);
        assert_eq!(Sources::from_env().unwrap(), Sources::All);
    }
}

#[test]
fn a_relative_cache_becomes_absolute_and_a_misspelt_source_is_refused() {
    if !passed_again_with(&[("SLIPWAY_CACHE", "here"), ("SLIPWAY_SOURCES", "package")]) {
        assert_eq!(Cache::from_env().unwrap().root(), env::current_dir().unwrap().join("here"));
        assert_fails(Sources::from_env(), "release.setting-invalid", "is \"package\"");
    }
}

#[tokio::test]
async fn a_channel_name_is_looked_up_where_condarc_says() {
    if passed_again_with(&[]) {
        return;
    }
    let mut world = World::new();
    let package = conda(&[("bin/runc", program("conda"))]);
    let packages = json!({"noarch/runc-1-0.conda": Digest::of(&package).hex()});
    world.component("runc")["sources"] = json!([{"conda": {"version": "1", "packages": packages}}]);
    world.server.put("/mirror/conda-forge/noarch/runc-1-0.conda", package);
    fs::write(".condarc", "channel_alias: [").unwrap();
    assert_fails(world.build().await, "release.setting-invalid", ".condarc is not valid YAML");
    let settings = format!("channels: [a]\nchannel_alias: {}/mirror/\n", world.server.url);
    fs::write(".condarc", slipway_testbed::utf16(&settings)).unwrap();
    assert_eq!(fs::read(world.tree().await.join("bin/runc")).unwrap(), program("conda"));
}

#[tokio::test]
async fn a_machine_without_apt_gets_one_error_before_any_download() {
    if passed_again_with(&[("PATH", "/absent")]) {
        return;
    }
    let mut world = World::new();
    for name in ["busybox", "catatonit"] {
        world.component(name)["sources"] = json!([{"apt": {"packages": [name]}}]);
    }
    let words = "busybox, catatonit can only come from apt, and this machine has no apt-get";
    assert_fails(world.build().await, "package.unavailable", words);
    assert_eq!(world.server.request_count(), 0);
}

/// Stands for apt-get and apt-cache. It offers what the file `packages` in the home folder lists.
const APT: &str = r#"#!/bin/sh
. /etc/os-release
case "$*" in
indextargets*) echo "http://apt.test/ ${UBUNTU_CODENAME:-${VERSION_CODENAME:-sid}} main" ;;
*" update") echo >>"$HOME/updates" ;;
*" show "*) cat "$HOME/packages" ;;
*" download "*) cp "$HOME/runc.deb" runc_2_all.deb ;;
esac
"#;

#[tokio::test]
#[ignore = "needs Debian or Ubuntu"]
async fn apt_is_asked_again_hourly_after_an_outage_and_daily_if_it_lacks_the_package() {
    let programs = tempfile::tempdir().unwrap();
    for path in ["apt-get", "apt-cache"].map(|name| programs.path().join(name)) {
        fs::write(&path, APT).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    if passed_again_with(&[("PATH", &format!("{}:/usr/bin:/bin", programs.path().display()))]) {
        return;
    }
    let mut world = World::new();
    let package = conda(&[("bin/runc", program("conda"))]);
    world.component("runc")["sources"] = json!([{"apt": {"packages": ["runc"]}}, {"conda": {
        "version": "1",
        "channel": format!("{}/mirror", world.server.url),
        "packages": {"noarch/runc-1-0.conda": Digest::of(&package).hex()},
    }}]);
    world.server.put("/mirror/noarch/runc-1-0.conda", package);
    let package = deb(&[("./usr/bin/runc", program("apt"))]);
    fs::write("runc.deb", &package).unwrap();
    let listed = |name: &str| {
        let (size, hash) = (package.len(), Digest::of(&package).hex().to_owned());
        format!("Package: {name}\nVersion: 2\nArchitecture: all\nSize: {size}\nSHA256: {hash}\n\n")
    };
    let (down, lacking) = (String::new(), listed("base-passwd"));
    let whole = lacking.clone() + &listed("runc");
    // Each row is the age of the cache's marks in hours, apt's lists, whether apt is asked, and
    // runc's version afterwards.
    for (hours, lists, is_asked, version) in [
        (0, &down, true, "1"),
        (0, &whole, false, "1"),
        (2, &down, true, "1"),
        (0, &whole, false, "1"),
        (2, &lacking, true, "1"),
        (2, &whole, false, "1"),
        (25, &whole, true, "2"),
        (25, &whole, false, "2"),
    ] {
        if hours > 0 {
            let then = SystemTime::now() - Duration::from_secs(hours * 60 * 60);
            for mark in walk(&world.cache.root().join("builds")) {
                fs::File::open(mark).unwrap().set_modified(then).unwrap();
            }
        }
        fs::write("packages", lists).unwrap();
        let release = world.build().await.unwrap();
        let runc = release.contents().components.iter().find(|it| it.name == "runc").unwrap();
        let was_asked = fs::remove_file("updates").is_ok();
        assert_eq!((was_asked, &*runc.version), (is_asked, version), "{hours} h: {lists}");
    }
}
