//! `release mirror`, across an air gap.

use std::fs;

use serde_json::json;
use slipway_testbed::images::{Format, oc};
use slipway_testbed::{Message, Registry, Web};

use crate::support::{Ran, VERSION, World, pull_secret};

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_release_crosses_a_gap_in_a_folder_with_its_digests_and_signatures() {
    let (oc, mut world) = (oc().unwrap(), World::new());
    let inside = Registry::start("m.test", 5001).unwrap();
    world.log_in(&[&inside]);
    let store =
        Web::start("127.0.0.1:0", None, |request| match request.is("/sha256= /signature-1") {
            true => Message::response(200, "an OpenPGP message"),
            false => Message::response(404, ""),
        })
        .unwrap();
    let keys =
        format!("kind: ConfigMap\ndata:\n  store-test: http://{}/signatures\n", store.address);
    let both = ["amd64", "arm64"];
    let parts = vec![
        Format::Oci.program("cli", &both).unwrap(),
        Format::Docker.program("etcd", &both).unwrap(),
    ];
    let published = world.publish_with(
        VERSION,
        &both,
        "r.test:5000",
        parts,
        &[("0000_90_cluster-update-keys_configmap.yaml", keys.as_bytes())],
    );
    let sigstore = Format::Oci.program("signature", &["unknown"]).unwrap();
    let signed =
        [("ocp/release", &published.release), ("ocp/parts", &published.components[1].parts[1])];
    let tags = signed.map(|(repository, image)| {
        let tag = format!("{}.sig", image.digest.replace(':', "-"));
        world.registry.put(&format!("{repository}:{tag}"), &sigstore).unwrap();
        tag
    });

    let mirror = |from: &str, to: &str| {
        world
            .user
            .slipway(&format!("release mirror -o json --from {from} --to {to}"))
            .exits(0)
            .result()
    };
    assert_eq!(mirror(&published.name, "oci:disk")["signatures"], 3);
    assert_eq!(mirror(&published.name, "oci:disk")["copiedBytes"], 0);
    let asked = (world.registry.log().len(), store.seen("GET").len());
    let result = mirror("oci:disk", "m.test:5001/inside");
    assert_eq!((world.registry.log().len(), store.seen("GET").len()), asked);
    assert_eq!(
        (&result["digest"], &result["signatures"]),
        (&json!(published.release.digest), &json!(3))
    );
    assert_eq!(
        mirror("m.test:5001/inside:4.19.3-multi", "r.test:5000/again")["digest"],
        result["digest"]
    );

    // Other tools read both copies.
    let copied = Ran::of(
        &mut world
            .user
            .command("skopeo", "--insecure-policy copy --all oci:disk:4.19.3-multi-cli dir:cli"),
    );
    copied.exits(0);
    let kept = format!("{}.signatures", published.release.digest.replace(':', "-"));
    Ran::of(&mut world.user.command(
        &oc,
        &format!("image extract m.test:5001/inside:{kept} --path /signature-1:. --confirm"),
    ))
    .exits(0);
    assert_eq!(fs::read_to_string(world.user.path("signature-1")).unwrap(), "an OpenPGP message");
    for tag in tags {
        let info =
            world.user.slipway(&format!("image info m.test:5001/inside:{tag} -o json")).json();
        assert_eq!(info["digest"], sigstore.digest);
    }

    // With the printed sources, nodes need nothing of the source.
    world.config["imageDigestSources"] = result["imageDigestSources"].clone();
    world.config["pullSecret"] = json!(pull_secret(&[("m.test:5001", &Registry::auth())]));
    world.config["additionalTrustBundle"] = json!(inside.certificate.pem);
    world.set_architectures("amd64", "arm64");
    for name in [&published.name, "oci:disk"] {
        world.preflight(&format!("--release {name}")).exits(0).one(
            "pass",
            "release.usable",
            "amd64 and arm64",
        );
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_mirror_is_tagged_only_when_whole_and_a_damaged_folder_is_mended() {
    let mut world = World::new();
    world.log_in(&[]);
    let published = world.publish(VERSION, &["amd64"]);
    let to_disk = format!("release mirror --from {} --to oci:disk", published.name);
    world.user.slipway(&to_disk).exits(0);
    let over_a_component = world.user.slipway(&format!("{to_disk}:{VERSION}-x86_64-cli"));
    assert!(over_a_component.exits(1).shows("release.destination-occupied"));
    let layer =
        slipway_testbed::images::digest(&published.components[0].blobs[0]).replace(':', "/");
    let mut bytes = published.components[0].blobs[0].clone();
    bytes[100] ^= 1;
    world.user.write(&format!("disk/blobs/{layer}"), bytes);

    let onward = "release mirror --from oci:disk --to r.test:5000/inside";
    assert!(world.user.slipway(onward).exits(1).shows("registry.content-damaged"));
    world.user.slipway("release info r.test:5000/inside:4.19.3-x86_64").exits(1);
    world.user.slipway(&to_disk).exits(0);
    assert!(
        world
            .user
            .slipway(onward)
            .exits(0)
            .shows("- source: r.test:5000/ocp/parts\n  mirrors:\n  - r.test:5000/inside\n")
    );

    assert!(
        world
            .user
            .slipway("release mirror --from oci:disk --to r.test:5000/closed/x")
            .exits(1)
            .shows("registry.unauthorized")
    );
    assert!(
        world
            .user
            .slipway("release mirror --from oci:disk --to oci:.")
            .exits(1)
            .shows("holds other files")
    );
    world.user.slipway("release mirror --from oci:disk --to mirror").exits(2);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn another_build_of_a_version_takes_only_a_tag_that_the_user_names() {
    let mut world = World::new();
    world.log_in(&[]);
    let [first, second] = ["cli", "etcd"].map(|name| {
        let parts = [(name, Format::Oci.program(name, &["amd64"]).unwrap())];
        world.publish_named(VERSION, "amd64", &parts, &[])
    });
    let mirror = |from: &str, tag: &str| {
        world.user.slipway(&format!("release mirror --from {from} --to oci:disk{tag}"))
    };
    let holds = |tag: &str, release: &str| {
        let info = world.user.slipway(&format!("release info oci:disk:{tag}")).exits(0);
        info.shows(release.split_once('@').unwrap().1)
    };
    mirror(&first, "").exits(0);
    assert!(mirror(&second, "").exits(1).shows("release.destination-occupied"));
    mirror(&first, ":latest").exits(0);
    mirror(&second, ":latest").exits(0);
    assert!(holds("4.19.3-x86_64", &first) && holds("latest", &second));
}
