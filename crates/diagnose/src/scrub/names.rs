//! What the name of a field, flag or variable says about its value.

use std::sync::LazyLock;

use regex::Regex;

use crate::fixed;

/// The surer a name is, the less its value has to look like a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Such as `key` or `session`, which mostly name harmless things.
    Possible,
    /// Such as `tokens` or `PASSWORD_PROD`, which only contain a telling word.
    Related,
    /// Its value is a secret that a program made.
    Token,
    /// Its value is a secret that a person may have chosen, so it can be any text.
    Password,
}

/// A whole name that has one of the kinds.
pub(super) static NAME: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?xi-u) [a-z0-9_.-]*
        (?: pass | pw | psk | secret | token | key | cred | auth | cookie | bearer | basic | jwt | dockerc
          | sig | session | code | salt | otp | community | authtok | licen[sc]e | value | identified | login | secure | crypt )
        [a-z0-9_.-]*",
    )
});

/// These say where a secret is or how it is used.
static ABOUT_A_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?xi-u)
          (?: names? | namespace | files? | path | dir | ref | ur[li] | type | mode | policy | ttl | stdin | source | \.go ) $
        | pub(?:lic)?[_.-]?key | nopasswd | proxy_pass | ^--(?:no|ask|use|enable|show|print|skip)-",
    )
});

/// What may follow the telling word without changing its meaning.
const ENDING: &str = "(?:[_.-]?(?:[0-9]+|in|hash|b64|base64|value|data|string|plain(?:text)?))?$";

static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    fixed(&format!(
        r"(?xi-u)
        (?: pass[_-]?(?:word|wd|phrase|code) | pwd | psk | ^pw | ^identified | masterauth
          | (?:[a-z0-9][_.-]|store|key|require|db|root|admin|user|ssh|bind) (?:pass|pw)
          | (?-i:[a-z]P(?:ass|w)) ) {ENDING}"
    ))
});

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    fixed(&format!(
        r"(?xi-u)
        (?: secret | token | creds | credentials? | cookie | bearer | jwt | authorization | (?:^|_)auth
          | community | dockerconfigjson | dockercfg | key-data | (?-i:^-*pass(?:in|out)?|_KEY)
          | (?: api | access | account | private | secret | certificate | encryption | activation | shared
              | master | admin | auth | signing | license | client | app | unseal ) [_.-]?key ) {ENDING}"
    ))
});

static RELATED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?i-u)pass(?:word|wd|phrase)|^pass$|secret|token|cred|[a-z][_.-]?keys?$|auth$|login$|salt$|session[_-]?id$|^--?(?:key|encrypt)$",
    )
});

impl Kind {
    /// `name` is a match of [`NAME`].
    pub(super) fn of(name: &str) -> Self {
        let kinds = [
            (&ABOUT_A_SECRET, Self::Possible),
            (&PASSWORD, Self::Password),
            (&TOKEN, Self::Token),
            (&RELATED, Self::Related),
        ];
        kinds.iter().find(|(form, _)| form.is_match(name)).map_or(Self::Possible, |it| it.1)
    }

    /// A vague name is surer after another word, as in `API key`, in a URL's query, or as the
    /// `value` of a pair whose name is yet to come.
    pub(super) fn in_context(before: &str, name: &str) -> Self {
        let word = before.strip_suffix(' ').filter(|_| name.eq_ignore_ascii_case("key"));
        let word = word.and_then(|it| it.rsplit(|it: char| !it.is_ascii_alphabetic()).next());
        let starts_pair =
            name == "value" && ["- ", "{", "{\"", "{'"].iter().any(|it| before.ends_with(it));
        let is_in_query = before.ends_with(['?', '&']) && ["key", "code", "sig"].contains(&name);
        match word {
            Some(word) if Self::of(&format!("{word}-key")) == Self::Token => Self::Token,
            _ if starts_pair || is_in_query => Self::Related,
            _ => Self::of(name),
        }
    }
}

pub(super) fn ends_with(name: &str, ending: &str) -> bool {
    let start = name.len().checked_sub(ending.len());
    start.and_then(|it| name.get(it..)).is_some_and(|it| it.eq_ignore_ascii_case(ending))
}
