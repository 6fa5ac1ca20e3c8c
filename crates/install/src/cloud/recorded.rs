//! The cloud that the directory has a record of.

use slipway_config::{Document, FILE_NAME, Intent, Target};
use slipway_platform::cloud::Cloud;

use crate::{Context, Failure};

/// The check that a user skips to trust the first host key that a new machine shows.
pub(super) const UNVERIFIED: &str = "ssh.host-key-unverified";

/// What the directory's config asks of the cloud, if there is a config that can be read.
pub(crate) fn intent(context: &Context) -> Option<Intent> {
    Some(Document::read(&context.dir.root().join(FILE_NAME)).ok()?.intent(Target::Kubernetes))
}

pub(crate) async fn recorded(context: &Context) -> Result<Option<Cloud>, Failure> {
    Ok(Cloud::recorded(&context.dir, intent(context).as_ref(), &context.events).await?)
}

/// Describes the directory's infrastructure for a person.
pub fn cloud_of(context: &Context) -> Result<Option<String>, Failure> {
    Ok(Cloud::described(&context.dir)?)
}
