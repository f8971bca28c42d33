//! Chooses the Scans to report on, and those to compare them with. It makes no calls.

use std::collections::{BTreeMap, HashMap, HashSet};

use ctrl_common::Meta;
use kube::ResourceExt;

use crate::{
    api::{Scan, annotation},
    cascade,
    run::{Run, age},
};

/// A run to report on, and the run to compare it with.
pub struct Choice<'a> {
    pub run: Run<&'a Scan>,
    pub previous: Option<Run<&'a Scan>>,
}

/// The Scans of one namespace.
pub struct History<'a> {
    /// The newest comes first.
    scans: Vec<&'a Scan>,
    by_parent: HashMap<&'a str, Vec<&'a Scan>>,
    /// The UIDs of the Scans that a gate may compare with, if there is a gate. Any other Scan could
    /// make its findings known, as a failed job would to its second try.
    references: Option<HashSet<&'a str>>,
}

impl<'a> History<'a> {
    pub fn new(scans: &'a [Scan], has_gate: bool) -> Self {
        let mut scans = Vec::from_iter(scans);
        scans.sort_by_cached_key(|scan| age(scan));
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        for &scan in &scans {
            if let Some(parent) = cascade::parent(scan) {
                by_parent.entry(parent.uid.as_str()).or_default().push(scan);
            }
        }
        scans.reverse();
        let mut history = Self {
            scans,
            by_parent,
            references: None,
        };
        let tops = history.scans.iter().copied().filter(|it| is_reference(it));
        let references = tops.flat_map(|it| history.run(it).scans).map(|it| it.id());
        history.references = has_gate.then(|| references.collect());
        history
    }

    pub fn run(&self, top: &'a Scan) -> Run<&'a Scan> {
        Run::of(top, |parent| {
            self.by_parent.get(parent.id()).cloned().unwrap_or_default()
        })
    }

    pub fn choose(&self, top: &'a Scan, with_cascade: bool) -> Choice<'a> {
        let run = |top| match with_cascade {
            true => self.run(top),
            false => Run { scans: vec![top] },
        };
        let earlier = self
            .scans
            .iter()
            .copied()
            .filter(|other| precedes(other, top));
        let earlier = earlier.filter(|other| {
            self.references
                .as_ref()
                .is_none_or(|it| it.contains(other.id()))
        });
        Choice {
            run: run(top),
            previous: Run::previous(earlier.map(run)),
        }
    }

    /// The latest run of each ScheduledScan and of each other thing that was scanned, among the
    /// wanted Scans. That is the newest run that has ended, or the newest if none has.
    pub fn latest_runs(&self, is_wanted: impl Fn(&Scan) -> bool) -> Vec<Choice<'a>> {
        let uids = HashSet::<&str>::from_iter(self.scans.iter().map(|scan| scan.id()));
        let is_top = |scan: &Scan| cascade::parent(scan).is_none_or(|it| !uids.contains(&*it.uid));
        let mut series = BTreeMap::<_, Vec<&'a Scan>>::new();
        for &scan in &self.scans {
            if is_top(scan) && is_wanted(scan) && !scan.is_deleted() && !is_new_only(scan) {
                let key = match scan.schedule() {
                    Some((_, name)) => name.to_owned(),
                    None => scan.spec.subject(),
                };
                series.entry(key).or_default().push(scan);
            }
        }
        let latest = series.into_values().map(|scans| {
            let ended = scans.iter().find(|it| self.run(it).has_ended());
            self.choose(ended.unwrap_or(&scans[0]), true)
        });
        latest.collect()
    }
}

/// Whether `other` is an earlier run of the same thing as `scan`.
fn precedes(other: &Scan, scan: &Scan) -> bool {
    if scan.schedule().is_some() {
        return other.schedule() == scan.schedule()
            && other.spec.scan_type == scan.spec.scan_type
            && other.spec.parameters == scan.spec.parameters
            && age(other) < age(scan);
    }
    let began = scan.creation_timestamp().map(|time| time.0);
    let is_same = || match scan.annotation(annotation::FROM) {
        Some(from) if cascade::parent(scan).is_none() => {
            other.schedule().is_some_and(|(uid, _)| uid == from)
                && other.spec.scan_type == scan.spec.scan_type
        }
        _ => {
            other.spec.parameters == scan.spec.parameters
                && other.spec.subject() == scan.spec.subject()
        }
    };
    other.id() != scan.id() && other.finished_at() <= began && is_same()
}

fn is_reference(scan: &Scan) -> bool {
    scan.schedule().is_some() || scan.annotation(annotation::REFERENCE) == Some("true")
}

fn is_new_only(scan: &Scan) -> bool {
    scan.annotation(annotation::NEW_ONLY).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::changed;

    /// A Scan that began in this minute, and was Done in the same one unless `changes` say otherwise.
    fn scan(name: &str, minute: u32, changes: Value) -> Scan {
        let time = |second| format!("2026-01-01T00:{minute:02}:{second}Z");
        let base = json!({
            "metadata": {"name": name, "uid": name, "creationTimestamp": time(10)},
            "spec": {"scanType": "nmap", "parameters": ["a"]},
            "status": {"state": "Done", "finishedAt": time(50)},
        });
        changed(base, changes)
    }

    fn owned(kind: &str, name: &str, changes: Value) -> Value {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": name, "controller": true});
        changed(json!({"metadata": {"ownerReferences": [owner]}}), changes)
    }

    fn names(scans: &[&Scan]) -> String {
        Vec::from_iter(scans.iter().map(|it| it.name_any())).join("+")
    }

    #[test]
    fn each_run_is_compared_with_the_last_good_run_of_the_same_thing() {
        let noted = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        let state = |state: &str| json!({"status": {"state": state}});
        let scheduled = |changes| owned("ScheduledScan", "nightly", changes);
        let other_target = json!({"spec": {"parameters": ["b"]}});
        let scans = [
            scan("night-1", 1, scheduled(json!({}))),
            scan("child-1", 2, owned("Scan", "night-1", other_target.clone())),
            scan("night-2", 3, scheduled(state("Errored"))),
            scan("night-3", 4, scheduled(json!({}))),
            scan("child-3", 4, owned("Scan", "night-3", state("Errored"))),
            scan("night-4", 5, scheduled(json!({}))),
            scan("child-4", 6, owned("Scan", "night-4", state("Scanning"))),
            scan("main", 7, noted(annotation::REFERENCE, "true")),
            scan("try-1", 8, json!({})),
            scan("try-2", 9, noted(annotation::NEW_ONLY, "true")),
            scan(
                "from",
                10,
                changed(noted(annotation::FROM, "nightly"), other_target),
            ),
            scan(
                "other-repo",
                11,
                json!({"spec": {"env": [{"name": "REPO", "value": "b"}]}}),
            ),
        ];
        let history = History::new(&scans, true);
        for (name, expected) in [
            ("night-1", ""),
            ("night-3", "night-1+child-1"),
            ("main", "night-1+child-1"),
            ("try-1", "main"),
            ("try-2", "main"),
            ("from", "night-1+child-1"),
            ("other-repo", ""),
        ] {
            let top = scans.iter().find(|it| it.name_any() == name).unwrap();
            let previous = history.choose(top, true).previous;
            assert_eq!(
                previous.map(|it| names(&it.scans)).unwrap_or_default(),
                expected,
                "{name}"
            );
        }
        let second_try = scans.iter().find(|it| it.name_any() == "try-2").unwrap();
        let without_gate = History::new(&scans, false)
            .choose(second_try, true)
            .previous;
        assert_eq!(names(&without_gate.unwrap().scans), "try-1");
        let latest = history.latest_runs(|_| true);
        let mut latest = Vec::from_iter(latest.iter().map(|it| names(&it.run.scans)));
        latest.sort();
        assert_eq!(latest, ["from", "night-3+child-3", "other-repo", "try-1"]);
    }

    #[test]
    fn a_loop_of_owners_ends() {
        let scans = [
            scan("ping", 1, owned("Scan", "pong", json!({}))),
            scan("pong", 2, owned("Scan", "ping", json!({}))),
        ];
        assert_eq!(
            names(&History::new(&scans, true).run(&scans[0]).scans),
            "ping+pong"
        );
    }
}
