//! `create manifests`: writes slipway's add-ons to `manifests/`, where the user can edit them.

use std::path::PathBuf;

use crate::prepare::prepare_locked;
use crate::{Context, Failure};

/// Returns the files written.
pub async fn create_manifests(context: &Context) -> Result<Vec<PathBuf>, Failure> {
    let (prepared, _lock) = prepare_locked(context).await?;
    prepared.write_default_config(context)?;
    prepared.wanted.manifests.write(&context.dir)
}
