//! `create kubeconfig`.

use std::path::PathBuf;

use crate::installed::Installed;
use crate::{Context, Failure, kubeconfig};

/// Writes `auth/kubeconfig` anew, with a fresh certificate.
pub fn create_kubeconfig(context: &Context) -> Result<PathBuf, Failure> {
    let installed = Installed::open(context)?;
    let _lock = context.dir.lock()?;
    kubeconfig::write(context, &installed.state, &installed.keys, installed.platform.as_ref())?;
    Ok(context.dir.kubeconfig())
}
