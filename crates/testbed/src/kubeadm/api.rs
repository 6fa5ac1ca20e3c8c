//! A client cheap enough to poll with. Starting kubectl for each question would slow the
//! cluster that is being timed, so one `kubectl proxy` holds the connection and does the TLS.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::{Error, Result, wait_until};

const ANSWER_WITHIN: Duration = Duration::from_secs(20);

pub(crate) struct Api {
    socket: PathBuf,
    proxy: Daemon,
}

impl Api {
    /// Starts the proxy, with its files in `folder`. Until it listens, requests go unanswered.
    pub(crate) fn start(mut kubectl: Command, folder: &Path) -> Result<Self> {
        let socket = folder.join("api");
        kubectl.args(["proxy", "--unix-socket"]).arg(&socket);
        Ok(Self { proxy: Daemon::start(&kubectl, &folder.join("proxy.log"))?, socket })
    }

    /// The body, if the server answered with success.
    pub(super) fn get(&self, path: &str) -> Option<String> {
        self.request("GET", path, "").filter(|(status, _)| *status == 200).map(|(_, body)| body)
    }

    /// The object, or null if the server did not give one.
    pub(super) fn object(&self, path: &str) -> Value {
        self.get(path).and_then(|body| serde_json::from_str(&body).ok()).unwrap_or_default()
    }

    /// Whether the object exists now.
    pub(super) fn create(&self, path: &str, object: &Value) -> bool {
        matches!(self.request("POST", path, &object.to_string()), Some((201 | 409, _)))
    }

    /// Writes ten times a second while `work` runs. Returns how long that took, and the longest
    /// time in which no write was acknowledged.
    pub(crate) fn time_with_writes(
        &self,
        work: impl FnOnce() -> Result + Send,
    ) -> Result<[Duration; 2]> {
        let write = |number: u32| {
            let object = json!({"metadata": {"name": format!("write-{number}")}});
            self.create("/api/v1/namespaces/default/configmaps?timeout=1s", &object)
        };
        wait_until("a first write", ANSWER_WITHIN, || Ok(write(0)))?;
        let start = Instant::now();
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| work().map(|()| start.elapsed()));
            let (mut last, mut longest) = (start, Duration::ZERO);
            for number in (1..).take_while(|_| !worker.is_finished()) {
                let is_written = write(number);
                longest = longest.max(last.elapsed());
                last = if is_written { Instant::now() } else { last };
                std::thread::sleep(Duration::from_millis(100));
            }
            Ok([worker.join().map_err(|_| Error::new("the upgrade panicked"))??, longest])
        })
    }

    pub(super) fn log(&self) -> String {
        self.proxy.last_lines()
    }

    // With HTTP/1.0 the body is not chunked, and ends when the connection does.
    fn request(&self, method: &str, path: &str, body: &str) -> Option<(u16, String)> {
        let mut stream = UnixStream::connect(&self.socket).ok()?;
        stream.set_read_timeout(Some(ANSWER_WITHIN)).ok()?;
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        let (head, body) = answer.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    }
}
