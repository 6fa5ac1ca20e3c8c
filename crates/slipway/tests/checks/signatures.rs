//! Trust in a release, with signatures that GnuPG makes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use serde_json::json;
use slipway_testbed::{Message, Web, utf16};

use crate::support::{Driven, Signer, installer_image};

#[test]
#[ignore = "needs root and the package mirrors"]
fn nothing_of_an_unsigned_release_runs_until_that_check_is_skipped() {
    let driven = Driven::new();
    let user = &driven.world.user;
    driven.world.preflight("").exits(0).one("warn", "release.unsigned", "4.19.3");
    for line in [
        "create manifests",
        "coreos print-stream-json",
        "release extract r.test:5000/ocp/release:4.19.3-x86_64",
    ] {
        assert!(user.slipway(line).exits(9).shows("release.unsigned"), "{line}");
    }
    assert!(
        driven.calls().is_empty()
            && !driven.has(".slipway")
            && !driven.has(".cache/slipway/installers")
    );
    driven.run("create manifests").exits(0);
    user.slipway("create ignition-configs").exits(0);

    // The user's own installer is the user's to trust, and its release is the one installed.
    driven.run("release extract r.test:5000/ocp/release:4.19.3-x86_64 --to bin").exits(0);
    assert_eq!(
        fs::metadata(user.path("bin/openshift-install")).unwrap().permissions().mode() & 0o111,
        0o111
    );
    user.write("own/install-config.yaml", driven.read("install-config.yaml"));
    let own = user.slipway("create manifests --dir own --installer bin/openshift-install").exits(0);
    assert!(
        !own.shows("release.unsigned") && driven.read("control/release").trim() == driven.release
    );
    user.slipway("create ignition-configs --dir own").exits(0);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn only_a_current_trusted_key_on_this_digest_counts_and_a_mirror_verifies_offline() {
    let signer = Signer::new();
    let mut driven = Driven::new();
    driven.world.log_in(&[]);
    let past = "--faked-system-time 20200101T000000";
    signer.gpg(&format!("{past} --quick-generate-key good@a.test rsa2048 sign never"));
    signer.gpg(&format!("{past} --quick-generate-key expired@a.test ed25519 sign 1d"));
    signer.gpg("--quick-generate-key stranger@a.test ed25519 sign never");
    let user = &driven.world.user;
    user.write("keys.asc", signer.gpg("--armor --export good@a.test expired@a.test"));
    let later = "--faked-system-time 20200101T010000";
    let sound = signer.sign("-u good@a.test", &driven.release);
    let mut altered = signer.sign("-u good@a.test --compress-algo none", &driven.release);
    let at = altered.windows(6).position(|window| window == b"atomic").unwrap();
    altered[at] ^= 0x20;
    for (signature, doubt) in [
        (signer.sign("-u good@a.test", "a@sha256:0"), "is for another image"),
        (signer.sign("-u stranger@a.test", &driven.release), "not by a trusted key"),
        (
            signer.sign(&format!("{later} -u expired@a.test"), &driven.release),
            "has expired or is revoked",
        ),
        (
            signer
                .sign(&format!("{later} -u good@a.test --default-sig-expire 1d"), &driven.release),
            "signature has expired",
        ),
        (signer.sign("-u good@a.test --digest-algo SHA1", &driven.release), "broken hash"),
        (altered, "not by a trusted key"),
        (signer.gpg("--store claim"), "not a signed OpenPGP message"),
        (sound[..sound.len() / 2].to_vec(), "not a signed OpenPGP message"),
    ] {
        user.write("signature", signature);
        let ran =
            user.slipway("create manifests --signing-key keys.asc --signature signature").exits(9);
        assert!(ran.shows(doubt), "{doubt}: {}", ran.stderr);
    }
    let encoded = base64::engine::general_purpose::STANDARD.encode(&sound);
    let map = json!({"kind": "ConfigMap", "binaryData": {"sha256-0-1": encoded}}).to_string();
    user.write("map.json", &map);
    user.write("windows.json", utf16(&map));
    user.write("windows.asc", utf16(&driven.read("keys.asc")));
    let windows = driven.world.preflight("--signing-key windows.asc --signature windows.json");
    windows.one("pass", "release.signed", "good@a.test");
    driven.world.preflight("--signing-key keys.asc --signature map.json").one(
        "pass",
        "release.signed",
        "good@a.test",
    );
    driven.world.preflight("--signature map.json").one("warn", "release.unsigned", "");

    let keys = b"data: {store-a: 'http://127.0.0.1:8000'}";
    let parts = [("installer", installer_image("amd64", "usr/bin/openshift-install"))];
    let release = driven.world.publish_named(
        "4.19.4",
        "amd64",
        &parts,
        &[("cluster-update-keys.yaml", keys)],
    );
    let signature = signer.sign("-u good@a.test", &release);
    let store = Web::start("127.0.0.1:8000", None, move |it| match it.is("signature-1") {
        true => Message::response(200, signature.clone()),
        false => Message::response(404, ""),
    });
    driven.world.preflight(&format!("--signing-key keys.asc --release {release}")).one(
        "pass",
        "release.signed",
        "",
    );
    user.slipway(&format!("release mirror --from {release} --to r.test:5000/mirror")).exits(0);
    drop(store);
    user.slipway(
        "create manifests --signing-key keys.asc --release r.test:5000/mirror:4.19.4-x86_64",
    )
    .exits(0);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn each_kind_of_key_and_message_verifies_until_the_key_ends() {
    let signer = Signer::new();
    let mut driven = Driven::new();
    driven.world.log_in(&[]);
    let user = &driven.world.user;
    let judge = |signature: &[u8], status, id, text| {
        user.write("signature", signature);
        driven.world.preflight("--signing-key keys --signature signature").one(status, id, text);
    };
    let kinds = [
        ("rsa2048", "--digest-algo SHA384 --compress-algo zlib"),
        ("ed25519", "--textmode"),
        ("nistp256", "--digest-algo SHA512"),
        ("nistp384", ""),
        ("nistp521", "--compress-algo none"),
    ];
    let mut blocks = Vec::new();
    for (kind, _) in kinds {
        signer.gpg(&format!("--quick-generate-key {kind}@a.test {kind} sign never"));
        blocks.extend(signer.gpg(&format!("--armor --comment hello --export {kind}@a.test")));
    }
    user.write("keys", blocks);
    for (kind, options) in kinds {
        let signature = signer.sign(&format!("-u {kind}@a.test {options}"), &driven.release);
        judge(&signature, "pass", "release.signed", kind);
    }

    let past = "--faked-system-time 20200101T000000!";
    signer.gpg(&format!("{past} --quick-generate-key parent@a.test ed25519 cert never"));
    let parent = signer.fingerprint("parent@a.test");
    signer.gpg(&format!("{past} --quick-add-key {parent} rsa2048 sign never"));
    let by_subkey = signer.sign("-u parent@a.test", &driven.release);
    user.write("keys", signer.gpg("--export parent@a.test"));
    judge(&by_subkey, "pass", "release.signed", "parent@a.test");

    let refuses = |keys: Vec<u8>, signature: &[u8]| {
        user.write("keys", keys);
        user.write("signature", signature);
        let ran = user.slipway("create manifests --signing-key keys --signature signature");
        assert!(ran.exits(9).shows("has expired or is revoked"));
    };
    let later = "--faked-system-time 20200102T000000!";
    signer.gpg(&format!("{later} --quick-set-expire {parent} 1d *"));
    refuses(signer.gpg("--export parent@a.test"), &by_subkey);

    // Another key's newer certification does not renew a key.
    signer.gpg(&format!("{past} --quick-generate-key friend@a.test ed25519 sign never"));
    signer.gpg(&format!("{past} --quick-generate-key brief@a.test ed25519 sign 1w"));
    let brief = signer.fingerprint("brief@a.test");
    signer.gpg(&format!("{later} -u friend@a.test --quick-sign-key {brief}"));
    let signature = signer.sign(&format!("{later} -u brief@a.test"), &driven.release);
    refuses(signer.gpg("--export brief@a.test"), &signature);

    // GnuPG keeps a revocation for each key, with a colon that guards against importing it.
    let signature = signer.sign("-u ed25519@a.test", &driven.release);
    let kept = format!(".gnupg/openpgp-revocs.d/{}.rev", signer.fingerprint("ed25519@a.test"));
    let revocation = fs::read_to_string(signer.0.path(&kept)).unwrap();
    signer.0.write("revocation", revocation.replace(":-----", "-----"));
    signer.gpg("--import revocation");
    refuses(signer.gpg("--export ed25519@a.test"), &signature);
}
