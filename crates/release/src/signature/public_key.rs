//! One OpenPGP key, in the form that aws-lc-rs takes. That library does all hashing and verifying.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512, digest};
use aws_lc_rs::signature::{self as lc, RsaPublicKeyComponents, UnparsedPublicKey};

use super::packets::{Fields, Signature};

const RSA: u8 = 1;
const ECDSA: u8 = 19;
const EDDSA: u8 = 22;

const HASH_SHA1: u8 = 2;
const HASH_SHA256: u8 = 8;
const HASH_SHA384: u8 = 9;
const HASH_SHA512: u8 = 10;
/// A release's signature must use one of these.
pub(super) const STRONG_HASHES: [u8; 3] = [HASH_SHA256, HASH_SHA384, HASH_SHA512];
/// Collisions can be made for MD5, SHA-1 and RIPEMD-160.
pub(super) const WEAK_HASHES: [u8; 3] = [1, HASH_SHA1, 3];

const P256: &[u8] = b"\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x2b\x81\x04\x00\x22";
const P521: &[u8] = b"\x2b\x81\x04\x00\x23";
const ED25519: &[u8] = b"\x2b\x06\x01\x04\x01\xda\x47\x0f\x01";

#[derive(Debug)]
pub(super) struct PublicKey {
    pub(super) created: u32,
    /// Fingerprints and bindings cover these bytes.
    pub(super) canonical: Vec<u8>,
    material: Material,
}

#[derive(Debug)]
enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    Ecdsa { curve: Vec<u8>, point: Vec<u8> },
    Ed25519(Vec<u8>),
}

impl PublicKey {
    /// Gives `None` for a version, algorithm or size that cannot be verified.
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let mut fields = Fields(body.strip_prefix(&[4])?);
        let created = fields.seconds()?;
        let material = match fields.byte()? {
            RSA => {
                let n = fields.integer().filter(|n| (256..=1024).contains(&n.len()))?.to_vec();
                Material::Rsa(RsaPublicKeyComponents { n, e: fields.integer()?.to_vec() })
            }
            algorithm => match (algorithm, fields.counted(1)?, fields.integer()?) {
                (ECDSA, curve @ (P256 | P384 | P521), point) => {
                    Material::Ecdsa { curve: curve.to_vec(), point: point.to_vec() }
                }
                (EDDSA, ED25519, [0x40, point @ ..]) => Material::Ed25519(point.to_vec()),
                _ => return None,
            },
        };
        let length = u16::try_from(body.len()).ok()?.to_be_bytes();
        Some(Self { created, canonical: [&[0x99], &length[..], body].concat(), material })
    }

    pub(super) fn fingerprint(&self) -> Vec<u8> {
        digest(&SHA1_FOR_LEGACY_USE_ONLY, &self.canonical).as_ref().to_vec()
    }

    pub(super) fn has_made(&self, signature: &Signature, content: &[u8]) -> bool {
        !signature.has_unknown_terms && self.verify(signature, content).is_some()
    }

    fn verify(&self, signature: &Signature, content: &[u8]) -> Option<()> {
        let signed = [content, &signature.trailer].concat();
        let mut integers = Fields(&signature.integers);
        let verdict = match (&self.material, signature.algorithm) {
            (Material::Rsa(key), RSA) => {
                let scheme = match signature.hash {
                    // Old keys bind their subkeys with SHA-1.
                    HASH_SHA1 => &lc::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
                    HASH_SHA256 => &lc::RSA_PKCS1_2048_8192_SHA256,
                    HASH_SHA384 => &lc::RSA_PKCS1_2048_8192_SHA384,
                    HASH_SHA512 => &lc::RSA_PKCS1_2048_8192_SHA512,
                    _ => return None,
                };
                key.verify(scheme, &signed, &widened(integers.integer()?, key.n.len())?)
            }
            (Material::Ecdsa { curve, point }, ECDSA) => {
                let scheme = match (curve.as_slice(), signature.hash) {
                    (P256, HASH_SHA256) => &lc::ECDSA_P256_SHA256_ASN1,
                    (P256, HASH_SHA384) => &lc::ECDSA_P256_SHA384_ASN1,
                    (P256, HASH_SHA512) => &lc::ECDSA_P256_SHA512_ASN1,
                    (P384, HASH_SHA384) => &lc::ECDSA_P384_SHA384_ASN1,
                    (P384, HASH_SHA512) => &lc::ECDSA_P384_SHA512_ASN1,
                    (P521, HASH_SHA512) => &lc::ECDSA_P521_SHA512_ASN1,
                    _ => return None,
                };
                let pair = [der_integer(integers.integer()?)?, der_integer(integers.integer()?)?];
                UnparsedPublicKey::new(scheme, point).verify(&signed, &der(0x30, &pair.concat())?)
            }
            (Material::Ed25519(point), EDDSA) => {
                let hash = match signature.hash {
                    HASH_SHA256 => &SHA256,
                    HASH_SHA384 => &SHA384,
                    HASH_SHA512 => &SHA512,
                    _ => return None,
                };
                let pair = [widened(integers.integer()?, 32)?, widened(integers.integer()?, 32)?];
                UnparsedPublicKey::new(&lc::ED25519, point)
                    .verify(digest(hash, &signed).as_ref(), &pair.concat())
            }
            _ => return None,
        };
        verdict.ok()
    }
}

/// OpenPGP leaves out an integer's leading zeros.
fn widened(integer: &[u8], width: usize) -> Option<Vec<u8>> {
    Some([&vec![0; width.checked_sub(integer.len())?], integer].concat())
}

/// DER would take a first bit that is set for a minus sign.
fn der_integer(integer: &[u8]) -> Option<Vec<u8>> {
    der(2, &widened(integer, integer.len() + usize::from(integer.first()? >> 7))?)
}

fn der(tag: u8, value: &[u8]) -> Option<Vec<u8>> {
    Some(match u8::try_from(value.len()).ok()? {
        short @ 0..0x80 => [&[tag, short], value].concat(),
        long => [&[tag, 0x81, long], value].concat(),
    })
}
