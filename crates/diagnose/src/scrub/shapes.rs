//! Secrets that are known by their own form, with no name beside them.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use regex::Regex;

use super::looks::{self, is_mixed};
use crate::fixed;

/// A longer word is a certificate or an encoded message.
const MAX_RANDOM_BYTES: usize = 200;

/// Private keys, tokens with their issuer's prefix, and password hashes.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?x)
          -----BEGIN\x20[A-Z0-9\x20]*PRIVATE\x20KEY[A-Z\x20]*-----.+?(?:-----END[A-Z0-9\x20]+-----|$)
        | sha256~[A-Za-z0-9_-]{20,}
        | (?:AKIA|ASIA)[A-Z0-9]{16}
        | AIza[A-Za-z0-9_-]{30,} | ya29\.[A-Za-z0-9_.-]{20,}
        | gh[pousr]_[A-Za-z0-9]{30,} | github_pat_[A-Za-z0-9_]{30,} | glpat-[A-Za-z0-9_-]{20,} | xox[abprs]-[A-Za-z0-9-]{10,}
        | hv[sbr]\.[A-Za-z0-9_-]{20,} | AGE-SECRET-KEY-1[A-Z0-9]{20,} | SG\.[A-Za-z0-9_.-]{40,} | SWMTKN-1-[a-z0-9-]{20,}
        | (?:[sr]k_(?:live|test)|whsec|dckr_pat|do[opr]_v1|glsa|shpat)_[A-Za-z0-9_-]{16,} | (?:npm|hf)_[A-Za-z0-9]{30,}
        | (?:sk-(?:proj|ant)|gl(?:rt|dt|ptt)|GOCSPX|tskey|xapp-1)-[A-Za-z0-9_-]{16,} | pypi-AgE[A-Za-z0-9_-]{20,}
        | K10[0-9a-f]{20,}::[^\x20\x22']+
        | \$(?:2[aby]|[156y]|apr1|argon2(?:id?|d))\$[A-Za-z0-9./$=,+]{20,} | \{S?SHA[0-9]*\}[A-Za-z0-9+/=]{20,}",
    )
});

/// kubeadm's join token and OpenShift's first password. Names can have these forms too.
static MAYBE_SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"(^|[ ="':])([a-z0-9]{6}\.[a-z0-9]{16}|(?:[A-Za-z0-9]{5}-){3}[A-Za-z0-9]{5})($|[ "'\\,\r])"#,
    )
});

/// Places that always hold a secret. The group is the secret. Joined into one expression, they
/// would take quadratic time on a line where one keeps failing late and another keeps matching.
static ENCLOSED: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    let forms = [
        r"(?-i)(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*)?)",
        r"/bot[0-9]+:([a-z0-9_-]+)/",
        r#"proxy\\*["']? ?[=:] ?\\*["']?(?:[a-z0-9]+://)?([^\s"'@:/]+:[^\s"'@]+)@"#,
        r#"[a-z]://([^\s"'@:/]+:[^\s"'@/]*[^\s"'@/0-9][^\s"'@]*)@[a-z0-9.-]+(?:[/\s"']|$|:[0-9]{2,5}(?-u:\b))"#,
        r#":([^\s"':]+)@(?:tcp|unix)\("#,
        r#"(?:jdbc:oracle:[a-z]+:|sqlplus )[^\s/@]+/([^\s@]+)@"#,
        r#"(?:/hooks\.[a-z.]+/services|/webhook(?:s|b2))/([a-z0-9/@_-]{20,})"#,
        r#""(?:stringData|data)\\*": ?\{([^{}]*[^{}\s])\}"#,
    ];
    forms.map(|form| fixed(&format!("(?i){form}")))
});

/// `USER:PASSWORD@HOST` without a scheme, and a line of a password file. Other text has these
/// forms too, so the group must look like a password.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"[A-Za-z0-9]:([^\s"':/]+)@[A-Za-z0-9\[][A-Za-z0-9.-]*(?:[/\s"',]|$|:[1-9][0-9]{1,4}(?-u:\b))|^\s*(?:[a-z0-9-]+\.[a-z.]+\s+)?[a-z][a-z0-9_.-]*:(?:[0-9*]+:[^\s:]+:[^\s:]+:)?([^\s:"',]+)\s*$"#,
    )
});

static LONG_WORD: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"(?:SHA256:|://)?[A-Za-z0-9+/_.~!#$^*@-]{10,}={0,2}"));

static ENCODED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"[A-Za-z0-9+/]{40,}={0,2}|data:[a-z/;=0-9-]*,[A-Za-z0-9._~!*()%-]*%[A-Za-z0-9._~!*()%-]+",
    )
});

/// `encodings` says how many more layers of encoding are looked into.
pub(super) fn find(line: &str, encodings: usize, secrets: &mut Vec<Range<usize>>) {
    secrets.extend(SHAPED.find_iter(line).map(|it| it.range()));
    let groups = |form: &Regex, first: usize, is_secret: fn(&str) -> bool| {
        let all = form.is_match(line).then(|| form.captures_iter(line)).into_iter().flatten();
        let all = all.filter_map(|it| it.iter().skip(first).flatten().next());
        all.filter(|it| is_secret(it.as_str())).map(|it| it.range()).collect::<Vec<_>>()
    };
    secrets.extend(groups(&MAYBE_SHAPED, 2, |it| {
        it.contains('.') && it.contains(|it: char| it.is_ascii_digit()) || is_mixed(it)
    }));
    secrets.extend(ENCLOSED.iter().flat_map(|form| groups(form, 1, |_| true)));
    secrets.extend(groups(&LOGIN, 1, |it| looks::is_password(it) && it.len() < 32));
    let encoded = ENCODED.find_iter(line).filter(|it| holds_secret(it.as_str(), encodings));
    secrets.extend(encoded.map(|it| it.range()));
}

/// In a command, or near a word such as `password`, a generated word is taken as the secret, whatever the syntax.
pub(super) fn find_random(line: &str, secrets: &mut Vec<Range<usize>>) {
    let is_secret = |word: &str| {
        word.len() <= MAX_RANDOM_BYTES
            && word.bytes().any(|it| it.is_ascii_uppercase())
            && word.bytes().any(|it| it.is_ascii_lowercase())
            && word.bytes().any(|it| it.is_ascii_digit())
            && !word.contains(':')
            && looks::is_random(word)
            && !looks::is_place(word)
    };
    secrets
        .extend(LONG_WORD.find_iter(line).filter(|it| is_secret(it.as_str())).map(|it| it.range()));
}

fn holds_secret(encoded: &str, encodings: usize) -> bool {
    let decoded = match encoded.split_once(',') {
        Some((_, data)) => percent_encoding::percent_decode_str(data).collect(),
        None if !is_mixed(encoded) => return false,
        None => {
            let whole = encoded.trim_end_matches('=');
            BASE64_STANDARD_NO_PAD.decode(&whole[..whole.len() / 4 * 4]).unwrap_or_default()
        }
    };
    let text = String::from_utf8_lossy(&decoded);
    // What is compressed is not looked into.
    decoded.starts_with(b"\x1f\x8b")
        || ["PRIVATE KEY", "\"auths\""].iter().any(|it| text.contains(it))
        || encodings == 0
        || text.lines().any(|line| {
            super::has_secret(line, encodings - 1) || slipway_finding::redact(line) != line
        })
}
