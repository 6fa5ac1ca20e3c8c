//! Ending a fallback: a cached build that took a later source is made again once an earlier one answers.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use slipway_finding::{Events, printable, redact};
use slipway_registry::Digest;

use crate::fetch::{all_answer, apt_offers_any, has_apt, has_package, is_source_of};
use crate::recipe::{Apt, Part, Source};
use crate::workspace::Workspace;
use crate::{Build, Cache, Component};

/// How long a server gets to answer, and how long it gets if it was silent lately.
const PATIENCE: Duration = Duration::from_secs(5);
const SHORT_PATIENCE: Duration = Duration::from_secs(1);
/// How long a silence or a failed rebuild is remembered.
const LATELY: Duration = Duration::from_secs(60 * 60);
/// How long apt gets to read its lists, and how long its answer that it lacks a package holds.
const APT_PATIENCE: Duration = Duration::from_secs(60);
const APT_LACK_HOLDS: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Fallback<'a> {
    build: &'a Build,
    events: &'a Events,
    /// Empty files in the cache, dated by the last time that each thing happened.
    silence: PathBuf,
    failure: PathBuf,
    apt_asked: PathBuf,
    apt_lacked: PathBuf,
}

impl<'a> Fallback<'a> {
    pub(crate) fn new(cache: &Cache, inputs: &str, build: &'a Build, events: &'a Events) -> Self {
        let mark = |what: &str| cache.record(&Digest::of(format!("{inputs} {what}").as_bytes()));
        Self {
            build,
            events,
            silence: mark("silence"),
            failure: mark("failure"),
            apt_asked: mark("apt asked"),
            apt_lacked: mark("apt lacked"),
        }
    }

    /// Whether a source that the recipe prefers to a component's own answers now. If every component
    /// came from its first source, no server is asked.
    pub(crate) async fn can_end(&self, components: &[Component]) -> bool {
        !is_within(&self.failure, LATELY)
            && self.ask(self.passed_over(components)).await.contains(&true)
    }

    /// Whether upstream offers every component that has no package.
    pub(crate) async fn upstream_answers(&self) -> bool {
        let parts = self.build.recipe.parts().iter();
        let unpackaged = parts.filter(|part| !has_package(part, &self.build.architecture));
        !self
            .ask(unpackaged.filter_map(|part| part.sources.first()).collect())
            .await
            .contains(&false)
    }

    /// Whether each source offers all its downloads in time.
    async fn ask(&self, sources: Vec<&Source>) -> Vec<bool> {
        let Build { sources: allowed, architecture, .. } = self.build;
        let patience = if is_within(&self.silence, LATELY) { SHORT_PATIENCE } else { PATIENCE };
        let ask =
            |source| tokio::time::timeout(patience, all_answer(source, *allowed, architecture));
        let answers = join_all(sources.into_iter().map(ask)).await;
        if patience == PATIENCE && answers.iter().any(Result::is_err) {
            // Before the first build, the cache has no folder for this yet.
            let _ = self.silence.parent().map(fs::create_dir_all);
            let _ = fs::write(&self.silence, "");
        }
        answers.into_iter().map(|answer| answer == Ok(true)).collect()
    }

    /// The sources that the recipe prefers to those that the components came from.
    fn passed_over(&self, components: &[Component]) -> Vec<&'a Source> {
        let parts = self.build.recipe.parts().iter();
        parts.flat_map(|part| &part.sources[..rank(part, components)]).collect()
    }

    /// The apt sources that were passed over, if it is time to ask for them again.
    pub(crate) fn due_from_apt(&self, components: &[Component]) -> Vec<&'a Apt> {
        let sources = self.passed_over(components).into_iter();
        let is_due = || {
            !is_within(&self.apt_asked, LATELY)
                && !is_within(&self.apt_lacked, APT_LACK_HOLDS)
                && has_apt()
        };
        sources.filter_map(|source| source.apt.as_ref()).filter(|_| is_due()).collect()
    }

    /// Whether apt is due to be asked, and now has what it did not give before.
    pub(crate) async fn apt_can_end(
        &self,
        workspace: &Arc<Workspace>,
        components: &[Component],
    ) -> bool {
        let due = self.due_from_apt(components);
        if due.is_empty() {
            return false;
        }
        self.note_that_apt_was_asked(components);
        let answer = tokio::time::timeout(APT_PATIENCE, apt_offers_any(workspace, &due)).await;
        if answer == Ok(Some(false)) {
            let _ = fs::write(&self.apt_lacked, "");
        }
        answer == Ok(Some(true))
    }

    pub(crate) fn note_that_apt_was_asked(&self, components: &[Component]) {
        if !self.due_from_apt(components).is_empty() {
            let _ = fs::write(&self.apt_asked, "");
        }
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

fn is_within(mark: &std::path::Path, period: Duration) -> bool {
    slipway_state::age(mark).is_some_and(|age| age < period)
}
