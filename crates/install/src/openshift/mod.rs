//! The pipeline for an OpenShift or OKD release: preflight, trust, and then its own installer.

mod create;
mod later;
mod lookout;
mod manifests;
mod program;
mod session;

use slipway_config::{Document, FILE_NAME, Target};
use slipway_openshift::Workshop;

pub use self::create::{Outcome, create};
pub use self::later::{destroy, pass_on, save_files_of_cleared_cluster, wait};
pub use self::program::extract;
use crate::request::Request;
use crate::state::State;
use crate::{Context, Failure};

/// Whether the directory holds an OpenShift cluster, or nothing and the release named is OpenShift.
pub async fn is_meant(context: &Context) -> Result<bool, Failure> {
    let dir = &context.dir;
    if State::path(dir).exists() {
        return Ok(false);
    }
    let workshop = Workshop::of(dir);
    let is_committed = workshop.record()?.is_committed();
    let document = Document::read(&dir.root().join(FILE_NAME)).ok();
    let has_config = dir.root().join(FILE_NAME).exists();
    Ok(match Request::choose(&context.naming, dir, document.as_ref(), None).await {
        _ if is_committed || dir.holds_openshift_state() => true,
        Ok(Some(request)) if has_config || request.likely.is_some() => {
            request.target(document.as_ref()) != Target::Kubernetes
        }
        _ => workshop.is_in_use() || context.naming.installer.is_some(),
    })
}
