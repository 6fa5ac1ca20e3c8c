//! Taking the release. What a broken transfer brought is kept, and nothing is used unverified.
//!
//! The installer sends a [`Shipment`] on one line. The answer is how many bytes of each file are
//! here already, and the rest of each file follows.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use slipway_plan::{Call, Hasher, Shipment, ShippedFile, call, paths};
use slipway_state::remove_if_present;

use crate::Error;

/// `folder` is replaced once every file has been verified.
pub(crate) fn receive(shipment: &Shipment, folder: &str) -> Result<(), Error> {
    rustix::process::umask(0o022.into());
    let mut input = io::stdin().lock();
    // The receiver of a connection that broke may not have noticed yet.
    let lock = fs::create_dir_all(paths::PARTIAL_RELEASE)
        .and_then(|()| File::open(paths::PARTIAL_RELEASE));
    let _lock = lock
        .and_then(|it| it.lock().map(|()| it))
        .map_err(Error::io(format!("create {}", paths::PARTIAL_RELEASE)))?;
    let had = shipment
        .files
        .iter()
        .map(|file| already(file).map_err(Error::io(format!("store {}", file.path))));
    let had: <call::Receive as Call>::Answer = had.collect::<Result<_, _>>()?;
    writeln!(io::stdout(), "{}", serde_json::json!(had)).map_err(Error::io("answer"))?;
    let mut damaged = Vec::new();
    for (file, had) in shipment.files.iter().zip(had) {
        let is_sound =
            complete(file, had, &mut input).map_err(Error::io(format!("store {}", file.path)))?;
        damaged.extend((!is_sound).then_some(file.path.as_str()));
    }
    if !damaged.is_empty() {
        return Err(Error::Damaged(slipway_finding::listed(damaged)));
    }
    remove_if_present(Path::new(folder))?;
    finish(shipment, folder).map_err(Error::io(format!("create {folder}")))
}

fn place(path: &str) -> io::Result<PathBuf> {
    if !Path::new(path).components().all(|it| matches!(it, Component::Normal(_))) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    let path = Path::new(paths::PARTIAL_RELEASE).join(path);
    path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
}

fn already(file: &ShippedFile) -> io::Result<u64> {
    let path = place(&file.path)?;
    // This program came ahead of the release that it is part of.
    if let Some(own) = std::env::current_exe().ok().filter(|it| {
        it.ends_with(&file.path) && !it.starts_with(super::install::real(paths::RELEASE))
    }) {
        let _ = fs::hard_link(own, &path);
    }
    // An upgrade leaves most files as they are, and those need not be sent again.
    let in_use = Path::new(paths::RELEASE).join(&file.path);
    if !path.exists() && is_copy(&in_use, file).unwrap_or(false) {
        let _ = fs::hard_link(in_use, &path);
    }
    Ok(fs::metadata(path).map_or(0, |it| it.len().min(file.size)))
}

fn is_copy(path: &Path, file: &ShippedFile) -> io::Result<bool> {
    let (found, mut hasher) = (path.symlink_metadata()?, Hasher::default());
    if !found.is_file() || found.len() != file.size {
        return Ok(false);
    }
    io::copy(&mut io::BufReader::with_capacity(256 << 10, File::open(path)?), &mut hasher)?;
    Ok(hasher.finish() == file.sha256)
}

/// Returns whether the file is sound. One that is not is removed.
fn complete(file: &ShippedFile, had: u64, input: &mut impl Read) -> io::Result<bool> {
    let (path, mut hasher) = (place(&file.path)?, Hasher::default());
    // A program that runs cannot be opened for writing.
    let is_whole = had == file.size && had > 0;
    let mut stored = File::options().read(true).append(!is_whole).create(!is_whole).open(&path)?;
    io::copy(&mut (&mut stored).take(had), &mut hasher)?;
    let (mut left, mut buffer) = (file.size - had, vec![0; 256 << 10]);
    while left > 0 {
        let count = input.take(left).read(&mut buffer)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        hasher.write_all(&buffer[..count])?;
        stored.write_all(&buffer[..count])?;
        left -= count as u64;
    }
    if hasher.finish() != file.sha256 || stored.metadata()?.len() != file.size {
        return fs::remove_file(path).map(|()| false);
    }
    // Starts the writing, so that the sync at the end has little left to wait for.
    let _ = rustix::fs::fadvise(&stored, 0, None, rustix::fs::Advice::DontNeed);
    stored.set_permissions(Permissions::from_mode(file.mode & 0o755)).map(|()| true)
}

fn finish(shipment: &Shipment, folder: &str) -> io::Result<()> {
    for (path, target) in &shipment.links {
        let path = place(path)?;
        let _ = fs::remove_file(&path);
        symlink(target, path)?;
    }
    fs::write(place(paths::RELEASE_MARK)?, &shipment.mark)?;
    rustix::fs::syncfs(File::open(paths::PARTIAL_RELEASE)?)?;
    fs::rename(paths::PARTIAL_RELEASE, folder)
}
