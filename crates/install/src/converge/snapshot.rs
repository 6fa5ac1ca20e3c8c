//! The snapshot of etcd that an upgrade takes before it stops anything.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::Duration;

use slipway_finding::Finding;
use slipway_plan::{CallName, Hasher};
use slipway_state::{Cleanup, Error};

use crate::agents::AgentError;
use crate::recorded_release::Upgrade;
use crate::watch::Watch;

const LIMIT: Duration = Duration::from_secs(3600);
const DIGEST_BYTES: u64 = 32;

/// The last upgrade's snapshot is replaced only by one that has been verified.
pub(super) async fn take(watch: &Watch<'_>, master: &str) -> Result<(), Finding> {
    let (dir, path) = (&watch.context.dir, Upgrade::snapshot(&watch.context.dir));
    let unwritten = |error| Error::io("write", &path)(error).finding();
    watch.events.info(format!("Taking a snapshot of etcd on {master}"));
    let mut file = tempfile::NamedTempFile::new_in(dir.private()).map_err(unwritten)?;
    let _cleanup = Cleanup::of(file.path());
    let sent = watch.agents.0.download(
        master,
        CallName::Snapshot,
        file.reopen().map_err(unwritten)?,
        LIMIT,
    );
    sent.await.map_err(|error| AgentError::from(error).finding(master))?;
    if !is_whole(file.as_file_mut()).map_err(unwritten)? {
        let summary = format!("the snapshot from {master} does not match its own digest");
        let fix = "Check the disks of that master and of this machine, and run this again.";
        return Err(Finding::fail("upgrade.snapshot-failed", summary).subject(master).fix(fix));
    }
    file.as_file().sync_all().map_err(unwritten)?;
    file.persist(&path).map(drop).map_err(|error| unwritten(error.error))
}

/// A snapshot ends with the SHA-256 of all that comes before.
fn is_whole(file: &mut File) -> io::Result<bool> {
    let Some(length) = file.metadata()?.len().checked_sub(DIGEST_BYTES) else { return Ok(false) };
    let (mut hasher, mut digest) = (Hasher::default(), Vec::new());
    file.rewind()?;
    io::copy(&mut file.take(length), &mut hasher)?;
    file.read_to_end(&mut digest)?;
    Ok(hasher.finish() == hex::encode(digest))
}
