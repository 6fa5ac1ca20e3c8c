//! Turning bytes into text. A byte-order mark selects UTF-16, and all other bytes are read as UTF-8.

mod yaml;

use std::borrow::Cow;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use self::yaml::{pasting_mistake, yaml_mistake};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it is not text in UTF-8, or in UTF-16 with a byte-order mark")]
pub struct NotText;

/// What [`decode`] does with bytes that are not valid in the encoding.
#[derive(Clone, Copy, PartialEq)]
pub enum Malformed {
    /// They become U+FFFD.
    Replace,
    Refuse,
}

/// A NUL is always refused. Binary files have them, and so has UTF-16 that lacks its mark.
pub fn decode(bytes: &[u8], malformed: Malformed) -> Result<Cow<'_, str>, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let is_refused = text.contains('\0') || is_malformed && malformed == Malformed::Refuse;
    if is_refused { Err(NotText) } else { Ok(text) }
}

/// Decodes a stream to UTF-8. Nothing is refused, since the rest of a damaged log is still of use.
pub fn decode_stream(stream: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream)
}

/// Makes line ends LF, and makes no-break spaces plain. Text copied from a web page has such
/// spaces, and YAML does not count them as spaces.
pub fn normalize_whitespace(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains(['\r', '\u{a0}']) {
        return text;
    }
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ").into()
}
