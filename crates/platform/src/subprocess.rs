//! Running a command, such as a call to an agent, to its end within a time limit.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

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

/// What a command gets on its standard input. No process list shows that, so it may be secret.
pub enum Input<'a> {
    Bytes(&'a [u8]),
    File(std::fs::File),
}

/// Returns the command's standard output.
pub async fn run(command: Command, input: Input<'_>, limit: Duration) -> Result<Vec<u8>, RunError> {
    let (stdin, bytes) = match input {
        Input::Bytes(bytes) => (Stdio::piped(), bytes),
        Input::File(file) => (file.into(), &[][..]),
    };
    let mut child = spawn(command, stdin)?;
    if let Some(stdin) = &mut child.stdin {
        // A command that exits without reading says why on its way out.
        let _ = timeout(limit, stdin.write_all(bytes)).await.map_err(io::Error::from)?;
    }
    finish(child, limit).await
}

/// Starts a command that ends when it is dropped.
pub fn spawn(mut command: Command, stdin: Stdio) -> io::Result<Child> {
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()
}

/// Ends the child's input, and returns its standard output once it has exited.
pub async fn finish(child: Child, limit: Duration) -> Result<Vec<u8>, RunError> {
    let output = timeout(limit, child.wait_with_output()).await.map_err(io::Error::from)??;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(RunError::Failed(match String::from_utf8_lossy(&output.stderr).trim() {
        "" => format!("it ended with {}", output.status),
        said => said.to_owned(),
    }))
}
