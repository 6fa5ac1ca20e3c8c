//! Finding the texts in files, folders and archives. Archives are streamed, never unpacked.

pub(crate) mod names;
mod zip;

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use slipway_compression::Metered;
use slipway_finding::counted;
use slipway_text::{NotText, decode_stream};

use crate::Error;

/// Of all that is decompressed, at every level.
const MAX_EXPANDED_BYTES: u64 = 32 << 30;
const MAX_FILES: usize = 500_000;
/// A `.tar.gz` counts twice.
const MAX_NESTING: usize = 8;
const MAX_FOLDER_DEPTH: usize = 64;
/// A tar's long names and extended headers are held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 1000;
const MAX_NOTES: usize = 20;
const SNIFFED_BYTES: u64 = 1024;

pub(crate) trait Visitor {
    /// Asked for what is inside a folder or an archive. What the user named is always read.
    fn wants(&mut self, name: &str) -> bool;

    /// `content` is UTF-8, or meant to be.
    fn text(
        &mut self,
        name: &str,
        content: &mut dyn Read,
        notes: &mut Vec<String>,
    ) -> io::Result<()>;

    fn binary(&mut self, _name: &str) {}
}

pub(crate) struct Walk {
    room: Rc<Cell<u64>>,
    files: usize,
    /// What was not read, and why.
    notes: Vec<String>,
    more_notes: usize,
}

impl Default for Walk {
    fn default() -> Self {
        Self {
            room: Rc::new(Cell::new(MAX_EXPANDED_BYTES)),
            files: 0,
            notes: Vec::new(),
            more_notes: 0,
        }
    }
}

impl Walk {
    pub(crate) fn notes(mut self) -> Vec<String> {
        if self.more_notes > 0 {
            self.notes.push(format!(
                "{} could not be read in full",
                counted(self.more_notes, "more file")
            ));
        }
        self.notes
    }

    fn note(&mut self, note: String) {
        match self.notes.len() {
            _ if self.notes.contains(&note) => {}
            MAX_NOTES => self.more_notes += 1,
            _ => self.notes.push(note),
        }
    }

    pub(crate) fn path(&mut self, path: &Path, visitor: &mut dyn Visitor) -> Result<(), Error> {
        if path.is_dir() {
            let inside = if path.join("sos_commands").is_dir() || path.join("sos_logs").is_dir() {
                "sosreport/"
            } else {
                ""
            };
            return self.folder(path, inside, 0, visitor).map_err(Error::read(path));
        }
        let mut file = File::open(path).map_err(Error::read(path))?;
        self.stream(&path.display().to_string(), &mut file, visitor);
        Ok(())
    }

    pub(crate) fn stream(&mut self, name: &str, content: &mut dyn Read, visitor: &mut dyn Visitor) {
        if let Err(error) = self.open(name, content, 0, visitor) {
            self.note(format!("{name} was not read to its end: {error}"));
        }
    }

    /// Links are not followed: in an unpacked sosreport they lead into this machine.
    fn folder(
        &mut self,
        path: &Path,
        inside: &str,
        depth: usize,
        visitor: &mut dyn Visitor,
    ) -> io::Result<()> {
        let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        // A cluster directory keeps the bundles of earlier tries, whose faults have been mended.
        let is_cluster = entries
            .iter()
            .any(|it| it.file_name() == ".slipway" || it.file_name() == ".openshift_install.log");
        let is_bundle =
            |it: &fs::DirEntry| it.file_name().to_string_lossy().starts_with("log-bundle-");
        let newest = entries
            .iter()
            .rfind(|it| is_bundle(it))
            .map(fs::DirEntry::file_name)
            .filter(|_| !has_completed(path));
        entries.retain(|it| !is_cluster || !is_bundle(it) || Some(it.file_name()) == newest);
        for entry in entries {
            let (path, kind) = (entry.path(), entry.file_type()?);
            let slash = if kind.is_dir() { "/" } else { "" };
            let inside = format!("{inside}{}{slash}", entry.file_name().to_string_lossy());
            if !(kind.is_dir() || kind.is_file()) || !visitor.wants(&inside) || !self.count_file() {
                continue;
            }
            let name = path.strip_prefix(".").unwrap_or(&path).display().to_string();
            let outcome = match kind.is_dir() {
                true if depth == MAX_FOLDER_DEPTH => {
                    Err(io::Error::other("it is over 64 folders deep"))
                }
                true => self.folder(&path, &inside, depth + 1, visitor),
                false => {
                    File::open(&path).and_then(|mut file| self.open(&name, &mut file, 1, visitor))
                }
            };
            if let Err(error) = outcome {
                self.note(format!("{name} was not read to its end: {error}"));
            }
        }
        Ok(())
    }

    fn count_file(&mut self) -> bool {
        self.files += 1;
        if self.files == MAX_FILES + 1 {
            self.note(format!("only the first {MAX_FILES} files were read"));
        }
        self.files <= MAX_FILES
    }

    /// The first bytes decide how the content is read. Its name does not.
    fn open(
        &mut self,
        name: &str,
        content: &mut dyn Read,
        depth: usize,
        visitor: &mut dyn Visitor,
    ) -> io::Result<()> {
        let mut start = Vec::new();
        // A broken stream has its start read all the same, and then gives its error.
        let broken = content.take(SNIFFED_BYTES).read_to_end(&mut start).err();
        let mut whole = Cursor::new(&start).chain(Failing(broken)).chain(content);
        let is_tar = start.get(257..262) == Some(b"ustar");
        let (is_zip, is_compressed) =
            (start.starts_with(zip::MEMBER), slipway_compression::is_compressed(&start));
        if (is_tar || is_zip || is_compressed) && depth >= MAX_NESTING {
            return Err(io::Error::other(format!("it is packed over {MAX_NESTING} times")));
        }
        let mut decoded = Vec::new();
        decode_stream(&start[..]).read_to_end(&mut decoded)?;
        if is_compressed {
            let mut expanded = self.metered(slipway_compression::decode(whole)?);
            self.open(name, &mut expanded, depth + 1, visitor)
        } else if is_tar {
            self.tar(name, &mut whole, depth, visitor)
        } else if is_zip {
            let room = self.room.clone();
            zip::members(BufReader::new(whole), |path, content| {
                let mut content = Metered { inner: content, room: room.clone(), limit: TOO_LARGE };
                self.member(name, path, &mut content, depth, visitor)
            })
        } else if is_binary(&decoded) {
            visitor.binary(name);
            match depth {
                _ if start.starts_with(b"LPKSHHRH") => self
                    .note("binary journals were not read: pipe `journalctl --file FILE` in".into()),
                0 => self.note(format!("{name} is neither text nor an archive")),
                _ => {}
            }
            Ok(())
        } else if has_scattered_nuls(&decoded) {
            visitor.binary(name);
            self.note(format!("{name} was not read: {NotText}"));
            Ok(())
        } else {
            let mut notes = Vec::new();
            let outcome = visitor.text(name, &mut decode_stream(whole), &mut notes);
            notes.into_iter().for_each(|note| self.note(note));
            outcome
        }
    }

    fn tar(
        &mut self,
        name: &str,
        content: &mut dyn Read,
        depth: usize,
        visitor: &mut dyn Visitor,
    ) -> io::Result<()> {
        let room = Rc::new(Cell::new(MAX_HEADER_BYTES));
        let limit = "a tar header is larger than 1 MiB";
        let mut archive = tar::Archive::new(Metered { inner: content, room: room.clone(), limit });
        for entry in archive.entries()? {
            let mut entry = entry?;
            room.set(entry.size().saturating_add(MAX_HEADER_BYTES));
            if entry.header().entry_type().is_file() {
                let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                self.member(name, &path, &mut entry, depth, visitor)?;
                io::copy(&mut entry, &mut io::sink())?;
                room.set(MAX_HEADER_BYTES);
            }
        }
        Ok(())
    }

    fn member(
        &mut self,
        archive: &str,
        path: &str,
        content: &mut dyn Read,
        depth: usize,
        visitor: &mut dyn Visitor,
    ) -> io::Result<()> {
        let path = crate::head(path, MAX_NAME_BYTES).trim_start_matches("./");
        if !self.count_file() {
            return Err(io::Error::other("it holds too many files"));
        }
        if visitor.wants(path) {
            let name = format!("{archive}{}{path}", names::INSIDE);
            if let Err(error) = self.open(&name, content, depth + 1, visitor) {
                self.note(format!("{name} was not read to its end: {error}"));
            }
        }
        // Through the meter, so that a member that is passed over cannot take for ever.
        io::copy(content, &mut io::sink()).map(drop)
    }

    fn metered<R>(&self, inner: R) -> Metered<R> {
        Metered { inner, room: self.room.clone(), limit: TOO_LARGE }
    }
}

/// Whether the installer's log in this folder ends in success.
fn has_completed(folder: &Path) -> bool {
    let mut end = Vec::new();
    let _ = File::open(folder.join(".openshift_install.log")).and_then(|mut log| {
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(4096)))?;
        log.take(4096).read_to_end(&mut end)
    });
    memchr::memmem::find(&end, b"Install complete!").is_some()
}

const TOO_LARGE: &str = "the input expands to more than 32 GiB";

struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// NULs do not count, since a truncated log may have a hole.
fn is_binary(start: &[u8]) -> bool {
    let controls = start.iter().filter(|byte| matches!(byte, 1..=6 | 14..=26 | 28..=31)).count();
    start.starts_with(b"\x7fELF")
        || start.starts_with(b"LPKSHHRH")
        || controls * 25 > start.len().max(100)
}

/// A hole is one run of NULs. Scattered NULs would hide causes from the scan, and secrets from redaction.
fn has_scattered_nuls(start: &[u8]) -> bool {
    start.windows(2).filter(|pair| matches!(pair, [0, 1..=255])).count() * 4 > start.len()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Sizes(Vec<u64>);

    impl Visitor for Sizes {
        fn wants(&mut self, _: &str) -> bool {
            true
        }

        fn text(&mut self, _: &str, content: &mut dyn Read, _: &mut Vec<String>) -> io::Result<()> {
            let mut bytes = Vec::new();
            let outcome = content.read_to_end(&mut bytes);
            self.0.push(bytes.len() as u64);
            outcome.map(drop)
        }
    }

    #[test]
    fn past_the_size_limit_what_was_read_is_kept_and_the_limit_is_named() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&b"a line\n".repeat(1 << 20)).unwrap();
        let (mut walk, mut sizes) = (Walk::default(), Sizes(Vec::new()));
        walk.room.set(1 << 20);
        walk.stream("big.gz", &mut &gzip.finish().unwrap()[..], &mut sizes);
        assert!((1 << 20..3 << 20).contains(&sizes.0[0]), "{:?}", sizes.0);
        assert!(walk.notes()[0].contains("32 GiB"));
    }
}
