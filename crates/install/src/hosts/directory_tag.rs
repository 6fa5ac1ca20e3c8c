//! The tag by which a cloud with private masters shows that a directory is outdated.

use std::fmt;

use slipway_config::FILE_NAME;
use slipway_finding::{Finding, Status};
use slipway_plan::fingerprint;
use slipway_platform::cloud::Cloud;

use crate::hosts::inputs::Inputs;
use crate::hosts::saved_manifests::Fingerprints;
use crate::recorded_cloud::recorded;
use crate::state::State;
use crate::{Context, Failure};

const VERSION: &str = "1";

/// A summary of the masters' copy of the directory that fits into a tag. Private masters cannot be
/// asked without starting a bootstrap machine, but a tag can be read without changing anything.
#[derive(Debug, PartialEq)]
pub(crate) struct Summary {
    generation: u64,
    nodes: String,
    revision: u64,
    inputs: String,
}

fn digest(lines: impl Iterator<Item = String>) -> String {
    format!("{:.16}", fingerprint(lines.collect::<String>().as_bytes()))
}

pub(crate) fn digest_of_files(files: &Fingerprints) -> String {
    digest(files.iter().map(|(name, fingerprint)| format!("{fingerprint} {name}\n")))
}

impl Summary {
    pub(crate) fn of(state: &State, inputs: &Inputs) -> Self {
        let nodes = state.nodes.iter().map(|it| format!("{} {}\n", it.name, it.address));
        Self {
            generation: state.generation(),
            nodes: digest(nodes.chain(state.changes())),
            revision: inputs.revision,
            inputs: digest_of_files(&inputs.files),
        }
    }

    /// `None` for a tag of another version, in which case the masters are asked.
    pub(crate) fn parse(text: &str) -> Option<Self> {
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
    pub(crate) fn missed(&self, now: &str, theirs: &Self) -> Option<String> {
        if self.generation <= theirs.generation && self.nodes != theirs.nodes {
            return Some("the nodes, the release, the data or the keys".to_owned());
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
        let Some(cloud) = with_private_masters(context, state).await? else { return Ok(()) };
        Ok::<_, Failure>(cloud.set_directory_tag(&Summary::of(state, inputs).to_string()).await?)
    };
    if let Err(failure) = publish.await {
        context.events.finding(Finding { status: Status::Warn, ..*failure.finding });
    }
}

pub(crate) async fn with_private_masters(
    context: &Context,
    state: &State,
) -> Result<Option<Cloud>, Failure> {
    if state.has_private_masters() { recorded(context).await } else { Ok(None) }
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
        assert_eq!(
            missed("i", "1 3 other 5 i").unwrap(),
            "the nodes, the release, the data or the keys"
        );
        assert!(missed("i", "1 2 n 6 other").unwrap().contains("manifests/"));
        assert_eq!([Summary::parse("2 2 n 5 i"), Summary::parse("")], [None, None]);
    }
}
