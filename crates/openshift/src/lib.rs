//! Driving a release's `openshift-install`.
//!
//! The installer deletes its config, and makes a new cluster identity whenever it finds one. So it
//! runs in a [`Workshop`], a private folder of the cluster directory. That gets the config once, and
//! is kept in step with the directory both ways.

mod addresses;
mod generated;
mod log;
mod originals;
mod progress;
mod record;
mod run;
mod sync;
mod workshop;

pub use addresses::Addresses;
pub use log::FILE as LOG_FILE;
pub use record::{Infrastructure, Pinned, Record};
pub use run::{Ended, Exit, Run, handles_signals};
pub use workshop::{Given, MANIFESTS_MARKER, Workshop};
