//! `slipway internal`: the agent, the disk maker, the local platform's helpers and the man pages. Not for users.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use slipway_finding::error_chain;

pub(crate) fn run(args: &[OsString]) -> ExitCode {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let outcome = match &args[..] {
        #[cfg(target_os = "linux")]
        [part, command] if part == "node" => slipway_node::run(command)
            .map_err(|error| error_chain(&error))
            .and_then(|answer| {
                let mut stdout = io::stdout();
                write!(stdout, "{answer}")
                    .and_then(|()| stdout.flush())
                    .map_err(|error| error.to_string())
            })
            .map(|()| 0),
        #[cfg(target_os = "linux")]
        [part, helper @ ..] if part == "local" => {
            slipway_platform::local::run_helper(helper).map_err(|error| error_chain(&error))
        }
        #[cfg(target_os = "linux")]
        [part, flags @ ..] if part == "storage" => {
            slipway_storage::run(flags).map(|()| 0).map_err(|error| error_chain(&error))
        }
        [part, folder] if part == "manual" => {
            clap_mangen::generate_to(crate::args::Cli::command(), folder)
                .map(|()| 0)
                .map_err(|error| error_chain(&error))
        }
        _ => Err("`slipway internal` is for slipway's own use".to_owned()),
    };
    ExitCode::from(outcome.unwrap_or_else(|message| {
        let _ = writeln!(io::stderr(), "{message}");
        1
    }))
}

#[cfg(target_os = "linux")]
pub(crate) fn run_as_runc(args: &[OsString]) -> ExitCode {
    let Err(error) = slipway_node::runc_without_cgroups(args);
    let _ = writeln!(io::stderr(), "{}", error_chain(&error));
    ExitCode::FAILURE
}
