//! The cluster's cgroups: one below the caller's in each hierarchy, with a child for each node.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use slipway_system::mounts::{self, Mount};

use crate::Error;

const REMOVAL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub(super) struct Hierarchy {
    /// The list is written as in `/proc/self/cgroup`, so it is empty for version 2.
    pub(super) controllers: String,
    own: PathBuf,
}

pub(super) fn is_unified() -> bool {
    Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

pub(super) fn hierarchies() -> Result<Vec<Hierarchy>, Error> {
    let own = fs::read("/proc/self/cgroup").map_err(Error::io("read /proc/self/cgroup"))?;
    let mounts = mounts::read().map_err(Error::io("read the mount table"))?;
    let mut found = parse(&String::from_utf8_lossy(&own), &mounts);
    found.retain(|hierarchy| hierarchy.controllers.is_empty() || !is_unified());
    Ok(found)
}

fn parse(own_cgroups: &str, mounts: &[Mount]) -> Vec<Hierarchy> {
    let mounted = |controllers: &str, path: &str| {
        mounts.iter().find_map(|Mount { root, mount_point, fs_type, options, .. }| {
            let has = |controller| options.iter().any(|option| option == controller);
            let fits = match controllers {
                "" => fs_type == "cgroup2",
                _ => fs_type == "cgroup" && controllers.split(',').all(has),
            };
            let below = Path::new(path).strip_prefix(root).ok().filter(|_| fits)?;
            mount_point.starts_with("/sys/fs/cgroup").then(|| mount_point.join(below))
        })
    };
    let hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        Some(Hierarchy { controllers: controllers.to_owned(), own: mounted(controllers, path)? })
    };
    own_cgroups.lines().filter_map(hierarchy).collect()
}

/// The cgroup in which the launcher starts.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// The cgroup is the caller's, so the cluster gets a new one below it.
    Shared,
    /// systemd made the cgroup for this cluster.
    Own,
}

/// Returns the cluster's cgroup in each hierarchy that may be written to.
pub(super) fn choose(id: &str, scope: Scope) -> Result<Vec<PathBuf>, Error> {
    let writable = hierarchies()?.into_iter().filter(|h| access(&h.own, Access::WRITE_OK).is_ok());
    let place = |hierarchy: Hierarchy| match scope {
        Scope::Shared => hierarchy.own.join(format!("slipway-{id}")),
        Scope::Own => hierarchy.own,
    };
    Ok(writable.map(place).collect())
}

/// Moves this process into `parent/child`, and lets that child have the parent's controllers.
pub(super) fn enter(parent: &Path, child: &str) -> Result<(), Error> {
    let leaf = parent.join(child);
    make(parent)
        .and_then(|()| make(&leaf))
        .and_then(|()| fs::write(leaf.join("cgroup.procs"), "0"))
        .map_err(Error::io(format!("join the cgroup {}", leaf.display())))?;
    // Version 2 hands controllers down only from a cgroup that holds no process, hence this order.
    // One that is refused stays off, and the node's facts then say so.
    let offered = fs::read_to_string(parent.join("cgroup.controllers")).unwrap_or_default();
    for controller in offered.split_whitespace() {
        let _ = fs::write(parent.join("cgroup.subtree_control"), format!("+{controller}"));
    }
    Ok(())
}

/// Gives the cgroup eight times a sibling's share of a busy CPU. It is no limit on anyone.
pub(super) fn favour(path: &Path) {
    set_where_offered(path, [("cpu.shares", "8192"), ("cpu.weight", "800")]);
}

/// Keeps a node's memory, which holds keys, out of the machine's swap.
pub(super) fn forbid_swap(path: &Path) {
    set_where_offered(path, [("memory.swappiness", "0"), ("memory.swap.max", "0")]);
}

/// Takes one setting for each cgroup version. A cgroup has at most one of them.
fn set_where_offered(path: &Path, settings: [(&str, &str); 2]) {
    for (setting, value) in settings {
        if path.join(setting).exists() {
            let _ = fs::write(path.join(setting), value);
        }
    }
}

fn make(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        made => made?,
    }
    // A version 1 cpuset starts with no CPU and no memory, and takes no process until it has both.
    if !path.join("cgroup.controllers").exists() {
        for setting in ["cpuset.cpus", "cpuset.mems"] {
            if let Ok(value) = fs::read(path.join("..").join(setting)) {
                fs::write(path.join(setting), value)?;
            }
        }
    }
    Ok(())
}

/// Lets frozen processes run, since version 1 cannot kill them otherwise.
pub(super) fn thaw(path: &Path) {
    let state = path.join("freezer.state");
    if state.exists() {
        let _ = fs::write(state, "THAWED");
        children(path).iter().for_each(|child| thaw(child));
    }
}

/// Removes a cgroup with all below it, giving dying processes time to leave.
pub(super) fn remove(path: &Path) -> Result<(), Error> {
    let deadline = Instant::now() + REMOVAL_LIMIT;
    loop {
        match remove_tree(path) {
            Ok(()) => return Ok(()),
            // A scope is systemd's to remove, which it does once the scope is empty.
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(20)),
            Err(error) => {
                return Err(Error::io(format!("remove the cgroup {}", path.display()))(error));
            }
        }
    }
}

fn remove_tree(path: &Path) -> io::Result<()> {
    children(path).iter().try_for_each(|child| remove_tree(child))?;
    match fs::remove_dir(path) {
        Err(_) if !path.exists() => Ok(()),
        removed => removed,
    }
}

fn children(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.filter(|e| e.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_cgroups_are_found_below_their_mounts() {
        let own = "3:cpu,cpuacct:/box/job\n2:name=systemd:/a:b\n1:rdma:/\n0::/user\n";
        let mounts = "\
            1 0 0:1 /box /sys/fs/cgroup/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n\
            2 0 0:2 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n\
            3 0 0:3 / /run/other rw - cgroup2 none rw\n\
            4 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
        let found: Vec<_> = parse(own, &mounts::parse(mounts.as_bytes()))
            .into_iter()
            .map(|hierarchy| hierarchy.own)
            .collect();
        let expected = ["cpu,cpuacct/job", "systemd/a:b", "unified/user"];
        assert_eq!(found, expected.map(|path| Path::new("/sys/fs/cgroup").join(path)));
    }
}
