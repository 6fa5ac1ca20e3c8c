//! What preflight needs to know of a host. It leaves nothing behind.

use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use slipway_plan::{PROTOCOL_VERSION, Part, Port, Role, Survey, paths};
use slipway_state::paths_in;

use super::{addresses, install, read, selinux};
use crate::{Error, facts, files, stored};

pub(super) const MODULES: [&str; 5] = ["overlay", "veth", "nf_tables", "nf_conntrack", "vxlan"];
const SYNCS: usize = 50;
const SYNC_LIMIT: Duration = Duration::from_secs(2);
/// What etcd writes to its log at a time.
const SYNC_BYTES: usize = 2300;
const RESOLV_CONF: &str = "/etc/resolv.conf";
const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";

/// What another install leaves, or an engine that uses the same socket and storage.
const LEFTOVERS: [&str; 7] = [
    "/etc/kubernetes/manifests",
    "/etc/cni/net.d",
    "/var/lib/etcd",
    "/var/lib/kubelet",
    "/var/lib/containerd",
    "/var/lib/rancher",
    "/var/lib/k0s",
];

pub(crate) async fn survey(part: &Part) -> Result<Survey, Error> {
    let (system, node_name) = (rustix::system::uname(), stored::spec()?.map(|spec| spec.name));
    let kernel = system.release().to_string_lossy().into_owned();
    let is_new = node_name.is_none() && !install::has_begun();
    let disk = rustix::fs::statvfs(existing("/var/lib/containerd"))
        .map_err(Error::io("measure the disk"))?;
    let wanted = MODULES.iter().filter(|it| part.has_overlay || **it != "vxlan");
    Ok(Survey {
        version: PROTOCOL_VERSION,
        hostname: system.nodename().to_string_lossy().into_owned(),
        cpus: std::thread::available_parallelism().map_or(1, usize::from),
        memory_mib: facts::memory_mib(),
        free_mib: disk.f_bavail.saturating_mul(disk.f_frsize) >> 20,
        sync_micros: if is_new && part.role == Role::Master {
            time_syncs().unwrap_or_default()
        } else {
            Vec::new()
        },
        has_swap: has_swap(),
        cgroups: facts::cgroups(),
        missing_modules: wanted
            .filter(|it| lacks_module(&kernel, it))
            .map(|it| (*it).to_owned())
            .collect(),
        is_selinux_enforcing: selinux::is_enforcing(),
        has_container_policy: selinux::has_container_policy(),
        drops_forwarded: drops_forwarded(),
        has_firewalld_alone: crate::nft::usable().await.is_none()
            && super::firewall::is_running().await,
        busy_ports: part.all_ports().into_iter().filter(|port| is_new && is_busy(*port)).collect(),
        has_resolver_loop: is_loop(RESOLV_CONF) && real_resolver().is_none(),
        name_servers: name_servers(real_resolver().as_deref().unwrap_or(RESOLV_CONF)),
        ssh_client: ssh_client(),
        addresses: addresses::list().await?,
        leftovers: LEFTOVERS
            .iter()
            .filter(|it| is_new && is_used(it, part))
            .map(|it| (*it).to_owned())
            .collect(),
        authority: files::authority()?,
        node_name,
        kernel,
        now_millis: UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64,
    })
}

/// ufw drops what is forwarded, unless it is told otherwise.
/// Another firewall that does so is not detected here, and fails the proof.
fn drops_forwarded() -> bool {
    let has = |file, line| read(file).lines().any(|it| it.trim().replace('"', "") == line);
    has("/etc/ufw/ufw.conf", "ENABLED=yes")
        && !has("/etc/default/ufw", "DEFAULT_FORWARD_POLICY=ACCEPT")
        && !read("/etc/ufw/user.rules").contains("-A ufw-user-forward")
}

/// sudo drops the variable, so it is looked for in the parents too.
fn ssh_client() -> Option<IpAddr> {
    let parent = |pid: &u32| {
        let status = read(&format!("/proc/{pid}/status"));
        status.lines().find_map(|it| it.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::process::id()), parent).take(8).find_map(|pid| {
        let environment = read(&format!("/proc/{pid}/environ"));
        let ends = environment.split('\0').find_map(|it| it.strip_prefix("SSH_CONNECTION="))?;
        ends.split(' ').next()?.parse().ok()
    })
}

/// Now, or after the next boot.
fn has_swap() -> bool {
    let is_swap = |line: &str| {
        !line.trim_start().starts_with('#')
            && line.split_whitespace().nth(2) == Some("swap")
            && !line.contains("noauto")
    };
    read("/proc/swaps").lines().count() > 1 || read("/etc/fstab").lines().any(is_swap)
}

/// The file that has the real servers, where `/etc/resolv.conf` names systemd's stub.
pub(crate) fn real_resolver() -> Option<String> {
    (is_loop(RESOLV_CONF) && Path::new(RESOLVED).exists() && !is_loop(RESOLVED))
        .then(|| RESOLVED.to_owned())
}

fn is_loop(file: &str) -> bool {
    name_servers(file).iter().any(IpAddr::is_loopback)
}

fn name_servers(file: &str) -> Vec<IpAddr> {
    let server = |line: &str| {
        let address = line.trim_start().strip_prefix("nameserver")?.split_whitespace().next()?;
        // A link-local address names its interface, as in `fe80::1%eth0`.
        address.split('%').next()?.parse().ok()
    };
    read(file).lines().filter_map(server).collect()
}

/// The path, or the nearest folder above it that exists.
fn existing(path: &str) -> &Path {
    Path::new(path).ancestors().find(|it| it.exists()).unwrap_or(Path::new("/"))
}

/// An empty folder may be a disk that was mounted for the purpose.
fn is_used(folder: &str, part: &Part) -> bool {
    // podman's package brings a network, which the built-in one comes before.
    let is_podmans = |name: &str| name.ends_with("-podman-bridge.conflist") || name == "cni.lock";
    let is_data = |name: &str| {
        name != "lost+found" && !name.starts_with('.') && !(part.has_overlay && is_podmans(name))
    };
    paths_in(folder).any(|it| is_data(&it.file_name().unwrap_or_default().to_string_lossy()))
}

fn is_busy(port: Port) -> bool {
    let bound = match port {
        Port::Tcp(port) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).map(drop),
        Port::Udp(port) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).map(drop),
    };
    bound.is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}

/// A kernel with no list of modules has built in whatever it has, and cannot be asked.
fn lacks_module(kernel: &str, name: &str) -> bool {
    let lists =
        ["builtin", "dep"].map(|list| read(&format!("/lib/modules/{kernel}/modules.{list}")));
    let is_listed = lists.iter().any(|list| list.contains(&format!("/{name}.ko")));
    !lists[0].is_empty() && !is_listed && !Path::new("/sys/module").join(name).exists()
}

fn time_syncs() -> std::io::Result<Vec<u64>> {
    let (mut file, started, mut times) =
        (tempfile::tempfile_in(existing(paths::ETCD_DATA))?, Instant::now(), Vec::new());
    // etcd sets its log's room aside first, so a sync writes no metadata.
    let _ = rustix::fs::fallocate(
        &file,
        rustix::fs::FallocateFlags::empty(),
        0,
        (SYNCS * SYNC_BYTES) as u64,
    );
    while times.len() < SYNCS && started.elapsed() < SYNC_LIMIT {
        file.write_all(&[1; SYNC_BYTES])?;
        let before = Instant::now();
        file.sync_data()?;
        times.push(before.elapsed().as_micros() as u64);
    }
    times.sort_unstable();
    Ok(times)
}
