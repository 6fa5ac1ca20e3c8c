//! The air-gap guide's OpenShift half, followed as it is written.

use std::fs;

use serde_json::{Value, json};
use slipway_testbed::{Message, Registry, Web, code_blocks};

use crate::support::{Driven, Signer, installer_image, pull_secret};

const GUIDE: &str = include_str!("../../../../docs/guides/air-gap.md");

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_signed_release_is_carried_in_on_a_disk_and_installed_from_the_mirror() {
    let (signer, mut driven) = (Signer::new(), Driven::new());
    let mirror = Registry::start("m.test", 5001).unwrap();
    let commands = code_blocks(GUIDE.split_once("## OpenShift").unwrap().1, "sh").concat();
    let commands =
        commands.replace("/media/disk", "disk").replace("mirror.example.com", &mirror.host);
    let commands: Vec<_> =
        commands.lines().map(|it| it.strip_prefix("slipway ").unwrap()).collect();
    let [to_disk, to_mirror, install] = commands[..] else { panic!("{commands:?}") };

    let world = &mut driven.world;
    let parts = [("installer", installer_image("amd64", "usr/bin/openshift-install"))];
    let stores = b"data: {store-a: 'http://127.0.0.1:8000'}";
    let release =
        world.publish_named("4.19.3", "amd64", &parts, &[("cluster-update-keys.yaml", stores)]);
    signer.gpg("--quick-generate-key good@a.test ed25519 sign never");
    world.user.write("key.asc", signer.gpg("--armor --export"));
    let signature = signer.sign("", &release);
    let graph = json!({"nodes": [{"version": "4.19.3", "payload": release}], "edges": []});
    let internet = Web::start("127.0.0.1:8000", None, move |request| match request {
        _ if request.is("signature-1") => Message::response(200, signature.clone()),
        _ if request.is("channel=") => Message::response(200, graph.to_string()),
        _ => Message::response(404, ""),
    });
    world.log_in(&[&mirror]);
    let login = |registry: &Registry| pull_secret(&[(&registry.host, &Registry::auth())]);
    world.user.write("pull-secret.txt", login(&world.registry));
    world.user.write(".docker/config.json", login(&mirror));
    world.user.slipway(&format!("{to_disk} --graph-url http://127.0.0.1:8000/graph")).exits(0);

    drop(internet);
    fs::remove_dir_all(world.user.path(".cache")).unwrap();
    let asked_outside = world.registry.log();
    let printed = world.user.slipway(to_mirror).exits(0).stdout;
    // A version is looked up in the mirror of Red Hat's repository, for which this one stands in.
    let sources = printed[printed.find("imageDigestSources:").unwrap()..]
        .replace("r.test:5000/ocp/release", "quay.io/openshift-release-dev/ocp-release");
    let sources: Value = serde_saphyr::from_str(&sources).unwrap();
    world.config["imageDigestSources"] = sources["imageDigestSources"].clone();
    world.config["pullSecret"] = json!(login(&mirror));
    world.config["additionalTrustBundle"] = json!(mirror.certificate.pem);
    world.config.as_object_mut().unwrap().remove("release");
    world.user.write("prod/install-config.yaml", world.config.to_string());
    let ran = world.user.slipway(&format!("{install} --signing-key key.asc")).exits(0);
    assert!(ran.shows("OpenShift 4.19.3 is ready"), "{ran:#?}");
    assert_eq!(world.registry.log(), asked_outside);
}
