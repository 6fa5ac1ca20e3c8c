//! `slipway restore cluster` into an empty directory, against `slipway create cluster`.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::command::SLOW;
use crate::{Context, Result, Run, Sealed, files, take_turn};

const TARGET: f64 = 1.5;
/// This has the default three masters and three workers.
const CONFIG: &str = "apiVersion: v1\nmetadata: {name: bench}\nbaseDomain: slipway.test\nplatform: {local: {egress: false}}\n";

#[derive(Clone, Copy)]
pub struct Restores {
    install: Duration,
    restore: Duration,
}

impl Restores {
    fn ratio(&self) -> f64 {
        self.restore.div_duration_f64(self.install)
    }

    pub fn meets_target(&self) -> bool {
        self.ratio() <= TARGET
    }
}

impl fmt::Display for Restores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { install, restore }, ratio) = (self, self.ratio());
        write!(
            f,
            "restore {restore:.1?}, install {install:.1?}, ratio {ratio:.2} (target {TARGET:.2})"
        )
    }
}

/// Returns the median times. `show` gets each round as it ends.
pub fn compare(slipway: &Path, rounds: usize, show: impl Fn(&Restores)) -> Result<Restores> {
    let _turn = take_turn("benchmark")?;
    let home = tempfile::tempdir().context("making a home")?;
    let run = |line: &str| {
        let mut command = Command::new(slipway);
        command.env("SLIPWAY_SOURCES", "packages").env("AWS_EC2_METADATA_DISABLED", "true");
        command.current_dir(&home).arg("--dir=cluster").args(line.split(' ')).run(SLOW).map(drop)
    };
    let timed = |line: &str, then: &str| {
        Command::new("sync").run(SLOW)?;
        let started = Instant::now();
        let time = run(line).map(|()| started.elapsed());
        let outcome = time.and_then(|time| run(then).map(|()| time));
        run("destroy cluster")?;
        files::remove_tree(home.path().join("cluster")).and(outcome)
    };
    run("create cluster --dry-run --release=kubernetes")?;
    let _sealed = Sealed::enter()?;
    let round = |_| {
        files::write(home.path().join("cluster/install-config.yaml"), CONFIG)?;
        let install = timed("create cluster", "create backup --to=backup.tar")?;
        let restore = timed("restore cluster --yes --from=backup.tar", "status")?;
        let measured = Restores { install, restore };
        show(&measured);
        Ok(measured)
    };
    let all = (0..rounds.max(1)).map(round).collect::<Result<Vec<_>>>()?;
    let median = |side: fn(&Restores) -> Duration| {
        let mut sorted = Vec::from_iter(all.iter().map(side));
        sorted.sort();
        sorted[sorted.len() / 2]
    };
    Ok(Restores { install: median(|it| it.install), restore: median(|it| it.restore) })
}
