//! Starting the cluster's namespace and its hub, apart from the command that asked for it.

use std::fs::{self, File, OpenOptions};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::geteuid;
use rustix::thread::UnshareFlags;
use slipway_release::Cache;
use slipway_state::{ClusterDir, remove_if_present};
use tokio::time::{Instant, sleep, timeout};

use super::process_id::ProcessId;
use super::record::{Layout, Record};
use super::registration::Registration;
use super::{cgroups, helper, hub, reaper, user_namespace};
use crate::Error;

const LOG: &str = "hub.log";
const START_LIMIT: Duration = Duration::from_secs(120);

/// The lock that the cluster's processes hold from before the first starts until the last is dying.
/// Whoever gets it knows that none runs.
pub(super) fn try_life_lock(layout: &Layout) -> Result<Option<File>, Error> {
    let path = layout.file("life.lock");
    let file = OpenOptions::new().create(true).append(true).read(true).open(&path);
    let file = file.map_err(slipway_state::Error::io("open", &path))?;
    Ok(file.try_lock().is_ok().then_some(file))
}

pub(super) async fn ensure_hub(
    dir: &ClusterDir,
    cache: &Cache,
    record: &Record,
) -> Result<(), Error> {
    let layout = Layout::of(dir);
    let fresh = Registration::new(dir, cache, record);
    let failed = || {
        Error::helper("start the cluster's hub", &fs::read(layout.file(LOG)).unwrap_or_default())
    };
    let (deadline, mut launched) = (Instant::now() + START_LIMIT, false);
    while !hub::is_listening(&layout) {
        match try_life_lock(&layout)? {
            Some(lock) if !launched => {
                // After a crash, or a kill. A copied directory names cgroups that are not its own.
                let earlier = Registration::read(&layout)?;
                if let Some(earlier) = earlier.filter(|earlier| !earlier.is_running()) {
                    earlier.cgroups.iter().try_for_each(|path| cgroups::remove(path))?;
                }
                remove_if_present(&layout.file(LOG))?;
                fresh.write(&layout)?;
                start(&layout, lock, &record.id).await?;
                launched = true;
            }
            None if Instant::now() < deadline => sleep(Duration::from_millis(3)).await,
            _ => return Err(failed()),
        }
    }
    // The directory may have moved, or the cache been cleared.
    let Some(known) = Registration::read(&layout)? else { return Ok(()) };
    if known.dir != fresh.dir || known.copy != fresh.copy || !known.copy.exists() {
        Registration { cgroups: known.cgroups, process: known.process, ..fresh }.write(&layout)?;
    }
    Ok(())
}

/// Returns when the launcher has ended; the lock then tells whether it left a cluster running.
async fn start(layout: &Layout, lock: File, id: &str) -> Result<(), Error> {
    let mut command = tokio::process::Command::from(launcher(id)?);
    let run = async {
        let log = OpenOptions::new().create(true).append(true).open(layout.file(LOG))?;
        command.current_dir(layout.root()).stdin(lock).stdout(log.try_clone()?).stderr(log);
        timeout(START_LIMIT, command.kill_on_drop(true).status()).await?
    };
    run.await.map(drop).map_err(Error::io("launch the cluster"))
}

/// With systemd and cgroup v2, a login's own cgroup cannot be divided, so systemd is asked for one.
fn launcher(id: &str) -> Result<Command, Error> {
    let user_manager =
        std::env::var_os("XDG_RUNTIME_DIR").map(|dir| Path::new(&dir).join("systemd/private"));
    let manager = match user_manager {
        _ if !cgroups::is_unified() || !Path::new("/run/systemd/system").exists() => None,
        _ if geteuid().is_root() => Some("--system"),
        Some(socket) if rustix::fs::access(&socket, rustix::fs::Access::WRITE_OK).is_ok() => {
            Some("--user")
        }
        _ => None,
    };
    let Some(manager) = manager else { return Ok(helper::command("launch")) };
    let mut command = Command::new("systemd-run");
    command.args([manager, "--scope", "--quiet", "--collect", "--property=Delegate=yes"]);
    command.arg(format!("--unit=slipway-{id}-{}", std::process::id()));
    command.arg(std::env::current_exe().map_err(Error::io("find this program"))?);
    command.args(helper::PREFIX).args(["launch", "in-scope"]);
    Ok(command)
}

/// The launcher. Its standard input is the life lock, which it hands on.
pub(super) fn launch(scope: cgroups::Scope) -> Result<(), Error> {
    rustix::process::setsid().map_err(Error::io("leave the terminal's session"))?;
    rustix::process::umask(0o022.into());
    helper::withhold_inherited_descriptors()?;
    let mut registration = Registration::current()?;
    registration.cgroups = cgroups::choose(&registration.id, scope)?;
    registration.write(&Layout::current())?;
    for cgroup in &registration.cgroups {
        cgroups::enter(cgroup, "hub")?;
    }
    user_namespace::become_root()?;
    helper::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID)?;
    // Nothing mounted here reaches the machine, and what the machine unmounts is let go here too.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .map_err(Error::io("separate the cluster's mounts"))?;
    let init = helper::command("cluster-init").env_clear().spawn();
    init.map(drop).map_err(Error::io("start the cluster's first process"))
}

/// The cluster's PID 1. When it ends, the kernel ends every node.
pub(super) fn cluster_init() -> Result<(), Error> {
    let registration =
        Registration { process: Some(ProcessId::own()?), ..Registration::current()? };
    registration.write(&Layout::current())?;
    let hub = helper::command("hub").stdin(Stdio::null()).spawn();
    reaper::reap_until_it_ends(&hub.map_err(Error::io("start the hub"))?);
    Ok(())
}
