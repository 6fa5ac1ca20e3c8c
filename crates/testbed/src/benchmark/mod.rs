//! slipway against its peers, in alternating runs on one machine. [`compare`] is for kubeadm.
//!
//! An install keeps both cores of a small machine busy, so CPU time saved anywhere shortens it.
//! `perf record -a` of one local install on two cores gave the API server 28% of the time,
//! containerd with ctr, runc and the shims 21%, slipway's own processes 11%, etcd 8%, nft and
//! iptables 7%, the kubelets 6% and other components 9%, and 8% was idle. A larger `GOGC` gained
//! nothing measurable. About half of the install passes before the API server is ready, and one
//! second of that is its own fixed pause before it creates its roles.

mod agents;
pub mod analyze;
mod comparison;
mod create;
pub mod hosts;
pub mod policy;
pub mod registry;
mod report;
pub mod restore;
pub mod upgrade;

use std::path::Path;

pub use comparison::{Comparison, show};
pub use report::{Report, Round};

use crate::{Result, take_turn, time_kubeadm};

/// Runs one warm-up round, which fills both tools' caches and is not counted, and then `rounds`
/// more. `show` gets each with its number as it ends; the warm-up is number 0.
pub fn compare(
    slipway: &Path,
    rounds: usize,
    mut show: impl FnMut(usize, &Round),
) -> Result<Report> {
    let _turn = take_turn("benchmark")?;
    let mut measure = |number| {
        let kubeadm = time_kubeadm()?;
        let (slipway, again, agent_peak_kib) = create::time_slipway(slipway)?;
        let round = Round { kubeadm, slipway, again, agent_peak_kib };
        show(number, &round);
        Ok(round)
    };
    measure(0)?;
    Report::of(&(1..=rounds).map(measure).collect::<Result<Vec<_>>>()?)
}
