//! Sources, hashes and bad networks.

use std::fs;

use serde_json::json;
use slipway_finding::Event;
use slipway_registry::Digest;
use slipway_release::{Release, Sources, host_architecture};

use crate::support::files::{conda, program};
use crate::support::server::Fault::{ClaimLength, CutAfter, IgnoreRange, Silence, Status};
use crate::support::upstream::kubernetes_path;
use crate::support::{World, assert_fails, walk};

const CONDA_RUNC: &str = "/t/token/mirror/noarch/runc-1.4.1-0.conda";

/// Gives runc a conda source after its upstream one, and returns upstream's path.
fn add_conda_runc(world: &mut World) -> String {
    let members = [("bin/runc", b"-> ../libexec/r".into()), ("libexec/r", program("conda"))];
    let package = conda(&members);
    let source = json!({"conda": {
        "version": "1.4.1",
        "channel": world.server.url.replace("//", "//me:hunter2@") + "/t/token/mirror",
        "packages": {"noarch/runc-1.4.1-0.conda": Digest::of(&package).hex()},
    }});
    world.server.put(CONDA_RUNC, package);
    world.component("runc")["sources"].as_array_mut().unwrap().push(source);
    format!("/github.com/opencontainers/runc/releases/download/v1.4.3/runc.{}", host_architecture())
}

#[tokio::test]
async fn an_unreachable_source_falls_to_the_next_with_a_notice() {
    let mut world = World::new();
    let upstream = add_conda_runc(&mut world);
    world.server.spoil(&upstream, &[Status(404); 2]);
    let release = world.build().await.unwrap();
    let runc = release.contents().components.iter().find(|c| c.name == "runc").unwrap();
    assert_eq!((&*runc.version, &*runc.source), ("1.4.1", "mirror"));
    let hash = Digest::of(&world.server.get(CONDA_RUNC));
    assert_eq!(runc.hashes["runc-1.4.1-0.conda"], hash.as_str());
    assert_eq!(fs::read(world.tree().await.join("bin/runc")).unwrap(), program("conda"));
    let is_notice = |text: &str| text.starts_with("Trying mirror for runc") && text.contains("404");
    let events = world.take_events();
    assert!(events.iter().any(|e| matches!(e, Event::Info { message } if is_notice(message))));
}

async fn source_of_runc(world: &World) -> String {
    let release = world.build().await.unwrap();
    release.contents().components.iter().find(|c| c.name == "runc").unwrap().source.clone()
}

#[tokio::test]
async fn a_fallback_lasts_only_until_upstream_answers_again() {
    for has_new_agent in [false, true] {
        let mut world = World::new();
        let upstream = add_conda_runc(&mut world);
        world.server.spoil(&upstream, &[Status(404), Status(503), Silence]);
        let fallen_back = world.build().await.unwrap();
        // While upstream is down, each run asks it once and asks nothing else.
        for _ in 0..2 {
            let requests = world.server.request_count();
            assert_eq!(source_of_runc(&world).await, "mirror");
            assert_eq!(world.server.request_count(), requests + 1);
        }
        if has_new_agent {
            world.set_agent("other");
        }
        assert_eq!(source_of_runc(&world).await, "upstream");
        let requests = world.server.request_count();
        assert_eq!(fs::read(world.tree().await.join("bin/runc")).unwrap(), program("runc"));
        assert_eq!(world.server.request_count(), requests);
        // A cluster finds the release that it was made with by its digest.
        assert!(Release::cached(&world.cache, fallen_back.digest()).unwrap().is_some());
    }
}

#[tokio::test]
async fn an_upstream_that_answers_wrongly_costs_one_build_an_hour_and_never_the_cached_release() {
    let mut world = World::new();
    let upstream = add_conda_runc(&mut world);
    world.server.spoil(&upstream, &[Status(404)]);
    world.build().await.unwrap();
    let genuine = world.server.get(&upstream);
    world.server.put(&upstream, "<html>Please log in</html>");
    assert_eq!(source_of_runc(&world).await, "mirror");
    world.server.put(&upstream, genuine);
    let requests = world.server.request_count();
    assert_eq!(source_of_runc(&world).await, "mirror");
    assert_eq!(world.server.request_count(), requests);
    for record in walk(&world.cache.root().join("builds")) {
        fs::File::open(record).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(source_of_runc(&world).await, "upstream");
}

#[tokio::test]
async fn a_cached_release_of_packages_only_asks_no_server() {
    let mut world = World::new();
    world.sources = Sources::Packages;
    world.add_packages();
    world.build().await.unwrap();
    let requests = world.server.request_count();
    assert_eq!(source_of_runc(&world).await, "mirror");
    assert_eq!(world.server.request_count(), requests);
}

#[tokio::test]
async fn a_wrong_pinned_hash_is_fatal_though_another_source_exists() {
    let mut world = World::new();
    let upstream = add_conda_runc(&mut world);
    let genuine = world.server.get(&upstream);
    world.server.put(&upstream, program("altered"));
    assert_fails(world.build().await, "release.download-mismatch", "runc.");
    assert!(world.server.offsets_asked(CONDA_RUNC).is_empty());
    world.server.put(&upstream, genuine.clone());
    assert_eq!(fs::read(world.tree().await.join("bin/runc")).unwrap(), genuine);
}

#[tokio::test]
async fn the_publishers_checksum_file_is_enforced() {
    let world = World::new();
    world.server.put(&kubernetes_path("kube-proxy"), program("altered"));
    assert_fails(world.build().await, "release.download-mismatch", "kube-proxy from");
    world.server.put(&kubernetes_path("kube-proxy.sha256"), "<html>Please log in</html>");
    assert_fails(world.build().await, "package.unavailable", "no hash is known for kube-proxy");
}

#[tokio::test]
async fn packages_only_never_asks_upstream() {
    let mut world = World::new();
    world.sources = Sources::Packages;
    assert_fails(world.build().await, "package.unavailable", "rules out upstream's 1.34.11");
    assert_eq!(world.server.request_count(), 0);
}

#[tokio::test]
async fn credentials_in_an_address_reach_no_error_event_or_file() {
    let mut world = World::new();
    let upstream = add_conda_runc(&mut world);
    world.server.spoil(&upstream, &[Status(404); 2]);
    world.server.spoil(CONDA_RUNC, &[CutAfter(0), Status(401)]);
    let error = world.build().await.unwrap_err();
    assert!(error.to_string().contains("401"), "{error}");
    let contents = fs::read_to_string(world.tree().await.join("release.json")).unwrap();
    let shown =
        format!("{error} {error:?} {contents} {:?}", (world.take_events(), world.request()));
    assert!(!shown.contains("hunter2") && !shown.contains("token"), "{shown}");
}

#[tokio::test]
async fn a_broken_download_resumes_and_shows_progress() {
    let world = World::new();
    let path = kubernetes_path("kubelet");
    world.server.spoil(&path, &[CutAfter(100), Status(503), CutAfter(50)]);
    let kubelet = fs::read(world.tree().await.join("bin/kubelet")).unwrap();
    assert_eq!(kubelet, world.server.get(&path));
    assert_eq!(world.server.offsets_asked(&path), [0, 100, 100, 150]);
    let (task, bytes) = ("kubelet".to_owned(), kubelet.len() as u64);
    let done = Event::Progress { task, bytes, total: Some(bytes), finished: true };
    assert!(world.take_events().contains(&done));
}

#[tokio::test]
async fn a_server_that_cannot_resume_starts_over() {
    let world = World::new();
    let path = kubernetes_path("kubelet");
    world.server.spoil(&path, &[CutAfter(100), IgnoreRange]);
    assert_eq!(fs::read(world.tree().await.join("bin/kubelet")).unwrap(), world.server.get(&path));
    assert_eq!(world.server.offsets_asked(&path), [0, 100]);
}

#[tokio::test]
async fn the_next_run_resumes_and_survives_a_bad_start_of_the_file() {
    let world = World::new();
    let path = kubernetes_path("kubelet");
    let genuine = world.server.get(&path);
    world.server.put(&path, vec![0; genuine.len()]);
    world.server.spoil(&path, &[CutAfter(100), Status(403)]);
    assert_fails(world.build().await, "package.unavailable", "403");
    world.server.put(&path, genuine.clone());
    assert_eq!(fs::read(world.tree().await.join("bin/kubelet")).unwrap(), genuine);
    assert_eq!(world.server.offsets_asked(&path), [0, 100, 100, 0]);
}

#[tokio::test]
async fn retries_and_sizes_have_limits() {
    let world = World::new();
    let path = kubernetes_path("kubelet");
    world.server.spoil(&path, &[Status(503); 9]);
    assert_fails(world.build().await, "package.unavailable", "503");
    assert_eq!(world.server.offsets_asked(&path).len(), 4);
    world.server.spoil(&path, &[ClaimLength(1 << 40)]);
    assert_fails(world.build().await, "package.unavailable", "limit of 4 GiB");
}
