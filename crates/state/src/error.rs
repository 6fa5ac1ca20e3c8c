use std::io;
use std::path::{Path, PathBuf};

use slipway_finding::{Finding, error_chain};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is larger than the limit of {limit} bytes", path.display())]
    TooLarge { path: PathBuf, limit: u64 },
    /// Carries a position only: the parser's message may quote a secret.
    #[error("{what} is damaged at line {line}, column {column}")]
    Damaged { what: String, line: usize, column: usize },
    #[error("{what} has format version {found}, but this slipway reads only up to {newest}")]
    Newer { what: String, found: u32, newest: u32 },
    #[error("another slipway is working on {}", path.display())]
    Locked { path: PathBuf },
    #[error("{} was not written by slipway, and would be replaced", path.display())]
    Foreign { path: PathBuf },
}

impl Error {
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self + use<> {
        let path = path.to_owned();
        move |source| Self::Io { action, path, source }
    }

    pub fn finding(&self) -> Finding {
        let (id, fix) = match self {
            Self::Io { .. } => {
                ("state.io", "Check that path's permissions and free space, then run this again.")
            }
            Self::TooLarge { .. } => ("state.too-large", "Check that this is the right file."),
            Self::Damaged { .. } => ("state.damaged", "Restore it from a backup."),
            Self::Newer { .. } => ("state.newer-version", "Use the newer slipway that wrote it."),
            Self::Locked { .. } => ("state.locked", "Wait for that run to end, or stop it."),
            Self::Foreign { .. } => ("state.foreign", "Move it away, or choose another --dir."),
        };
        Finding::fail(id, error_chain(self)).fix(fix)
    }
}
