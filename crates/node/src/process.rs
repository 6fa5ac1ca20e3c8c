//! A component's process, whether this agent started it or an earlier one did.

use std::fs;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use slipway_plan::{ComponentSpec, FirstStart, paths};
use slipway_system::process::{Input, output};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::timeout;

use crate::{Error, files, logs};

/// Holds the fingerprint of the settings that a process was started with. The process carries its
/// own record, so no moment exists at which it runs and a new agent could miss it.
const MARK: &str = "SLIPWAY_SETTINGS";
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Process {
    pub(crate) pid: i32,
    pub(crate) fingerprint: String,
    handle: AsyncFd<OwnedFd>,
    child: Option<Child>,
}

fn program(name: &str) -> String {
    format!("{}/{name}", paths::BIN)
}

impl Process {
    pub(crate) fn spawn(
        spec: &ComponentSpec,
        fingerprint: &str,
        first_start: Option<FirstStart>,
    ) -> Result<Self, Error> {
        let file = program(spec.program.as_ref().unwrap_or(&spec.name));
        let mut command = Command::new(&file);
        command.arg0(program(&spec.name));
        command.args(&spec.args).env_clear().envs(&spec.env).env(MARK, fingerprint);
        // A held containerd has to start the shims of its own release.
        if let Some(path) = spec.env.get("PATH").filter(|_| spec.is_held()) {
            command.env("PATH", path.replace(paths::RELEASE, paths::OTHER_RELEASE));
        }
        command.envs(first_start.map(|start| start.env).unwrap_or_default());
        if let Some(path) = &spec.env_file {
            let lines = files::read(path)?.unwrap_or_default();
            command.envs(lines.lines().filter_map(|line| line.split_once('=')));
        }
        if spec.user != 0 {
            command.uid(spec.user).gid(spec.user);
        }
        let mut start = || {
            check_architecture(&file)?;
            let log = logs::open(&spec.name)?;
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
            let child = command.current_dir("/").process_group(0).spawn()?;
            let pid = Pid::from_child(&child);
            let handle = watch(pid)?;
            let (pid, fingerprint) = (pid.as_raw_pid(), fingerprint.to_owned());
            Ok::<_, io::Error>(Self { pid, fingerprint, handle, child: Some(child) })
        };
        start().map_err(Error::io(format!("start {file}")))
    }

    /// Finds the process that an earlier agent left running.
    pub(crate) fn adopt(name: &str) -> Option<Self> {
        Self::find(&format!("{}\0", program(name)), |environment| {
            let mut variables = environment.split('\0');
            variables.find_map(|it| it.strip_prefix(MARK)?.strip_prefix('=')).map(str::to_owned)
        })
    }

    pub(crate) fn of_agent() -> Option<Self> {
        Self::find(&format!("{}\0internal\0node\0run\0", paths::AGENT), |_| Some(String::new()))
    }

    /// Finds a process by the start of its command line, if its environment gives a fingerprint.
    fn find(start: &str, fingerprint: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let own_mounts = fs::read_link("/proc/self/ns/mnt").ok()?;
        fs::read_dir("/proc").ok()?.flatten().find_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let read = |file: &str| fs::read(entry.path().join(file)).ok();
            read("cmdline").filter(|line| line.starts_with(start.as_bytes()))?;
            let handle = watch(pid).ok()?;
            // A pod can imitate the rest, but not this.
            fs::read_link(entry.path().join("ns/mnt")).ok().filter(|found| *found == own_mounts)?;
            let fingerprint = fingerprint(&String::from_utf8_lossy(&read("environ")?))?;
            Some(Self { pid: pid.as_raw_pid(), fingerprint, handle, child: None })
        })
    }

    /// Waits for the end, and says how it came. Safe to cancel.
    pub(crate) async fn exited(&mut self) -> String {
        let _ = self.handle.readable().await;
        match self.child.as_mut().map(Child::wait) {
            Some(Ok(status)) => format!("it ended with {status}"),
            _ => "it ended".to_owned(),
        }
    }

    /// Gives the process no time to finish its requests.
    pub(crate) async fn kill(mut self) {
        let _ = pidfd_send_signal(self.handle.get_ref(), Signal::KILL);
        let _ = timeout(GRACE, self.exited()).await;
    }

    pub(crate) async fn stop(mut self) {
        // Either signal fails only when the process has already gone.
        let _ = pidfd_send_signal(self.handle.get_ref(), Signal::TERM);
        if timeout(GRACE, self.exited()).await.is_err() {
            self.kill().await;
        }
    }
}

/// The C library would hand a program that the kernel refuses to the shell, which garbles the error.
fn check_architecture(program: &str) -> io::Result<()> {
    let start = |path: &str| {
        let mut header = [0; 20];
        fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok()?;
        header.starts_with(b"\x7fELF").then_some([header[18], header[19]])
    };
    match start(program).zip(start("/proc/self/exe")) {
        Some((its, own)) if its != own => {
            Err(io::Error::other("Exec format error: it is built for another architecture"))
        }
        _ => Ok(()),
    }
}

#[expect(unsafe_code, reason = "tokio has no safe way to wait on a pidfd")]
fn watch(pid: Pid) -> io::Result<AsyncFd<OwnedFd>> {
    let handle = pidfd_open(pid, PidfdFlags::empty())?;
    // SAFETY: an `OwnedFd` stays open and the same for as long as its new owner lives.
    Ok(unsafe { AsyncFd::register_with_interest(handle, Interest::READABLE) }?)
}

/// Runs one of the release's tools, or the host's that stands in for it, to its end, and returns what it printed.
pub(crate) async fn run_tool(
    name: &'static str,
    args: &[&str],
    stdin: Input<'_>,
    limit: Duration,
) -> Result<String, Error> {
    let hosts = Some(format!("{}/{name}", paths::HOST_TOOLS)).filter(|it| fs::metadata(it).is_ok());
    let mut command = tokio::process::Command::new(hosts.unwrap_or_else(|| program(name)));
    command.args(args).env_clear();
    run_program(name, command, stdin, limit).await
}

pub(crate) async fn run_program(
    name: &'static str,
    mut command: tokio::process::Command,
    stdin: Input<'_>,
    limit: Duration,
) -> Result<String, Error> {
    let output =
        output(&mut command, stdin, limit).await.map_err(Error::io(format!("run {name}")))?;
    if !output.status.success() {
        // A CNI plugin reports its errors on standard output.
        let said = if output.stderr.is_empty() { output.stdout } else { output.stderr };
        let output = String::from_utf8_lossy(&said).trim().to_owned();
        return Err(Error::Program { program: name, output });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
