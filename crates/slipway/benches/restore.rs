//! Times a restore into an empty directory against a fresh install. Fails if the target is missed.
//!
//! As root: `cargo bench --bench restore [ROUNDS]`.

#![allow(clippy::print_stdout, reason = "the figures are this program's result")]

use std::path::Path;
use std::process::ExitCode;

use slipway_testbed::{Result, benchmark};

fn main() -> Result<ExitCode> {
    let rounds = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(5);
    let binary = Path::new(env!("CARGO_BIN_EXE_slipway"));
    let all = benchmark::restore::compare(binary, rounds, |round| println!("one round: {round}"))?;
    println!("all rounds: {all}");
    Ok(if all.meets_target() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
