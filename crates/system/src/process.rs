//! Running a program to its end within a time limit. The program is killed at the limit, or when
//! its future is dropped. No error repeats its arguments, input or standard output, which may be secret.

use std::fs::File;
use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("timed out after {0:?}")]
    TimedOut(Duration),
    /// The program failed. This is its standard error, or else how it ended.
    #[error("{0}")]
    Failed(String),
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error,
            Error::TimedOut(_) => Self::new(io::ErrorKind::TimedOut, error),
            Error::Failed(_) => Self::other(error),
        }
    }
}

/// What a program gets on its standard input. No process list shows that, so it may be secret.
pub enum Input<'a> {
    Empty,
    Inherited,
    Bytes(&'a [u8]),
    File(File),
}

/// Returns the standard output of a program that succeeds.
pub async fn run(command: &mut Command, input: Input<'_>, limit: Duration) -> Result<Vec<u8>> {
    stdout_if_successful(output(command, input, limit).await?)
}

/// Like [`run`], but the caller judges the exit status.
pub async fn output(command: &mut Command, input: Input<'_>, limit: Duration) -> Result<Output> {
    execute(command.stderr(Stdio::piped()), input, limit, u64::MAX).await
}

/// Like [`output`], for a program of the user's, which may print without end or leave a daemon that
/// holds its standard error. So that stream is discarded, and the standard output is cut at 1 MiB.
pub async fn short_output(
    command: &mut Command,
    input: Input<'_>,
    limit: Duration,
) -> Result<Output> {
    execute(command.stderr(Stdio::null()), input, limit, 1 << 20).await
}

/// Starts a program for the caller to talk to. It is killed when it is dropped.
pub fn spawn(command: &mut Command, stdin: Stdio) -> io::Result<Child> {
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()
}

/// Closes the input of a program that [`spawn`] started, and then ends as [`run`] does.
pub async fn finish(child: Child, limit: Duration) -> Result<Vec<u8>> {
    stdout_if_successful(collect(child, &[], limit, u64::MAX).await?)
}

async fn execute(
    command: &mut Command,
    input: Input<'_>,
    limit: Duration,
    max_bytes: u64,
) -> Result<Output> {
    let (stdin, bytes) = match input {
        Input::Empty => (Stdio::null(), &[][..]),
        Input::Inherited => (Stdio::inherit(), &[][..]),
        Input::Bytes(bytes) => (Stdio::piped(), bytes),
        Input::File(file) => (file.into(), &[][..]),
    };
    let child = command.stdin(stdin).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    collect(child, bytes, limit, max_bytes).await
}

async fn collect(
    mut child: Child,
    input: &[u8],
    limit: Duration,
    max_bytes: u64,
) -> Result<Output> {
    let stdin = child.stdin.take();
    let write = async {
        if let Some(mut stdin) = stdin {
            // A program need not read its input. If it failed, it says why on its way out.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let (stdout, stderr) =
        (read(child.stdout.take(), max_bytes), read(child.stderr.take(), max_bytes));
    let all = async { tokio::try_join!(write, stdout, stderr, child.wait()) };
    let ((), stdout, stderr, status) =
        tokio::time::timeout(limit, all).await.map_err(|_| Error::TimedOut(limit))??;
    Ok(Output { status, stdout, stderr })
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(max_bytes).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

fn stdout_if_successful(output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Error::Failed(match String::from_utf8_lossy(&output.stderr).trim() {
        "" => format!("it ended with {}", output.status),
        said => said.to_owned(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn a_large_input_passes_through_and_stays_out_of_the_error() {
        let input = vec![b'x'; 1 << 20];
        let shell = async |script| {
            run(Command::new("sh").args(["-c", script]), Input::Bytes(&input), LIMIT).await
        };
        assert!(shell("cat").await.unwrap() == input);
        assert_eq!(
            shell("head -c 9; exit 3").await.unwrap_err().to_string(),
            "it ended with exit status: 3"
        );
    }

    #[tokio::test]
    async fn endless_output_is_cut() {
        let output = short_output(&mut Command::new("yes"), Input::Empty, LIMIT).await.unwrap();
        assert_eq!(output.stdout.len(), 1 << 20);
    }
}
