//! `destroy bootstrap`: removes the machine through which a cloud's private nodes are reached.

use crate::recorded_cloud::recorded;
use crate::{Context, Failure};

/// Returns whether there was one.
pub async fn destroy_bootstrap(context: &Context) -> Result<bool, Failure> {
    let _lock = context.dir.root().exists().then(|| context.dir.lock()).transpose()?;
    let Some(cloud) = recorded(context).await? else { return Ok(false) };
    let outcome = cloud.destroy_gateway().await;
    cloud.close().await;
    Ok(outcome?)
}
