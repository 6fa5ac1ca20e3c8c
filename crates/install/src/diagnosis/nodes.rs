//! A Kubernetes cluster's bundle: what each agent hands over, and what the API says.

use std::time::Duration;

use slipway_diagnose::{Bundle, Spool};
use slipway_finding::{Redactor, error_chain};
use slipway_plan::{Node, call};
use slipway_state::ClusterDir;

use super::reach;
use super::resources::{self, unspooled};
use crate::Failure;
use crate::agents::{Agents, each};
use crate::installed::{Installed, connect};

const NODE_LIMIT: Duration = Duration::from_secs(60);

pub(super) async fn collect(
    dir: &ClusterDir,
    installed: &Installed,
    secrets: &Redactor,
) -> Result<Bundle, Failure> {
    let Installed { state, keys, platform } = installed;
    let agents = Agents(platform.as_ref());
    let (_, client) = connect(platform.as_ref(), state, keys, Duration::ZERO).await?;
    let proven =
        std::fs::read_to_string(dir.private().join(super::live::PROVEN)).unwrap_or_default();
    let (parts, blocked, mut bundle) = tokio::join!(
        each(&state.nodes, |node| of_node(agents, node, secrets)),
        reach::blocked(agents, &state.nodes),
        resources::collect(Ok(client), &resources::KUBERNETES, &proven, secrets),
    );
    for part in parts {
        bundle = bundle.and_then(|bundle| Ok(bundle.with(part?)));
    }
    let (mut bundle, mut spool) = (bundle?, Spool::new(secrets)?);
    for (node, lines) in blocked {
        spool.add(&format!("nodes/{node}/network/blocked.log"), &lines).map_err(unspooled)?;
    }
    bundle.spools.push(spool);
    Ok(bundle)
}

async fn of_node(agents: Agents<'_>, node: &Node, secrets: &Redactor) -> Result<Bundle, Failure> {
    let (name, mut spool) = (&node.name, Spool::of_machine(secrets)?);
    let gathered =
        match tokio::time::timeout(NODE_LIMIT, agents.call::<call::Gather>(name, &())).await {
            _ if !agents.0.is_up(name) => Err(agents.why_down(name).to_string()),
            Ok(answer) => answer.map_err(|error| error_chain(&error)),
            Err(_) => Err(format!("no answer in {} s", NODE_LIMIT.as_secs())),
        };
    let gaps = match gathered {
        Ok(gathered) => {
            for (file, text) in &gathered.files {
                spool.add(&format!("nodes/{name}/{file}"), text).map_err(unspooled)?;
            }
            gathered.gaps.iter().map(|gap| format!("nodes/{name}/{gap}")).collect()
        }
        Err(why) => vec![format!("nodes/{name}: {why}")],
    };
    Ok(Bundle { spools: vec![spool], gaps })
}
