//! Following the runs in an installer's log to its last word.

use std::collections::HashMap;

use crate::catalog::Says;
use crate::scan::Log;

/// In a log of no more lines, all that comes before an installer's success is its own output.
const OWN_OUTPUT_LINES: usize = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastWord {
    Unfinished,
    Failed,
    /// The installer has done its part. The cluster may still not work.
    Succeeded,
    /// The installer has seen the cluster work.
    Completed,
}

#[derive(Default)]
pub(super) struct Runs {
    pub(super) last_word: Option<LastWord>,
    /// Lines before this place have been resolved, or belong to an earlier run.
    pub(super) passed: usize,
    /// The place of the last word, if that is a failure.
    pub(super) failed_at: Option<usize>,
    /// The first and the last place at which the log says that something works.
    pub(super) works_at: Option<(usize, usize)>,
    /// The last such place for each host. Lines that name no host are under `None`.
    pub(super) host_works_at: HashMap<Option<String>, usize>,
    pub(super) has_ready_node: bool,
}

impl Runs {
    pub(super) fn of(log: &Log<'_>) -> Self {
        let mut runs = Self::default();
        let (mut command, mut attempt) = (None, 0);
        let (mut refused_at, mut has_left_install) = (None, false);
        for (place, entry) in log.statements.iter().map(|(at, it)| (*at, &log.entries[*it])) {
            let worked_at = runs.works_at;
            match entry.says {
                Some(Says::CommandBegins) => {
                    // Whoever runs the next command has mended the input.
                    if refused_at.take().is_some() {
                        runs.go_on(place);
                    }
                    runs.last_word.get_or_insert(LastWord::Unfinished);
                    (command, has_left_install) = (Some(place), false);
                }
                Some(Says::AttemptBegins) => {
                    attempt = place;
                    runs.begin();
                }
                Some(Says::Unfinished) => runs.begin(),
                Some(Says::GoesOn) => {
                    refused_at = None;
                    runs.end(LastWord::Unfinished, place);
                }
                Some(Says::Completed) => {
                    refused_at = None;
                    runs.end(LastWord::Completed, place);
                    runs.note_works(place);
                }
                Some(Says::Succeeded) => {
                    let is_past = runs.failed_at.is_some() || log.places <= OWN_OUTPUT_LINES;
                    runs.end(LastWord::Succeeded, if is_past { place } else { runs.passed });
                    runs.note_works(place);
                }
                Some(Says::Failed) => runs.fail(place, attempt),
                Some(Says::InputRefused) => refused_at = Some(place),
                Some(Says::LeavesInstall) => has_left_install = true,
                Some(Says::Works | Says::PodWorks) => runs.note_works(place),
                Some(Says::NodeIsReady) => runs.has_ready_node = true,
                // The line is fatal, which undoes no install that is complete.
                None if runs.last_word == Some(LastWord::Completed) => {}
                None if command.is_some() && !has_left_install => runs.fail(place, attempt),
                None => {}
            }
            if runs.works_at != worked_at {
                runs.host_works_at.insert(entry.header.host.clone(), place);
            }
        }
        match refused_at {
            Some(place) => runs.fail(place, command.unwrap_or(0)),
            // A later `gather`, or a command that was interrupted, undoes nothing.
            None if command.is_some() && runs.last_word == Some(LastWord::Completed) => {
                runs.passed = log.places + 1;
            }
            None => {}
        }
        runs
    }

    /// One node's success says nothing of the run that follows it.
    fn begin(&mut self) {
        if matches!(self.last_word, None | Some(LastWord::Succeeded)) {
            self.last_word = Some(LastWord::Unfinished);
        }
    }

    fn go_on(&mut self, place: usize) {
        let word = self.last_word.filter(|it| *it == LastWord::Completed);
        self.end(word.unwrap_or(LastWord::Unfinished), place);
    }

    fn end(&mut self, word: LastWord, passed: usize) {
        (self.last_word, self.passed, self.failed_at) = (Some(word), passed, None);
    }

    fn fail(&mut self, place: usize, run_began: usize) {
        self.end(LastWord::Failed, self.passed.max(run_began));
        self.failed_at = Some(place);
    }

    fn note_works(&mut self, place: usize) {
        self.works_at = Some((self.works_at.map_or(place, |it| it.0), place));
    }
}
