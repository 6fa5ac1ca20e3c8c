//! The cluster directory: lock, versions, atomic writes.

mod cleanup;
mod directory;
mod error;
mod files;
mod private;
mod versioned;

pub use cleanup::Cleanup;
pub use directory::{ClusterDir, DirLock};
pub use error::Error;
pub use files::{
    age, create_private_dir, lock_within, paths_in, read_limited, read_text, remove_if_present,
    replace, write_durably, write_new,
};
pub use versioned::{parse_versioned, read_versioned, write_versioned};
