//! `slipway analyze` against the least that anything can do with a log: search it, or unpack it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use super::comparison::{Comparison, Goal, time};
use crate::command::SLOW;
use crate::{Context, Result, Run, install_on_machine};

const BYTES: u64 = 1_000_000_000;
const MAX_MIB: f64 = 150.0;
const CAUSE: &str = "node.swap-enabled";

pub fn compare(slipway: &Path) -> Result<Vec<Comparison>> {
    install_on_machine(&["ripgrep", "time"])?;
    let home = tempfile::tempdir().context("making a folder")?;
    let home = home.path();
    for (name, bytes) in [("big.log", BYTES), ("quarter.log", BYTES / 4)] {
        write_log(&home.join(name), bytes).context(name)?;
    }
    Command::new("tar").args(["-czf", "big.tar.gz", "big.log"]).current_dir(home).run(SLOW)?;
    let analyze = |file| time(home, slipway, &["analyze", file], CAUSE);
    let peer = |script| time(home, Path::new("sh"), &["-c", script], "");
    Ok(vec![
        Comparison::of(Goal("1 GB against rg", 3.0, MAX_MIB), || {
            Ok([analyze("big.log")?, peer("rg -ci 'error|fail' big.log")?])
        })?,
        // The time must grow no faster than the log does.
        Comparison::of(Goal("1 GB against a quarter of it", 4.4, MAX_MIB), || {
            Ok([analyze("big.log")?, analyze("quarter.log")?])
        })?,
        Comparison::of(Goal("its .tar.gz against gzip", 1.5, MAX_MIB), || {
            Ok([analyze("big.tar.gz")?, peer("gzip -dc big.tar.gz >/dev/null")?])
        })?,
    ])
}

/// A node's journal in which no two lines are equal. A fifth are errors, and the cause comes last.
fn write_log(path: &Path, bytes: u64) -> io::Result<()> {
    let (mut file, mut written, mut state) = (BufWriter::new(File::create(path)?), 0, 1_u64);
    let mut random = move || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state >> 16
    };
    let pod = |_| {
        let letter = |at: u64| char::from(b"bcdfghjklmnpqrstvwxz2456789"[(at % 27) as usize]);
        let suffix: String = (0..5).map(|_| letter(random())).collect();
        format!("team/web-{:010x}-{suffix}", random() >> 8)
    };
    let pods: Vec<_> = (0..300).map(pod).collect();
    while written < bytes {
        let (second, id, number) = (written * 86_400 / bytes, random(), random());
        let clock = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
        let (pod, klog) =
            (&pods[(number % 300) as usize], format!("0304 {clock}.{:06}    2210", id % 1_000_000));
        let message = match random() % 10 {
            0 => format!(
                "kubelet[2210]: E{klog} pod_workers.go:1301] \"Error syncing pod, skipping\" err=\"back-off {}s restarting failed container\" pod=\"{pod}\"",
                number % 300
            ),
            1 => format!(
                "kubelet[2210]: W{klog} reflector.go:561] failed to list *v1.Node: Get \"https://api.test:6443/api/v1/nodes?resourceVersion={}\": dial tcp 192.0.2.{}:6443: connect: connection refused",
                id % 9_000_000,
                number % 250
            ),
            2..=4 => format!(
                "kubelet[2210]: I{klog} kubelet.go:2453] \"SyncLoop (PLEG): event for pod\" pod=\"{pod}\" event={{\"ID\":\"{id:012x}{number:012x}\",\"Type\":\"ContainerStarted\"}}"
            ),
            5..=7 => format!(
                "crio[1890]: time=\"2026-03-04T{clock}Z\" level=info msg=\"Started container {id:012x}{number:012x}: {pod}\" id={number:012x} name=/runtime.v1.RuntimeService/StartContainer"
            ),
            8 => format!(
                "kubelet[2210]: I{klog} httplog.go:134] \"HTTP\" verb=\"GET\" URI=\"/metrics\" latency=\"{}.{}ms\" srcIP=\"192.0.2.{}:{}\" resp=200",
                id % 90,
                number % 999,
                id % 250,
                number % 60_000
            ),
            _ => format!("systemd[1]: Started libcontainer container {id:012x}{number:012x}."),
        };
        let line = format!("Mar 04 {clock} worker-0 {message}\n");
        file.write_all(line.as_bytes())?;
        written += line.len() as u64;
    }
    writeln!(
        file,
        "Mar 04 23:59:59 worker-0 kubelet[2210]: F0304 23:59:59.1 2210 run.go:72] running with swap on is not supported"
    )?;
    file.flush()
}
