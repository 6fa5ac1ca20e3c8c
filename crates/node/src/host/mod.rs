//! A host that is somebody's own: looking at it, making it a node, and giving it back.

mod account;
pub(crate) mod addresses;
mod cni_files;
mod firewall;
mod install;
mod listen;
mod other_engines;
mod packet_rules;
mod processes;
mod receive;
mod remove;
pub(crate) mod selinux;
pub(crate) mod survey;
mod volumes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use slipway_system::mounts;
use slipway_system::process::Input;

pub(crate) use self::install::{UNIT, etcd_user, install};
pub(crate) use self::listen::listen;
pub(crate) use self::processes::{disable_unit, end_processes};
pub(crate) use self::receive::receive;
pub(crate) use self::remove::remove;
use crate::Error;
use crate::process::run_program;

const TOOL_LIMIT: Duration = Duration::from_secs(60);

/// Runs one of the host's own programs.
async fn run(program: &'static str, args: &[&str]) -> Result<String, Error> {
    let mut command = tokio::process::Command::new(program);
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("LC_ALL", "C").args(args);
    run_program(program, command, Input::Empty, TOOL_LIMIT).await
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

fn mounts_below(root: &Path) -> Vec<PathBuf> {
    let mounts = mounts::read().unwrap_or_default().into_iter();
    mounts.map(|mount| mount.mount_point).filter(|it| it.starts_with(root)).collect()
}
