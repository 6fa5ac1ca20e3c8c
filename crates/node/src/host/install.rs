//! Having systemd run the agent. What the host had before is noted first, to give it back so.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slipway_plan::{Part, Role, paths};
use slipway_state::{create_private_dir, paths_in, read_versioned, write_durably, write_versioned};

use super::account::Account;
use super::firewall::{self, Opening};
use super::survey::MODULES;
use super::{mounts_below, read, run};
use crate::Error;

pub(crate) const UNIT: &str = "slipway.service";
pub(super) const UNIT_FILE: &str = "/etc/systemd/system/slipway.service";
const RECORD: &str = "/var/lib/slipway/host.json";
const VERSION: u32 = 1;
/// A folder that holds this many paths is not noted, so `destroy` leaves it and warns.
const MAX_NOTED: usize = 10_000;

/// Where the components write. Others may use these too.
const SHARED: [&str; 12] = [
    "/var/lib/kubelet",
    "/var/lib/etcd",
    "/var/lib/containerd",
    "/var/lib/cni",
    "/var/log/pods",
    "/var/log/containers",
    "/var/log/kubernetes",
    "/run/containerd",
    "/run/cni",
    "/run/netns",
    "/etc/cni",
    "/opt/cni",
];

const OWN: [&str; 3] = [paths::CONFIG, paths::LOGS, "/run/slipway"];

/// What the agent, the kubelet and kube-proxy set.
const SETTINGS: [&str; 9] = [
    "net/ipv4/ip_forward",
    "net/ipv6/conf/all/forwarding",
    "net/netfilter/nf_conntrack_max",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Before {
    version: u32,
    /// The real folders whose content was noted. In any other, what is new cannot be told.
    pub(super) roots: BTreeSet<PathBuf>,
    /// Those of them that were mount points.
    pub(super) mounted: BTreeSet<PathBuf>,
    /// All that others had in them.
    pub(super) paths: BTreeSet<PathBuf>,
    pub(super) settings: BTreeMap<String, String>,
    pub(super) opened: Vec<Opening>,
    pub(super) pod_networks: Vec<ipnet::IpNet>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) etcd_account: Option<Account>,
}

impl Before {
    pub(super) fn stored() -> Result<Option<Self>, Error> {
        match read_versioned(Path::new(RECORD), VERSION) {
            Err(slipway_state::Error::Damaged { .. }) => Ok(Some(Self::unknown()?)),
            // The record is written before the unit, so this one has been deleted.
            Ok(None) if Path::new(UNIT_FILE).exists() => Ok(Some(Self::unknown()?)),
            read => Ok(read?),
        }
    }

    /// Stands in for a damaged or deleted record. Only the folders that have slipway's name are then known to
    /// be the cluster's, so the removal leaves the others and says so.
    fn unknown() -> Result<Self, Error> {
        let own = OWN.iter().map(PathBuf::from).filter(|path| !path.is_symlink());
        let overlay = crate::stored::spec()?.and_then(|spec| spec.network.overlay);
        Ok(Self {
            version: VERSION,
            roots: own.collect(),
            pod_networks: overlay.map(|overlay| overlay.pod_networks).unwrap_or_default(),
            ..Self::default()
        })
    }

    fn now(part: &Part) -> Self {
        let setting = |name: &&str| {
            ((*name).to_owned(), read(&format!("/proc/sys/{name}")).trim().to_owned())
        };
        let mut before = Self {
            version: VERSION,
            settings: SETTINGS.iter().map(setting).collect(),
            pod_networks: part.pod_networks.clone(),
            ..Self::default()
        };
        for name in written_to().chain([paths::VOLUME_LINKS]) {
            let (root, mut found) = (real(name), BTreeSet::new());
            let is_mounted = mounts_below(&root).contains(&root);
            if !OWN.contains(&name) || is_mounted || Path::new(name).is_symlink() {
                note(&root, &mut found);
            }
            if found.len() < MAX_NOTED && found.iter().all(|it| it.to_str().is_some()) {
                before.paths.append(&mut found);
                before.mounted.extend(is_mounted.then(|| root.clone()));
                before.roots.insert(root);
            }
        }
        before
    }
}

/// Any of them may be a link, or behind one.
pub(super) fn written_to() -> impl Iterator<Item = &'static str> {
    SHARED.into_iter().chain(OWN)
}

pub(super) fn real(path: &str) -> PathBuf {
    let path = Path::new(path);
    let beside = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(beside).unwrap_or(path.to_owned())
}

pub(super) fn note(path: &Path, found: &mut BTreeSet<PathBuf>) {
    let Ok(facts) = path.symlink_metadata() else { return };
    found.insert(path.to_owned());
    if facts.is_dir() && found.len() < MAX_NOTED {
        paths_in(path).for_each(|it| note(&it, found));
    }
}

pub(super) fn has_begun() -> bool {
    Path::new(RECORD).exists()
}

pub(crate) fn etcd_user() -> Option<u32> {
    Some(Before::stored().ok()??.etcd_account?.id)
}

pub(crate) async fn install(part: &Part) -> Result<(), Error> {
    let mut before = Before::stored()?.unwrap_or_else(|| Before::now(part));
    let lacking = firewall::lacking(part).await?;
    before.opened.extend(
        lacking.iter().filter(|it| !before.opened.contains(it)).cloned().collect::<Vec<_>>(),
    );
    if part.role == Role::Master && before.etcd_account.is_none() {
        before.etcd_account = Some(Account::choose().await?);
    }
    create_private_dir(Path::new(paths::STATE))?;
    write_versioned(Path::new(RECORD), &before)?;
    firewall::open(&lacking).await?;
    if let Some(account) = &before.etcd_account {
        account.create().await?;
    }
    super::selinux::label_release().await?;
    write_durably(Path::new(UNIT_FILE), unit(part).as_bytes())?;
    run("systemctl", &["enable", "--now", UNIT]).await.map(drop)
}

fn unit(part: &Part) -> String {
    // A CNI that bridges its pods, such as Flannel, needs this for services. The built-in one routes them.
    let for_bridges = if part.has_overlay { "" } else { " br_netfilter" };
    format!(
        "[Unit]
Description=slipway's node agent
Wants=network-online.target
After=network-online.target firewalld.service
RequiresMountsFor={release} /var/lib/etcd /var/lib/kubelet /var/lib/containerd
StartLimitIntervalSec=0

[Service]
ExecStartPre=-/sbin/modprobe --all --quiet {modules}{for_bridges}
ExecStart={agent} internal node run
Restart=always
RestartSec=1
# Components and pods outlive the agent, which adopts them again.
KillMode=process
Delegate=yes
# They inherit this too, so that the kernel ends pods first.
OOMScoreAdjust=-999
# Their memory holds keys, which must not reach the disk.
MemorySwapMax=0
TasksMax=infinity
LimitNOFILE=1048576

[Install]
WantedBy=multi-user.target
",
        release = paths::RELEASE,
        modules = MODULES.join(" "),
        agent = paths::AGENT,
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<super::Before>(include_str!(
            "../../formats/host.v1.json"
        ));
    }
}
