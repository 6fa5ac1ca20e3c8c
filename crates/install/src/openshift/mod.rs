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

use slipway_config::{Document, FILE_NAME, Target};
use slipway_openshift::InstallerDir;

pub use self::create::{Outcome, create};
pub use self::destroy::{destroy, save_files_of_cleared_cluster};
pub use self::pass_on::pass_on;
pub use self::program::extract;
pub use self::wait_for::wait;
use crate::request::Request;
use crate::state::State;
use crate::{Context, Failure};

/// Whether the directory holds an OpenShift cluster, or nothing and the release named is OpenShift.
pub async fn is_meant(context: &Context) -> Result<bool, Failure> {
    let dir = &context.dir;
    if State::path(dir).exists() {
        return Ok(false);
    }
    let installer_dir = InstallerDir::of(dir);
    let is_committed = installer_dir.record()?.is_committed();
    let document = Document::read(&dir.root().join(FILE_NAME)).ok();
    let has_config = dir.root().join(FILE_NAME).exists();
    Ok(match Request::choose(&context.naming, dir, document.as_ref(), None).await {
        _ if is_committed || dir.holds_openshift_state() => true,
        Ok(Some(request)) if has_config || request.likely.is_some() => {
            request.target(document.as_ref()) != Target::Kubernetes
        }
        _ => installer_dir.is_in_use() || context.naming.installer.is_some(),
    })
}
