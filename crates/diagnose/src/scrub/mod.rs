//! Taking secrets out of text, line by line and in linear time.
//!
//! `pairs` finds a value by the name beside it, `blocks` by a name on an earlier line, `commands`
//! by its place in a command, and `shapes` by its own form. Each gives ranges of the line.

mod blocks;
mod commands;
mod looks;
mod names;
mod pairs;
mod shapes;
#[cfg(test)]
mod tests;
mod values;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use slipway_finding::Redactor;

use self::blocks::Blocks;
use self::commands::Command;
use crate::fixed;

const HIDDEN: &str = "[secret]";
/// Ignition has base64 inside base64.
const MAX_ENCODINGS: usize = 3;
/// A line that speaks of a secret counts for itself and the next two, as a table's heading does.
const LINES_NEAR_A_NAME: usize = 3;
/// The longest key that is in use has about a hundred.
const MAX_KEY_LINES: usize = 200;

static KEY_START: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));

/// A line of a PEM block, perhaps behind a journal's header.
static ENCODED_END: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"(?:^|[ \t"])([A-Za-z0-9+/]+={0,2})(?:\\n)?[",\s]*$"#));

static JOURNAL_HEADER: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"^[A-Z][a-z]{2} +[0-9]{1,2} [0-9:.]{8,15} [^ ]+ [^ :]+: "));

/// One argument of a command that is written as a list in YAML or JSON.
static LIST_ITEM: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"^\s*(?:- +[^\s]*[^\s:]|u?["'][^\s]*["'],?)\s*$"#));

/// A shell's trace or prompt, or a command that sudo, systemd or Ansible quotes.
static COMMAND_LINE: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"(?:^|[\]:] |msg=")(?:\++|\$) [a-z/.]|COMMAND=|ExecStart|_raw_params=|["']cmd["']: |(?i-u:running|command|executing):? "#,
    )
});

#[derive(Default)]
pub(crate) struct Scrubber {
    known: Redactor,
    key_lines_left: usize,
    is_in_certificate: bool,
    lines_near_a_name: usize,
    /// The last line ended with a backslash.
    is_continued: bool,
    blocks: Blocks,
    command: Command,
}

/// `text` without the `known` secrets, or anything else that looks like one.
pub fn scrubbed(text: &str, known: &Redactor) -> String {
    let mut scrubber = Scrubber::knowing(known.clone());
    text.lines().map(|line| scrubber.line(line)).collect::<Vec<_>>().join("\n")
}

impl Scrubber {
    pub(crate) fn knowing(known: Redactor) -> Self {
        Self { known, ..Self::default() }
    }

    pub(crate) fn line(&mut self, line: &str) -> String {
        let line = crate::scan::text::without_colours(line);
        // A journal's header would hide how the rest is indented.
        let (header, body) = line.split_at(JOURNAL_HEADER.find(&line).map_or(0, |it| it.end()));
        let (mut clean, mut done) = (header.to_owned(), None);
        for secret in self.secrets(body, MAX_ENCODINGS) {
            if done.is_none_or(|done| secret.start > done) {
                clean.extend([&body[done.unwrap_or(0)..secret.start], HIDDEN]);
            }
            done = done.max(Some(secret.end));
        }
        clean.push_str(&body[done.unwrap_or(0)..]);
        self.known.clean(&clean)
    }

    /// In the order of their starts. They may overlap.
    fn secrets(&mut self, line: &str, encodings: usize) -> Vec<Range<usize>> {
        let mut secrets = Vec::from_iter(self.in_key(line));
        secrets.extend(self.blocks.find(line));
        shapes::find(line, encodings, &mut secrets);

        let was_continued =
            std::mem::replace(&mut self.is_continued, line.trim_end().ends_with('\\'));
        if self.is_continued && !was_continued {
            self.command = Command::default();
        }
        let is_continued = was_continued || self.is_continued || LIST_ITEM.is_match(line);
        self.command.find(line, is_continued, &mut secrets);

        self.lines_near_a_name = match pairs::find(line, &mut secrets) {
            true => LINES_NEAR_A_NAME,
            false => self.lines_near_a_name.saturating_sub(1),
        };
        if (self.lines_near_a_name > 0 || COMMAND_LINE.is_match(line)) && !self.is_in_certificate {
            shapes::find_random(line, &mut secrets);
        }
        secrets.retain(|it| !it.is_empty());
        secrets.sort_by_key(|it| it.start);
        secrets
    }

    fn in_key(&mut self, line: &str) -> Option<Range<usize>> {
        if line.contains("-----")
            && let Some(marker) = line.rfind("-----BEGIN ").max(line.rfind("-----END "))
        {
            self.key_lines_left =
                if KEY_START.is_match_at(line, marker) { MAX_KEY_LINES } else { 0 };
            self.is_in_certificate = line[marker..].starts_with("-----BEGIN CERTIFICATE");
            return None;
        }
        self.key_lines_left = self.key_lines_left.saturating_sub(1);
        let last_word = line.trim_end_matches([' ', '\r', '"', ',']).rsplit([' ', '\t']).next()?;
        // The start of a key may have been cut off with the start of its log.
        let may_be_key = !self.is_in_certificate
            && (64..=80).contains(&last_word.len())
            && looks::is_mixed(last_word);
        let body = (self.key_lines_left > 0 || may_be_key)
            .then(|| ENCODED_END.captures(line)?.get(1))
            .flatten()?;
        self.key_lines_left = self.key_lines_left.max(2);
        Some(body.range())
    }
}

fn has_secret(line: &str, encodings: usize) -> bool {
    !Scrubber::default().secrets(line, encodings).is_empty()
}
