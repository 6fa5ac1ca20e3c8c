//! Machines made from Linux namespaces.
//!
//! One PID namespace holds the whole cluster, so that killing its first process leaves nothing.
//! In it runs the hub, which owns the nodes' network, boots them, and publishes their ports.
//! The hub boots them because a later login may be unable to move processes into their cgroups.
//!
//! With SELinux, nodes and pods run in the caller's domain, so mounted folders need no label.

mod addresses;
mod capacity;
mod cgroups;
mod destroy;
mod from_machine;
mod helper;
mod hub;
mod launch;
mod loop_device;
mod node;
mod prerequisites;
mod process_id;
mod reaper;
mod record;
mod registration;
mod stop;
mod user_namespace;

use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use ipnet::IpNet;
use slipway_config::InstallConfig;
use slipway_finding::{Events, Finding};
use slipway_plan::{CallName, Machine, Switch};
use slipway_release::{Cache, Release};
use slipway_state::{ClusterDir, create_private_dir};

pub use destroy::destroy;
pub use helper::run_helper;
pub use registration::list;

use self::node::releases::Releases;
use self::record::{Layout, Record};
use crate::{Error, Platform, Supply, Terminal};

const API_HOST: &str = "127.0.0.1";

pub struct Local {
    dir: ClusterDir,
    cache: Cache,
    record: Record,
}

impl Local {
    /// The cluster as the config wants it. `id` names it among this machine's clusters.
    pub fn configured(
        dir: &ClusterDir,
        cache: &Cache,
        id: &str,
        config: &InstallConfig,
        settings: &slipway_config::Local,
    ) -> Result<Self, Error> {
        let record = Record::wanted(dir, id, config, settings)?;
        Ok(Self { dir: dir.clone(), cache: cache.clone(), record })
    }

    /// The cluster as it was last supplied, if it ever was.
    pub fn recorded(dir: &ClusterDir, cache: &Cache) -> Result<Option<Self>, Error> {
        let record = Record::read(&Layout::of(dir))?;
        Ok(record.map(|record| Self { dir: dir.clone(), cache: cache.clone(), record }))
    }

    /// Whether nodes' files are there. An ordinary user's `rm -r` takes the state but not all of them.
    pub fn has_remains(dir: &ClusterDir) -> bool {
        dir.owns_private() && Layout::of(dir).root().exists()
    }

    pub fn has_cgroup_v1() -> bool {
        !cgroups::is_unified()
    }

    /// Ends every process of the cluster, and leaves its files. Returns whether it was running.
    pub fn stop(&self) -> Result<bool, Error> {
        stop::cluster(&self.dir)
    }

    /// Ends the node's processes at once, as a power cut would.
    pub fn stop_node(&self, name: &str) -> Result<(), Error> {
        stop::node(&Layout::of(&self.dir), name)
    }

    /// Stops the node and deletes its files. It can be run again.
    pub fn remove_node(&self, name: &str) -> Result<(), Error> {
        self.stop_node(name)?;
        destroy::remove_node(&Layout::of(&self.dir), name)
    }

    /// Takes a removed node out of the record, and has the hub let go of its ports and disks.
    pub async fn forget(&mut self, name: &str) -> Result<(), Error> {
        let layout = Layout::of(&self.dir);
        self.record.machines.retain(|it| it.name != name);
        self.record.disks.retain(|it| it.node != name);
        self.record.write(&layout)?;
        if hub::is_listening(&layout) { hub::converge(&layout).await.map(drop) } else { Ok(()) }
    }

    /// Whether this user may act on the nodes from this directory. Those that a copy names are the original's.
    pub fn check_directory(&self) -> Vec<Finding> {
        prerequisites::of_directory(&self.dir, &self.record)
    }

    /// What would keep the nodes from starting. Only reads.
    pub fn check(&self) -> Vec<Finding> {
        let (running, to_start): (Vec<_>, Vec<_>) =
            self.record.machines.iter().partition(|machine| self.is_up(&machine.name));
        let mut findings = prerequisites::check(&self.dir, &self.record, !running.is_empty());
        findings.extend(capacity::check(&to_start));
        findings
    }

    async fn bring_up(&mut self, supply: Supply<'_>, events: &Events) -> Result<(), Error> {
        let layout = Layout::of(&self.dir);
        create_private_dir(layout.root())?;
        // Every node can reach every release in the directory, so one that is to wait needs no step.
        if let Supply::Install(release) = supply {
            self.record.release = relative_to(&layout, release);
            self.record
                .machines
                .iter()
                .try_for_each(|it| node::releases::forget(&layout, &it.name))?;
        }
        self.record.write(&layout)?;
        launch::ensure_hub(&self.dir, &self.cache, &self.record).await?;
        let converged = hub::converge(&layout).await?;
        converged.warnings.into_iter().for_each(|warning| events.finding(warning));
        if !converged.forwards_registries && !self.record.registry_ports.is_empty() {
            let summary = "an earlier slipway started this cluster, so its nodes cannot reach a registry on this machine yet";
            let fix = "Run `slipway stop cluster`, and then `slipway start cluster`.";
            return Err(Finding::fail("local.restart-needed", summary).fix(fix).into());
        }
        node::folders::converge(&layout, &self.record).await?;
        if self.record.api_port != Some(converged.api_port) {
            self.record.api_port = Some(converged.api_port);
            self.record.write(&layout)?;
        }
        Ok(())
    }
}

/// A path that stays right when the cluster directory is moved.
fn relative_to(layout: &Layout, path: &Path) -> PathBuf {
    let beside = layout.root().parent().and_then(|parent| path.strip_prefix(parent).ok());
    beside.map_or_else(|| path.to_owned(), |rest| Path::new("..").join(rest))
}

impl Platform for Local {
    fn machines(&self) -> Vec<Machine> {
        self.record.machines.clone()
    }

    fn machine_networks(&self) -> Vec<IpNet> {
        self.record.networks.iter().copied().map(IpNet::V4).collect()
    }

    fn is_up(&self, machine: &str) -> bool {
        node::running(&Layout::of(&self.dir), machine).is_some()
    }

    fn supply<'a>(
        &'a mut self,
        supply: Supply<'a>,
        events: &'a Events,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        self.bring_up(supply, events).boxed_local()
    }

    fn uses(&self, machine: &str, release: &Path) -> bool {
        node::releases::uses(&Layout::of(&self.dir), machine, release)
    }

    fn switch<'a>(
        &'a self,
        machine: &'a str,
        from: &'a Path,
        to: &'a Path,
        switch: Switch,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        let layout = Layout::of(&self.dir);
        let releases = Releases::new(relative_to(&layout, to), relative_to(&layout, from));
        Box::pin(async move { node::releases::switch(&layout, machine, releases, switch).await })
    }

    fn free_bytes<'a>(&'a self, machine: &'a str) -> LocalBoxFuture<'a, Option<u64>> {
        let disk = rustix::fs::statvfs(Layout::of(&self.dir).node(machine)).ok();
        std::future::ready(disk.map(|it| it.f_bavail.saturating_mul(it.f_frsize))).boxed_local()
    }

    /// Every node has the cluster's copy mounted. Only the cache says what that should hold.
    /// So damage goes unnoticed once the cache has been cleared.
    fn damaged_files<'a>(
        &'a self,
        _: &'a str,
        release: &'a Path,
        digest: &'a str,
    ) -> LocalBoxFuture<'a, Vec<String>> {
        let cached = Release::cached(&self.cache, digest).ok().flatten();
        let damaged = cached.map(|image| image.damaged_files(&self.cache, release));
        std::future::ready(damaged.unwrap_or_default()).boxed_local()
    }

    fn api_host(&self) -> String {
        API_HOST.to_owned()
    }

    fn api_url(&self) -> Option<String> {
        self.record.api_port.map(|port| format!("https://{API_HOST}:{port}"))
    }

    fn agent(&self, machine: &str, call: CallName) -> Option<tokio::process::Command> {
        let mut command = helper::command("enter");
        command.args([machine, slipway_plan::paths::AGENT, "internal", "node", call.as_str()]);
        command.current_dir(Layout::of(&self.dir).root());
        Some(command.into())
    }

    fn shell(
        &self,
        machine: &str,
        words: &[&str],
        terminal: Terminal,
    ) -> Option<tokio::process::Command> {
        let mut command = helper::command(match terminal {
            Terminal::Attached => "run-on-terminal",
            Terminal::None => "run",
        });
        command.args([machine, &format!("{}/sh", slipway_plan::paths::BIN), "-c"]).args(words);
        command.current_dir(Layout::of(&self.dir).root());
        self.is_up(machine).then(|| command.into())
    }
}
