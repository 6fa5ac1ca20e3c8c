//! Test servers and test hosts.
//!
//! - [`Sealed`]: a network with no way out, and a [`Registry`], [`Proxy`] and [`NameServer`] for it.
//! - [`Moto`] and [`Vcsim`] for the clouds, [`Web`] for faults, and [`images`] to fill a registry.
//! - [`Hosts`]: Debian servers with systemd and sshd, made of namespaces.
//! - [`Adversity`]: a disk that is full or read-only, and other trouble for a command.
//! - [`BareRoot`]: a newcomer's Debian, with only Rust and a C compiler.
//! - [`Guest`]: a Debian machine with cgroup v2 and its own kernel, under QEMU.
//! - [`time_kubeadm`] and [`benchmark`]: the install's speed, against kubeadm's.
//!
//! All need root on a Debian machine on amd64. They install the packages that they lack, and keep
//! what they build in `slipway-testbed` under the XDG cache, which is safe to delete between runs.

#![allow(clippy::print_stderr, reason = "slow preparation and failed clean-up must show in tests")]

mod adversity;
mod bare;
pub mod benchmark;
mod cache;
mod command;
mod daemon;
mod debian;
mod encodings;
mod error;
mod files;
mod first_boot;
mod formats;
pub mod guest;
mod hosts;
pub mod images;
mod kubeadm;
mod manual;
mod pod_network;
mod sealed;
mod servers;
mod ssh;
mod sweeper;
mod tool_images;
mod wait;

pub use adversity::Adversity;
pub use bare::BareRoot;
pub use cache::take_turn;
pub use command::Run;
pub use debian::install_on_machine;
pub use encodings::utf16;
pub use error::{Context, Error, Result};
pub use first_boot::{cloud_init, ignition_validate};
pub use formats::assert_opens_whole;
pub use guest::Guest;
pub use hosts::Hosts;
pub use kubeadm::time_kubeadm;
pub use manual::code_blocks;
pub use pod_network::PodNetwork;
pub use sealed::Sealed;
pub use servers::{Certificate, Message, Moto, NameServer, Proxy, Registry, Vcsim, Web};
pub use ssh::Account;
pub use sweeper::ClusterSweeper;
pub use tool_images::tool_images;
pub use wait::wait_until;
