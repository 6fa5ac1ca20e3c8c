//! Writing log bundles. Text is cleaned on its way in, so no secret ever reaches a disk.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::write::GzEncoder;
use slipway_finding::Redactor;

use crate::input::{Visitor, Walk, names};
use crate::scrub::Scrubber;
use crate::workloads::LogFilter;
use crate::{Analyzer, Error};

/// The index's first line. It names the version of the layout.
const HEADING: &str = "slipway log bundle, version 1";
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_NAME_BYTES: usize = 1000;

/// Files from one source, one after the other in a temporary file that has no name.
pub struct Spool {
    file: BufWriter<File>,
    /// Each file's name and size.
    files: Vec<(String, u64)>,
    secrets: Redactor,
    scrubber: Scrubber,
    /// Set for what is gathered from a cluster's machines.
    workloads: Option<LogFilter>,
    line: Vec<u8>,
}

impl Spool {
    pub fn new(secrets: &Redactor) -> Result<Self, Error> {
        let file =
            BufWriter::new(tempfile::tempfile().map_err(Error::write(&std::env::temp_dir()))?);
        Ok(Self {
            file,
            files: Vec::new(),
            secrets: secrets.clone(),
            scrubber: Scrubber::default(),
            workloads: None,
            line: Vec::new(),
        })
    }

    /// For a machine's logs, from which users' workloads are left out as well.
    pub fn of_machine(secrets: &Redactor) -> Result<Self, Error> {
        Ok(Self { workloads: Some(LogFilter::default()), ..Self::new(secrets)? })
    }

    /// What is written from now on goes into this file. The name may come from anywhere.
    pub fn begin(&mut self, name: &str) -> io::Result<()> {
        self.flush()?;
        self.scrubber = Scrubber::knowing(self.secrets.clone());
        self.workloads = self.workloads.take().map(|_| LogFilter::default());
        let name =
            self.secrets.clean(crate::head(name, MAX_NAME_BYTES)).replace(char::is_control, "_");
        let parts: Vec<_> =
            name.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
        self.files.push((if parts.is_empty() { "unnamed".to_owned() } else { parts.join("/") }, 0));
        Ok(())
    }

    pub fn add(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.begin(name)?;
        self.write_all(text.as_bytes())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn end_line(&mut self, end: &str) -> io::Result<()> {
        let cut = if self.line.len() == MAX_LINE_BYTES { " [cut at 16 MiB]" } else { "" };
        let line = String::from_utf8_lossy(&self.line);
        let filtered = self.workloads.as_mut().map(|filter| filter.line(&line));
        let clean = self.scrubber.line(filtered.as_deref().unwrap_or(&line)) + cut + end;
        self.line.clear();
        let Some((_, size)) = self.files.last_mut() else { return Ok(()) };
        self.file.write_all(clean.as_bytes())?;
        *size += clean.len() as u64;
        Ok(())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = memchr::memchr(b'\n', bytes);
        let part = &bytes[..end.unwrap_or(bytes.len())];
        self.line.extend_from_slice(&part[..part.len().min(MAX_LINE_BYTES - self.line.len())]);
        match end {
            Some(end) => self.end_line("\n").map(|()| end + 1),
            None => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.line.is_empty() {
            self.end_line("")?;
        }
        self.file.flush()
    }
}

#[derive(Default)]
pub struct Bundle {
    pub spools: Vec<Spool>,
    /// What is not in it, and why: a line of the index each.
    pub gaps: Vec<String>,
}

impl Bundle {
    #[must_use]
    pub fn with(mut self, mut part: Self) -> Self {
        self.spools.append(&mut part.spools);
        self.gaps.append(&mut part.gaps);
        self
    }

    /// In place of saving it.
    pub fn read_into(mut self, analyzer: &mut Analyzer<'_>) -> Result<(), Error> {
        let read = self.each_file(|name, _, content| {
            if names::may_be_log(name) {
                analyzer.read(name, &mut *content);
            }
            io::copy(content, &mut io::sink()).map(drop)
        });
        read.map_err(Error::read(&std::env::temp_dir()))
    }

    fn each_file(
        &mut self,
        mut visit: impl FnMut(&str, u64, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        for spool in &mut self.spools {
            spool.flush()?;
            let content = spool.file.get_mut();
            content.rewind()?;
            spool
                .files
                .iter()
                .try_for_each(|(name, size)| visit(name, *size, &mut content.take(*size)))?;
        }
        Ok(())
    }

    /// Writes `log-bundle-YYYYMMDDhhmmss.tar.gz` in `folder`, as `openshift-install` names them.
    pub fn save_in(self, folder: &Path) -> Result<PathBuf, Error> {
        let times =
            (0..).map(|seconds| SystemTime::now() + std::time::Duration::from_secs(seconds));
        let stamp = |time| {
            humantime::format_rfc3339_seconds(time).to_string().replace(['-', 'T', ':', 'Z'], "")
        };
        let mut paths = times.map(|time| folder.join(format!("log-bundle-{}.tar.gz", stamp(time))));
        let path = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        let top = path.file_name().unwrap_or_default().to_string_lossy().replace(".tar.gz", "/");
        self.save_as(&path, &top).map_err(Error::write(&path))?;
        Ok(path)
    }

    /// Replaces nothing, and leaves nothing if it fails.
    fn save_as(mut self, path: &Path, top: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        let _cleanup = slipway_state::Cleanup::of(file.path());
        let mut archive = tar::Builder::new(GzEncoder::new(&mut file, flate2::Compression::new(3)));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut append = |name: &str, size: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o600);
            header.set_mtime(now);
            archive.append_data(&mut header, format!("{top}{name}"), content)
        };
        self.spools.iter_mut().try_for_each(Write::flush)?;
        let index = self.index();
        append("index.txt", index.len() as u64, &mut index.as_bytes())?;
        self.each_file(append)?;
        archive.into_inner()?.finish()?;
        file.persist_noclobber(path).map(drop).map_err(|error| error.error)
    }

    fn index(&self) -> String {
        let mut scrubber =
            Scrubber::knowing(self.spools.first().map(|it| it.secrets.clone()).unwrap_or_default());
        let gaps = self.gaps.iter().map(|gap| {
            format!("missing: {}\n", scrubber.line(&gap.replace(char::is_control, " ")))
        });
        let files = self
            .spools
            .iter()
            .flat_map(|spool| &spool.files)
            .map(|(name, size)| format!("{size:>10} {name}\n"));
        [format!("{HEADING}\n")].into_iter().chain(gaps).chain(files).collect()
    }
}

struct Copier<'a> {
    /// What the names of its files start with.
    origin: &'a str,
    spool: Spool,
    gaps: Vec<String>,
    unwritten: Option<io::Error>,
}

impl Copier<'_> {
    fn inside(&self, name: &str) -> String {
        let inside = name.strip_prefix(self.origin).filter(|it| !it.is_empty());
        let name = inside.unwrap_or(name.rsplit('/').next().unwrap_or(name));
        names::expanded(name.trim_start_matches(['!', '/'])).replace(names::INSIDE, "/")
    }
}

impl Visitor for Copier<'_> {
    fn wants(&mut self, name: &str) -> bool {
        let is_secret = names::holds_secrets(names::expanded(name));
        self.gaps.extend(is_secret.then(|| format!("{name}: its name says that it holds secrets")));
        !is_secret && self.unwritten.is_none()
    }

    fn text(&mut self, name: &str, content: &mut dyn Read, _: &mut Vec<String>) -> io::Result<()> {
        let mut written = self.spool.begin(&self.inside(name));
        let mut buffer = vec![0; 64 << 10];
        while written.is_ok() {
            match content.read(&mut buffer)? {
                0 => break,
                count => written = self.spool.write_all(&buffer[..count]),
            }
        }
        self.unwritten = written.err();
        Ok(())
    }

    fn binary(&mut self, name: &str) {
        self.gaps.push(format!("{}: it is not text, so it cannot be cleaned", self.inside(name)));
    }
}

/// Writes a cleaned copy of a bundle, a folder or a log into `folder`. Archives inside it become
/// folders. Returns the copy's path, and what was left out.
pub fn redact_bundle(
    bundle: &Path,
    folder: &Path,
    secrets: &Redactor,
) -> Result<(PathBuf, Vec<String>), Error> {
    let name = bundle.file_name().unwrap_or("bundle".as_ref()).to_string_lossy();
    let stem = [".tar", ".tgz", ".zip"]
        .iter()
        .fold(names::expanded(&name), |name, it| name.trim_end_matches(it));
    let path = folder.join(format!("{stem}-redacted.tar.gz"));
    if path.symlink_metadata().is_ok() {
        return Err(Error::Write(path, io::ErrorKind::AlreadyExists.into()));
    }
    let origin = bundle
        .strip_prefix(".")
        .ok()
        .filter(|_| bundle.is_dir())
        .unwrap_or(bundle)
        .display()
        .to_string();
    let mut copier =
        Copier { origin: &origin, spool: Spool::new(secrets)?, gaps: Vec::new(), unwritten: None };
    let mut walk = Walk::default();
    walk.path(bundle, &mut copier)?;
    copier.unwritten.map_or(Ok(()), Err).map_err(Error::write(&std::env::temp_dir()))?;
    let gaps = [copier.gaps, walk.notes()].concat();
    if copier.spool.is_empty() {
        return Err(Error::Read(bundle.to_owned(), io::Error::other("it holds no text")));
    }
    let copy = Bundle { spools: vec![copier.spool], gaps: gaps.clone() };
    std::fs::create_dir_all(folder).map_err(Error::write(folder))?;
    copy.save_as(&path, &format!("{stem}-redacted/")).map_err(Error::write(&path))?;
    Ok((path, gaps))
}
