//! The release's etcdctl, with this master's certificate.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use slipway_plan::paths;

use super::url;
use crate::{Error, stored};

pub(super) fn command() -> Command {
    let mut command = Command::new(format!("{}/etcdctl", paths::BIN));
    command.env_clear().args(["--cacert", paths::ETCD_CA]);
    command.args(["--cert", paths::ETCD_CLIENT, "--key", paths::ETCD_CLIENT]);
    command
}

/// Replaces this process, and so returns only an error.
pub(crate) fn exec(args: &[String]) -> Error {
    let masters = match stored::spec() {
        Ok(Some(spec)) => spec.api_servers,
        Ok(None) => return Error::NoSpec,
        Err(error) => return error,
    };
    let mut command = command();
    // etcdctl would add the user's endpoints to these, and it takes a snapshot from only one.
    if !args.iter().any(|arg| arg.starts_with("--endpoints")) {
        let count = if args.iter().any(|arg| arg == "snapshot") { 1 } else { masters.len() };
        let urls = Vec::from_iter(masters.iter().take(count).map(|master| url(master.ip())));
        command.args(["--endpoints", &urls.join(",")]);
    }
    Error::io::<io::Error>("start etcdctl")(command.args(args).exec())
}
