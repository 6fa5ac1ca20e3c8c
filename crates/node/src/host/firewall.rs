//! firewalld. It is never reloaded, which would drop what others have set for this boot only.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use slipway_plan::Part;

use super::{addresses, run};
use crate::Error;

const NODE_PORTS: [&str; 2] = ["30000-32767/tcp", "30000-32767/udp"];

/// A port or a source, in a zone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Opening {
    zone: String,
    kind: String,
    values: Vec<String>,
    is_permanent: bool,
}

impl Opening {
    async fn change(&self, verb: &str, more: &[&str]) -> Result<(), Error> {
        let changes = self.values.iter().map(|value| format!("--{verb}-{}={value}", self.kind));
        let args: Vec<_> = changes.chain([format!("--zone={}", self.zone)]).collect();
        let args =
            args.iter().map(String::as_str).chain(self.is_permanent.then_some("--permanent"));
        run("firewall-cmd", &args.chain(more.iter().copied()).collect::<Vec<_>>()).await.map(drop)
    }

    /// What of it is not open already.
    async fn lacking(mut self) -> Result<Option<Self>, Error> {
        let (zone, list) = (format!("--zone={}", self.zone), format!("--list-{}s", self.kind));
        let args: Vec<_> =
            [&*zone, &list].into_iter().chain(self.is_permanent.then_some("--permanent")).collect();
        let open = run("firewall-cmd", &args).await?;
        self.values.retain(|value| open.split_whitespace().all(|it| it != value));
        Ok((!self.values.is_empty()).then_some(self))
    }
}

pub(super) async fn is_running() -> bool {
    run("systemctl", &["is-active", "--quiet", "firewalld.service"]).await.is_ok()
}

/// The zone of the node's address, if firewalld runs.
async fn zone(part: &Part) -> Result<Option<String>, Error> {
    if !is_running().await {
        return Ok(None);
    }
    let own = addresses::list().await?.into_iter().find(|it| Some(it.net.addr()) == part.address);
    let of_interface =
        format!("--get-zone-of-interface={}", own.map(|it| it.interface).unwrap_or_default());
    let zone = match run("firewall-cmd", &[&of_interface]).await {
        Ok(zone) => zone,
        Err(_) => run("firewall-cmd", &["--get-default-zone"]).await?,
    };
    Ok(Some(zone.trim().to_owned()))
}

fn ports(part: &Part) -> Vec<String> {
    part.shared_ports().iter().map(ToString::to_string).collect()
}

/// Opens the node's ports for a while. They close by themselves should this process be killed.
pub(super) async fn open_temporarily(part: &Part, time: Duration) -> Result<Vec<Opening>, Error> {
    let Some(zone) = zone(part).await? else { return Ok(Vec::new()) };
    let temporary = Opening { zone, kind: "port".into(), values: ports(part), is_permanent: false }
        .lacking()
        .await?;
    if let Some(opening) = &temporary {
        opening.change("add", &[&format!("--timeout={}s", time.as_secs())]).await?;
    }
    Ok(temporary.into_iter().collect())
}

/// What a node needs and the host lacks, now and after a reboot.
pub(super) async fn lacking(part: &Part) -> Result<Vec<Opening>, Error> {
    let Some(zone) = zone(part).await? else { return Ok(Vec::new()) };
    let ports = [ports(part), NODE_PORTS.map(Into::into).into()].concat();
    let pods: Vec<_> = part.pod_networks.iter().map(ToString::to_string).collect();
    let mut lacking = Vec::new();
    for (zone, kind, values) in [(zone, "port", ports), ("trusted".to_owned(), "source", pods)] {
        let opening =
            Opening { zone, kind: kind.into(), values, is_permanent: true }.lacking().await?;
        lacking.extend(
            opening.into_iter().flat_map(|it| [Opening { is_permanent: false, ..it.clone() }, it]),
        );
    }
    Ok(lacking)
}

pub(super) async fn open(openings: &[Opening]) -> Result<(), Error> {
    for opening in openings {
        // A port that a killed preflight opened for a time would still run out.
        if !opening.is_permanent {
            let _ = opening.change("remove", &[]).await;
        }
        opening.change("add", &[]).await?;
    }
    Ok(())
}

/// firewalld may have been stopped since.
pub(super) async fn close(openings: &[Opening]) {
    for opening in openings {
        let _ = opening.change("remove", &[]).await;
    }
}
