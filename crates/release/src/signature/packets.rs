//! The layout of OpenPGP's keys and signed messages, after RFC 9580. Nothing is judged here.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::{DeflateDecoder, ZlibDecoder};

pub(super) const SIGNATURE: u8 = 2;
const ONE_PASS: u8 = 4;
pub(super) const PRIMARY_KEY: u8 = 6;
const COMPRESSED: u8 = 8;
const LITERAL: u8 = 11;
pub(super) const USER_ID: u8 = 13;
pub(super) const SUBKEY: u8 = 14;

const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_SIGNATURES: usize = 8;

/// The bytes that are still to be read. Each method gives `None` if there are too few.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub(super) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(super) fn seconds(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.bytes(4)?.try_into().ok()?))
    }

    /// Reads bytes that follow their count, which is `width` bytes wide.
    pub(super) fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let count = self.number(width)?;
        self.bytes(count)
    }

    /// Reads a large integer, which follows the count of its bits.
    pub(super) fn integer(&mut self) -> Option<&'a [u8]> {
        let bits = self.number(2)?;
        self.bytes(bits.div_ceil(8))
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.bytes(width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// Reads bytes that follow a count of one, two or five bytes, of which `first` has been read.
    fn sized(&mut self, first: u8) -> Option<&'a [u8]> {
        let count = match first {
            0..192 => usize::from(first),
            192..255 => (usize::from(first - 192) << 8) + self.number(1)? + 192,
            255 => self.number(4)?,
        };
        self.bytes(count)
    }

    fn packet(&mut self) -> Option<(u8, Vec<u8>)> {
        let header = self.byte().filter(|header| header & 0x80 != 0)?;
        if header & 0x40 == 0 {
            // In the legacy format, two bits give the count's width, or say that the body runs to the end.
            let body = match header & 3 {
                3 => std::mem::take(&mut self.0),
                power => self.counted(1 << power)?,
            };
            return Some((header >> 2 & 0x0f, body.to_vec()));
        }
        let mut body = Vec::new();
        loop {
            match self.byte()? {
                // A streamed body comes in parts whose sizes are powers of two.
                part @ 224..=254 => body.extend(self.bytes(1 << (part - 224))?),
                first => {
                    body.extend(self.sized(first)?);
                    return Some((header & 0x3f, body));
                }
            }
        }
    }
}

/// Gives each packet's type and body.
pub(super) fn split(bytes: &[u8]) -> Option<Vec<(u8, Vec<u8>)>> {
    let (mut fields, mut packets) = (Fields(bytes), Vec::new());
    while !fields.0.is_empty() {
        packets.push(fields.packet()?);
    }
    Some(packets)
}

/// Decodes every armoured block of public keys. A binary file passes unchanged.
pub(super) fn without_armour(file: &[u8]) -> Option<Vec<u8>> {
    let Ok(text) = str::from_utf8(file) else { return Some(file.to_vec()) };
    let mut bytes = Vec::new();
    for block in text.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1) {
        let lines = block.split_once("-----END")?.0.lines().map(str::trim);
        // Headers have a colon, and the checksum starts with an equals sign.
        let is_checksum = |line: &str| line.starts_with('=') && line.len() == 5;
        let encoded: String = lines.filter(|it| !it.contains(':') && !is_checksum(it)).collect();
        STANDARD.decode_vec(encoded, &mut bytes).ok()?;
    }
    Some(bytes)
}

/// Gives what a signed message says, and its signatures.
pub(super) fn message(bytes: &[u8]) -> Option<(Vec<u8>, Vec<Signature>)> {
    let mut packets = split(bytes)?;
    if let [(COMPRESSED, body)] = packets.as_slice() {
        let decoder: Box<dyn Read> = match body.split_first()? {
            (0, data) => Box::new(data),
            (1, data) => Box::new(DeflateDecoder::new(data)),
            (2, data) => Box::new(ZlibDecoder::new(data)),
            _ => return None,
        };
        let mut plain = Vec::new();
        decoder.take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut plain).ok()?;
        packets = split(&plain).filter(|_| plain.len() < MAX_MESSAGE_BYTES)?;
    }
    let (mut content, mut signatures) = (None, Vec::new());
    for (tag, body) in &packets {
        match *tag {
            ONE_PASS => {}
            SIGNATURE if signatures.len() < MAX_SIGNATURES => signatures.push(body),
            LITERAL if content.is_none() && body.len() < MAX_MESSAGE_BYTES => {
                let mut fields = Fields(body);
                let (_format, _name, _date) =
                    (fields.byte()?, fields.counted(1)?, fields.seconds()?);
                content = Some(fields.0.to_vec());
            }
            _ => return None,
        }
    }
    Some((content?, signatures.into_iter().filter_map(|body| Signature::read(body)).collect()))
}

#[derive(Debug, Default)]
pub(super) struct Signature {
    pub(super) kind: u8,
    pub(super) algorithm: u8,
    pub(super) hash: u8,
    pub(super) created: u32,
    /// A lifetime is in seconds, and one of 0 has no end.
    pub(super) lifetime: u32,
    pub(super) key_lifetime: u32,
    pub(super) lets_key_sign: bool,
    /// The signer marked something as critical that is not understood here.
    pub(super) has_unknown_terms: bool,
    /// The signer's key ID or fingerprint is only a hint.
    pub(super) issuer: Vec<u8>,
    /// A subkey consents to its binding with a signature that the binding holds.
    pub(super) embedded: Vec<u8>,
    /// The signer hashed these bytes after the content.
    pub(super) trailer: Vec<u8>,
    pub(super) integers: Vec<u8>,
}

impl Signature {
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let (mut fields, mut it) = (Fields(body), Self::default());
        match fields.byte()? {
            // Red Hat has signed with version 3.
            3 => {
                it.trailer = fields.counted(1).filter(|hashed| hashed.len() == 5)?.to_vec();
                let mut hashed = Fields(&it.trailer);
                (it.kind, it.created) = (hashed.byte()?, hashed.seconds()?);
                it.issuer = fields.bytes(8)?.to_vec();
                (it.algorithm, it.hash) = (fields.byte()?, fields.byte()?);
            }
            4 => {
                (it.kind, it.algorithm, it.hash) = (fields.byte()?, fields.byte()?, fields.byte()?);
                it.read_subpackets(fields.counted(2)?, true)?;
                let hashed = body.strip_suffix(fields.0)?;
                let length = u32::try_from(hashed.len()).ok()?.to_be_bytes();
                it.trailer = [hashed, &[4, 0xff], &length].concat();
                it.read_subpackets(fields.counted(2)?, false)?;
            }
            _ => return None,
        }
        let _start_of_digest = fields.bytes(2)?;
        it.integers = fields.0.to_vec();
        Some(it)
    }

    fn read_subpackets(&mut self, area: &[u8], is_signed: bool) -> Option<()> {
        let mut area = Fields(area);
        while let Some(first) = area.byte() {
            let mut value = Fields(area.sized(first)?);
            let tag = value.byte()?;
            match tag & 0x7f {
                16 => self.issuer = value.0.to_vec(),
                33 => self.issuer = value.0.get(1..)?.to_vec(),
                32 => self.embedded = value.0.to_vec(),
                // Anyone can add to the area that is not signed.
                _ if !is_signed => {}
                2 => self.created = value.seconds()?,
                3 => self.lifetime = value.seconds()?,
                9 => self.key_lifetime = value.seconds()?,
                27 => self.lets_key_sign = value.byte().is_some_and(|flags| flags & 2 != 0),
                _ => self.has_unknown_terms |= tag & 0x80 != 0,
            }
        }
        Some(())
    }
}
