//! The trusted OpenPGP keys. Expiry, revocation and a key's purpose are checked here.

use std::time::SystemTime;

use super::packets::{self, PRIMARY_KEY, SIGNATURE, SUBKEY, Signature, USER_ID};
use super::public_key::{PublicKey, STRONG_HASHES, WEAK_HASHES};

// These are the kinds of signature.
const OF_BINARY: u8 = 0x00;
const OF_TEXT: u8 = 0x01;
const CERTIFICATIONS: [u8; 4] = [0x10, 0x11, 0x12, 0x13];
const BINDING: u8 = 0x18;
const CONSENT: u8 = 0x19;
const DIRECT: u8 = 0x1f;
const REVOCATIONS: [u8; 2] = [0x20, 0x28];

const UNREADABLE: &str = "its signature is not a signed OpenPGP message";

#[derive(Debug, Default)]
pub(super) struct Keys(Vec<Signer>);

#[derive(Debug)]
struct Signer {
    name: Option<String>,
    primary: Key,
    subkeys: Vec<Key>,
}

/// A key, with the signatures that follow it in its file.
#[derive(Debug)]
struct Key {
    public: PublicKey,
    statements: Vec<Signature>,
}

impl Keys {
    pub(super) fn add(&mut self, bytes: &[u8]) -> Result<(), String> {
        let packets = packets::without_armour(bytes)
            .and_then(|bytes| packets::split(&bytes))
            .filter(|packets| packets.iter().any(|(tag, _)| *tag == PRIMARY_KEY))
            .ok_or("holds no OpenPGP public key")?;
        let known = self.0.len();
        self.0.extend(packets.chunk_by(|_, next| next.0 != PRIMARY_KEY).filter_map(Signer::read));
        match self.0.len() > known {
            true => Ok(()),
            false => {
                Err("holds no OpenPGP public key of version 4 that is Ed25519, ECDSA on a NIST \
                          curve, or RSA of 2048 to 8192 bits"
                    .to_owned())
            }
        }
    }

    /// Who signed the message, and what it says.
    pub(super) fn open(&self, bytes: &[u8]) -> Result<(String, Vec<u8>), String> {
        let (claim, signatures) = packets::message(bytes).ok_or(UNREADABLE)?;
        // An `Ok` sorts before every `Err`.
        let best = signatures.iter().map(|it| self.judge(it, &claim)).min().ok_or(UNREADABLE)?;
        Ok((best?, claim))
    }

    fn judge(&self, signature: &Signature, claim: &[u8]) -> Result<String, String> {
        let content = match signature.kind {
            OF_BINARY => claim.to_vec(),
            OF_TEXT => with_crlf(claim),
            _ => return Err(UNREADABLE.into()),
        };
        if WEAK_HASHES.contains(&signature.hash) {
            return Err("its signature uses a broken hash".into());
        }
        if !STRONG_HASHES.contains(&signature.hash) {
            return Err("its signature's hash is not SHA-256, SHA-384 or SHA-512".into());
        }
        let has_signed = |key: &Key| key.public.has_made(signature, &content);
        for signer in &self.0 {
            let subkey = signer.subkeys.iter().find(|subkey| has_signed(subkey));
            if subkey.is_none() && !has_signed(&signer.primary) {
                continue;
            }
            let name = signer.name();
            if !signer.is_current() || subkey.is_some_and(|subkey| !signer.signs_with(subkey)) {
                return Err(format!(
                    "its signature is by {name}, whose key has run out or is revoked"
                ));
            }
            if has_ended(signature.created, signature.lifetime) {
                return Err("its signature has run out".into());
            }
            return Ok(name);
        }
        Err("its signature is not by a trusted key".into())
    }

    #[cfg(test)]
    pub(super) fn fingerprints(&self) -> Vec<String> {
        self.0.iter().map(|it| hex::encode_upper(it.primary.public.fingerprint())).collect()
    }
}

impl Signer {
    fn read(packets: &[(u8, Vec<u8>)]) -> Option<Self> {
        let mut keys = packets.chunk_by(|_, next| next.0 != SUBKEY);
        let user = packets.iter().find(|(tag, _)| *tag == USER_ID);
        Some(Self {
            name: user.map(|(_, name)| String::from_utf8_lossy(name).into_owned()),
            primary: Key::read(keys.next()?, PRIMARY_KEY)?,
            subkeys: keys.filter_map(|packets| Key::read(packets, SUBKEY)).collect(),
        })
    }

    fn name(&self) -> String {
        let fingerprint = || hex::encode_upper(self.primary.public.fingerprint());
        slipway_finding::printable(&self.name.clone().unwrap_or_else(fingerprint))
    }

    /// The key's file is the user's to vouch for, so the key's newest statements are believed.
    fn is_current(&self) -> bool {
        let (key, fingerprint) = (&self.primary, self.primary.public.fingerprint());
        let newest = [&CERTIFICATIONS[..], &[DIRECT]].map(|kinds| {
            key.newest(|it| kinds.contains(&it.kind) && fingerprint.ends_with(&it.issuer))
        });
        newest.iter().any(Option::is_some) && newest.iter().flatten().all(|it| key.lasts(it))
    }

    /// The primary key must have bound the subkey for signing, and the subkey must have consented.
    fn signs_with(&self, subkey: &Key) -> bool {
        let primary = &self.primary.public;
        let both = [primary.canonical.as_slice(), &subkey.public.canonical].concat();
        subkey.newest(|it| it.kind == BINDING).is_some_and(|binding| {
            binding.lets_key_sign
                && subkey.lasts(binding)
                && primary.has_made(binding, &both)
                && Signature::read(&binding.embedded)
                    .is_some_and(|it| it.kind == CONSENT && subkey.public.has_made(&it, &both))
        })
    }
}

impl Key {
    /// A signature that cannot be read might be a revocation, so it makes the key unusable.
    fn read(packets: &[(u8, Vec<u8>)], tag: u8) -> Option<Self> {
        let ((_, body), rest) = packets.split_first().filter(|(first, _)| first.0 == tag)?;
        let signatures = rest.iter().filter(|(tag, _)| *tag == SIGNATURE);
        Some(Self {
            public: PublicKey::read(body)?,
            statements: signatures.map(|(_, body)| Signature::read(body)).collect::<Option<_>>()?,
        })
    }

    fn newest(&self, counts: impl Fn(&Signature) -> bool) -> Option<&Signature> {
        self.statements.iter().filter(|it| counts(it)).max_by_key(|it| it.created)
    }

    fn lasts(&self, statement: &Signature) -> bool {
        !has_ended(self.public.created, statement.key_lifetime)
            && !self.statements.iter().any(|it| REVOCATIONS.contains(&it.kind))
    }
}

/// A lifetime of 0 has no end.
fn has_ended(start: u32, lifetime: u32) -> bool {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    lifetime > 0 && u64::from(start) + u64::from(lifetime) < now
}

/// Text is signed as if each line ended with a carriage return and a line feed.
fn with_crlf(text: &[u8]) -> Vec<u8> {
    let mut signed = Vec::new();
    for &byte in text {
        if byte == b'\n' && signed.last() != Some(&b'\r') {
            signed.push(b'\r');
        }
        signed.push(byte);
    }
    signed
}

#[cfg(test)]
mod tests;
