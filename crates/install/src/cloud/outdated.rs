//! Refusing an outdated directory before anything in the cloud changes.

use std::fmt;
use std::time::Duration;

use slipway_config::FILE_NAME;
use slipway_finding::{Finding, Status};
use slipway_plan::fingerprint;
use slipway_platform::Platform;
use slipway_platform::cloud::Cloud;
use slipway_platform::hosts::Hosts;

use super::{UNVERIFIED, recorded};
use crate::checks::judge;
use crate::hosts::inputs::{Fingerprints, Inputs};
use crate::hosts::memory;
use crate::state::State;
use crate::{Context, Failure};

const VERSION: &str = "1";

/// A summary of the masters' copy of the directory that fits into a tag. Private masters cannot be
/// asked without starting a bootstrap machine, but a tag can be read without changing anything.
#[derive(Debug, PartialEq)]
struct Summary {
    generation: u64,
    nodes: String,
    revision: u64,
    inputs: String,
}

fn digest(lines: impl Iterator<Item = String>) -> String {
    format!("{:.16}", fingerprint(lines.collect::<String>().as_bytes()))
}

fn digest_of_files(files: &Fingerprints) -> String {
    digest(files.iter().map(|(name, fingerprint)| format!("{fingerprint} {name}\n")))
}

impl Summary {
    fn of(state: &State, inputs: &Inputs) -> Self {
        Self {
            generation: state.generation(),
            nodes: digest(state.nodes.iter().map(|it| format!("{} {}\n", it.name, it.address))),
            revision: inputs.revision,
            inputs: digest_of_files(&inputs.files),
        }
    }

    /// `None` for a tag of another version, in which case the masters are asked.
    fn parse(text: &str) -> Option<Self> {
        let [VERSION, generation, nodes, revision, inputs] = Vec::from_iter(text.split(' '))[..]
        else {
            return None;
        };
        Some(Self {
            generation: generation.parse().ok()?,
            nodes: nodes.to_owned(),
            revision: revision.parse().ok()?,
            inputs: inputs.to_owned(),
        })
    }

    /// What `theirs` has that this directory has missed. `now` is the digest of its files as they are.
    fn missed(&self, now: &str, theirs: &Self) -> Option<String> {
        if self.generation <= theirs.generation && self.nodes != theirs.nodes {
            return Some("the nodes".to_owned());
        }
        (self.revision <= theirs.revision && self.inputs != theirs.inputs && now != theirs.inputs)
            .then(|| format!("{FILE_NAME} or manifests/"))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { generation, nodes, revision, inputs } = self;
        write!(f, "{VERSION} {generation} {nodes} {revision} {inputs}")
    }
}

/// A tag that cannot be written is a warning: the masters' copy still guards the nodes.
pub(crate) async fn publish_summary(context: &Context, state: &State, inputs: &Inputs) {
    let publish = async {
        let Some(cloud) = with_private_masters(context).await? else { return Ok(()) };
        Ok::<_, Failure>(cloud.set_directory_tag(&Summary::of(state, inputs).to_string()).await?)
    };
    if let Err(failure) = publish.await {
        context.events.finding(Finding { status: Status::Warn, ..*failure.finding });
    }
}

async fn with_private_masters(context: &Context) -> Result<Option<Cloud>, Failure> {
    if Cloud::has_private_masters(&context.dir) { recorded(context).await } else { Ok(None) }
}

/// For a command that would otherwise start a bootstrap machine before it asks the masters.
pub async fn refuse_outdated_by_tag(context: &Context) -> Result<(), Failure> {
    match (with_private_masters(context).await?, State::read(&context.dir)?) {
        (Some(cloud), Some(state)) => judge_tag(context, &cloud, &state).await.map(drop),
        _ => Ok(()),
    }
}

/// Returns whether the cloud has a tag to judge by.
async fn judge_tag(context: &Context, cloud: &Cloud, state: &State) -> Result<bool, Failure> {
    let dir = &context.dir;
    let Some(theirs) = cloud.directory_tag().await?.as_deref().and_then(Summary::parse) else {
        return Ok(false);
    };
    let inputs = Inputs::read(dir)?;
    let missed = Summary::of(state, &inputs).missed(&digest_of_files(&inputs.now(dir)?), &theirs);
    // The tag is first written once etcd runs.
    let missed = missed.or(state.etcd_members.is_empty().then(|| "the nodes".to_owned()));
    let finding = missed.map(|what| memory::outdated(&format!("another copy has changed {what}")));
    judge(context, Vec::from_iter(finding)).map(|()| true)
}

/// How far a command may go to ask private masters, if the cloud has no tag.
pub(crate) enum Gateway {
    /// A dry run starts no machine.
    Forbidden,
    /// The bootstrap machine may be started, and has this long to boot.
    Allowed(Duration),
}

pub(crate) async fn refuse_outdated(
    context: &Context,
    cloud: &Cloud,
    gateway: Gateway,
) -> Result<(), Failure> {
    let Some(state) = State::read(&context.dir)? else { return Ok(()) };
    if !Cloud::has_private_masters(&context.dir) {
        return ask_masters(context, &state).await;
    }
    if judge_tag(context, cloud, &state).await? || state.etcd_members.is_empty() {
        return Ok(());
    }
    let Gateway::Allowed(limit) = gateway else {
        let summary = "a dry run cannot tell whether this directory is out of date: the cluster has no tag for that yet";
        let fix =
            "`create cluster` asks the masters before it changes the cluster, and adds the tag.";
        context.events.finding(Finding::unknown("state.outdated", summary).fix(fix));
        return Ok(());
    };
    // Unlike the caller's, this one notes its requests in the directory, in case the run is killed.
    let Some(cloud) = recorded(context).await? else { return Ok(()) };
    context.events.phase("boot", "Bringing the bootstrap machine back, to ask the masters");
    let learns = context.skipped_checks.iter().any(|it| it == UNVERIFIED);
    let boot = async {
        cloud.await_logins(&mut cloud.raise_gateway().await?, &context.ssh, limit, learns).await
    };
    // The run may be about to repair what keeps the machine from starting. It asks again afterwards.
    if let Err(error) = boot.await {
        context
            .events
            .info(format!("The masters cannot be asked yet: {}", error.finding().summary));
        return Ok(());
    }
    let outcome = ask_masters(context, &state).await;
    if outcome.is_err() {
        cloud.destroy_gateway().await?;
    }
    outcome
}

async fn ask_masters(context: &Context, state: &State) -> Result<(), Failure> {
    let Some(mut hosts) = Hosts::recorded(&context.dir, &context.ssh)? else { return Ok(()) };
    hosts.connect().await;
    memory::refuse_outdated(context, &hosts, state).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_shows_what_was_missed_and_an_older_tag_shows_nothing() {
        let own = Summary::parse("1 2 n 5 i").unwrap();
        assert_eq!(own.to_string(), "1 2 n 5 i");
        let missed = |now, tag| own.missed(now, &Summary::parse(tag).unwrap());
        assert_eq!(missed("edited", "1 2 n 5 i"), None);
        assert_eq!(missed("i", "1 1 other 4 other"), None);
        assert_eq!(missed("other", "1 2 n 6 other"), None);
        assert_eq!(missed("i", "1 3 other 5 i").unwrap(), "the nodes");
        assert!(missed("i", "1 2 n 6 other").unwrap().contains("manifests/"));
        assert_eq!([Summary::parse("2 2 n 5 i"), Summary::parse("")], [None, None]);
    }
}
