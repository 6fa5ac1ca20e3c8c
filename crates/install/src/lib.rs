//! The pipeline from config to proven cluster, and the commands on a cluster that exists.

mod agents;
mod archive;
mod checks;
mod cloud;
mod converge;
mod create;
mod destroy;
mod diagnosis;
mod failure;
mod hosts;
mod images;
mod installed;
mod installer;
mod kubeconfig;
mod kubectl;
mod manifests;
mod new_config;
mod new_release;
pub mod openshift;
mod preflight;
mod prepare;
mod proof;
mod published;
mod registries;
mod release;
mod request;
mod state;
mod status;
mod wait;
mod waiting;
mod watch;

use std::path::PathBuf;

use slipway_finding::Events;
use slipway_release::{Cache, Sources};
use slipway_state::ClusterDir;

pub use checks::skip;
pub use cloud::volumes::keep_openshift_volumes;
pub use cloud::{cloud_of, destroy_bootstrap, destroy_by_id, refuse_outdated_by_tag, with_way_in};
pub use create::{Created, PlannedStep, create_cluster, create_manifests, plan_cluster};
pub use destroy::destroy_cluster;
pub use diagnosis::{Gathered, Inquiry, analyze_running, gather, secrets_in};
pub use failure::{Failure, Stage};
pub use hosts::first_boot::create_first_boot_files;
pub use hosts::leave::destroy_node;
pub use hosts::recover::recover;
pub use hosts::remove::hosts_of;
pub use images::load_images;
pub use kubeconfig::{create_kubeconfig, working_kubeconfig};
pub use kubectl::kubectl;
pub use new_config::NewConfig;
pub use new_release::NewRelease;
pub use preflight::{Report, check_offline, preflight};
pub use published::{Published, open_release};
pub use registries::{Registries, intent_in};
pub use request::{Naming, RELEASE_CHOICES, target_of};
pub use slipway_platform::cloud::{Destroyed, KeptVolume};
pub use status::{NodeReport, Status, status};
pub use wait::{Milestone, wait_for};

/// What every command works with.
#[derive(Debug, Clone)]
pub struct Context {
    pub dir: ClusterDir,
    pub cache: Cache,
    pub sources: Sources,
    pub naming: Naming,
    pub registries: Registries,
    pub skipped_checks: Vec<String>,
    pub inquiry: Inquiry,
    pub ssh: slipway_platform::ssh::Settings,
    /// The binary that a newly built release gets as its agent.
    pub agent: PathBuf,
    pub events: Events,
}

/// Unix seconds.
fn now() -> i64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(since_epoch.as_secs()).unwrap_or(i64::MAX)
}
