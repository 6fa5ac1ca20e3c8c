//! Checks: facts in, findings out.
//!
//! Every check only reads, has a deadline, and fails only for what is certain to break the install.
//! What it could not find out is `unknown`.

mod aws;
mod cgroups;
mod hosts;
mod ignition;
mod install;
mod manifests;
mod network;
mod offline;
mod pull_secret;
mod pulls;
mod release;
mod vsphere;

pub use cgroups::check_cgroup_v1;
pub use hosts::{Pairs, Peer, Surveyed, check_host};
pub use ignition::check_ignition;
pub use install::{Install, check_install};
pub use manifests::planned_nodes;
pub use offline::{check_offline, check_pull_secret_offline};
pub use pull_secret::check_pull_secret;
pub use pulls::{Pullers, Pulls};
pub use release::{ReleaseCheck, Wanted, build_for};
