//! Pairs the findings of two runs.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
};

use borrowed_json::Json;
use foldhash::{fast::RandomState, quality::FixedState};

use super::{Finding, Numbering, Severity, fingerprint::OF_THE_RUN, trivy::ARTIFACT};

/// The fields that a saved report adds to a finding.
const OF_THE_REPORT: [&str; 4] = ["fingerprint", "accepted", "change", "previous_severity"];

/// The few bytes of a finding that a comparison needs.
#[derive(Clone)]
pub struct Mark {
    pub severity: Severity,
    /// The number in its fingerprint.
    pub number: u32,
    pub is_accepted: bool,
    key: u64,
    places: Box<[u64]>,
    is_judged_by_place: bool,
    description: u64,
    /// A hash of all that the scanner said, which tells findings of one key apart.
    details: u64,
}

impl Mark {
    pub fn of(finding: &Finding, numbering: &mut Numbering, is_accepted: bool) -> Self {
        let is_said = |name: &str| !OF_THE_RUN.contains(&name) && !OF_THE_REPORT.contains(&name);
        // trivy's findings are large and many, and their identity has all that tells them apart.
        let details = match finding.field("location").starts_with(ARTIFACT)
            && finding.attribute("vulnerabilityId").next().is_some()
        {
            true => hash((finding.identity(), finding.severity())),
            false => hash_fields(&finding.json, is_said),
        };
        Self {
            severity: finding.severity(),
            number: numbering.next(finding),
            is_accepted,
            key: finding.comparison_key(),
            places: finding.places().into(),
            is_judged_by_place: finding.is_judged_by_place(),
            description: hash(finding.field("description")),
            details,
        }
    }
}

/// The [places](Finding::places) of an earlier run's findings.
pub struct Places(HashSet<u64>);

impl Places {
    pub fn of(before: &[&Mark]) -> Self {
        Self(
            before
                .iter()
                .flat_map(|it| it.places.iter().copied())
                .collect(),
        )
    }

    /// Whether the finding is new because it occurs somewhere else too.
    pub fn lack(&self, mark: &Mark) -> bool {
        mark.is_judged_by_place && !mark.places.iter().all(|place| self.0.contains(place))
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// A sum, so that the order of the fields does not count.
fn hash_fields(object: &Json, counts: fn(&str) -> bool) -> u64 {
    let fields = object.fields().iter().filter(|(name, _)| counts(name));
    (fields.map(|(name, value)| hash((name, hash_json(value))))).fold(0, u64::wrapping_add)
}

fn hash_json(value: &Json) -> u64 {
    match value {
        Json::Object(_) => hash_fields(value, |_| true),
        Json::List(items) => items.iter().fold(1, |sum, it| hash((sum, hash_json(it)))),
        scalar => hash(scalar.scalar()),
    }
}

/// For each finding of `now`, the place in `before` of the same finding.
pub fn pair(before: &[&Mark], now: &[&Mark]) -> Vec<Option<usize>> {
    let (mut pairs, mut is_paired) = (vec![None; now.len()], vec![false; before.len()]);
    let mut pair_by = |of_accepted: bool, key: fn(&Mark) -> u64| {
        let waits =
            |place: &usize| pairs[*place].is_none() && now[*place].is_accepted == of_accepted;
        let waiting = Vec::from_iter((0..now.len()).filter(waits));
        if waiting.is_empty() {
            return;
        }
        let mut places = HashMap::<_, Vec<_>, RandomState>::default();
        for (place, mark) in before.iter().enumerate().rev() {
            // A finding that was accepted then, and is not now, has come back.
            if !is_paired[place] && (of_accepted || !mark.is_accepted) {
                let equals = places.entry((mark.key, key(mark))).or_default();
                equals.push(place);
            }
        }
        for place in waiting {
            let equals = places.get_mut(&(now[place].key, key(now[place])));
            if let Some(earlier) = equals.and_then(Vec::pop) {
                (pairs[place], is_paired[earlier]) = (Some(earlier), true);
            }
        }
    };
    // An accepted fingerprint goes first, or one earlier finding could excuse two: one as accepted
    // and one as known.
    pair_by(true, |it| it.number.into());
    // Several findings can share a key. The most alike are paired first, so that the one
    // that remains is the one that is really new or fixed.
    pair_by(false, |it| it.details);
    pair_by(false, |it| hash((it.severity, it.description)));
    pair_by(false, |it| it.severity as u64);
    pair_by(false, |_| 0);
    pair_by(true, |_| 0);
    pairs
}
