//! What a piece of text looks like: a generated secret, a chosen password, a name or a sentence.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

use crate::fixed;

/// Words with which programs say what went wrong, and which nobody takes as a password.
const REASON_WORDS: &str = "a|an|the|is|are|was|has|have|does|did|to|of|for|or|and|in|on|via|with|from\
    |no|not|cannot|can't|could|couldn't|must|should|may|unable|failed|failure|error|err|invalid|illegal\
    |incorrect|wrong|bad|missing|empty|required|expired|revoked|denied|refused|rejected|forbidden\
    |unauthorized|unauthenticated|unexpected|unknown|unsupported|unavailable|malformed|mismatch|too\
    |timeout|timed|exceeded|canceled|cancelled|eof|authentication|permission|connection|context\
    |operation|inappropriate|open|read|write|stat|dial|exit|rpc|get|post|flag|option|argument";

/// The nouns at its end can be passwords, so they start a reason only when more words follow.
static REASON_START: LazyLock<Regex> = LazyLock::new(|| {
    fixed(&format!(
        r"(?i-u)^(?:(?:{REASON_WORDS})[:.,]?(?:\s|$)|(?:[a-z]+:|secrets?|password|account|user|file|key|token|value) [a-z\x22\\])"
    ))
});

static REASON: LazyLock<Regex> =
    LazyLock::new(|| fixed(&format!(r"(?i-u)(?:^|\s)(?:{REASON_WORDS})[:.,]?(?:\s|$)")));

/// Switches, masks, variables that were never filled in, and the start of a nested structure.
static NO_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?x)
          ^(?: (?i:true|false|null|nil|none|yes|no|redacted|omitted) | [^A-Za-z0-9\x80-\x{10ffff}]{0,3} | \*+ | [|>][-+0-9]*
             | \$[A-Z_]+ | \$\{[^\s]*\}? | \$\([^\s]*  | VALUE_SPECIFIED_IN_NO_LOG_PARAMETER | NOT_LOGGING_[A-Z]+ )$
        | ^(?: \{(?:$|[\s{\x22'\\]|[A-Za-z]+:) | <[A-Za-z\x20-]+(?:>|$) | &?[A-Za-z0-9.]+\{(?:$|[A-Z][A-Za-z]+:) | map\[ | \[secret\] )",
    )
});

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"^(?:(?:~|\.\.?)?/[A-Za-z0-9_.]|(?:https?|file|unix)://|[a-z0-9_-]*\.(?:crt|key|pem|json|ya?ml|dockerconfigjson)$)",
    )
});

static OBJECT_NAME: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"^[a-z][a-z0-9]{0,19}(?:[-./][a-z0-9]{1,19})*$"));

static UUID: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"(?i-u)^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"));

/// Terms of the trade, quantities, addresses and further settings, which mix letters and digits too.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?x)
          ^(?i: (?:sha|base|oauth|pkcs|rsa|aes|ed|ecdsa|x|utf|tlsv?|http|ipv|amd|arm|aarch|ppc|v)[0-9.]+(?:le|(?:alpha|beta)[0-9])?
              | (?:[0-9.]+[a-z]{1,2}){1,3} | 0x[0-9a-f]+ | [a-z0-9._-]+@[a-z0-9-]+\.[a-z.]+ )$
        | ^[A-Za-z_.-]+=[^=] | ^(?i:sha[0-9]+): | ^-",
    )
});

pub(super) fn starts_a_reason(text: &str) -> bool {
    REASON_START.is_match(text)
}

pub(super) fn is_sentence(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    first.len() < text.trim().len()
        && (first.ends_with(':') || REASON.is_match(text) && !is_password(first))
}

/// Whether the text stands where a secret could, and is plainly none.
pub(super) fn is_no_value(text: &str) -> bool {
    NO_VALUE.is_match(text) || is_place(text)
}

/// A path, a file's name or a URL. Base64 can start with a slash too.
pub(super) fn is_place(text: &str) -> bool {
    PLACE.is_match(text) && (text.contains(['.', '-', ':']) || !is_random(text))
}

/// Whether Kubernetes would take the text as `NAME` or `NAMESPACE/NAME`.
pub(super) fn is_object_name(text: &str) -> bool {
    OBJECT_NAME.is_match(text) && !UUID.is_match(text)
}

/// Whether a word looks generated. In `CamelCase` the small letters come in longer runs.
pub(super) fn is_random(word: &str) -> bool {
    let has = |text: &str, wanted: fn(&u8) -> bool| text.as_bytes().iter().any(wanted);
    let is_jumbled = |part: &str| {
        let runs = || part.split(|it: char| !it.is_ascii_lowercase()).filter(|it| !it.is_empty());
        part.len() >= 8
            && has(part, u8::is_ascii_uppercase)
            && (runs().any(|it| it.len() == 1) && has(part, u8::is_ascii_digit)
                || runs().map(str::len).sum::<usize>() < runs().count() * 3)
    };
    let is_long_code = word.len() >= 16
        && word.trim_end_matches('=').bytes().all(|it| it.is_ascii_alphanumeric())
        && has(word, u8::is_ascii_digit)
        && has(word, u8::is_ascii_lowercase) != has(word, u8::is_ascii_uppercase);
    !word.contains(char::is_whitespace)
        && (is_long_code || word.split(['-', '_', '.', ':', '=', ',']).any(is_jumbled))
}

/// Whether a word looks like a password, alone or after `USER:`, and not like a word or a name.
pub(super) fn is_password(word: &str) -> bool {
    if word.len() < 6 || word.contains(char::is_whitespace) || TERM.is_match(word) {
        return false;
    }
    let last = word.rsplit(':').next().unwrap_or(word);
    let has = |wanted: fn(&u8) -> bool| last.as_bytes().iter().any(wanted);
    let pieces = last
        .trim_end_matches(['=', '!', '.'])
        .split(|it: char| !it.is_ascii_alphanumeric())
        .count();
    let has_both_cases = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    let is_chosen = last.len() >= 6
        && has(u8::is_ascii_alphabetic)
        && !last.contains(['/', '(', '['])
        && (last.trim_end_matches('!').contains(['!', '@', '#', '$', '%', '^', '&', '*', '+'])
            || has(u8::is_ascii_digit) && (pieces == 1 || pieces == 2 && has_both_cases));
    is_chosen || is_random(word) && !is_place(word) || UUID.is_match(word)
}

/// Has both cases, as names, paths and hashes do not.
pub(super) fn is_mixed(text: &str) -> bool {
    let count = |wanted: fn(&u8) -> bool| text.bytes().filter(wanted).count() * 8;
    count(u8::is_ascii_uppercase) >= text.len() && count(u8::is_ascii_lowercase) >= text.len()
}

/// Words such as `None` and `External` decode too, but not to text.
pub(super) fn is_base64(text: &str) -> bool {
    let is_text =
        |bytes: &[u8]| bytes.iter().all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
    BASE64_STANDARD.decode(text).is_ok_and(|it| {
        !it.is_empty()
            && (is_text(&it) || text.ends_with('=') || text.len() >= 16 && is_mixed(text))
    })
}
