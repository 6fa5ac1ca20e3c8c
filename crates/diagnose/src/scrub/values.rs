//! Where a value starts and ends, in whatever quotes and brackets it is written.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::HIDDEN;
use crate::{fixed, head};

/// A quotation mark, also as JSON, HTML and URLs escape it.
pub(super) const QUOTE: &str = r#"(?:\\*["'`]|\\+u002[27]|&quot;|&#3[49];|%22)"#;
/// A value is judged by this much of it, so that a line with many names takes linear time.
const JUDGED_BYTES: usize = 200;

/// What languages put before a value: brackets, wrappers, YAML's tags and anchors, and `u'`.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    fixed(&format!(
        r#"^(?:Some\(|\[\]string\{{|<!\[CDATA\[|[\[(] ?|(?:!!?|&)[a-z_-]+ +){{0,3}}(?:[ubr$]?(?:"""|'''|{QUOTE}))?"#
    ))
});

static LAST_QUOTE: LazyLock<Regex> = LazyLock::new(|| fixed(&format!("{QUOTE}$")));

/// A password may hold commas, ampersands and quotes, so those end it only before something new.
static BARE_END: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"(?x) \s | \\+[nr](?:$|[^a-z]|[a-z_]+:) | </ | %26 | &quot; | \\+u002[27]
        | [,;)\]}]* (?: \\*["'`](?:$|[^A-Za-z0-9]) | \s | $ )
        | [)\]}]* [,;&] [A-Za-z_][A-Za-z_.-]*[=:] | [)\]}]+,"#,
    )
});

pub(super) struct Value<'a> {
    line: &'a str,
    start: usize,
    /// Empty for a bare word.
    quote: &'a str,
}

impl<'a> Value<'a> {
    /// `None` if no value starts at `at`, or one that is hidden already.
    pub(super) fn at(line: &'a str, at: usize) -> Option<Self> {
        let rest = window(line, at);
        let opening = OPENING.find(rest)?.as_str();
        let quote = LAST_QUOTE.find(opening).map_or("", |it| it.as_str());
        let inside = &rest[opening.len()..];
        // In `msg="no password:" a=b` the quote closes the text that the name is in.
        let is_closing = inside.trim_start_matches([',', '}', ']', ')']).starts_with([' ', '"']);
        let is_hidden = rest.starts_with(HIDDEN) || inside.starts_with(HIDDEN);
        (!inside.is_empty() && !is_closing && !is_hidden).then_some(Self {
            line,
            start: at + opening.len(),
            quote,
        })
    }

    pub(super) fn is_quoted(&self) -> bool {
        !self.quote.is_empty()
    }

    pub(super) fn skip(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// The value, or the start of a long one.
    pub(super) fn text(&self) -> &'a str {
        &self.onwards()[..self.length(self.onwards())]
    }

    /// The value and some of what follows it.
    pub(super) fn onwards(&self) -> &'a str {
        window(self.line, self.start)
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.length(&self.line[self.start..])
    }

    /// For a value that may have spaces though it has no quotes: up to the first of `ends`.
    pub(super) fn range_until(&self, ends: &Regex) -> Range<usize> {
        match self.is_quoted() {
            true => self.range(),
            false => {
                self.start
                    ..ends.find_at(self.line, self.start).map_or(self.line.len(), |it| it.start())
            }
        }
    }

    fn length(&self, text: &str) -> usize {
        if !self.is_quoted() {
            return BARE_END.find(text).map_or(text.len(), |it| it.start());
        }
        let mark = self.quote.trim_start_matches('\\');
        let escapes = self.quote.len() - mark.len();
        let mut marks = text.match_indices(mark);
        while let Some((at, _)) = marks.next() {
            let found = at - text[..at].trim_end_matches('\\').len();
            // YAML and SQL double a quote inside a value, and others escape it once more.
            if mark == "'" && text[at + 1..].starts_with('\'') && at > 0 {
                marks.next();
            } else if found < escapes || found % (2 * escapes + 2) == escapes {
                return at - found.min(escapes);
            }
        }
        text.len()
    }
}

pub(super) fn window(line: &str, at: usize) -> &str {
    head(&line[at..], JUDGED_BYTES)
}
