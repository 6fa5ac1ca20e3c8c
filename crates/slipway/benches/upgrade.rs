//! Times an upgrade of three hosts against kubeadm's. Fails if the target is missed.
//!
//! As root: `cargo bench --bench upgrade [ROUNDS]`.

#![allow(clippy::print_stdout, reason = "the figures are this program's result")]

use std::path::Path;
use std::process::ExitCode;

use slipway_testbed::{Result, benchmark};

fn main() -> Result<ExitCode> {
    let rounds = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(3);
    let binary = Path::new(env!("CARGO_BIN_EXE_slipway"));
    let all = benchmark::upgrade::compare(binary, rounds, |round| println!("one round: {round}"))?;
    println!("all rounds: {all}");
    Ok(if all.meets_target() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
