//! How each unit fared in a log, and so what became of each of its errors.

use std::collections::HashMap;

use super::runs::Runs;
use super::units::{self, Units};
use crate::input::names;
use crate::scan::{Entry, Event, Level, Log};

/// A unit's last words are within this many lines of its death, and another's within the second.
const OWN_REACH: usize = 40;
const OTHERS_REACH: usize = 4;
/// A log that goes on this long without an error has left it behind.
const FADED_SECONDS: u32 = 300;
const FADED_LINES: usize = 100;
/// Start-up noise is over by then.
const LASTING_SECONDS: u32 = 180;
const RECURRING: u64 = 3;
const CLUSTER_UNITS: [&str; 6] = ["kubelet", "k3s", "rke2", "containerd", "crio", "etcd"];
/// The latest so many count: of a log, and of one unit.
const MAX_EVENTS: usize = 2000;
const OWN_EVENTS: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Fate<'a> {
    /// Its unit, or the install, went on to succeed.
    pub(super) is_recovered: bool,
    /// Its unit was started again, and has not said it since.
    pub(super) is_retried: bool,
    /// It stopped long before the log did.
    pub(super) has_faded: bool,
    /// The line that tells of the death that followed it.
    pub(super) death: Option<&'a Entry>,
    /// It is fatal or killed its unit, and the program has not run well since.
    pub(super) is_deadly: bool,
    /// It went on for longer than start-up noise does, and up to the end of the log.
    pub(super) lasts: bool,
}

pub(super) struct Course<'a> {
    log: &'a Log<'a>,
    /// The latest first, for each name that [`Course::speaker`] gives.
    events: HashMap<&'a str, Vec<(&'a Event, &'a Entry)>>,
    /// By the place of the entry that it killed.
    deaths: HashMap<*const Entry, &'a Entry>,
    pub(super) runs: Runs,
}

impl<'a> Course<'a> {
    pub(super) fn of(log: &'a Log<'a>) -> Self {
        let mut all: Vec<_> =
            log.entries.iter().filter_map(|it| Some((it.header.event.as_ref()?, it))).collect();
        all.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.last));
        all.truncate(MAX_EVENTS);
        let units = Units::of(all.iter().map(|(event, _)| event.unit()));
        let mut course =
            Self { log, events: HashMap::new(), deaths: HashMap::new(), runs: Runs::of(log) };
        for entry in &log.entries {
            let speaker = course.speaker(entry);
            course.events.entry(speaker).or_insert_with(|| {
                units.find(speaker).into_iter().take(OWN_EVENTS).map(|it| all[it]).collect()
            });
        }
        course.find_last_words(&all);
        course
    }

    /// The unit that an event tells of, the program that said a line, or else the log's own.
    fn speaker(&self, entry: &'a Entry) -> &'a str {
        let told = entry.header.event.as_ref().map(Event::unit);
        told.or(entry.header.unit.as_deref()).unwrap_or(names::stem(self.log.name))
    }

    fn find_last_words(&mut self, events: &[(&'a Event, &'a Entry)]) {
        let errors = self
            .log
            .entries
            .iter()
            .filter(|it| it.header.level >= Level::Troubled && it.header.event.is_none());
        let mut places: Vec<_> = errors.flat_map(|it| [(it.first, it), (it.last, it)]).collect();
        places.sort_by_key(|(line, _)| *line);
        for (event, death) in events {
            let Event::Died(name) = event else { continue };
            for at in [death.first, death.last] {
                let end = places.partition_point(|(line, _)| *line <= at);
                let before =
                    places[..end].iter().rev().take_while(|(line, _)| at - line <= OWN_REACH);
                let is_its = |(line, entry): &&(usize, &Entry)| match entry.header.unit.as_deref() {
                    Some("systemd") => false,
                    Some(unit) if at - line > OTHERS_REACH && entry.header.level < Level::Fatal => {
                        units::is_of(unit, name)
                    }
                    _ => true,
                };
                // A wrapper's last line often only passes on what the line before it said.
                let last = before.filter(is_its).take(200).max_by_key(|(line, it)| {
                    (super::chain::gives_reason(&it.text), it.header.level, *line)
                });
                // The earliest line that tells of the death is the one that has the exit status.
                self.deaths.extend(last.map(|(_, entry)| (std::ptr::from_ref(*entry), *death)));
            }
        }
    }

    pub(super) fn fate(&self, entry: &'a Entry) -> Fate<'a> {
        let is_ignored = entry.context[1].first().is_some_and(|it| it.ends_with("...ignoring"));
        let is_recovered = entry.last < self.runs.passed || is_ignored || self.is_resolved(entry);
        let death = self.deaths.get(&std::ptr::from_ref(entry)).copied().filter(|_| !is_recovered);
        let has_faded =
            death.is_none() && entry.header.level < Level::Fatal && self.is_long_past(entry);
        let is_restart = |(event, it): &(&Event, &Entry)| {
            matches!(event, Event::Starting(_) | Event::Started(_))
                && may_be_one_host(&it.header.host, &entry.header.host)
                && it.last > death.unwrap_or(entry).last.max(entry.last)
        };
        let is_retried = self
            .events
            .get(self.speaker(entry))
            .is_some_and(|events| events.iter().any(is_restart));
        let is_grave = death.is_some() || entry.header.level == Level::Fatal;
        let is_followed_by_life = is_retried
            || self.is_long_past(entry)
            || self.runs.host_works_at.iter().any(|(host, last)| {
                *last > entry.last && may_be_one_host(host, &entry.header.host)
            });
        let is_deadly = is_grave
            && !is_recovered
            && (self.lines_after(entry) <= OWN_REACH || self.recurs(entry) || !is_followed_by_life);
        let lasts = !is_recovered && self.recurs(entry) && span(entry) > Some(LASTING_SECONDS);
        Fate { is_recovered, is_retried, has_faded, death, is_deadly, lasts }
    }

    /// Whether the line tells of a death of a unit that a cluster needs, which keeps dying.
    pub(super) fn is_restart_loop(&self, entry: &Entry) -> bool {
        let is_needed = |unit: &str| CLUSTER_UNITS.iter().any(|it| unit.starts_with(it));
        matches!(&entry.header.event, Some(Event::Died(unit)) if is_needed(unit))
            && self.recurs(entry)
    }

    pub(super) fn lines_after(&self, entry: &Entry) -> usize {
        self.log.places.saturating_sub(entry.last)
    }

    /// Whether the line was still coming at its usual pace when the log ended.
    pub(super) fn recurs(&self, entry: &Entry) -> bool {
        let silence = self.log.end.zip(entry.last_moment());
        let silence = silence.map(|(end, last)| u64::from(end.0.saturating_sub(last.0)));
        let pause = u64::from(span(entry).unwrap_or(0)) / entry.count.max(1);
        entry.count >= RECURRING
            && silence.map_or(self.lines_after(entry) <= FADED_LINES, |silence| {
                silence <= (pause * 3).clamp(15, 2 * u64::from(FADED_SECONDS))
            })
    }

    fn is_resolved(&self, entry: &'a Entry) -> bool {
        let events = self.events.get(self.speaker(entry)).map_or(&[][..], Vec::as_slice);
        let latest = |wanted: fn(&Event) -> bool| {
            let mut own =
                events.iter().filter(|it| may_be_one_host(&it.1.header.host, &entry.header.host));
            own.find(|(event, _)| wanted(event)).map(|(_, it)| *it)
        };
        let died = latest(|it| matches!(it, Event::Died(_))).map_or(0, |it| it.last);
        let stopped = latest(|it| matches!(it, Event::Stopped(_))).map_or(0, |it| it.last);
        let is_after = |it: &&Entry| it.last > entry.last.max(died);
        // A unit that is stopped also "succeeds".
        if latest(|it| matches!(it, Event::Succeeded(_))).filter(is_after).is_some()
            && stopped < entry.last
        {
            return true;
        }
        if latest(|it| matches!(it, Event::Ready(_))).filter(is_after).is_some() {
            let is_of_earlier_run = latest(|it| matches!(it, Event::Starting(_)))
                .is_some_and(|it| it.last > entry.last);
            return is_of_earlier_run
                || entry.header.event.is_some()
                || entry.header.level >= Level::Error;
        }
        let Some(started) = latest(|it| matches!(it, Event::Started(_))).filter(is_after) else {
            return false;
        };
        let was_starting =
            latest(|it| matches!(it, Event::Starting(_))).is_some_and(|it| it.last < entry.last);
        let has_finished =
            was_starting && died.max(stopped) < entry.last && entry.header.level < Level::Fatal;
        has_finished || self.is_long_past(started)
    }

    fn is_long_past(&self, entry: &Entry) -> bool {
        let since =
            self.log.end.zip(entry.last_moment()).map(|(end, last)| end.0.saturating_sub(last.0));
        self.log.places.saturating_sub(entry.last) > FADED_LINES
            && since.is_some_and(|it| it > FADED_SECONDS)
    }

    /// Whether a line that every start has is still there, or is all that a short log has.
    pub(super) fn outlasts_start(&self, entry: &Entry) -> bool {
        span(entry) > Some(LASTING_SECONDS) || self.log.places <= 30 && self.lines_after(entry) < 10
    }
}

/// A machine is `localhost` until it has been given its name.
fn may_be_one_host(one: &Option<String>, other: &Option<String>) -> bool {
    let named = |it: &Option<String>| it.as_ref().is_some_and(|it| !it.starts_with("localhost"));
    one == other || !named(one) || !named(other)
}

/// The seconds from its first line to its last.
fn span(entry: &Entry) -> Option<u32> {
    Some(entry.last_moment()?.0.saturating_sub(entry.header.moment?.0))
}

impl Event {
    fn unit(&self) -> &str {
        match self {
            Self::Starting(it)
            | Self::Started(it)
            | Self::Succeeded(it)
            | Self::Ready(it)
            | Self::Stopped(it)
            | Self::Died(it) => it,
        }
    }
}
