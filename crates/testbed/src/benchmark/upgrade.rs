//! `slipway upgrade cluster` against `kubeadm upgrade`, on the same hosts and versions.
//!
//! With one master, both have to take the API away for a while. slipway's time includes its checks,
//! sending the release, the snapshot, the step to containerd 2 and the proof.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::command::SLOW;
use crate::kubeadm::{Api, EARLIER, KUBERNETES, time_kubeadm_upgrade};
use crate::{Context, Hosts, Result, Run, files, take_turn};

const TARGET: f64 = 0.5;
const NODES: [(&str, &str); 3] =
    [("master", "master"), ("worker-0", "worker"), ("worker-1", "worker")];

/// Each side has the upgrade's time, and the longest pause in writes.
#[derive(Clone, Copy)]
pub struct Upgrades {
    slipway: [Duration; 2],
    kubeadm: [Duration; 2],
}

impl Upgrades {
    fn ratio(&self) -> f64 {
        self.slipway[0].div_duration_f64(self.kubeadm[0])
    }

    pub fn meets_target(&self) -> bool {
        self.ratio() <= TARGET
    }
}

impl fmt::Display for Upgrades {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, [time, pause]) in [("slipway", self.slipway), ("kubeadm", self.kubeadm)] {
            write!(f, "{name} {time:.1?} with writes paused for {pause:.1?}, ")?;
        }
        write!(f, "ratio {:.2} (target {TARGET:.2})", self.ratio())
    }
}

/// Returns the median times and the longest pauses. `show` gets each round as it ends.
pub fn compare(slipway: &Path, rounds: usize, show: impl Fn(&Upgrades)) -> Result<Upgrades> {
    let _turn = take_turn("benchmark")?;
    let home = tempfile::tempdir().context("making a home")?;
    for version in [EARLIER, KUBERNETES] {
        let mut build = Command::new(slipway);
        build.env("SLIPWAY_SOURCES", "packages").current_dir(&home).args(["release", "new"]);
        build
            .args([format!("--release=kubernetes:{version}"), format!("--to=oci:{version}")])
            .run(SLOW)?;
    }
    let round = |_| {
        let measured = Upgrades {
            kubeadm: time_kubeadm_upgrade()?,
            slipway: time_slipway(slipway, home.path())?,
        };
        show(&measured);
        Ok(measured)
    };
    let all = (0..rounds.max(1)).map(round).collect::<Result<Vec<_>>>()?;
    let summary = |side: fn(&Upgrades) -> [Duration; 2]| {
        let mut sorted: Vec<_> = all.iter().map(side).collect();
        sorted.sort();
        [sorted[sorted.len() / 2][0], sorted.iter().map(|it| it[1]).max().unwrap_or_default()]
    };
    Ok(Upgrades { slipway: summary(|it| it.slipway), kubeadm: summary(|it| it.kubeadm) })
}

fn time_slipway(binary: &Path, home: &Path) -> Result<[Duration; 2]> {
    let hosts = Hosts::boot(&NODES.map(|(name, _)| name))?;
    let listed = NODES.map(|(name, role)| json!({"name": name, "address": name, "role": role}));
    let config = json!({
        "apiVersion": "v1", "metadata": {"name": "bench"}, "baseDomain": "slipway.test",
        "platform": {"none": {"hosts": listed}},
    });
    files::remove_tree(home.join("cluster"))?;
    files::write(home.join("cluster/install-config.yaml"), config.to_string())?;
    let slipway = || {
        let mut command = hosts.on_network(binary);
        command.env("SLIPWAY_SOURCES", "packages").env("AWS_EC2_METADATA_DISABLED", "true");
        command.current_dir(home).args(["--dir=cluster", "--ssh-config"]).arg(hosts.ssh_config());
        command
    };
    slipway().args(["create", "cluster", &format!("--release=oci:{EARLIER}")]).run(SLOW)?;
    let mut kubectl = hosts.on_network(binary);
    kubectl.arg("--dir").arg(home.join("cluster")).arg("kubectl");
    let folder = tempfile::tempdir().context("making a folder for kubectl")?;
    let api = Api::start(kubectl, folder.path())?;
    let mut upgrade = slipway();
    upgrade.args(["upgrade", "cluster", &format!("--release=oci:{KUBERNETES}")]);
    Command::new("sync").run(SLOW)?;
    api.time_with_writes(move || upgrade.run(SLOW).map(drop))
}
