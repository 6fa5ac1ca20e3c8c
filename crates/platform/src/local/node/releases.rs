//! Which of the directory's releases a node has mounted, and changing that while the node runs.

use std::fs;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use serde::{Deserialize, Serialize};
use slipway_plan::{CallName, Switch, SwitchRequest, paths};
use slipway_state::{read_versioned, remove_if_present, write_versioned};
use slipway_system::process;

use super::{command_inside, exit_code, join_node, join_user_namespace, mounts, running};
use crate::Error;
use crate::local::helper;
use crate::local::record::{Layout, Record};

const FILE: &str = "releases.json";
const VERSION: u32 = 1;
const SWITCH_LIMIT: Duration = Duration::from_secs(120);

/// The releases of a node that has been switched. The paths count from the platform's folder.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::local) struct Releases {
    version: u32,
    pub(super) in_use: PathBuf,
    /// The path may lead nowhere.
    pub(super) other: PathBuf,
}

impl Releases {
    pub(in crate::local) fn new(in_use: PathBuf, other: PathBuf) -> Self {
        Self { version: VERSION, in_use, other }
    }
}

pub(super) fn at_boot(record: &Record, name: &str) -> Result<Releases, Error> {
    let own = read_versioned(&Layout::current().node(name).join(FILE), VERSION)?;
    Ok(own.unwrap_or_else(|| Releases::new(record.release.clone(), PathBuf::new())))
}

/// The node then boots with the cluster's release.
pub(in crate::local) fn forget(layout: &Layout, name: &str) -> Result<(), Error> {
    Ok(remove_if_present(&layout.node(name).join(FILE))?)
}

/// Looks at the mount itself, since the hub of an earlier slipway boots nodes without this record.
pub(in crate::local) fn uses(layout: &Layout, name: &str, release: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let mounted = running(layout, name).and_then(|init| identity(&init.root().join("opt/slipway")));
    mounted.is_some() && mounted == identity(release)
}

pub(in crate::local) async fn switch(
    layout: &Layout,
    name: &str,
    releases: Releases,
    switch: Switch,
) -> Result<(), Error> {
    let action = format!("switch {name} to another release");
    let request = serde_json::to_string(&(releases, switch)).map_err(Error::io(&action))?;
    let mut command = tokio::process::Command::from(helper::command("switch"));
    // The helper outlives an interrupted slipway, so that no node is left between two releases.
    command.args([name, &request]).current_dir(layout.root()).process_group(0);
    let helper = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let ended = process::finish(helper.map_err(Error::io(&action))?, SWITCH_LIMIT).await;
    ended.map(drop).map_err(Error::process(&action))
}

/// The helper that [`switch`] starts. It returns the exit code of the agent's call.
pub(in crate::local) fn switch_inside(name: &str, request: &str) -> Result<u8, Error> {
    let (releases, switch): (Releases, Switch) =
        serde_json::from_str(request).map_err(Error::io("read the request"))?;
    let init = join_user_namespace(name)?;
    helper::unshare(UnshareFlags::NEWNS)?;
    let open = |path: &Path| fs::File::open(path).map_err(Error::io("find the node"));
    let (outside, folder) =
        (open("/proc/self/ns/mnt".as_ref())?, open(&Layout::current().node(name))?);
    // A mount can be attached once, and the second pair undoes a switch that the agent refuses.
    let open_both = || {
        Ok::<_, Error>([
            mounts::detached_copy(&releases.in_use)?,
            mounts::detached_copy(&releases.other)?,
        ])
    };
    let ([new, old], [refused, kept]) = (open_both()?, open_both()?);
    join_node(name, &init)?;

    mount_both(&new, &old)?;
    let code = call_agent(switch)?;
    if code != 0 {
        return mount_both(&kept, &refused).map(|()| code);
    }
    move_into_link_name_space(outside.as_fd(), Some(LinkNameSpaceType::Mount))
        .and_then(|()| rustix::process::fchdir(folder))
        .map_err(Error::io(format!("leave {name}")))?;
    Ok(write_versioned(&Path::new(".").join(FILE), &releases).map(|()| 0)?)
}

fn mount_both(in_use: &OwnedFd, other: &OwnedFd) -> Result<(), Error> {
    mounts::replace(paths::OTHER_RELEASE, other)?;
    mounts::replace(paths::RELEASE, in_use)?;
    mounts::stand_in_for_losetup()
}

/// The agent of the newer release is called, since the earlier one may not have the call.
fn call_agent(switch: Switch) -> Result<u8, Error> {
    let newer = match switch {
        Switch::Upgrade { .. } => paths::RELEASE,
        Switch::Undo | Switch::Rollback => paths::OTHER_RELEASE,
    };
    let call = || {
        let mut agent = command_inside(&format!("{newer}/bin/slipway"));
        agent.args(["internal", "node", CallName::SwitchRelease.as_str()]).stdin(Stdio::piped());
        let (mut agent, request) =
            (agent.spawn()?, serde_json::to_vec(&SwitchRequest { switch, mark: None })?);
        // An agent that lacks the call exits without reading, and says so.
        let _ = agent.stdin.take().map(|mut stdin| stdin.write_all(&request));
        agent.wait()
    };
    call().map(exit_code).map_err(Error::io("run the agent"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<super::Releases>(include_str!(
            "../../../formats/releases.v1.json"
        ));
    }
}
