//! Getting a snapshot of etcd from a master, and verifying one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use slipway_finding::Finding;
use slipway_plan::{CallName, Hasher};
use slipway_platform::Platform;
use slipway_state::{Cleanup, Error};
use tempfile::NamedTempFile;

use crate::agents::AgentError;

pub(crate) const TRANSFER_LIMIT: Duration = Duration::from_secs(3600);
const DIGEST_BYTES: u64 = 32;
const PIECE_BYTES: u64 = 1 << 20;

/// A part of a file, such as one entry of an archive.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) length: u64,
}

impl Extent {
    /// From `start` to the end of the file.
    pub(crate) fn rest_of(file: &File, start: u64) -> io::Result<Self> {
        Ok(Self { start, length: file.metadata()?.len().saturating_sub(start) })
    }

    pub(crate) fn reader(self, mut file: &File) -> io::Result<io::Take<&File>> {
        file.seek(SeekFrom::Start(self.start))?;
        Ok(file.take(self.length))
    }
}

pub(crate) struct Verified {
    pub(crate) digest: String,
    /// Whether the snapshot holds one of the texts that were looked for.
    pub(crate) has_mark: bool,
}

/// A snapshot ends with the SHA-256 of all that comes before. Returns `None` if this one does not.
pub(crate) fn verify(file: &File, extent: Extent, marks: &[&str]) -> io::Result<Option<Verified>> {
    let Some(length) = extent.length.checked_sub(DIGEST_BYTES) else { return Ok(None) };
    let (mut data, mut hasher) = (Extent { length, ..extent }.reader(file)?, Hasher::default());
    let overlap = marks.iter().map(|mark| mark.len()).max().unwrap_or_default();
    let (mut window, mut has_mark) = (Vec::new(), false);
    loop {
        // The window keeps the end of the last piece, since a mark may lie across two.
        window.drain(..window.len().saturating_sub(overlap));
        let kept = window.len();
        if (&mut data).take(PIECE_BYTES).read_to_end(&mut window)? == 0 {
            break;
        }
        hasher.write_all(&window[kept..])?;
        let is_there = |mark: &&str| memchr::memmem::find(&window, mark.as_bytes()).is_some();
        has_mark = has_mark || marks.iter().any(is_there);
    }
    let (digest, mut stated) = (hasher.finish(), Vec::new());
    file.take(DIGEST_BYTES).read_to_end(&mut stated)?;
    Ok((digest == hex::encode(stated)).then_some(Verified { digest, has_mark }))
}

/// Adds a new snapshot from this master to the end of `file`, whose name is `path`, and verifies it.
pub(crate) async fn append(
    platform: &dyn Platform,
    master: &str,
    (mut file, path): (&File, &Path),
) -> Result<Extent, Finding> {
    let unwritten = |error| Error::io("write", path)(error).finding();
    let start = file.seek(SeekFrom::End(0)).map_err(unwritten)?;
    let to = file.try_clone().map_err(unwritten)?;
    let sent = platform.download(master, CallName::Snapshot, &[], to, TRANSFER_LIMIT);
    sent.await.map_err(|error| AgentError::from(error).finding(master))?;
    let extent = Extent::rest_of(file, start).map_err(unwritten)?;
    verify(file, extent, &[]).map_err(unwritten)?.map(|_| extent).ok_or_else(|| {
        let summary = format!("the snapshot from {master} does not match its own digest");
        let fix = "Check the disks of that master and of this machine, and run this again.";
        Finding::fail("etcd.snapshot-failed", summary).subject(master).fix(fix)
    })
}

/// Has `write` fill a file that only its owner can read. That replaces `path` only once it is whole.
pub(crate) async fn replace_with(
    path: &Path,
    write: impl AsyncFnOnce(&File) -> Result<(), Finding>,
) -> Result<(), Finding> {
    let unwritten = |error| Error::io("write", path)(error).finding();
    let folder = path.parent().unwrap_or(Path::new("."));
    let file = NamedTempFile::new_in(folder).map_err(unwritten)?;
    let _cleanup = Cleanup::of(file.path());
    write(file.as_file()).await?;
    file.as_file().sync_all().map_err(unwritten)?;
    file.persist(path).map_err(|error| unwritten(error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritten)
}
