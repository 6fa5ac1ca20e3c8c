//! Each master keeps a copy of the directory, from which a lost one is rebuilt and by which an
//! outdated one is refused. It gives no access to the cluster that a master's spec does not.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use slipway_config::FILE_NAME;
use slipway_finding::{Finding, Status, listed, printable};
use slipway_plan::{Node, Role, call};
use slipway_platform::hosts::Hosts;
use slipway_platform::{Platform, PlatformKind, cloud};
use slipway_state::{ClusterDir, Error, parse_versioned, read_limited, read_text};
use tokio::time::timeout;

use super::inputs::{self, Inputs};
use super::saved_manifests::{SIZE_LIMIT, SavedManifests};
use crate::agents::{Agents, each};
use crate::checks::judge;
use crate::state::State;
use crate::{Context, Failure};

const VERSION: u32 = 2;
pub(crate) const MAX_FILE_BYTES: u64 = 8 << 20;
/// An agent stores only this much of its input, and says nothing of the rest.
const MAX_COPY_BYTES: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct DirectoryCopy {
    version: u32,
    /// By their names, without their folders.
    pub(crate) files: BTreeMap<String, String>,
    /// Version 1 has none.
    #[serde(default)]
    pub(crate) manifests: SavedManifests,
    /// Those of `kubernetes.files`, by their paths in the directory.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) sources: BTreeMap<String, String>,
}

impl DirectoryCopy {
    pub(crate) fn parse(answer: &[u8]) -> Result<Self, Error> {
        parse_versioned("the master's copy", answer, VERSION)
    }

    /// `None` for a copy of version 1.
    pub(crate) fn inputs(&self) -> Result<Option<Inputs>, Error> {
        self.files.get(inputs::FILE).map(|text| Inputs::parse(text)).transpose()
    }
}

/// The state comes last, since it is what makes a directory a cluster's.
pub(crate) fn files(dir: &ClusterDir) -> Vec<(&'static str, PathBuf)> {
    let own = ["keys.json", Hosts::FILE, inputs::FILE, "state.json"];
    let private = cloud::FILES.into_iter().chain(own).map(|name| (name, dir.private().join(name)));
    [(FILE_NAME, dir.root().join(FILE_NAME))].into_iter().chain(private).collect()
}

/// What one master's copy says.
struct MastersCopy<'a> {
    master: &'a str,
    state: State,
    inputs: Option<Inputs>,
}

fn masters_up<'a>(platform: &dyn Platform, nodes: &'a [Node]) -> Vec<&'a Node> {
    nodes.iter().filter(|it| it.role == Role::Master && platform.is_up(&it.name)).collect()
}

/// A copy that is missing, damaged or another cluster's is passed over. One in a newer format is an error.
async fn read_copy<'a>(
    platform: &dyn Platform,
    own: &State,
    master: &'a Node,
) -> Option<Result<MastersCopy<'a>, Error>> {
    let answer = Agents(platform).call::<call::ReadDirectory>(&master.name, &()).await.ok()?;
    let read = DirectoryCopy::parse(answer.to_string().as_bytes()).and_then(|stored| {
        let state = State::parse(stored.files.get("state.json").map_or("", String::as_str))?;
        Ok(MastersCopy { master: &master.name, state, inputs: stored.inputs()? })
    });
    match read {
        Ok(copy) => copy.state.identity.is_same_cluster(&own.identity).then_some(Ok(copy)),
        Err(error) => matches!(error, Error::Newer { .. }).then_some(Err(error)),
    }
}

async fn read_copies<'a>(
    platform: &dyn Platform,
    own: &'a State,
) -> Result<Vec<MastersCopy<'a>>, Error> {
    let copies = each(masters_up(platform, &own.nodes), |node| read_copy(platform, own, node));
    copies.await.into_iter().flatten().collect()
}

fn newest_inputs<'a>(copies: &'a [MastersCopy<'_>]) -> Option<&'a Inputs> {
    copies.iter().filter_map(|it| it.inputs.as_ref()).max_by_key(|it| it.revision)
}

/// Gives each master a copy. A master that cannot keep it is a warning: the cluster works without.
pub(crate) async fn share(
    context: &Context,
    agents: Agents<'_>,
    state: &State,
) -> Result<(), Failure> {
    let Context { dir, events, .. } = context;
    if state.platform == Some(PlatformKind::Local) {
        return Ok(());
    }
    // A newer copy gets this far only if the user has skipped the check that refuses it.
    let copies = read_copies(agents.0, state).await.unwrap_or_default();
    let before = Inputs::read(dir)?;
    let inputs = before.next(before.now(dir)?, newest_inputs(&copies));
    // This comes first, so that after a kill the directory is never behind its own change.
    inputs.write(dir)?;
    super::directory_tag::publish_summary(context, state, &inputs).await;

    let too_large = |summary: String| {
        let fix = "Keep your own copy of the directory, since `slipway recover` can restore only what the masters have.";
        events.finding(Finding::warn("state.too-large", printable(&summary)).fix(fix));
    };
    let (manifests, left_out) = SavedManifests::read(dir)?;
    if !left_out.is_empty() {
        let (limit, names) = (SIZE_LIMIT >> 20, listed(left_out));
        too_large(format!(
            "the masters keep at most {limit} MiB of manifests/, so their copy lacks {names}"
        ));
    }
    let mut stored = DirectoryCopy {
        version: VERSION,
        files: BTreeMap::new(),
        manifests,
        sources: inputs.sources(dir),
    };
    // A cloud's config has the platform's login, which no node needs.
    let is_kept = |name| name != FILE_NAME || !state.is_in_cloud();
    for (name, path) in files(dir).into_iter().filter(|(name, _)| is_kept(*name)) {
        let text = match read_limited(&path, MAX_FILE_BYTES)?.map(String::from_utf8) {
            // A config may be in UTF-16.
            Some(Err(_)) => read_text(&path, MAX_FILE_BYTES)?,
            read => read.and_then(Result::ok),
        };
        stored.files.extend(text.map(|text| (name.to_owned(), text)));
    }
    let stored = serde_json::json!(stored);
    if stored.to_string().len() > MAX_COPY_BYTES {
        too_large("the directory is too large for the masters to keep a new copy".to_owned());
        return Ok(());
    }
    let kept = each(masters_up(agents.0, &state.nodes), async |node| {
        agents
            .call::<call::StoreDirectory>(&node.name, &stored)
            .await
            .map_err(|error| error.finding(&node.name))
    });
    kept.await
        .into_iter()
        .filter_map(Result::err)
        .for_each(|it| events.finding(Finding { status: Status::Warn, ..it }));
    Ok(())
}

pub(crate) fn outdated(why: &str) -> Finding {
    Finding::fail("state.outdated", printable(&format!("this directory is out of date: {why}")))
        .fix("Use the directory that made that change, or run `slipway recover` in an empty one.")
}

/// Nodes that were added from another copy of the directory would be cut off, or left running.
fn missed_nodes(own: &State, copies: &[MastersCopy<'_>]) -> Option<Finding> {
    copies.iter().find_map(|MastersCopy { master, state, .. }| {
        let why = if own.is_behind(state) && own.nodes == state.nodes {
            format!("according to {master}, another directory has upgraded or restored the cluster, or rotated its keys")
        } else if own.is_behind(state) {
            let nodes = listed(state.nodes.iter().map(|it| &it.name));
            format!("according to {master}, the nodes are {nodes}")
        } else if own.etcd_members.is_empty() && !state.etcd_members.is_empty() {
            format!("according to {master}, another directory has finished the install")
        } else {
            return None;
        };
        Some(outdated(&why).subject(*master))
    })
}

/// Each change of nodes, of the config or of `manifests/` that the directory has missed.
pub(crate) async fn missed_changes(
    dir: &ClusterDir,
    platform: &dyn Platform,
    state: &State,
) -> Result<Vec<Finding>, Failure> {
    if is_made_from_backup(state) {
        return Ok(Vec::new());
    }
    compare(dir, state, &read_copies(platform, state).await?)
}

/// Such a directory replaces whatever the masters have.
fn is_made_from_backup(state: &State) -> bool {
    state.begun_restore().is_some() && state.etcd_members.is_empty()
}

fn compare(
    dir: &ClusterDir,
    state: &State,
    copies: &[MastersCopy<'_>],
) -> Result<Vec<Finding>, Failure> {
    let own = Inputs::read(dir)?;
    let files = match newest_inputs(copies) {
        Some(theirs) => own.missed(&own.now(dir)?, theirs),
        None => Vec::new(),
    };
    let edits = (!files.is_empty()).then(|| {
        outdated(&format!("another copy of the directory has changed {}", listed(files))).fix(
            "Copy those files from the directory that changed them, or run `slipway recover` in an empty directory.",
        )
    });
    Ok(missed_nodes(state, copies).into_iter().chain(edits).collect())
}

/// The same findings as warnings, since `status` of an outdated directory may show the wrong nodes.
/// Each master has `limit` to answer, so one that hangs does not hide what the others say.
pub(crate) async fn warnings_if_outdated(
    dir: &ClusterDir,
    platform: &dyn Platform,
    state: &State,
    limit: Duration,
) -> Vec<Finding> {
    if state.platform == Some(PlatformKind::Local) || is_made_from_backup(state) {
        return Vec::new();
    }
    let answers = each(masters_up(platform, &state.nodes), async |node| {
        timeout(limit, read_copy(platform, state, node)).await.ok().flatten()
    });
    let copies: Result<Vec<_>, _> = answers.await.into_iter().flatten().collect();
    // `status` takes no lock, so a command in this very directory may have made the change meanwhile.
    if State::read(dir).ok().flatten().as_ref() != Some(state) {
        return Vec::new();
    }
    let missed = copies.map_err(Failure::from).and_then(|copies| compare(dir, state, &copies));
    let findings = missed.unwrap_or_else(|failure| vec![*failure.finding]);
    findings.into_iter().map(|it| Finding { status: Status::Warn, ..it }).collect()
}

/// For a command that applies the directory's files, or gives the masters a new copy of them.
pub(crate) async fn refuse_outdated(
    context: &Context,
    platform: &dyn Platform,
    state: &State,
) -> Result<(), Failure> {
    judge(context, missed_changes(&context.dir, platform, state).await?)
}

/// For a command that only has to know every node.
pub(crate) async fn refuse_outdated_nodes(
    context: &Context,
    platform: &dyn Platform,
    state: &State,
) -> Result<(), Failure> {
    judge(context, Vec::from_iter(missed_nodes(state, &read_copies(platform, state).await?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stored_version_opens_whole() {
        for stored in [
            include_str!("../../formats/directory.v1.json"),
            include_str!("../../formats/directory.v2.json"),
        ] {
            slipway_testbed::assert_opens_whole::<DirectoryCopy>(stored);
        }
    }

    #[test]
    fn a_directory_that_was_copied_before_etcd_began_is_outdated() {
        let state = State::parse(include_str!("../../formats/state.v1.json")).unwrap();
        let mut early = state.clone();
        early.etcd_members.clear();
        let copies = [MastersCopy { master: "master-0", state: state.clone(), inputs: None }];
        assert!(missed_nodes(&state, &copies).is_none());
        assert_eq!(missed_nodes(&early, &copies).unwrap().id, "state.outdated");
    }
}
