//! `kubectl`: the release's own, aimed at a master that works.

use std::ffi::OsString;
use std::process::Command;

use slipway_finding::Finding;
use slipway_release::host_command;

use crate::installed::Installed;
use crate::kubeconfig::working_kubeconfig;
use crate::{Context, Failure, Stage};

pub async fn kubectl(context: &Context, args: &[OsString]) -> Result<Command, Failure> {
    let dir = &context.dir;
    let installed = Installed::open(context)?;
    installed.api_url()?;
    if !dir.kubeconfig().exists() {
        let finding = Finding::fail(
            "cluster.unfinished",
            format!("{} is missing", dir.kubeconfig().display()),
        );
        return Err(Failure::new(Stage::Other, finding.fix("Run `slipway create kubeconfig`.")));
    }
    // `kubectl config` shows and edits the file itself, so it must not get a copy.
    // The word may follow a flag's value. Taking another word for it only costs the failover.
    let kubeconfig = match args.iter().take_while(|it| *it != "--").any(|it| it == "config") {
        true => dir.kubeconfig(),
        false => working_kubeconfig(context).await?,
    };
    let mut command = host_command(&installed.state.release.tree(dir), "kubectl")?;
    // Its discovery cache would otherwise pile up in the home directory.
    command.env("KUBECACHEDIR", dir.private().join("kubectl-cache"));
    // The variable is a list, so it cannot hold a path with a colon; the flag would break plugins.
    match std::env::join_paths([&kubeconfig]) {
        Ok(list) => command.env("KUBECONFIG", list),
        Err(_) => command.arg("--kubeconfig").arg(kubeconfig),
    };
    command.args(args);
    Ok(command)
}
