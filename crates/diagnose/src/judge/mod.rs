//! Weighing a log's lines against each other: which killed a unit, and which were resolved.
//!
//! An error was resolved if its unit later succeeded, the installer went on, or a line of its
//! cause's `mended_by` follows. A pull that fails and later succeeds is therefore recognised only
//! by its unit's success or by the error's age.

mod account;
mod chain;
mod course;
mod runs;
mod units;

use std::collections::{HashMap, HashSet};

pub(crate) use self::account::Account;
pub(crate) use self::chain::root;
use self::course::{Course, Fate};
pub(crate) use self::runs::LastWord;
use crate::Catalog;
use crate::catalog::{Role, Says, Strength, TestId};
use crate::input::names;
use crate::scan::{Entry, Level, Log, Moment, Owner};

/// How far a pattern's `near` reaches, in lines.
const NEAR: usize = 50;
const KEPT_OF_A_KIND: usize = 4;
/// A log of no more lines is an excerpt, which somebody chose because it shows the failure.
const EXCERPT_LINES: usize = 60;
/// One of no more lines may still be, so its errors count without having to last.
const SHORT_LINES: usize = 300;
/// An installer gives its reasons within this many lines of its last word.
const CLOSING_LINES: usize = 150;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Cause(usize),
    Symptom(usize),
    Clue,
}

/// How surely a line tells how things ended, and not of something that passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Presence {
    Passing,
    /// It was still coming when the log ended.
    Recurring,
    /// It is in a short log, which somebody may have cut out to show it.
    Pasted,
    /// It ended its program, is the last that an installer said, or is an object's present state.
    Final,
}

/// A line that says something, and how much.
#[derive(Debug, Clone)]
pub(crate) struct Sighting {
    pub(crate) kind: Kind,
    /// Comparable within a kind. How often the line repeats has no part in it.
    pub(crate) weight: i32,
    pub(crate) strength: Strength,
    pub(crate) level: Level,
    pub(crate) is_recovered: bool,
    pub(crate) is_retried: bool,
    pub(crate) has_faded: bool,
    pub(crate) is_from_excerpt: bool,
    pub(crate) presence: Presence,
    /// It is about a pod of the user's own.
    pub(crate) is_users: bool,
    /// The test by which it shows a cause or a symptom.
    pub(crate) test: Option<TestId>,
    /// For a clue: it is also a cause's line or a symptom's.
    pub(crate) is_known: bool,
    pub(crate) line: Line,
    /// The line that says that its unit died of it.
    pub(crate) death: Option<Line>,
}

#[derive(Debug, Clone)]
pub(crate) struct Line {
    pub(crate) source: String,
    pub(crate) number: usize,
    pub(crate) text: String,
    pub(crate) host: Option<String>,
    pub(crate) moment: Option<Moment>,
    pub(crate) count: u64,
    pub(crate) context: [Vec<String>; 2],
}

struct Judge<'a> {
    catalog: &'a Catalog,
    log: &'a Log<'a>,
    course: Course<'a>,
    /// The entries that passed each test.
    passers: HashMap<TestId, Vec<&'a Entry>>,
}

/// What is known of an entry before its lines are copied.
struct Weighed<'a> {
    entry: &'a Entry,
    kind: Kind,
    weight: i32,
    strength: Strength,
    fate: Fate<'a>,
    test: Option<TestId>,
}

pub(crate) fn sightings(catalog: &Catalog, log: &Log<'_>) -> (Vec<Sighting>, Account) {
    let mut passers: HashMap<_, Vec<_>> = HashMap::new();
    for entry in &log.entries {
        entry.tests.iter().for_each(|test| passers.entry(*test).or_default().push(entry));
    }
    let judge = Judge { catalog, log, course: Course::of(log), passers };
    let mut weighed: Vec<_> = log.entries.iter().flat_map(|entry| judge.weigh(entry)).collect();
    if names::is_collectors(log.name) {
        weighed.retain(
            |it| matches!(it.kind, Kind::Cause(cause) if catalog.causes[cause].is_bystander),
        );
    }
    let account = judge.account(&weighed);
    weighed.sort_by_cached_key(|it| {
        (it.fate.is_recovered, judge.presence(it) == Presence::Passing, -it.weight)
    });
    let (mut kept, mut roots) = (HashMap::new(), HashSet::new());
    weighed.retain(|it| {
        let count = kept.entry((it.kind, it.entry.owner == Owner::User)).or_insert(0);
        let is_kept =
            *count < KEPT_OF_A_KIND && roots.insert((it.kind, chain::gist(&it.entry.text)));
        *count += usize::from(is_kept);
        is_kept
    });
    (weighed.into_iter().map(|it| judge.sighting(it)).collect(), account)
}

impl<'a> Judge<'a> {
    fn roles(&self, entry: &'a Entry) -> impl Iterator<Item = (TestId, &'a Role)> {
        let catalog = self.catalog;
        entry.tests.iter().map(move |test| (*test, catalog.role(*test)))
    }

    fn passers(&self, test: TestId) -> &[&'a Entry] {
        self.passers.get(&test).map_or(&[], Vec::as_slice)
    }

    fn is_short(&self) -> bool {
        self.log.places <= SHORT_LINES
            && !names::is_pod_log(self.log.name)
            && names::stem(self.log.name) != "previous"
    }

    fn is_excerpt(&self) -> bool {
        self.is_short() && self.log.places <= EXCERPT_LINES
    }

    fn presence(&self, weighed: &Weighed<'_>) -> Presence {
        let Weighed { entry, fate, .. } = weighed;
        let is_closing = self.course.runs.failed_at.is_some_and(|at| {
            [entry.first, entry.last].iter().any(|it| it.abs_diff(at) <= CLOSING_LINES)
        });
        let is_stuck_on = fate.lasts && self.course.runs.last_word == Some(LastWord::Unfinished);
        match () {
            () if fate.is_deadly || is_closing || is_stuck_on || entry.is_state => Presence::Final,
            () if self.is_lasting_cause(weighed) => Presence::Final,
            () if self.is_short() && !fate.has_faded => Presence::Pasted,
            () if self.course.recurs(entry) => Presence::Recurring,
            () => Presence::Passing,
        }
    }

    fn weigh(&self, entry: &'a Entry) -> Vec<Weighed<'a>> {
        if self.roles(entry).any(|(_, role)| matches!(role, Role::Harmless)) {
            return Vec::new();
        }
        let (fate, level) = (self.course.fate(entry), entry.header.level);
        let is_noise =
            level < Level::Fatal && self.roles(entry).any(|(_, role)| matches!(role, Role::Noise));
        let fate = Fate { death: fate.death.filter(|_| !is_noise), ..fate };
        let gravity = 15 * i32::from(level == Level::Fatal)
            + 5 * i32::from(level >= Level::Troubled)
            + 20 * i32::from(fate.death.is_some());
        let mut weighed = Vec::new();
        let mut add = |kind, weight, strength, fate, test| {
            weighed.push(Weighed { entry, kind, weight, strength, fate, test })
        };
        let mut is_symptom = false;
        for (test, role) in self.roles(entry) {
            match role {
                Role::Cause { cause, strength, near, repeats }
                    if self.holds(entry, test, near, *repeats) =>
                {
                    let later =
                        |test: &TestId| self.passers(*test).iter().any(|it| it.last > entry.last);
                    let is_mended = fate.death.is_none()
                        && self.catalog.causes[*cause].mended_by.iter().any(later);
                    let strength = match strength {
                        Strength::Weak if fate.has_faded => continue,
                        // Had the container not recovered, its present log would say it too.
                        _ if names::stem(self.log.name) == "previous" => Strength::Weak,
                        Strength::Likely if fate.has_faded => Strength::Weak,
                        Strength::Certain if fate.has_faded => Strength::Likely,
                        strength => *strength,
                    };
                    let fate = Fate { is_recovered: fate.is_recovered || is_mended, ..fate };
                    add(
                        Kind::Cause(*cause),
                        20 + 40 * strength as i32 + gravity,
                        strength,
                        fate,
                        Some(test),
                    );
                }
                Role::Symptom(symptom) => {
                    is_symptom = true;
                    // A healthy start has them too, but not for long.
                    if !fate.has_faded
                        && !fate.is_recovered
                        && (!is_noise || self.course.outlasts_start(entry))
                    {
                        add(Kind::Symptom(*symptom), gravity, Strength::Certain, fate, Some(test));
                    }
                }
                _ => {}
            }
        }
        let is_boilerplate = is_symptom && chain::is_systemds_boilerplate(&entry.text);
        if level > Level::Calm && !is_noise && !is_boilerplate && !fate.is_recovered {
            add(Kind::Clue, self.clue_weight(entry, &fate, is_symptom), Strength::Weak, fate, None);
        }
        weighed
    }

    fn holds(&self, entry: &Entry, test: TestId, near: &[TestId], repeats: u64) -> bool {
        let is_near = |other: &&Entry| {
            let ends = [entry.first, entry.last]
                .into_iter()
                .any(|own| [other.first, other.last].iter().any(|its| own.abs_diff(*its) <= NEAR));
            ends || entry.count > 1
                && other.count > 1
                && entry.first < other.last
                && other.first < entry.last
        };
        let mut counts = self.passers(test).iter().scan(0, |sum, it| {
            *sum += it.count;
            Some(*sum)
        });
        counts.any(|sum| sum >= repeats)
            && near.iter().all(|test| self.passers(*test).iter().any(is_near))
    }

    fn clue_weight(&self, entry: &Entry, fate: &Fate<'_>, is_symptom: bool) -> i32 {
        let of_level = match entry.header.level {
            Level::Fatal => 50,
            Level::Error => 35,
            Level::Troubled => 30,
            Level::Warning => 15,
            Level::Aside | Level::Calm => 10,
        };
        let gives_reason = chain::gives_reason(&entry.text);
        let for_symptom = if gives_reason { 10 } else { 40 };
        of_level
            + 30 * i32::from(fate.death.is_some())
            + 22 * i32::from(gives_reason)
            + 15 * i32::from(entry.says == Some(Says::Failed) && !is_symptom)
            - 15 * i32::from(entry.owner == Owner::User)
            - for_symptom * i32::from(is_symptom)
            - 70 * i32::from(chain::says_nothing(&entry.text))
            - 20 * i32::from(fate.has_faded)
    }

    fn sighting(&self, weighed: Weighed<'_>) -> Sighting {
        let presence = self.presence(&weighed);
        let Weighed { entry, kind, weight, strength, fate, test } = weighed;
        let is_known = entry
            .tests
            .iter()
            .any(|it| matches!(self.catalog.role(*it), Role::Cause { .. } | Role::Symptom(_)));
        Sighting {
            kind,
            weight,
            strength,
            level: entry.header.level,
            is_recovered: fate.is_recovered,
            is_retried: fate.is_retried,
            has_faded: fate.has_faded,
            is_from_excerpt: self.is_excerpt(),
            presence,
            is_users: entry.owner == Owner::User,
            test,
            is_known,
            line: self.line(entry),
            death: fate.death.map(|death| self.line(death)),
        }
    }

    fn line(&self, entry: &Entry) -> Line {
        let host = names::host(self.log.name).map(Into::into).or(entry.header.host.clone());
        Line {
            source: self.log.name.to_owned(),
            number: entry.line,
            text: entry.text.clone(),
            host,
            moment: entry.header.moment,
            count: entry.count,
            context: entry.context.clone(),
        }
    }
}
