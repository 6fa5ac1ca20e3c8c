//! Text as other systems save it.

/// The bytes that Windows PowerShell writes for `>`: UTF-16 with a byte-order mark, and CRLF.
pub fn utf16(text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
