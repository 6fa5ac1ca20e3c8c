//! Choosing one cause among all that the logs show. It must explain something that failed.
//!
//! Healthy installs print errors too, so a match is not enough. In a long log, the line must have
//! killed its program, be near the installer's last word, or still recur at the end. A `certain`
//! match that has stopped counts only if the install failed and the cause's symptom still recurs.
//! A `weak` match always needs its symptom, and yields to a fatal line that nothing explains. In an
//! excerpt, any match is enough, unless the error was later resolved.
//!
//! Of the causes that remain, one that explains another comes first. Then comes the stronger
//! pattern, then the line that was fatal or killed its unit, then the earlier line. With no cause,
//! the other errors are ranked as clues, with credit for giving a reason.

use std::collections::{BTreeMap, HashMap};

use crate::catalog::{Breaks, Cause, Strength};
use crate::input::names;
use crate::judge::{Kind, Presence, Sighting};
use crate::outcome::Accounts;
use crate::scan::Level;
use crate::{Catalog, Outcome};

const KEPT_PER_HOST: usize = 4;
const KEPT_OF_A_KIND: usize = 40;
/// A clue of this weight is a fatal line with a reason, or what killed a unit.
const TELLING: i32 = 70;

pub(crate) type Chosen<'a> = (&'a Cause, &'a Sighting);

/// Resolved errors come last, and before them those that stopped recurring.
pub(crate) fn standing(sighting: &Sighting) -> (bool, bool) {
    (sighting.is_recovered, sighting.presence == Presence::Passing)
}

pub(crate) fn keep_best(sightings: &mut Vec<Sighting>) {
    // Of two that weigh the same the earlier comes first, since later failures follow from it.
    sightings
        .sort_by_key(|it| (standing(it), -it.weight, it.line.moment.is_none(), it.line.moment));
    let (mut of_host, mut of_kind) = (HashMap::new(), HashMap::new());
    sightings.retain(|it| {
        let of_host = of_host.entry((it.kind, it.is_users, it.line.host.clone())).or_insert(0);
        let of_kind = of_kind.entry((it.kind, it.is_users)).or_insert(0);
        let is_kept = *of_host < KEPT_PER_HOST && *of_kind < KEPT_OF_A_KIND;
        *of_host += 1;
        *of_kind += usize::from(is_kept);
        is_kept
    });
}

/// The errors of a machine that came up and stayed up are those that any start has.
pub(crate) fn discount_working_machines(sightings: &mut [Sighting], accounts: &Accounts) {
    for sighting in sightings.iter_mut().filter(|it| it.presence != Presence::Final && !it.is_users)
    {
        if accounts.is_of_working_machine(&sighting.line.source) {
            (sighting.presence, sighting.is_from_excerpt) = (Presence::Passing, false);
        }
    }
}

/// Whether the cluster says that one of the user's pods does not run. What a pod prints is its own affair.
pub(crate) fn is_failing_workload(catalog: &Catalog, sighting: &Sighting) -> bool {
    let tells = match sighting.kind {
        Kind::Cause(_) => sighting.strength == Strength::Certain,
        Kind::Symptom(symptom) => catalog.symptoms[symptom].breaks == Some(Breaks::Pod),
        Kind::Clue => false,
    };
    tells
        && sighting.is_users
        && standing(sighting) == (false, false)
        && !names::is_pod_log(&sighting.line.source)
}

pub(crate) struct Seen<'a> {
    catalog: &'a Catalog,
    /// What the input says of itself.
    stated: Outcome,
    /// Each kind's sightings, best first.
    kinds: BTreeMap<Kind, Vec<&'a Sighting>>,
    /// The best sighting of each cause, best first.
    pub(crate) causes: Vec<Chosen<'a>>,
}

impl<'a> Seen<'a> {
    /// `sightings` are in the order that [`keep_best`] leaves.
    pub(crate) fn new(catalog: &'a Catalog, sightings: &'a [Sighting], stated: Outcome) -> Self {
        let mut seen = Self { catalog, stated, kinds: BTreeMap::new(), causes: Vec::new() };
        for sighting in sightings {
            let others = seen.kinds.entry(sighting.kind).or_default();
            if let (Kind::Cause(cause), true) = (sighting.kind, others.is_empty()) {
                seen.causes.push((&catalog.causes[cause], sighting));
            }
            others.push(sighting);
        }
        seen
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> &[&'a Sighting] {
        self.kinds.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn repeats(&self, kind: Kind) -> u64 {
        self.of_kind(kind).iter().filter(|it| !it.is_recovered).map(|it| it.line.count).sum()
    }

    fn all_symptoms(&self) -> impl Iterator<Item = (usize, &'a Sighting)> {
        self.kinds.iter().filter_map(|(kind, sightings)| match kind {
            Kind::Symptom(symptom) => Some((*symptom, *sightings.first()?)),
            _ => None,
        })
    }

    /// Those that were there at the end. A failure that shows none has only the earlier ones.
    pub(crate) fn symptoms(&self) -> Vec<(usize, &'a Sighting)> {
        let (present, past): (Vec<_>, _) =
            self.all_symptoms().partition(|(_, it)| it.presence > Presence::Passing);
        if present.is_empty() && self.stated == Outcome::Failed { past } else { present }
    }

    /// Best first. A long log that shows no failure has errors too, but they are clues to nothing.
    pub(crate) fn clues(&self, outcome: Outcome) -> impl Iterator<Item = &'a Sighting> {
        let has_failed = outcome == Outcome::Failed;
        self.of_kind(Kind::Clue).iter().copied().filter(move |it| {
            has_failed
                || it.is_from_excerpt
                || it.level >= Level::Troubled && it.presence >= Presence::Pasted
        })
    }

    /// An input that does not say how it ended has failed if it shows a cause, or ends in a symptom.
    pub(crate) fn outcome(&self, chosen: Option<Chosen<'_>>) -> Outcome {
        let is_stated = |it: &Sighting| it.is_from_excerpt && !it.is_users;
        let has_failed = chosen.is_some_and(|(cause, _)| !cause.is_bystander)
            || self.symptoms().iter().any(|(_, it)| is_stated(it));
        if self.stated == Outcome::Unknown && has_failed { Outcome::Failed } else { self.stated }
    }

    /// Whether this sighting is enough to blame the cause for the failure.
    fn explains_the_failure(&self, cause: &Cause, sighting: &Sighting) -> bool {
        let leads_to = |least: Presence| {
            self.all_symptoms().any(|(symptom, it)| {
                it.presence >= least && cause.leads_to.contains(&self.catalog.symptoms[symptom].id)
            })
        };
        let has_failed = self.stated == Outcome::Failed;
        match (sighting.strength, sighting.presence) {
            _ if sighting.is_from_excerpt => true,
            // A cluster does not fail because of a user's pod.
            (_, presence) if sighting.is_users => !has_failed && presence == Presence::Pasted,
            (Strength::Weak, Presence::Passing) => false,
            (Strength::Weak, _) => leads_to(Presence::Recurring),
            (_, Presence::Pasted | Presence::Final) => true,
            (Strength::Certain, Presence::Recurring) => has_failed || leads_to(Presence::Recurring),
            (Strength::Likely, Presence::Recurring) => leads_to(Presence::Recurring),
            (Strength::Certain, Presence::Passing) => has_failed && leads_to(Presence::Recurring),
            (Strength::Likely, Presence::Passing) => false,
        }
    }

    pub(crate) fn choose(&self) -> Option<Chosen<'a>> {
        if self.stated == Outcome::Succeeded {
            return None;
        }
        let is_unexplained = |it: &&&Sighting| {
            !it.is_known && it.weight >= TELLING && it.presence > Presence::Passing
        };
        let unexplained = self.of_kind(Kind::Clue).iter().find(is_unexplained);
        let has_died =
            self.kinds.values().flatten().any(|it| it.level == Level::Fatal && !it.is_recovered);
        let stands = |(cause, sighting): &Chosen<'_>| match sighting.strength {
            _ if sighting.is_recovered => false,
            _ if cause.is_bystander => !has_died,
            _ if !self.explains_the_failure(cause, sighting) => false,
            _ if sighting.has_faded && unexplained.is_some() => false,
            Strength::Weak => unexplained.is_none(),
            Strength::Likely => {
                sighting.level >= Level::Troubled || unexplained.is_none_or(|it| it.death.is_none())
            }
            Strength::Certain => true,
        };
        let standing: Vec<_> = self.causes.iter().copied().filter(stands).collect();
        let is_explained = |cause: &Cause| {
            standing.iter().any(|(other, sighting)| {
                sighting.strength > Strength::Weak && other.explains.contains(&cause.id)
            })
        };
        // What explains the best sighting comes before what is merely the next best.
        let (best, _) = standing.iter().min_by_key(|(cause, _)| cause.is_bystander)?;
        let is_root = |(cause, _): &&Chosen<'_>| {
            !is_explained(cause) && cause.is_bystander == best.is_bystander
        };
        let behind_best = standing
            .iter()
            .filter(is_root)
            .find(|(cause, _)| is_explained(best) && cause.explains.contains(&best.id));
        behind_best.or(standing.iter().find(is_root)).or(standing.first()).copied()
    }
}
