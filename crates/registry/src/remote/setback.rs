//! How long a failure to greet a registry or to get a token answers later requests.

use std::time::{Duration, Instant};

use crate::Cause;

/// Once failures in a row have taken this long, the server is taken to be down.
const PATIENCE: Duration = Duration::from_secs(10);
/// A failure counts as at least this long, so that a server that fails fast is not flooded.
const LEAST_COST: Duration = Duration::from_secs(3);
/// A server that is down is left alone for this long. Otherwise each image would wait for it anew.
const REST: Duration = Duration::from_secs(30);

/// The failures since the last success.
#[derive(Default)]
pub(super) struct Setback {
    last: Option<(Cause, Instant)>,
    cost: Duration,
}

impl Setback {
    /// Runs `attempt`, unless an earlier failure still stands.
    pub(super) async fn unless_standing<T>(
        &mut self,
        attempt: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Cause> {
        let start = Instant::now();
        if let Some(cause) = self.standing(start) {
            return Err(cause.clone());
        }
        let outcome = attempt.await;
        match &outcome {
            Ok(_) => *self = Self::default(),
            Err(cause) => self.note(cause.clone(), start.elapsed()),
        }
        outcome
    }

    pub(super) fn note(&mut self, cause: Cause, cost: Duration) {
        self.last = Some((cause, Instant::now()));
        self.cost += cost.max(LEAST_COST);
    }

    fn standing(&self, now: Instant) -> Option<&Cause> {
        let (cause, time) = self.last.as_ref()?;
        (!cause.may_pass() || self.cost >= PATIENCE && now < *time + REST).then_some(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_login_stands_for_good_and_an_outage_only_for_a_rest() {
        let stands = |cause: Cause, costs: &[u64]| {
            let mut setback = Setback::default();
            costs.iter().for_each(|it| setback.note(cause.clone(), Duration::from_secs(*it)));
            [Duration::ZERO, REST].map(|later| setback.standing(Instant::now() + later).is_some())
        };
        let answered = |status: &str| Cause::Refused(status.to_owned());
        assert_eq!(stands(Cause::WrongLogin("the entry".into()), &[0]), [true, true]);
        assert_eq!(stands(answered("403 Forbidden"), &[0]), [true, true]);
        assert_eq!(stands(answered("503 Service Unavailable"), &[4, 4]), [false, false]);
        assert_eq!(stands(answered("503 Service Unavailable"), &[0; 4]), [true, false]);
        assert_eq!(stands(Cause::Helper("it did not answer".into()), &[30]), [true, false]);
    }
}
