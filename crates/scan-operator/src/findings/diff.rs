//! Gives each finding of a run a fingerprint of its own, and compares two runs.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{command::field, fingerprint::OF_THE_RUN};
use crate::text;

pub struct Finding {
    /// As the parser wrote it, with the field `fingerprint`.
    pub value: Value,
    identity: u64,
    /// A hash of all that the scanner said, which tells findings of one identity apart.
    details: u64,
}

/// Findings of one identity are numbered in the parser's order, as a package can be in an image twice.
pub fn fingerprinted(values: Vec<Value>) -> Vec<Finding> {
    let mut counts = HashMap::<u64, usize>::new();
    Vec::from_iter(values.into_iter().map(|mut value| {
        let mut details = value.clone();
        if let Some(fields) = details.as_object_mut() {
            fields.retain(|name, _| !OF_THE_RUN.contains(&name.as_str()));
        }
        details.sort_all_objects();
        let identity = identity(&value);
        let count = counts.entry(identity).or_default();
        *count += 1;
        if field(&value, "fingerprint").is_empty()
            && let Some(fields) = value.as_object_mut()
        {
            let fingerprint = format!("{identity:016x}-{count}");
            fields.insert("fingerprint".into(), json!(fingerprint));
        }
        Finding {
            value,
            identity,
            details: text::hash(&[&details.to_string()]),
        }
    }))
}

pub struct Diff {
    pub new: Vec<Value>,
    pub fixed: Vec<Value>,
    /// Findings with another severity than before, which is in their field `previous_severity`.
    pub changed: Vec<Value>,
}

impl Diff {
    pub fn between(mut before: Vec<Finding>, mut now: Vec<Finding>) -> Self {
        let severity = |finding: &Finding| field(&finding.value, "severity").to_uppercase();
        // Several findings can share an identity. The most alike are paired first, so that the
        // one that remains is the one that is really new or fixed.
        take_pairs(&mut before, &mut now, |it| it.details);
        take_pairs(&mut before, &mut now, |it| {
            let description = field(&it.value, "description");
            text::hash(&[&severity(it), description])
        });
        take_pairs(&mut before, &mut now, |it| text::hash(&[&severity(it)]));
        let changed = take_pairs(&mut before, &mut now, |_| 0).into_iter();
        let changed = changed.map(|(before, mut now)| {
            if let Some(fields) = now.value.as_object_mut() {
                fields.insert("previous_severity".into(), before.value["severity"].clone());
            }
            now.value
        });
        let values = |findings: Vec<Finding>| findings.into_iter().map(|it| it.value).collect();
        Self {
            changed: changed.collect(),
            new: values(now),
            fixed: values(before),
        }
    }
}

/// Takes the pairs that agree in identity and in `key` out of both lists, and keeps the others' order.
fn take_pairs(
    before: &mut Vec<Finding>,
    now: &mut Vec<Finding>,
    key: impl Fn(&Finding) -> u64,
) -> Vec<(Finding, Finding)> {
    let mut places = HashMap::<_, Vec<_>>::new();
    for (place, finding) in before.iter().enumerate().rev() {
        let key = (finding.identity, key(finding));
        places.entry(key).or_default().push(place);
    }
    let mut unpaired = Vec::from_iter(before.drain(..).map(Some));
    let mut pairs = Vec::new();
    for finding in std::mem::take(now) {
        let place = places.get_mut(&(finding.identity, key(&finding)));
        match place.and_then(|places| unpaired[places.pop()?].take()) {
            Some(earlier) => pairs.push((earlier, finding)),
            None => now.push(finding),
        }
    }
    before.extend(unpaired.into_iter().flatten());
    pairs
}

pub fn identity(value: &Value) -> u64 {
    super::Finding::parse(value.to_string().as_bytes(), usize::MAX).map_or(0, |it| it.identity())
}
