//! A name beside a value, in any syntax.
//!
//! Three things decide whether a value is hidden: how sure its name is, how firmly the syntax
//! ties the two together, and what the value looks like.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::{Kind, NAME, ends_with};
use super::values::{QUOTE, Value, window};
use super::{HIDDEN, looks};
use crate::fixed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Link {
    /// `a=b`, `"a": "b"`, `A:b`, or `name: a, value: b`.
    Assignment,
    /// `<a>b</a>`.
    Element,
    /// `--a b`, or the line `a_b c` of a config file.
    Argument,
    /// `a: b` or `a = b` at the start of a line, where the value is the rest of the line.
    Field,
    /// `a: b` inside a line, where the colon may as well link two parts of an error.
    Colon,
    /// `a b`, `a is b` or `"a", "b"`.
    Neighbour,
}

fn after_name(form: &str) -> Regex {
    fixed(&format!(r"(?i)^{QUOTE}?[\])]?(?:{form})"))
}

static VALUE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    after_name(&format!(
        r"(?:</[a-z]+>)?(?:[ \t,;]|\\+n)*(?:u?{QUOTE}|<|--)?[a-z:]*value{QUOTE}? *(?:=>|[:=> ]) *"
    ))
});
static EQUALS: LazyLock<Regex> =
    LazyLock::new(|| after_name(r"[ \t]*(?::=|=>)[ \t]*|[ \t]+=[ \t]*|=|%3[ad]"));
static COLON: LazyLock<Regex> = LazyLock::new(|| after_name(r"\**[ \t]*:(?:\*\* )?[ \t]*"));
static TAG_END: LazyLock<Regex> = LazyLock::new(|| fixed(r"^(?:(?: [^<>]*)?>|&gt;)"));
/// Between two words of a command line, an argument list or an audit record.
pub(super) static NEXT_ARGUMENT: LazyLock<Regex> =
    LazyLock::new(|| fixed(&format!(r"^(?:{QUOTE}(?:, *| +(?:a[0-9]+=)?)|[ \t]+|=)")));
static NEIGHBOUR: LazyLock<Regex> = LazyLock::new(|| {
    after_name(
        r"(?: [0-9]+| \([^()]*\)|(?: [a-z]+){0,3} for [^ ]+(?: [^ ]+)?)(?::| is)[ \t]+|[,(=|][ \t]*|[ \t]+(?:(?:is|was|has|been|[0-9]|set|reset|changed|now|to|by|as|[|│]|[-=]>|-[a-z-]*):?[ \t]+){0,3}",
    )
});

static SCHEME: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"(?i-u)^(?:basic|bearer|token|digest|negotiate|ntlm|api-?key) +"));
static USER_OF_TUPLE: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"^[A-Za-z]*\(u?["'][^"']+["'], *"#));
/// A line may be one of several inside a quoted string.
static LINE_END: LazyLock<Regex> = LazyLock::new(|| fixed(r"\\+n(?:$|[^a-z]|[a-z_]+ ?[:=])|\r"));
static CHANGE: LazyLock<Regex> = LazyLock::new(|| after_name(" [-=]> "));
static ELEMENT_END: LazyLock<Regex> = LazyLock::new(|| fixed(r"</|&lt;|\]\]>"));
static COOKIES_END: LazyLock<Regex> = LazyLock::new(|| fixed(r#"\\+[nr]|\\*["'](?:$|[ ,}\]])|\]"#));
/// Go prints an empty field as nothing, so the next field follows its name.
static GO_FIELD: LazyLock<Regex> = LazyLock::new(|| fixed(r"^[A-Z][A-Za-z]+:"));
static ABOUT_LOGINS: LazyLock<Regex> = LazyLock::new(|| fixed(r"(?i-u)login$|secure|crypt"));
/// Fields that take the name of a Kubernetes Secret.
static SECRET_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"(?i-u)(?:pull|tls|ssl|cert|existing)[_.-]?secret$"));

/// Adds the values that their names give away. Returns whether the line speaks of a secret.
pub(super) fn find(line: &str, secrets: &mut Vec<Range<usize>>) -> bool {
    let (mut speaks_of_one, mut next) = (false, 0);
    while let Some(found) = NAME.find_at(line, next) {
        let (before, name) = (&line[..found.start()], found.as_str());
        next = found.end();
        if before.ends_with('[') && line[found.start() - 1..].starts_with(HIDDEN) {
            continue;
        }
        let kind = Kind::in_context(before, name);
        speaks_of_one |=
            (kind > Kind::Possible || ABOUT_LOGINS.is_match(name)) && !looks::is_random(name);
        let pair = Pair::read(line, found.range(), kind);
        if let Some(range) = pair.filter(Pair::is_secret).map(|it| it.range()) {
            next = next.max(range.end);
            // A plan or a diff shows the new value after the old one.
            let change =
                CHANGE.find(window(line, next)).and_then(|it| Value::at(line, next + it.end()));
            let new = change.filter(Value::is_quoted).map(|it| it.range());
            next = new.as_ref().map_or(next, |it| it.end);
            secrets.extend([range].into_iter().chain(new));
        }
    }
    speaks_of_one
}

struct Pair<'a> {
    name: &'a str,
    kind: Kind,
    link: Link,
    /// The text between the name and the value.
    between: &'a str,
    value: Value<'a>,
}

impl<'a> Pair<'a> {
    fn read(line: &'a str, place: Range<usize>, mut kind: Kind) -> Option<Self> {
        let (before, name) = (&line[..place.start], &line[place.clone()]);
        let after = window(line, place.end);
        let (mut link, between) = link(before, name, after)?;
        let mut value = Value::at(line, place.end + between.len())?;
        if let Some(scheme) = SCHEME.find(value.onwards()).filter(|_| kind == Kind::Token) {
            value.skip(scheme.end());
            link = if link == Link::Neighbour { link } else { Link::Argument };
        }
        let is_in_json = between.contains(['"', '\'']) && value.is_quoted();
        if link == Link::Colon && (is_in_json || before.ends_with('{')) {
            link = Link::Assignment;
        }
        // The password of `auth=('USER', 'PASSWORD')` is the second value.
        if let Some(user) =
            USER_OF_TUPLE.find(&after[between.len()..]).filter(|_| kind >= Kind::Token)
        {
            value = Value::at(line, place.end + between.len() + user.end())?;
        }
        // The end of a path or of an image's name is followed by an error, a port or a tag.
        if before.ends_with('/') && !between.contains('=') && !is_in_json {
            kind = kind.min(Kind::Related);
        }
        Some(Self { name, kind, link, between, value })
    }

    fn is_secret(&self) -> bool {
        let (text, is_quoted) = (self.value.text(), self.value.is_quoted());
        let phrase = if is_quoted { text } else { self.value.onwards() };
        let may_be_prose = !is_quoted && matches!(self.link, Link::Colon | Link::Neighbour);
        if looks::is_no_value(text) || may_be_prose && (text.ends_with(':') || self.is_go_field()) {
            return false;
        }
        match (self.kind, self.link) {
            // In a sentence, a code in one case is a key's fingerprint or an object's id.
            (Kind::Possible, Link::Neighbour) if !text.contains(char::is_lowercase) => false,
            (Kind::Possible, _) | (Kind::Related, Link::Neighbour) => {
                looks::is_random(text) && looks::is_password(text)
            }
            (Kind::Related, _) => looks::is_password(text) && !self.names_an_object(),
            (_, Link::Argument) if !is_quoted && text.starts_with("--") => false,
            (Kind::Password, Link::Assignment | Link::Element) => true,
            (Kind::Password, Link::Neighbour) => {
                looks::is_password(text)
                    || is_quoted
                        && !self.between.contains([',', '"'])
                        && !looks::starts_a_reason(text)
            }
            (Kind::Password, _) => is_quoted || !looks::starts_a_reason(phrase),
            (Kind::Token, _) if self.names_an_object() || is_small_number(text) => false,
            (Kind::Token, Link::Neighbour) => looks::is_password(text),
            (Kind::Token, Link::Colon) if !is_quoted => {
                let is_word = text.trim_end_matches('.').chars().all(char::is_alphabetic);
                looks::is_password(text) || !is_word && !looks::is_sentence(phrase)
            }
            (Kind::Token, Link::Field) => {
                !looks::is_sentence(phrase) && !looks::starts_a_reason(text)
            }
            (Kind::Token, _) => !looks::is_sentence(text) && !looks::starts_a_reason(text),
        }
    }

    fn is_go_field(&self) -> bool {
        self.link == Link::Colon && GO_FIELD.is_match(self.value.text())
    }

    /// Whether the value is the name of a Kubernetes Secret, and not its content.
    fn names_an_object(&self) -> bool {
        let text = self.value.text().trim_end_matches([':', '.']);
        let is_in_message = matches!(self.link, Link::Colon | Link::Neighbour)
            || self.between == "=" && self.value.is_quoted();
        let is_about_objects =
            ["secret", "secrets"].iter().any(|it| self.name.eq_ignore_ascii_case(it));
        (is_about_objects && is_in_message
            || ends_with(self.name, "secret") && text.contains('/')
            || SECRET_REFERENCE.is_match(self.name))
            && looks::is_object_name(text)
    }

    fn range(&self) -> Range<usize> {
        match self.link {
            _ if ends_with(self.name, "cookie") && self.between.contains(':') => {
                self.value.range_until(&COOKIES_END)
            }
            Link::Field if self.kind >= Kind::Token => self.value.range_until(&LINE_END),
            Link::Element => self.value.range_until(&ELEMENT_END),
            _ => self.value.range(),
        }
    }
}

/// How `name` is tied to what comes `after` it, and by which text.
fn link<'a>(before: &str, name: &str, after: &'a str) -> Option<(Link, &'a str)> {
    let matched = |form: &Regex| form.find(after).map(|it| it.as_str());
    let margin = before.trim_end_matches([' ', '\t', '-', '#', '>', '<']);
    let starts_line = matches!(margin, "" | "export")
        || margin.ends_with("\\n")
        || before.ends_with('\\') && name.starts_with('n');
    if let Some(between) = matched(&VALUE_FIELD) {
        return Some((
            if between.ends_with("e>") { Link::Element } else { Link::Assignment },
            between,
        ));
    }
    if let Some(between) = matched(&EQUALS).filter(|_| !after.starts_with("= ")) {
        // Further settings or a command may follow on the same line.
        let rest = after[between.len()..].split_once(' ').map_or("", |it| it.1);
        let is_alone =
            !rest.is_empty() && !rest.contains(['=', '-', '/']) && !looks::is_sentence(rest);
        let is_field = starts_line && !name.starts_with('-') && is_alone;
        return Some((if is_field { Link::Field } else { Link::Assignment }, between));
    }
    if let Some(between) = matched(&COLON) {
        let link = match between.ends_with(':') {
            _ if starts_line => Link::Field,
            true => Link::Assignment,
            false => Link::Colon,
        };
        return Some((link, between));
    }
    let is_tag = (before.ends_with(['<', ':']) || before.ends_with("&lt;"))
        && (after.contains("</") || after.contains("&lt;/") || after.len() > 150);
    if let Some(between) = matched(&TAG_END).filter(|_| is_tag) {
        return Some((Link::Element, between));
    }
    let is_directive = starts_line && !name.to_ascii_lowercase().starts_with("pass") && {
        let mut words = after.split_whitespace();
        words.next().is_some_and(|it| !it.starts_with('-')) && words.next().is_none()
    };
    if name.starts_with('-') || is_directive && Kind::of(name) == Kind::Password {
        return Some((Link::Argument, matched(&NEXT_ARGUMENT)?));
    }
    Some((Link::Neighbour, matched(&NEIGHBOUR)?))
}

/// A count, a port or an HTTP status.
fn is_small_number(text: &str) -> bool {
    text.len() <= 5 && text.bytes().all(|it| it.is_ascii_digit())
}
