//! A file that the user names for a result is replaced only if it holds an earlier such result.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use slipway_finding::Finding;
use slipway_install::{Failure, Stage};

/// Fails unless `path` is new, is empty, is no plain file, or begins with `start`.
pub(crate) fn refuse_other_file(option: &str, path: &Path, start: &str) -> Result<(), Failure> {
    if !path.is_file() {
        return Ok(());
    }
    let mut found = Vec::new();
    let read = File::open(path).and_then(|it| it.take(start.len() as u64).read_to_end(&mut found));
    if read.is_ok() && (found.is_empty() || found == start.as_bytes()) {
        return Ok(());
    }
    let summary =
        format!("{option} would replace {}, which this command did not write", path.display());
    let fix = format!("Give {option} another name, or move that file away.");
    Err(Failure::new(Stage::Usage, Finding::fail("usage", summary).fix(fix)))
}
