//! `release extract`, against the real `oc`.

use std::fs;

use serde_json::json;
use slipway_testbed::images::{Format, digest, oc};

use crate::support::{Ran, World, installer_image, stand_in};

const USUAL: &str = "usr/bin/openshift-install";
const EXTRACT: &str = "release extract --skip-check release.unsigned";

#[test]
#[ignore = "needs root and the package mirrors"]
fn the_installer_is_ocs_byte_for_byte() {
    let (oc, mut world) = (oc().unwrap(), World::new());
    world.log_in(&[]);
    let native = installer_image("amd64", USUAL);
    let foreign = [
        ("installer", Format::Oci.program("arm", &["arm64"]).unwrap()),
        (
            "installer-artifacts",
            installer_image("arm64", "usr/share/openshift/linux_amd64/openshift-install"),
        ),
    ];
    let both = vec![Format::Oci.program("a", &["arm64"]).unwrap(), native.clone()];
    let others =
        ["cli", "etcd"].map(|name| Format::Oci.program(name, &["arm64", "amd64"]).unwrap());
    let multi = world.publish_with(
        "4.19.3",
        &["arm64", "amd64"],
        "r.test:5000",
        [&others[..], &[Format::Oci.index(both)]].concat(),
        &[],
    );
    let names = [
        world.publish_named("4.19.1", "amd64", &[("installer", native.clone())], &[]),
        world.publish_named("4.19.2", "arm64", &foreign, &[]),
        multi.name,
    ];
    let mut copies = vec![stand_in()];
    for name in names {
        world.user.slipway(&format!("{EXTRACT} {name} --to ours")).exits(0);
        copies.push(fs::read(world.user.path("ours/openshift-install")).unwrap());
        assert!(
            !world.registry.log().contains(&digest(&native.blobs[0])) || copies.len() > 2,
            "a lower layer was fetched"
        );
        Ran::of(&mut world.user.command(
            &oc,
            &format!("adm release extract --command openshift-install --to theirs {name}"),
        ))
        .exits(0);
        assert!(
            copies.last() == fs::read(world.user.path("theirs/openshift-install")).ok().as_ref(),
            "{name}"
        );
    }
    copies.dedup();
    assert_eq!(copies.len(), 4);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_deleted_or_foreign_installer_is_an_error_and_nothing_is_written() {
    let mut world = World::new();
    world.log_in(&[]);
    let mut arm_program = b"\x7fELF\x02\x01\x01".to_vec();
    arm_program.resize(64, 0);
    arm_program[0x12] = 183;
    let uppers: [(&str, &[u8]); 5] = [
        ("usr/bin/.wh.openshift-install", b""),
        ("usr/.wh.bin", b""),
        ("usr/.wh..wh..opq", b""),
        ("usr/bin", b"a file in the folder's place"),
        (USUAL, &arm_program),
    ];
    for upper in uppers {
        let image =
            Format::Oci.image("amd64", json!({}), &[&[(USUAL, &stand_in())], &[upper]]).unwrap();
        let name = world.publish_named("4.19.1", "amd64", &[("installer", image)], &[]);
        assert!(
            world
                .user
                .slipway(&format!("{EXTRACT} {name}"))
                .exits(1)
                .shows("release.installer-missing"),
            "{}",
            upper.0
        );
    }
    let lacking = world.publish_named(
        "4.19.1",
        "arm64",
        &[("installer", installer_image("arm64", USUAL))],
        &[],
    );
    assert!(
        world
            .user
            .slipway(&format!("{EXTRACT} {lacking}"))
            .exits(1)
            .shows("no component installer-artifacts")
    );
    assert!(!world.user.path("openshift-install").exists());
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn only_an_installer_that_slipway_extracted_is_replaced() {
    let mut world = World::new();
    world.log_in(&[]);
    let parts = [("installer", installer_image("amd64", USUAL))];
    let line = format!("{EXTRACT} {}", world.publish_named("4.19.1", "amd64", &parts, &[]));
    // The second run finds the first one's file, and not its cache.
    for _ in 0..2 {
        world.user.slipway(&line).exits(0);
        fs::remove_dir_all(world.user.path(".cache")).unwrap();
    }
    let own = world.user.write("openshift-install", stand_in());
    assert!(world.user.slipway(&line).exits(1).shows("release.destination-occupied"));
    assert!(fs::read(own).unwrap() == stand_in());
}
