//! Secrets whose name is on an earlier line.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::looks;
use super::names::Kind;
use super::values::Value;
use crate::fixed;

/// A name's `value` may come after a few other fields, such as its type.
const LINES_TO_VALUE: usize = 3;

/// A key whose value is on the lines below. The groups: the key, and what opens the value.
static BLOCK_START: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"^[ \t#-]*(?:["']?([A-Za-z0-9_./-]+)["']? *[:=] *(?:![a-z!]+ +)?([|>][-+0-9]*|[{\[(]|"""|'''|<<-?[A-Z]+|'[^']*|"[^"]*|)|<([A-Za-z0-9_.:-]+)>)\s*$"#,
    )
});

/// The first half of a pair of `name` and `value`. The group is the name.
static NAME_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"(?i)^[ \t+{-]*["'<]?[a-z_]*(?:name|key)["']? *[:=>] *["']?([a-z0-9_./-]+)(?:["']?,?|</[a-z]+>)\s*$"#,
    )
});

static VALUE_FIELD: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"(?i)^[ \t+]*["'<]?[a-z_]*(?:value|string)["']? *[:=>] *"#));

/// A flag at the end of a line, or words that announce a secret. The group is the name.
static NAME_AT_END: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r#"(?:(?:^|[ "'])(--[A-Za-z0-9_.-]+)["']?,?(?: \\)?| ([A-Za-z]+)(?: is)?:)\s*$"#)
});

static KEY: LazyLock<Regex> = LazyLock::new(|| fixed(r#"^["']?[^\s"':]+["']?(?::| +=)(?:\s+|$)"#));

#[derive(Default)]
pub(super) struct Blocks {
    block: Option<Block>,
    /// Above zero, a line before named a variable that holds a secret.
    lines_to_value: usize,
    /// What the end of the last line said of this one's first word.
    announced: Option<Holds>,
}

/// What is indented under a key.
#[derive(Clone, Copy)]
struct Block {
    indent: usize,
    holds: Holds,
    /// Its lines need not be indented, and it ends with this text.
    end: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    Secret,
    /// Secrets among settings, so each value is judged by its looks.
    Mixed(Kind),
    /// A Secret's `data` comes before its `kind`, so it is known only by its base64 values.
    Data,
}

impl Blocks {
    pub(super) fn find(&mut self, line: &str) -> Option<Range<usize>> {
        let line = line.trim_end();
        if line.is_empty() {
            return None;
        }
        let indent = line.len() - line.trim_start_matches([' ', '\t', '-']).len();
        self.block = self.block.filter(|block| indent > block.indent || block.end.is_some());
        if let Some(Block { holds: Holds::Secret, end, .. }) = self.block {
            let closing = end.and_then(|it| line.find(it));
            self.block = self.block.filter(|_| closing.is_none());
            let start = line.len() - line.trim_start().len();
            return Some(start..closing.unwrap_or(line.len()));
        }
        let holds = self.announced.take().or(self.block.map(|it| it.holds));
        let secret = holds.and_then(|it| it.secret_in(line, indent));
        self.named_value(line, indent).or_else(|| {
            self.note_start(line, indent);
            secret
        })
    }

    fn named_value(&mut self, line: &str, indent: usize) -> Option<Range<usize>> {
        let is_awaited = self.lines_to_value > 0 && !line[..indent].contains('-');
        self.lines_to_value = if is_awaited { self.lines_to_value - 1 } else { 0 };
        if NAME_FIELD.is_match(line) {
            let name = NAME_FIELD.captures(line)?.get(1)?.as_str();
            self.lines_to_value = if Kind::of(name) >= Kind::Related { LINES_TO_VALUE } else { 0 };
            return None;
        }
        let start = VALUE_FIELD.find(line).filter(|_| is_awaited)?.end();
        self.block = Some(Block { indent, holds: Holds::Secret, end: None });
        let value = Value::at(line, start).filter(|it| !looks::is_no_value(it.text()))?;
        Some(if value.is_quoted() {
            value.range()
        } else {
            start..line.rfind("</").unwrap_or(line.len()).max(start)
        })
    }

    fn note_start(&mut self, line: &str, indent: usize) {
        if NAME_AT_END.is_match(line)
            && let Some(found) = NAME_AT_END.captures(line)
        {
            self.announced = match (found.get(1), found.get(2)) {
                (Some(flag), _) => {
                    (Kind::of(flag.as_str()) >= Kind::Token).then_some(Holds::Secret)
                }
                _ if line.ends_with("certificate key:") => Some(Holds::Secret),
                (_, word) => word
                    .map(|it| Kind::of(it.as_str()))
                    .filter(|it| *it >= Kind::Token)
                    .map(|_| Holds::Mixed(Kind::Token)),
            };
        }
        let Some(found) = BLOCK_START.is_match(line).then(|| BLOCK_START.captures(line)).flatten()
        else {
            return;
        };
        let key = found.get(1).or(found.get(3)).map_or("", |it| it.as_str());
        let opening = found.get(2).map_or("", |it| it.as_str());
        let holds = match (key, Kind::of(key)) {
            ("stringData", _) => Holds::Secret,
            ("data" | "binaryData", _) => Holds::Data,
            (_, Kind::Possible) => return,
            (_, Kind::Token | Kind::Password) if !matches!(opening, "" | "{" | "[" | "(") => {
                Holds::Secret
            }
            // The outer block goes on after this one, and covers it.
            _ if matches!(self.block, Some(Block { holds: Holds::Mixed(_), .. })) => return,
            (_, kind) => Holds::Mixed(kind),
        };
        let end = ["\"\"\"", "'''"].into_iter().find(|it| *it == opening && holds == Holds::Secret);
        self.block = Some(Block { indent, holds, end });
    }
}

impl Holds {
    fn secret_in(self, line: &str, indent: usize) -> Option<Range<usize>> {
        let tag = VALUE_FIELD.find(&line[indent..]);
        let key = KEY.find(&line[indent..]).or(tag).map(|it| it.as_str());
        let value = Value::at(line, indent + key.map_or(0, str::len))?;
        let text = value.text();
        let names_something = key.is_some_and(|it| it.to_ascii_lowercase().contains("name"));
        let is_secret = match self {
            Self::Data => key.is_some() && looks::is_base64(&line[value.range()]),
            _ if looks::is_no_value(text) || text.starts_with("--") => false,
            Self::Secret => true,
            Self::Mixed(Kind::Password) if key.is_none() => !looks::is_sentence(value.onwards()),
            Self::Mixed(Kind::Password) if VALUE_FIELD.is_match(line) => true,
            Self::Mixed(_) => looks::is_password(text) && !names_something,
        };
        is_secret.then(|| value.range())
    }
}
