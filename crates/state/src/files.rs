//! Files that are private to their owner, and either whole or absent.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slipway_text::Malformed;
use tempfile::NamedTempFile;

use crate::Error;

pub fn create_private_dir(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::io("create", path))
}

/// Replaces a file atomically, and returns once that would survive a power cut.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let write = || {
        synced_copy(path, bytes)?.persist(path)?;
        File::open(folder_of(path))?.sync_all()
    };
    write().map_err(Error::io("write", path))
}

/// Replaces a file atomically without waiting for the disk. It suits what can be made again.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let written = scratch_copy(path, bytes).and_then(|file| Ok(file.persist(path)?));
    written.map(drop).map_err(Error::io("write", path))
}

/// Like [`write_durably`], but never replaces: a file that is there, or comes meanwhile, is an error.
pub fn write_new(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let created = synced_copy(path, bytes).and_then(|file| Ok(file.persist_noclobber(path)?));
    created.map(drop).map_err(Error::io("create", path))
}

fn scratch_copy(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix(".partial-").tempfile_in(folder_of(path))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

fn synced_copy(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let file = scratch_copy(path, bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file's bytes, or `None` when there is no such file.
pub fn read_limited(path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(Error::io("read", path))?,
    };
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    if bytes.len() as u64 > limit {
        return Err(Error::TooLarge { path: path.to_owned(), limit });
    }
    Ok(Some(bytes))
}

/// Reads a file that a user wrote. Returns `None` unless it is UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<String>, Error> {
    let missing = || Error::io("read", path)(io::ErrorKind::NotFound.into());
    let bytes = read_limited(path, limit)?.ok_or_else(missing)?;
    Ok(slipway_text::decode(&bytes, Malformed::Refuse).ok().map(Into::into))
}

/// Lists the paths in a folder. One that is missing or cannot be read counts as empty.
pub fn paths_in<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Returns the time since the file was modified, if that is known and lies in the past.
pub fn age(path: &Path) -> Option<Duration> {
    path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// Locks a file or folder until the handle is dropped. Returns `None` if others hold it for the whole limit.
pub fn lock_within(path: &Path, limit: Duration) -> io::Result<Option<File>> {
    let (file, started) = (File::open(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(_) if started.elapsed() > limit => return Ok(None),
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Removes a file, a link or a whole folder.
pub fn remove_if_present(path: &Path) -> Result<(), Error> {
    let removed = fs::symlink_metadata(path).and_then(|found| {
        if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.map_err(Error::io("remove", path)),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_written_file_is_private_and_leaves_no_scratch_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys");
        write_durably(&path, b"one").unwrap();
        replace(&path, b"two").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"two");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn reading_stops_at_the_limit() {
        let error = read_limited(Path::new("/dev/zero"), 16).unwrap_err();
        assert!(matches!(error, Error::TooLarge { limit: 16, .. }));
    }
}
