//! `etcdctl`, which runs on a master, since only masters can reach etcd and have its certificates.

use std::io::{self, Write};
use std::process::Stdio;

use slipway_finding::Finding;
use slipway_plan::{Call, CallName, Role, call};

use crate::agents::{AgentError, Agents, too_old};
use crate::converge::facts_of;
use crate::installed::Installed;
use crate::{Context, Failure, Stage};

/// Returns etcdctl's exit code. It has no time limit, as a command such as `watch` runs until it is stopped.
pub async fn etcdctl(
    context: &Context,
    args: &<call::Etcdctl as Call>::Request,
) -> Result<u8, Failure> {
    let Installed { state, platform, .. } = Installed::connected(context).await?;
    let masters = Vec::from_iter(state.nodes.iter().filter(|node| node.role == Role::Master));
    let master = masters.iter().find(|node| platform.is_up(&node.name)).or(masters.first());
    let master = *master.ok_or_else(crate::installed::unfinished)?;
    let (name, facts) = (&master.name, facts_of(platform.as_ref(), [master].into_iter()).await?);
    if !facts.values().all(|facts| facts.has(CallName::Etcdctl)) {
        return Err(Failure::new(Stage::Check, too_old("run etcdctl")));
    }
    let run = async {
        let command = platform.agent(name, CallName::Etcdctl);
        let mut command = command.ok_or_else(|| Agents(platform.as_ref()).why_down(name))?;
        let (input, mut writer) = io::pipe()?;
        let request = serde_json::json!(args).to_string() + "\n";
        // The thread may wait on the user's input for ever, and ends with the process.
        std::thread::spawn(move || {
            writer
                .write_all(request.as_bytes())
                .and_then(|()| io::copy(&mut io::stdin(), &mut writer))
        });
        command.stdin(input).stdout(Stdio::inherit()).stderr(Stdio::inherit()).kill_on_drop(true);
        Ok::<_, AgentError>(command.status().await?)
    };
    let failure = |error: AgentError| -> Finding { error.finding(name) };
    let status = run.await.map_err(failure).map_err(Failure::at(Stage::Infrastructure))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}
