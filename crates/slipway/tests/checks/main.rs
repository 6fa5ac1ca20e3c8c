//! The commands that read the outside world, against real servers in a sealed network.
//!
//! These tests need root, so they are ignored unless `scripts/test` runs them.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod adversity;
mod air_gap;
mod aws;
mod aws_hosts;
mod building;
mod driving;
mod extracting;
mod faults;
mod gathering;
mod images;
mod info;
mod keeping;
mod logins;
mod mirroring;
mod network;
mod releases;
mod signatures;
mod support;
mod versions;
mod volumes;
mod vsphere;
