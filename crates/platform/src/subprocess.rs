//! Running a call to an agent, whose machine may be down.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use slipway_system::process;
pub use slipway_system::process::Input;
use tokio::process::{Child, Command};

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("the machine is not running")]
    MachineDown,
    #[error("cannot run the agent")]
    Io(#[from] io::Error),
    /// The command failed. This is its standard error, or else how it ended.
    #[error("{}", .0.lines().next_back().unwrap_or_default())]
    Failed(String),
}

impl From<process::Error> for RunError {
    fn from(error: process::Error) -> Self {
        match error {
            process::Error::Failed(said) => Self::Failed(said),
            other => Self::Io(other.into()),
        }
    }
}

/// Returns the command's standard output.
pub async fn run(
    mut command: Command,
    input: Input<'_>,
    limit: Duration,
) -> Result<Vec<u8>, RunError> {
    Ok(process::run(&mut command, input, limit).await?)
}

/// Starts a command that ends when it is dropped.
pub fn spawn(mut command: Command, stdin: Stdio) -> io::Result<Child> {
    process::spawn(&mut command, stdin)
}

/// Ends the child's input, and returns its standard output once it has exited.
pub async fn finish(child: Child, limit: Duration) -> Result<Vec<u8>, RunError> {
    Ok(process::finish(child, limit).await?)
}
