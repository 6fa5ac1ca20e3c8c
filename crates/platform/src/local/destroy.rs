//! Removing a local cluster, however little or much of it exists.

use std::io::ErrorKind;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Signal, pidfd_send_signal};
use slipway_release::Cache;
use slipway_state::{ClusterDir, remove_if_present};

use super::process_id::ends_within;
use super::record::Layout;
use super::registration::Registration;
use super::{cgroups, helper, launch};
use crate::Error;

const STOP_LIMIT: Duration = Duration::from_secs(120);

/// Destroys the cluster in `dir`, and any that was there before the directory was deleted.
/// Returns whether there was one.
pub fn destroy(dir: &ClusterDir, cache: &Cache) -> Result<bool, Error> {
    let layout = Layout::of(dir);
    let has_files = dir.owns_private() && layout.root().exists();
    let mut registrations = Vec::new();
    if has_files {
        registrations.extend(stop_in_directory(dir, &layout)?);
    }
    registrations.extend(Registration::all_of(dir, cache)?);
    for registration in &registrations {
        stop(registration)?;
        registration.cgroups.iter().try_for_each(|path| cgroups::remove(path))?;
    }
    if has_files {
        remove_files(&layout)?;
    }
    for registration in &registrations {
        remove_if_present(&registration.copy)?;
    }
    Ok(has_files || !registrations.is_empty())
}

/// A launch that outlived its installer may not have registered its process yet, hence the loop.
fn stop_in_directory(dir: &ClusterDir, layout: &Layout) -> Result<Option<Registration>, Error> {
    let deadline = Instant::now() + STOP_LIMIT;
    loop {
        let stopped = launch::try_life_lock(layout)?.is_some();
        // A damaged file must not block this: the cache has a second copy.
        let registration = match Registration::read(layout) {
            Err(Error::State(slipway_state::Error::Damaged { .. })) => return Ok(None),
            read => read?,
        };
        if stopped {
            // In a copy of a directory, it describes the original's cluster.
            return Ok(registration.filter(|found| found.dir == dir.root() || !found.dir.exists()));
        }
        if Instant::now() > deadline {
            return Err(Error::io("stop the cluster")(ErrorKind::TimedOut));
        }
        registration.iter().try_for_each(stop)?;
        sleep(Duration::from_millis(10));
    }
}

fn stop(registration: &Registration) -> Result<(), Error> {
    let Some(process) = registration.process.as_ref().and_then(|process| process.open()) else {
        return Ok(());
    };
    pidfd_send_signal(&process, Signal::KILL).map_err(Error::io("stop the cluster"))?;
    registration.cgroups.iter().for_each(|path| cgroups::thaw(path));
    // The first process of a namespace is the last to end.
    if ends_within(&process, STOP_LIMIT) {
        Ok(())
    } else {
        Err(Error::io("stop the cluster")(ErrorKind::TimedOut))
    }
}

fn remove_files(layout: &Layout) -> Result<(), Error> {
    const ACTION: &str = "remove the nodes' files";

    // An ordinary user's nodes leave files of subordinate ids, which only the namespace's root may
    // remove. They go first, so that an interrupted run can still tell what this folder is.
    if remove_if_present(&layout.file("nodes")).is_err() {
        let output = helper::command("remove").arg("nodes").current_dir(layout.root()).output();
        let output = output.map_err(Error::io(ACTION))?;
        if !output.status.success() {
            return Err(Error::helper(ACTION, &output.stderr));
        }
    }
    Ok(remove_if_present(layout.root())?)
}
