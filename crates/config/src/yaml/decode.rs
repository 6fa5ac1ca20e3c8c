//! Bytes, as any editor saves them, to text with LF line ends.

use slipway_text::{Malformed, normalize_whitespace};

use super::Refusal;

pub(crate) const MAX_BYTES: usize = 1 << 20;

/// Bytes that do not decode become U+FFFD. That is harmless in a comment, and refused in a value.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, Refusal> {
    if bytes.len() > MAX_BYTES {
        return Err(Refusal::of_file(
            format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20),
            "Check that it is an install-config, and keep only the certificates that it needs.",
        ));
    }
    let text = slipway_text::decode(bytes, Malformed::Replace).map_err(|error| {
        let fix = "Check that it is an install-config, and save it as UTF-8.";
        Refusal::of_file(format!("the file cannot be read: {error}"), fix)
    })?;
    // A tool may have put a second byte-order mark before the first.
    Ok(normalize_whitespace(text).trim_start_matches('\u{feff}').to_owned())
}

/// Names a form that `decode` accepts and Go's YAML reader does not.
pub(crate) fn mended(bytes: &[u8]) -> Option<&'static str> {
    let has_hard_space =
        |line: &str| line.split('#').next().is_some_and(|code| code.contains('\u{a0}'));
    match (bytes, str::from_utf8(bytes)) {
        ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => None,
        (_, Ok(text)) => text.lines().any(has_hard_space).then_some("no-break spaces as spaces"),
        (_, Err(_)) => Some("a comment that is not UTF-8"),
    }
}
