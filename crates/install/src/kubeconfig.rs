//! `auth/kubeconfig`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use slipway_plan::{
    Credentials, Keys, admin_kubeconfig_is_current, fingerprint, kubeconfig_is_shared,
};
use slipway_platform::Platform;
use slipway_state::{
    ClusterDir, create_private_dir, read_limited, remove_if_present, replace, write_durably,
};

use crate::installed::{Installed, ready_api_url, unfinished};
use crate::state::State;
use crate::{Context, Failure, now};

const SIZE_LIMIT: u64 = 8 << 20;
/// The copy that names another master, in the private folder.
const FAILOVER_FILE: &str = "failover-kubeconfig";

/// The path of `auth/kubeconfig`, or, while the API does not answer at the address in that file, of a
/// copy that names a master that does.
pub async fn working_kubeconfig(context: &Context) -> Result<PathBuf, Failure> {
    let dir = &context.dir;
    let redirect = async {
        let Installed { state, keys, platform } = Installed::open(context).ok()?;
        let (usual, ready) =
            (platform.api_url()?, ready_api_url(platform.as_ref(), &state, &keys).await?);
        let text = read(dir).ok()?.filter(|_| ready != usual)?;
        redirected(&text, &state.identity.name, &usual, &ready)
    };
    let Some(copy) = redirect.await else { return Ok(dir.kubeconfig()) };
    let path = dir.private().join(FAILOVER_FILE);
    replace(&path, copy.as_bytes())?;
    Ok(path)
}

/// Changes only the cluster's main entry, so that a master's own context still means that master.
/// `None` if the user has given that entry another server than `from`.
fn redirected(kubeconfig: &str, cluster: &str, from: &str, to: &str) -> Option<String> {
    let mut document: Value = serde_saphyr::from_str(kubeconfig).ok()?;
    let mut entries = document.get_mut("clusters")?.as_array_mut()?.iter_mut();
    let entry = entries.find(|it| it["name"] == cluster && it["cluster"]["server"] == from)?;
    entry["cluster"]["server"] = to.into();
    Some(document.to_string())
}

/// Leaves a file that works alone, since the user may have changed its context.
pub(crate) fn refresh(
    context: &Context,
    state: &State,
    keys: &Keys,
    platform: &dyn Platform,
) -> Result<(), Failure> {
    if let Some(text) = read(&context.dir)? {
        let mut servers =
            platform.api_urls_by_master().into_iter().map(|(_, url)| url).chain(platform.api_url());
        if servers.all(|it| admin_kubeconfig_is_current(&text, keys, &it, lifetime(state), now())) {
            return Ok(());
        }
        context.events.info("Reissuing auth/kubeconfig");
    }
    reissue(context, state, keys, platform)
}

/// For a change after which a copy of the earlier file may no longer work.
pub(crate) fn reissue(
    context: &Context,
    state: &State,
    keys: &Keys,
    platform: &dyn Platform,
) -> Result<(), Failure> {
    if crate::merged_kubeconfig::exists(&context.dir) {
        context.events.info("Your own kubeconfig may no longer work. `slipway create kubeconfig --merge` renews its address and credentials");
    }
    write(context, state, keys, platform)
}

pub(crate) fn remove(context: &Context) -> Result<(), Failure> {
    let path = context.dir.kubeconfig();
    keep_if_shared(context)?;
    remove_if_present(&path)?;
    // The folder stays if anything else is in it.
    let _ = path.parent().map(std::fs::remove_dir);
    Ok(())
}

pub(crate) fn expiry(dir: &ClusterDir) -> Option<i64> {
    slipway_plan::kubeconfig_expiry(&read(dir).ok()??)
}

pub(crate) fn read(dir: &ClusterDir) -> Result<Option<String>, Failure> {
    let bytes = read_limited(&dir.kubeconfig(), SIZE_LIMIT)?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

pub(crate) fn write(
    context: &Context,
    state: &State,
    keys: &Keys,
    platform: &dyn Platform,
) -> Result<(), Failure> {
    let api = platform.api_url().ok_or_else(unfinished)?;
    let path = context.dir.kubeconfig();
    create_private_dir(path.parent().unwrap_or(Path::new(".")))?;
    keep_if_shared(context)?;
    let credentials = Credentials::admin(keys, lifetime(state), now())?;
    Ok(replace(
        &path,
        credentials
            .kubeconfig(&state.identity.name, &api, &platform.api_urls_by_master())
            .expose()
            .as_bytes(),
    )?)
}

/// Other tools add their own credentials to whichever file `KUBECONFIG` names.
fn keep_if_shared(context: &Context) -> Result<(), Failure> {
    if let Some(text) = read(&context.dir)?.filter(|text| kubeconfig_is_shared(text)) {
        let kept = context
            .dir
            .kubeconfig()
            .with_extension(format!("kept-{:.8}", fingerprint(text.as_bytes())));
        write_durably(&kept, text.as_bytes())?;
        context.events.info(format!(
            "auth/kubeconfig had other credentials too; they are in {}",
            kept.display()
        ));
    }
    Ok(())
}

fn lifetime(state: &State) -> Duration {
    Duration::from_secs(state.certificate_lifetime_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_main_entry_is_redirected_and_only_if_the_user_has_not_changed_it() {
        let text =
            "clusters:\n- {name: c-cp1, cluster: {server: a}}\n- {name: c, cluster: {server: a}}\n";
        let copy: Value = serde_json::from_str(&redirected(text, "c", "a", "b").unwrap()).unwrap();
        assert_eq!([0, 1].map(|at| &copy["clusters"][at]["cluster"]["server"]), ["a", "b"]);
        assert_eq!(redirected(text, "c", "other", "b"), None);
        assert_eq!(redirected("just text", "c", "a", "b"), None);
    }
}
