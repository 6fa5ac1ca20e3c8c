//! A cluster directory and the means to look at what it runs.

pub(crate) mod aws;
pub(crate) mod front;
pub(crate) mod matrix;
mod on_hosts;
mod pods;
mod processes;
pub(crate) mod volumes;
pub(crate) mod vsphere;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use slipway_testbed::{ClusterSweeper, Run, Sealed, wait_until};
use tempfile::TempDir;

pub(crate) use on_hosts::{OnHosts, entry};
pub(crate) use processes::{Traces, kill};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_slipway");
pub(crate) const ENVIRONMENT: [(&str, &str); 2] =
    [("SLIPWAY_SOURCES", "packages"), ("AWS_EC2_METADATA_DISABLED", "true")];
pub(crate) const PATIENCE: Duration = Duration::from_secs(240);

/// Runs its arguments as `nobody`, whose home is `$0` and whose subordinate ids are in `ranges` there.
/// It binds that file over the machine's, so it must run in a mount namespace of its own.
pub(crate) const AS_NOBODY: &str = r#"mount --bind "$0/ranges" /etc/subuid && mount --bind "$0/ranges" /etc/subgid &&
    cd "$0" && exec setpriv --reuid=65534 --regid=65534 --clear-groups --pdeathsig keep \
    env -u XDG_CACHE_HOME -u XDG_RUNTIME_DIR -u SLIPWAY_CACHE HOME="$0" "$@""#;

/// Fills the cache, which takes the mirrors, and then cuts this thread off from them.
pub(crate) fn seal() -> Sealed {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| build_release("kubernetes"));
    Sealed::enter().unwrap()
}

/// Puts the release in the cache, which takes the mirrors.
pub(crate) fn build_release(name: &str) {
    let mut plan = Command::new(BINARY);
    plan.envs(ENVIRONMENT).args(["create", "cluster", "--dry-run", "--release", name, "--dir"]);
    plan.arg(tempfile::tempdir().unwrap().path()).run(Duration::from_secs(1800)).unwrap();
}

/// Ends a test's background threads, also when the test fails.
pub(crate) struct StopOnDrop<'a>(pub(crate) &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Makes `attempt` again and again. Returns the numbers of those that worked, and the longest time without one.
pub(crate) fn keep_trying(
    is_over: &AtomicBool,
    mut attempt: impl FnMut(usize) -> bool,
) -> (Vec<usize>, Duration) {
    let (mut worked, mut last, mut longest) = (Vec::new(), Instant::now(), Duration::ZERO);
    for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let has_worked = attempt(number);
        longest = longest.max(last.elapsed());
        if has_worked {
            worked.push(number);
            last = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    (worked, longest)
}

/// Rests after a costly look, which would otherwise take a core from what it waits for.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let mut rest = Duration::ZERO;
    let look = || {
        std::thread::sleep(rest);
        let started = Instant::now();
        let held = holds();
        rest = (started.elapsed() * 2).min(Duration::from_secs(2));
        Ok(held)
    };
    wait_until(what, PATIENCE, look).unwrap();
}

/// Answers every request to any of the sealed network's addresses with `outside`.
pub(crate) fn serve_page(port: u16) {
    let listener = TcpListener::bind(("0.0.0.0", port)).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\noutside");
        }
    });
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Destroyed when dropped, or by the sweeper if the test is killed.
pub(crate) struct Cluster {
    pub(crate) dir: PathBuf,
    /// What runs the binary, the binary included.
    pub(crate) launcher: Vec<String>,
    pub(crate) scratch: TempDir,
    _sweeper: ClusterSweeper,
}

impl Cluster {
    pub(crate) fn unconfigured() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        // Awkward on purpose: a space, and too long for a socket's path.
        let dir = scratch.path().join(format!("my cluster {}", "x".repeat(100)));
        let _sweeper = ClusterSweeper::of(BINARY.as_ref(), scratch.path(), &dir).unwrap();
        Self { dir, launcher: vec![BINARY.to_owned()], scratch, _sweeper }
    }

    pub(crate) fn new(masters: u32, workers: u32) -> Self {
        let cluster = Self::unconfigured();
        let config = json!({
            "apiVersion": "v1",
            "metadata": {"name": "test"},
            "baseDomain": "slipway.test",
            "controlPlane": {"name": "master", "replicas": masters},
            "compute": [{"name": "worker", "replicas": workers}],
            "platform": {"local": {"egress": false}},
        });
        cluster.write("install-config.yaml", &format!("{config:#}"));
        cluster
    }

    pub(crate) fn configure(&self, change: impl FnOnce(&mut Value)) {
        let mut config = serde_json::from_str(&self.read("install-config.yaml")).unwrap();
        change(&mut config);
        self.write("install-config.yaml", &format!("{config:#}"));
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        text(&fs::read(self.dir.join(path)).unwrap())
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The content of each file that records the cluster, in the order of their names.
    pub(crate) fn records(&self) -> Vec<String> {
        let files = fs::read_dir(self.dir.join(".slipway")).unwrap().map(|it| it.unwrap().path());
        let mut files: Vec<_> = files.filter(|it| it.is_file()).collect();
        files.sort();
        files.iter().map(|it| self.read(it)).collect()
    }

    /// Where a node's file is on this machine.
    pub(crate) fn on_node(&self, node: &str, path: &str) -> PathBuf {
        self.dir.join(format!(".slipway/local/nodes/{node}/root{path}"))
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        // The command dies with the test, or it could start a cluster after the sweeper has looked.
        let mut command = Command::new("/usr/bin/setpriv");
        command
            .args(["--pdeathsig", "KILL"])
            .args(&self.launcher)
            .envs(ENVIRONMENT)
            .env_remove("SUDO_USER")
            .env("NO_PROXY", "*")
            .stdin(Stdio::null());
        command.arg("--dir").arg(&self.dir).args(args);
        command
    }

    /// The words of `line` are the arguments. It must succeed.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        self.try_run(line).unwrap()
    }

    pub(crate) fn try_run(&self, line: &str) -> slipway_testbed::Result<String> {
        self.command(&Vec::from_iter(line.split(' '))).run(PATIENCE * 2)
    }

    /// For a command that has a deadline of its own.
    pub(crate) fn output(&self, line: &str) -> Output {
        self.command(&Vec::from_iter(line.split(' '))).output().unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} -o json"))).unwrap()
    }

    /// Returns the ids of the findings that it reported on the way.
    #[track_caller]
    pub(crate) fn create(&self) -> Vec<String> {
        let events = events(&self.run("create cluster --timeout 4m -o json"));
        assert_eq!(events.last().unwrap()["event"], "done");
        events
            .iter()
            .filter_map(|event| event["finding"]["id"].as_str().map(str::to_owned))
            .collect()
    }

    /// Returns the failure's event.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str, code: i32) -> Value {
        let output = self.output(&format!("{line} -o json"));
        assert_eq!(output.status.code(), Some(code), "{}", text(&output.stdout));
        events(&text(&output.stdout)).pop().unwrap()
    }

    /// Each as "NODE: ACTION".
    #[track_caller]
    pub(crate) fn planned(&self) -> Vec<String> {
        let done = events(&self.run("create cluster --dry-run -o json")).pop().unwrap();
        let show = |step: &Value| {
            format!(
                "{}: {}",
                step["node"].as_str().unwrap_or("-"),
                step["action"].as_str().unwrap()
            )
        };
        done["result"]["steps"].as_array().unwrap().iter().map(show).collect()
    }

    #[track_caller]
    pub(crate) fn until_healthy(&self) {
        eventually("a healthy cluster", || self.json("status")["healthy"] == true);
    }

    pub(crate) fn destroy_and_check(&self) {
        let traces = Traces::of(self);
        self.run("destroy cluster");
        traces.assert_gone();
        assert!(!self.dir.join(".slipway").exists() && !self.dir.join("auth/kubeconfig").exists());
    }
}

pub(crate) fn events(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Cluster {
    /// For machines that go away by other means. Log bundles stay, in case the test has failed.
    pub(crate) fn forget(&self) {
        let _ = std::fs::remove_dir_all(self.dir.join(".slipway"));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "tail -n 12 *.log nodes/*/console.log nodes/*/root/var/log/slipway/*.log | cut -c -300";
            let mut show = Command::new("sh");
            show.args(["-c", logs]).current_dir(self.dir.join(".slipway/local"));
            eprintln!("{}", show.run(PATIENCE).unwrap_or_default());
            eprintln!("{}", self.try_run("status").unwrap_or_default());
            let keep =
                "for it in log-bundle-*.tar.gz; do cp \"$it\" \"$0\" && echo \"kept $0/$it\"; done";
            let mut copy = Command::new("sh");
            copy.args(["-c", keep, env!("CARGO_TARGET_TMPDIR")]).current_dir(&self.dir);
            eprintln!("{}", copy.run(PATIENCE).unwrap_or_default());
        }
        if let Err(error) = self.try_run("destroy cluster") {
            eprintln!("{error}");
        }
    }
}
