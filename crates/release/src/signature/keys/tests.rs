//! These tests make what GnuPG will not. `checks/signatures.rs` has GnuPG's own keys and signatures.

use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};

use super::*;

const CLAIM: &[u8] = b"a claim";
const UNTRUSTED: &str = "its signature is not by a trusted key";
/// These subpackets say that a signature lasts for a second, and that a key may sign.
const BRIEF: &[u8] = &[5, 3, 0, 0, 0, 1];
const MAY_SIGN: &[u8] = &[2, 27, 2];

struct Pair(Ed25519KeyPair);

impl Pair {
    fn new(seed: u8) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap())
    }

    fn public(&self) -> Vec<u8> {
        let head = b"\x04\0\0\0\x01\x16\x09\x2b\x06\x01\x04\x01\xda\x47\x0f\x01\x01\x07\x40";
        [head, self.0.public_key().as_ref()].concat()
    }

    fn integers(&self, signed: &[&[u8]]) -> Vec<u8> {
        let digest = digest(&SHA256, &signed.concat());
        let signature = self.0.sign(digest.as_ref());
        let (r, s) = signature.as_ref().split_at(32);
        [&digest.as_ref()[..2], &[1, 0], r, &[1, 0], s].concat()
    }

    fn sign(&self, kind: u8, content: &[u8], signed: &[u8], unsigned: &[u8]) -> Vec<u8> {
        let head = [&[4, kind, 22, 8, 0, signed.len() as u8], signed].concat();
        let integers = self.integers(&[content, &head, &[4, 0xff, 0, 0, 0, head.len() as u8]]);
        [&head[..], &[0, unsigned.len() as u8], unsigned, &integers].concat()
    }

    fn file(&self) -> Vec<u8> {
        let certification = packet(SIGNATURE, &self.sign(0x13, b"", &[], &[]));
        [packet(PRIMARY_KEY, &self.public()), packet(USER_ID, b"me"), certification].concat()
    }
}

fn packet(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[0xc0 | tag, 0xff][..], &(body.len() as u32).to_be_bytes(), body].concat()
}

fn literal(content: &[u8]) -> Vec<u8> {
    packet(11, &[b"b\0\0\0\0\0", content].concat())
}

fn message(signature: &[u8]) -> Vec<u8> {
    [literal(CLAIM), packet(SIGNATURE, signature)].concat()
}

fn open(file: &[u8], message: &[u8]) -> Result<Vec<u8>, String> {
    let mut keys = Keys::default();
    keys.add(file)?;
    keys.open(message).map(|(_, claim)| claim)
}

#[test]
fn a_signature_of_version_3_counts() {
    let (pair, hashed) = (Pair::new(1), [OF_BINARY, 0, 0, 0, 2]);
    let signature = [&[3, 5][..], &hashed, &[0; 8], &[22, 8], &pair.integers(&[CLAIM, &hashed])];
    assert_eq!(open(&pair.file(), &message(&signature.concat())).unwrap(), CLAIM);
}

#[test]
fn only_the_signed_terms_of_a_signature_of_a_document_count() {
    let pair = Pair::new(1);
    let verdict = |kind, signed, unsigned| {
        open(&pair.file(), &message(&pair.sign(kind, CLAIM, signed, unsigned)))
    };
    let endless = [5, 3, 0, 0, 0, 0];
    assert_eq!(verdict(OF_BINARY, &[1, 100], BRIEF).unwrap(), CLAIM);
    assert_eq!(verdict(OF_BINARY, BRIEF, &endless).unwrap_err(), "its signature has run out");
    assert_eq!(verdict(OF_BINARY, &[1, 0x80 | 100], &[]).unwrap_err(), UNTRUSTED);
    assert_eq!(verdict(DIRECT, &[], &[]).unwrap_err(), UNREADABLE);
}

#[test]
fn a_subkey_needs_its_binding_its_consent_and_the_right_to_sign() {
    let [primary, subkey, stranger] = [1, 2, 3].map(Pair::new);
    let both = [&primary, &subkey].map(|it| PublicKey::read(&it.public()).unwrap().canonical);
    let counts = |binder: &Pair, consenter: &Pair, terms| {
        let consent = consenter.sign(CONSENT, &both.concat(), &[], &[]);
        let embedded = [&[consent.len() as u8 + 1, 32], &consent[..]].concat();
        let binding = binder.sign(BINDING, &both.concat(), terms, &embedded);
        let file = [primary.file(), packet(SUBKEY, &subkey.public()), packet(SIGNATURE, &binding)];
        open(&file.concat(), &message(&subkey.sign(OF_BINARY, CLAIM, &[], &[]))).is_ok()
    };
    assert!(counts(&primary, &subkey, MAY_SIGN));
    assert!(!counts(&stranger, &subkey, MAY_SIGN));
    assert!(!counts(&primary, &stranger, MAY_SIGN));
    assert!(!counts(&primary, &subkey, &[]));
}

#[test]
fn a_message_with_two_claims_or_a_huge_one_is_refused() {
    let pair = Pair::new(1);
    let sound = message(&pair.sign(OF_BINARY, CLAIM, &[], &[]));
    let huge = vec![b' '; 1 << 17];
    let huge = [literal(&huge), packet(SIGNATURE, &pair.sign(OF_BINARY, &huge, &[], &[]))].concat();
    let mut packed = flate2::write::DeflateEncoder::new(vec![1], flate2::Compression::fast());
    packed.write_all(&huge).unwrap();
    for bytes in [
        [literal(b"another"), sound.clone()].concat(),
        [sound, literal(b"another")].concat(),
        packet(8, &packed.finish().unwrap()),
        huge,
    ] {
        assert_eq!(open(&pair.file(), &bytes).unwrap_err(), UNREADABLE);
    }
}

#[test]
fn no_damage_to_a_key_or_a_message_yields_another_claim() {
    let pair = Pair::new(1);
    let whole = [pair.file(), message(&pair.sign(OF_BINARY, CLAIM, MAY_SIGN, BRIEF))];
    for part in 0..2 {
        for at in 0..whole[part].len() {
            let mut parts = whole.clone();
            for byte in [0, 1, 0x80, 0xc0, 0xe0, 0xfe, 0xff] {
                parts[part][at] = byte;
                assert!(open(&parts[0], &parts[1]).ok().is_none_or(|claim| claim == CLAIM));
            }
            parts[part].truncate(at);
            assert!(open(&parts[0], &parts[1]).is_err());
        }
    }
}
