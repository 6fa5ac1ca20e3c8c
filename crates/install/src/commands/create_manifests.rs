//! `create manifests`: writes slipway's add-ons to `manifests/`, where the user can edit them.

use std::path::PathBuf;

use slipway_platform::Mode;

use crate::engine::Kubernetes;
use crate::goal::Goal;
use crate::settle::settle;
use crate::wanted::wanted;
use crate::{Context, Failure, provision};

/// Returns the files written.
pub async fn create_manifests(
    context: &Context,
    engine: Kubernetes,
) -> Result<Vec<PathBuf>, Failure> {
    let settled = settle(context, Goal::Install(engine), Mode::Apply).await?;
    let (provisioner, release) = provision::open(context, &settled).await?;
    let outcome = wanted(context, &settled, &release, provisioner.platform());
    provisioner.close().await;
    let (wanted, _) = outcome?;
    settled.create_directory(context)?;
    wanted.manifests.write(&context.dir)
}
