//! Files, folders and streams of YAML or JSON. An error gives a line and never the text.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use glob::Pattern;
use slipway_text::{Malformed, decode, normalize_whitespace};

use crate::survey::{Origin, Survey};

pub(crate) const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_FILES: usize = 100_000;
const IGNORE_FILE: &str = ".indexignore";

impl Survey {
    /// A file of any name, or the `.yaml`, `.yml` and `.json` files in and below a folder.
    pub fn add_path(&mut self, path: &Path) -> io::Result<()> {
        if !path.is_dir() {
            return self.add_stream(&path.display().to_string(), File::open(path)?);
        }
        let (mut open, mut seen) = (vec![path.to_owned()], HashSet::new());
        let (mut ignored, mut count) = (Ignored::default(), 0);
        while let Some(folder) = open.pop() {
            // Links may lead in a circle.
            if !seen.insert(fs::canonicalize(&folder)?) {
                continue;
            }
            let listed =
                fs::read_dir(&folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
            let mut paths: Vec<PathBuf> = match listed {
                Ok(paths) => paths,
                Err(error) if folder == path => return Err(error),
                Err(error) => {
                    self.unread(&folder.display().to_string(), &error.to_string());
                    continue;
                }
            };
            paths.sort();
            count += paths.len();
            if count > MAX_FILES {
                return Err(io::Error::other(format!("it is over the limit of {MAX_FILES} files")));
            }
            let rules = folder.join(IGNORE_FILE);
            if rules.is_file() {
                ignored.read(&rules.display().to_string(), &mut File::open(&rules)?)?;
            }
            for path in paths {
                let name = path.display().to_string();
                if ignored.covers(&name)
                    || name.rsplit('/').next().is_some_and(|it| it.starts_with('.'))
                {
                    continue;
                }
                if path.is_dir() {
                    open.push(path);
                } else if is_manifest(&name)
                    && path.is_file()
                    && let Err(error) =
                        File::open(&path).and_then(|file| self.add_stream(&name, file))
                {
                    self.unread(&name, &error.to_string());
                }
            }
        }
        Ok(())
    }

    pub fn add_stream(&mut self, source: &str, stream: impl Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        stream.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        self.add_text(source, &bytes);
        Ok(())
    }

    pub(crate) fn add_text(&mut self, source: &str, bytes: &[u8]) {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return self
                .unread(source, &format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
        }
        let text = match decode(bytes, Malformed::Replace) {
            Ok(text) => normalize_whitespace(text),
            Err(error) => return self.unread(source, &error.to_string()),
        };
        let mut first_line = 1;
        for document in documents(&text) {
            self.add_document(Origin { source, text: document, first_line });
            first_line += memchr::memchr_iter(b'\n', document.as_bytes()).count();
        }
    }
}

pub(crate) fn is_manifest(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
}

/// Cuts concatenated JSON, or YAML at its `---` lines, so that one bad document hides no other.
fn documents(text: &str) -> Vec<&str> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut ends = Vec::new();
    while text.trim_start().starts_with(['{', '['])
        && stream.next().is_some_and(|read| read.is_ok())
    {
        ends.push(stream.byte_offset());
    }
    let done = ends.last().copied().unwrap_or(0);
    let starts = text[done..].match_indices("\n---").map(|(at, _)| done + at + 1);
    ends.extend(starts.filter(|at| text[at + 3..].chars().next().is_none_or(char::is_whitespace)));
    ends.push(text.len());
    let mut start = 0;
    ends.into_iter().map(|end| &text[std::mem::replace(&mut start, end)..end]).collect()
}

/// The rules of a catalog's `.indexignore` files, which are written like `.gitignore`.
#[derive(Default)]
pub(crate) struct Ignored(Vec<(String, Pattern, bool)>);

impl Ignored {
    /// Does nothing for a file of another name.
    pub(crate) fn read(&mut self, path: &str, content: &mut dyn Read) -> io::Result<()> {
        let Some(folder) = path.strip_suffix(IGNORE_FILE) else { return Ok(()) };
        let mut bytes = Vec::new();
        content.take(64 << 10).read_to_end(&mut bytes)?;
        let text = decode(&bytes, Malformed::Replace)
            .map_err(|error| io::Error::other(format!("{path}: {error}")))?;
        for line in text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'))
        {
            let rule = line.trim_start_matches('!').trim_end_matches('/');
            let anywhere = if rule.contains('/') { "" } else { "**/" };
            let pattern = Pattern::new(&format!("{anywhere}{}", rule.trim_start_matches('/')));
            self.0.extend(
                pattern.map(|pattern| (folder.to_owned(), pattern, !line.starts_with('!'))),
            );
        }
        Ok(())
    }

    /// The last rule that fits the file or one of its folders counts. Folders themselves are always
    /// entered, since a later rule may take a file back.
    pub(crate) fn covers(&self, path: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        let fits = |(folder, pattern, _): &&(String, Pattern, bool)| {
            let Some(rest) = path.strip_prefix(folder.as_str()) else { return false };
            let folders = rest.match_indices('/').map(|(end, _)| &rest[..end]);
            folders.chain([rest]).any(|part| pattern.matches_with(part, options))
        };
        is_manifest(path)
            && self.0.iter().rev().find(fits).is_some_and(|(.., is_ignored)| *is_ignored)
    }
}
