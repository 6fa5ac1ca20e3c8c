//! The pipeline for an OpenShift or OKD release: preflight, trust, and then its own installer.

mod create;
mod destroy;
mod existing;
mod manifests;
mod monitor;
mod pass_on;
mod program;
mod session;
mod wait_for;

pub use self::create::{Outcome, create};
pub use self::destroy::{
    Consent, destroy_bootstrap, destroy_cluster, save_files_of_cleared_cluster,
};
pub use self::pass_on::{print, write_template};
pub use self::program::extract;
pub use self::wait_for::{Waiter, wait};
