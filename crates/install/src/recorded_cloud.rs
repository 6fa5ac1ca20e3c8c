//! The cloud that the directory has a record of.

use slipway_platform::cloud::Cloud;

use crate::{Context, Failure};

pub(crate) async fn recorded(context: &Context) -> Result<Option<Cloud>, Failure> {
    Ok(Cloud::recorded(&context.dir, context.config.cloud_intent().as_ref(), &context.events)
        .await?)
}

/// Describes the directory's infrastructure for a person.
pub fn cloud_of(context: &Context) -> Result<Option<String>, Failure> {
    Ok(Cloud::described(&context.dir)?)
}
