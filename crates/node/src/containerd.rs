//! What the agent asks of containerd: the release's images, those that the user loads, and ending pods.

use std::fs::File;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use slipway_plan::{Image, NodeSpec, gates, paths};
use slipway_system::process::Input;
use tokio::sync::OnceCell;
use tokio::time::sleep;

use crate::agent::Specs;
use crate::board::Board;
use crate::process::run_tool;
use crate::{Error, stored};

const PERIOD: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);
const COMMAND_LIMIT: Duration = Duration::from_secs(120);
const IMPORT_LIMIT: Duration = Duration::from_secs(3600);
const OF_KUBERNETES: [&str; 4] = ["--address", paths::CONTAINERD_SOCKET, "--namespace", "k8s.io"];
/// Keeps the kubelet from collecting an image that no registry could give back.
const PINNED: &str = "io.cri-containerd.pinned=pinned";

/// The import waits only for containerd, so it runs while the API server starts.
pub(crate) async fn keep_images(mut specs: Specs, board: Board) {
    loop {
        if !board.states().get(gates::IMAGES).is_some_and(|state| state.is_ready()) {
            board.wait_for(gates::IMAGES, &["containerd".to_owned()]).await;
        }
        let spec = specs.borrow_and_update().clone();
        let present = board.post(gates::IMAGES, import_missing(&spec).await);
        tokio::select! {
            () = sleep(if present { PERIOD } else { RETRY }) => {}
            _ = specs.changed() => {}
        }
    }
}

async fn import_missing(spec: &NodeSpec) -> Result<(), Error> {
    let listed = ctr(&["list"], Input::Empty, COMMAND_LIMIT).await?;
    for Image { reference, archive } in &spec.images {
        match listed.lines().find(|row| row.split(' ').next() == Some(reference)) {
            Some(row) if row.contains(PINNED) => {}
            // A round later, when it no longer holds up the install and is still too young to collect.
            Some(_) => pin(reference).await?,
            None => {
                let file = File::open(archive).map_err(Error::io(format!("open {archive}")))?;
                import(spec, Input::File(file)).await?;
            }
        }
    }
    Ok(())
}

/// Returns the names by which pods can ask for the images.
pub(crate) async fn load_from_stdin() -> Result<Vec<String>, Error> {
    let printed = import(&stored::spec()?.ok_or(Error::NoSpec)?, Input::Inherited).await?;
    let mut names = Vec::new();
    for given in
        printed.lines().filter_map(|line| line.strip_prefix("unpacking ")?.split(' ').next())
    {
        let name = full_name(given);
        if name != given {
            ctr(&["tag", "--force", given, &name], Input::Empty, COMMAND_LIMIT).await?;
        }
        pin(&name).await?;
        names.push(name);
    }
    Ok(names)
}

async fn import(spec: &NodeSpec, archive: Input<'_>) -> Result<String, Error> {
    let containerd = spec.components.iter().find(|component| component.name == "containerd");
    let snapshotter = containerd.and_then(|component| component.env.get("CONTAINERD_SNAPSHOTTER"));
    let snapshotter = format!("--snapshotter={}", snapshotter.map_or("", String::as_str));
    // Without this flag, ctr 2 does not print the images' names. ctr 1.6 lacks it.
    static HELP: OnceCell<String> = OnceCell::const_new();
    let help = HELP.get_or_try_init(|| ctr(&["import", "--help"], Input::Empty, COMMAND_LIMIT));
    let local: &[&str] = if help.await?.contains("--local") { &["--local"] } else { &[] };
    ctr(&[&["import"], local, &[&snapshotter, "-"]].concat(), archive, IMPORT_LIMIT).await
}

async fn pin(name: &str) -> Result<(), Error> {
    ctr(&["label", name, PINNED], Input::Empty, COMMAND_LIMIT).await.map(drop)
}

/// The name that a pod's `image` comes to. An OCI archive's own is imported just as it is written.
fn full_name(name: &str) -> String {
    let mut full = match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    };
    if !name.rsplit('/').next().unwrap_or_default().contains(':') {
        full.push_str(":latest");
    }
    full
}

/// Kills every container. Only a node whose kubelet must not run needs this.
pub(crate) async fn kill_containers() -> Result<(), Error> {
    for task in command(&["tasks", "list", "--quiet"]).await?.lines() {
        // This fails for a container that has just ended.
        let _ = command(&["tasks", "kill", "--all", "--signal", "SIGKILL", task]).await;
    }
    Ok(())
}

/// Asks each container to end, and waits until all have. Their pods' sandboxes run on.
pub(crate) async fn end_containers() -> Result<(), Error> {
    let filter = r#"labels."io.cri-containerd.kind"==container"#;
    let containers = command(&["containers", "list", "--quiet", filter]).await?;
    let running = async || {
        let tasks = command(&["tasks", "list"]).await?;
        let rows = tasks.lines().filter(|row| row.contains("RUNNING"));
        let ids = rows.filter_map(|row| row.split(' ').next()).filter(|id| containers.contains(id));
        Ok::<_, Error>(Vec::from_iter(ids.map(str::to_owned)))
    };
    let signals = stream::iter(running().await?).for_each_concurrent(8, async |id| {
        let _ = command(&["tasks", "kill", "--signal", "SIGTERM", &id]).await;
    });
    signals.await;
    while !running().await?.is_empty() {
        sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

async fn command(args: &[&str]) -> Result<String, Error> {
    run_tool("ctr", &[&OF_KUBERNETES[..], args].concat(), Input::Empty, COMMAND_LIMIT).await
}

async fn ctr(args: &[&str], stdin: Input<'_>, limit: Duration) -> Result<String, Error> {
    run_tool("ctr", &[&OF_KUBERNETES[..], &["images"], args].concat(), stdin, limit).await
}
