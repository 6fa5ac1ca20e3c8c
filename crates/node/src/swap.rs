//! Keeps the memory of the agent and its components, which holds keys, out of a host's swap. With
//! cgroup v2 the unit's `MemorySwapMax` does that. systemd has no such setting for cgroup v1.

use std::fs;

use crate::Error;

pub(crate) fn forbid() -> Result<(), Error> {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // Any other cgroup holds other programs too, and the root's setting is the whole machine's.
    let own = cgroups.lines().find_map(|line| line.split_once(":memory:"));
    let Some((_, own)) = own.filter(|(_, path)| path.ends_with(crate::host::UNIT)) else {
        return Ok(());
    };
    let setting = format!("/sys/fs/cgroup/memory{own}/memory.swappiness");
    fs::write(&setting, "0").map_err(Error::io(format!("set {setting}")))
}
