//! Pairs the findings of two runs.

use std::{collections::HashMap, hash::BuildHasher};

use foldhash::quality::FixedState;

use super::{
    Finding, Numbering, Severity,
    fingerprint::{OF_THE_RUN, own_identity_in},
    json::Json,
};

/// The fields that a saved report adds to a finding.
const OF_THE_REPORT: [&str; 4] = ["fingerprint", "accepted", "change", "previous_severity"];

/// The few bytes of a finding that a comparison needs.
#[derive(Clone, Copy)]
pub struct Mark {
    pub severity: Severity,
    /// The number in its fingerprint.
    pub number: u32,
    pub is_accepted: bool,
    identity: u64,
    description: u64,
    /// A hash of all that the scanner said, which tells findings of one identity apart.
    details: u64,
}

impl Mark {
    pub fn of(finding: &Finding, numbering: &mut Numbering, is_accepted: bool) -> Self {
        let is_said = |name: &str| !OF_THE_RUN.contains(&name) && !OF_THE_REPORT.contains(&name);
        Self {
            severity: finding.severity(),
            number: numbering.next(finding),
            is_accepted,
            identity: across_builds(finding).unwrap_or_else(|| finding.identity()),
            description: hash(finding.field("description")),
            details: hash_fields(&finding.json, is_said),
        }
    }
}

/// The identity of a vulnerability that trivy found in an image, without the image's tag or digest.
/// CI gives each build a new one, which is part of the fingerprint.
fn across_builds(finding: &Finding) -> Option<u64> {
    let image = finding
        .field("location")
        .strip_prefix("scb://trivy/?ArtifactName=")?;
    let given = finding.field("fingerprint");
    if !given.is_empty() && own_identity_in(given).is_none() {
        return None;
    }
    let name = image.split_once('@').map_or(image, |(name, _)| name);
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let [id, package, version, place] = [
        "vulnerabilityId",
        "packageName",
        "installedVersion",
        "foundIn",
    ]
    .map(|name| finding.json.get("attributes").get(name).text());
    // The packages of the operating system are found in the image itself, as in `app:1 (alpine 3)`.
    let is_image = place
        .strip_prefix(image)
        .is_some_and(|rest| rest.starts_with(" ("));
    let file = (!is_image).then_some(place);
    let repository = tagged.map_or(name, |(repository, _)| repository);
    // A repository's URL with credentials is redacted in a saved report, whose fingerprints still fit.
    (!id.is_empty() && !image.contains("://"))
        .then(|| hash((repository, id, package, version, file)))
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
pub fn pair(before: &[Mark], now: &[Mark]) -> Vec<Option<usize>> {
    let (mut pairs, mut is_paired) = (vec![None; now.len()], vec![false; before.len()]);
    let mut pair_by = |of_accepted: bool, key: fn(&Mark) -> u64| {
        let waits =
            |place: &usize| pairs[*place].is_none() && now[*place].is_accepted == of_accepted;
        let waiting = Vec::from_iter((0..now.len()).filter(waits));
        if waiting.is_empty() {
            return;
        }
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, mark) in before.iter().enumerate().rev() {
            // A finding that was accepted then, and is not now, has come back.
            if !is_paired[place] && (of_accepted || !mark.is_accepted) {
                let equals = places.entry((mark.identity, key(mark))).or_default();
                equals.push(place);
            }
        }
        for place in waiting {
            let equals = places.get_mut(&(now[place].identity, key(&now[place])));
            if let Some(earlier) = equals.and_then(Vec::pop) {
                (pairs[place], is_paired[earlier]) = (Some(earlier), true);
            }
        }
    };
    // An accepted fingerprint goes first, or one earlier finding could excuse two: one as accepted
    // and one as known.
    pair_by(true, |it| it.number.into());
    // Several findings can share an identity. The most alike are paired first, so that the one
    // that remains is the one that is really new or fixed.
    pair_by(false, |it| it.details);
    pair_by(false, |it| hash((it.severity, it.description)));
    pair_by(false, |it| it.severity as u64);
    pair_by(false, |_| 0);
    pair_by(true, |_| 0);
    pairs
}
