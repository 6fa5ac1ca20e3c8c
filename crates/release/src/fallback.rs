//! Ending a fallback: a cached build that took a later source is made again once an earlier one answers.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use slipway_finding::{Events, printable, redact};
use slipway_registry::Digest;

use crate::fetch::{all_answer, is_source_of};
use crate::recipe::Part;
use crate::{Build, Cache, Component};

/// How long a server gets to answer, and how long it gets if it was silent lately.
const PATIENCE: Duration = Duration::from_secs(5);
const SHORT_PATIENCE: Duration = Duration::from_secs(1);
/// How long a silence or a failed rebuild is remembered.
const LATELY: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Fallback<'a> {
    build: &'a Build,
    events: &'a Events,
    /// Empty files in the cache, dated by the last time that each thing happened.
    silence: PathBuf,
    failure: PathBuf,
}

impl<'a> Fallback<'a> {
    pub(crate) fn new(cache: &Cache, inputs: &str, build: &'a Build, events: &'a Events) -> Self {
        let mark = |what: &str| cache.record(&Digest::of(format!("{inputs} {what}").as_bytes()));
        Self { build, events, silence: mark("silence"), failure: mark("failure") }
    }

    /// Whether a source that the recipe prefers to a component's own answers now. If every component
    /// came from its first source, no server is asked.
    pub(crate) async fn can_end(&self, components: &[Component]) -> bool {
        if is_recent(&self.failure) {
            return false;
        }
        let Build { recipe, sources, architecture, .. } = self.build;
        let patience = if is_recent(&self.silence) { SHORT_PATIENCE } else { PATIENCE };
        let preferred =
            recipe.parts().iter().flat_map(|part| &part.sources[..rank(part, components)]);
        let ask =
            |source| tokio::time::timeout(patience, all_answer(source, *sources, architecture));
        let answers = join_all(preferred.map(ask)).await;
        if patience == PATIENCE && answers.iter().any(Result::is_err) {
            let _ = fs::write(&self.silence, "");
        }
        answers.contains(&Ok(true))
    }

    /// Whether `new` has some component from an earlier source than `old` has, and none from a later.
    pub(crate) fn is_better(&self, new: &[Component], old: &[Component]) -> bool {
        let ranks = || self.build.recipe.parts().iter().map(|it| (rank(it, new), rank(it, old)));
        ranks().all(|(new, old)| new <= old) && ranks().any(|(new, old)| new < old)
    }

    /// A server that answers and then fails must not cost a build on every run.
    pub(crate) fn postpone(&self, reason: &str) {
        let _ = fs::write(&self.failure, "");
        self.events.info(printable(&redact(&format!(
            "Keeping the cached release and its fallback packages for another hour: {reason}"
        ))));
    }
}

/// The position, among the part's sources, of the one that its component came from.
fn rank(part: &Part, components: &[Component]) -> usize {
    let component = components.iter().find(|component| component.name == part.name);
    component
        .and_then(|it| part.sources.iter().position(|source| is_source_of(source, it)))
        .unwrap_or(0)
}

fn is_recent(mark: &std::path::Path) -> bool {
    let dated = fs::metadata(mark).and_then(|facts| facts.modified());
    dated.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < LATELY))
}
