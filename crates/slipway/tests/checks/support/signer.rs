//! Signing releases with GnuPG.

use std::fs;

use serde_json::json;
use slipway_testbed::install_on_machine;

use super::{Ran, User};

pub(crate) struct Signer(pub(crate) User);

impl Signer {
    pub(crate) fn new() -> Self {
        install_on_machine(&["gpg", "gpg-agent"]).unwrap();
        Self(User::new())
    }

    pub(crate) fn gpg(&self, line: &str) -> Vec<u8> {
        let _ = fs::remove_file(self.0.path("out"));
        Ran::of(&mut self.0.command(
            "gpg",
            &format!("--batch --passphrase= --pinentry-mode loopback --output out {line}"),
        ))
        .exits(0);
        fs::read(self.0.path("out")).unwrap_or_default()
    }

    pub(crate) fn fingerprint(&self, name: &str) -> String {
        let mut list = self.0.command("gpg", &format!("--with-colons --list-keys {name}"));
        let listing = Ran::of(&mut list).exits(0).stdout;
        listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().replace(':', "")
    }

    pub(crate) fn sign(&self, options: &str, release: &str) -> Vec<u8> {
        let image = json!({"docker-manifest-digest": release.rsplit('@').next()});
        self.0.write(
            "claim",
            json!({"critical": {"type": "atomic container signature", "image": image}}).to_string(),
        );
        self.gpg(&format!("{options} --sign claim"))
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        let _ = self.0.command("gpgconf", "--kill gpg-agent").status();
    }
}
