//! The way out: pasta turns the cluster's packets into ordinary sockets on the machine.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::mount::{UnmountFlags, mount_bind, unmount};
use slipway_finding::{Finding, error_chain};
use slipway_release::host_command;
use slipway_state::remove_if_present;
use slipway_system::process::{Input, run};
use tokio::time::{Instant, sleep};

use super::outside::Outside;
use crate::Error;
use crate::local::record::Record;

const LINK: &str = "uplink";
// From a range that is reserved for translators such as this, so no real host is hidden.
const GATEWAY: &str = "192.0.0.129";
const ADDRESS: &str = "192.0.0.130";
const RESOLVER: &str = "192.0.0.131";

/// Declaring the table first makes deleting it safe when there is none.
const NO_RULES: &str = "table ip egress; delete table ip egress";
const NAMESPACE: &str = "switch.netns";
const STARTED: &str = "pasta.pid";
const LOG: &str = "pasta.log";
const START_LIMIT: Duration = Duration::from_secs(20);

/// Dropping this seals the cluster: the link goes with pasta.
pub(super) struct Egress {
    pasta: Child,
    /// pasta reads the machine's name servers only at its start.
    name_servers: Vec<u8>,
}

fn name_servers() -> Vec<u8> {
    fs::read("/etc/resolv.conf").unwrap_or_default()
}

pub(super) fn unavailable(error: &Error) -> Finding {
    let summary = format!("nodes and pods cannot reach the outside: {}", error_chain(error));
    Finding::warn("local.egress-unavailable", summary).field("platform.local.egress").fix(
        "Give this user access to /dev/net/tun and the machine a route, then run this again. \
         Or set `egress: false`, and bring images in with `slipway image load`.",
    )
}

impl Egress {
    pub(super) async fn start(record: &Record, outside: &Outside) -> Result<Self, Error> {
        File::options()
            .read(true)
            .write(true)
            .open("/dev/net/tun")
            .map_err(Error::io("open /dev/net/tun"))?;
        name_the_network()?;
        remove_if_present(STARTED.as_ref())?;

        let here = std::env::current_dir().map_err(Error::io("find the cluster directory"))?;
        let mut pasta = host_command(&here.join(&record.release), "pasta").map_err(Box::new)?;
        pasta.args(["--foreground", "--ipv4-only", "--config-net", "--ns-ifname", LINK]);
        pasta.args(["--address", ADDRESS, "--netmask", "29", "--gateway", GATEWAY]);
        // Without this, the gateway's address would lead to the machine's loopback services.
        pasta.args(["--no-map-gw", "--dns-forward", RESOLVER]);
        pasta.args(["-t", "none", "-u", "none", "-T", "none", "-U", "none"]);
        pasta
            .args(["--runas", "0", "--no-netns-quit", "--pid", STARTED, "--netns"])
            .arg(here.join(NAMESPACE));
        let spawn = move || {
            let log = File::create(LOG)?;
            pasta.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()
        };
        let name_servers = name_servers();
        let mut egress = Self {
            pasta: outside.run(spawn).await.map_err(Error::io("start pasta"))?,
            name_servers,
        };

        let deadline = Instant::now() + START_LIMIT;
        while fs::read(STARTED).unwrap_or_default().is_empty() {
            if egress.has_ended() || Instant::now() > deadline {
                return Err(Error::helper("start pasta", &fs::read(LOG).unwrap_or_default()));
            }
            sleep(Duration::from_millis(5)).await;
        }
        translate_addresses(record).await?;
        Ok(egress)
    }

    pub(super) fn needs_restart(&mut self) -> bool {
        self.has_ended() || self.name_servers != name_servers()
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.pasta.try_wait(), Ok(None))
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        let _ = self.pasta.kill().and_then(|()| self.pasta.wait());
    }
}

/// pasta drops the rights that it would need to open the namespace through `/proc`.
fn name_the_network() -> Result<(), Error> {
    // Fails but for an earlier start's mount, which would otherwise pile up.
    let _ = unmount(NAMESPACE, UnmountFlags::DETACH);
    File::create(NAMESPACE)
        .and_then(|_| Ok(mount_bind("/proc/self/ns/net", NAMESPACE)?))
        .map_err(Error::io("name the cluster's network"))
}

/// pasta serves one address, and nodes ask their gateway for names whether or not it can answer.
async fn translate_addresses(record: &Record) -> Result<(), Error> {
    let rules = format!(
        "{NO_RULES}; table ip egress {{
           chain names {{
             type nat hook prerouting priority dstnat
             iifname != \"{LINK}\" fib daddr type local meta l4proto {{ tcp, udp }} th dport 53 dnat to {RESOLVER}
           }}
           chain leaving {{
             type nat hook postrouting priority srcnat
             oifname \"{LINK}\" masquerade
           }}
         }}"
    );
    nft(record, &rules).await
}

pub(super) async fn stop_translating(record: &Record) -> Result<(), Error> {
    nft(record, NO_RULES).await
}

async fn nft(record: &Record, rules: &str) -> Result<(), Error> {
    let nft = host_command(&record.release, "nft").map_err(Box::new)?;
    let mut nft = tokio::process::Command::from(nft);
    run(nft.arg(rules), Input::Empty, START_LIMIT)
        .await
        .map(drop)
        .map_err(Error::process("run nft"))
}
