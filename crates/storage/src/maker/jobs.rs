//! Work on a whole device, which may take hours and so runs beside everything else.
//! A job stores no progress, so it starts over when the disk maker restarts.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};

use crate::disk::{Access, Device, open, zero};

const REST: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Task {
    Wipe,
    /// Reads the device, to see whether it holds only zeros.
    Inspect,
}

#[derive(Clone)]
pub(super) enum Progress {
    Running,
    Empty,
    HoldsData,
    Failed(String),
}

/// Where data is left, if any is.
type Outcome = io::Result<Option<u64>>;

struct Job {
    task: Task,
    running: Option<oneshot::Receiver<Outcome>>,
    last: Option<(Instant, Result<u64, String>)>,
}

/// By volume, or by device. A job that did not end with an empty device is done again after a rest.
/// An inspection stops when it is forgotten.
#[derive(Default)]
pub(super) struct Jobs(BTreeMap<String, Job>);

impl Jobs {
    pub(super) fn is_running(&self, volume: &str) -> bool {
        self.0.get(volume).is_some_and(|job| job.running.as_ref().is_some_and(|it| it.is_empty()))
    }

    pub(super) fn has(&self, volume: &str, task: Task) -> bool {
        self.0.get(volume).is_some_and(|job| job.task == task && job.running.is_some())
    }

    pub(super) fn forget(&mut self, volume: &str) {
        self.0.remove(volume);
    }

    pub(super) fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| is_wanted(name));
    }

    pub(super) fn advance(
        &mut self,
        volume: &str,
        task: Task,
        device: &Device,
        bell: &Arc<Notify>,
    ) -> Progress {
        let mut job = self.0.remove(volume).filter(|it| it.task == task).unwrap_or(Job {
            task,
            running: None,
            last: None,
        });
        if let Some(Ok(outcome)) = job.running.as_mut().map(oneshot::Receiver::try_recv) {
            let Some(left) = outcome.map_err(|error| error.to_string()).transpose() else {
                return Progress::Empty;
            };
            job = Job { task, running: None, last: Some((Instant::now(), left)) };
        }
        if job.running.is_none() && job.last.as_ref().is_none_or(|it| it.0.elapsed() > REST) {
            let likely = job.last.as_ref().and_then(|it| it.1.clone().ok()).unwrap_or(0);
            job.running = Some(start(task, device.clone(), likely, bell.clone()));
        }
        let progress = match &job.last {
            None => Progress::Running,
            Some((_, Ok(_))) => Progress::HoldsData,
            Some((_, Err(why))) => Progress::Failed(why.clone()),
        };
        self.0.insert(volume.to_owned(), job);
        progress
    }
}

fn start(task: Task, device: Device, likely: u64, bell: Arc<Notify>) -> oneshot::Receiver<Outcome> {
    let (sender, receiver) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let access = if task == Task::Wipe { Access::Write } else { Access::Read };
        let outcome = open(&device, access).and_then(|file| match task {
            Task::Wipe => zero::wipe(&file, device.bytes)
                .and_then(|()| zero::drop_partitions(&file, &device))
                .map(|()| None),
            Task::Inspect => zero::find_data(&file, device.bytes, likely, || sender.is_closed()),
        });
        let _ = sender.send(outcome);
        bell.notify_one();
    });
    receiver
}
