//! Progress events for one task.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Event, Events};

const INTERVAL: Duration = Duration::from_millis(100);

/// Thins out reports, and finishes the task when dropped, so that no bar outlives a failure.
pub struct Progress {
    events: Events,
    task: String,
    latest: Mutex<Option<Report>>,
}

struct Report {
    bytes: u64,
    total: Option<u64>,
    shown: Instant,
}

impl Progress {
    pub fn new(events: &Events, task: impl Into<String>) -> Self {
        Self { events: events.clone(), task: task.into(), latest: Mutex::new(None) }
    }

    pub fn report(&self, bytes: u64, total: Option<u64>) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = latest.as_ref().map(|r| r.shown).filter(|shown| shown.elapsed() < INTERVAL);
        if recent.is_none() {
            let task = self.task.clone();
            self.events.emit(Event::Progress { task, bytes, total, finished: false });
        }
        *latest = Some(Report { bytes, total, shown: recent.unwrap_or_else(Instant::now) });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(Report { bytes, total, .. }) = self.latest.get_mut().ok().and_then(Option::take)
        {
            let task = self.task.clone();
            self.events.emit(Event::Progress { task, bytes, total, finished: true });
        }
    }
}
