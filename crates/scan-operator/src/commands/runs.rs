//! Chooses the Scans to report on, and those to compare them with. It makes no calls.

use std::collections::{BTreeMap, HashMap, HashSet};

use ctrl_common::Meta;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{Scan, ScanSpec, annotation},
    cascade,
};

/// A Scan and then the cascaded Scans below it, beside those of the previous run.
pub struct Run<'a> {
    pub scans: Vec<&'a Scan>,
    /// It is empty if there is no previous run.
    pub previous: Vec<&'a Scan>,
}

/// The Scans of one namespace.
pub struct History<'a> {
    /// The newest comes first.
    scans: Vec<&'a Scan>,
    by_parent: HashMap<&'a str, Vec<&'a Scan>>,
}

impl<'a> History<'a> {
    pub fn new(scans: &'a [Scan]) -> Self {
        let mut scans = Vec::from_iter(scans);
        scans.sort_by_cached_key(|scan| age(scan));
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        for &scan in &scans {
            if let Some(parent) = cascade::parent(scan) {
                by_parent.entry(parent.uid.as_str()).or_default().push(scan);
            }
        }
        scans.reverse();
        Self { scans, by_parent }
    }

    /// The Scan, and then all the Scans below it.
    pub fn cascade(&self, top: &'a Scan) -> Vec<&'a Scan> {
        let (mut found, mut seen, mut next) = (vec![top], HashSet::from([top.id()]), 0);
        while let Some(&scan) = found.get(next) {
            let children = self.by_parent.get(scan.id()).into_iter().flatten().copied();
            // Users write owner references, which can form a loop.
            found.extend(children.filter(|&child| seen.insert(child.id())));
            next += 1;
        }
        found
    }

    pub fn run(&self, top: &'a Scan, with_cascade: bool) -> Run<'a> {
        let scans = |top| match with_cascade {
            true => self.cascade(top),
            false => vec![top],
        };
        let is_usable = |other: &&'a Scan| {
            precedes(other, top)
                && other.has_findings()
                && !other.is_deleted()
                && are_finished(&scans(other))
        };
        let previous = self.scans.iter().copied().find(is_usable);
        Run {
            scans: scans(top),
            previous: previous.map(scans).unwrap_or_default(),
        }
    }

    /// The latest run of each ScheduledScan and of each other thing that was scanned, among the
    /// wanted Scans. That is the newest run that has ended, or the newest if none has.
    pub fn latest_runs(&self, is_wanted: impl Fn(&Scan) -> bool) -> Vec<Run<'a>> {
        let uids = HashSet::<&str>::from_iter(self.scans.iter().map(|scan| scan.id()));
        let is_top = |scan: &Scan| cascade::parent(scan).is_none_or(|it| !uids.contains(&*it.uid));
        let mut series = BTreeMap::<_, Vec<&'a Scan>>::new();
        for &scan in &self.scans {
            if is_top(scan) && is_wanted(scan) && !scan.is_deleted() && !is_new_only(scan) {
                let key = match scan.schedule() {
                    Some((_, name)) => name.to_owned(),
                    None => subject(&scan.spec),
                };
                series.entry(key).or_default().push(scan);
            }
        }
        let latest = series.into_values().map(|scans| {
            let ended = scans.iter().find(|it| are_finished(&self.cascade(it)));
            self.run(ended.unwrap_or(&scans[0]), true)
        });
        latest.collect()
    }
}

pub fn are_finished(scans: &[&Scan]) -> bool {
    scans.iter().all(|scan| scan.state().is_finished())
}

fn age(scan: &Scan) -> impl Ord + use<> {
    (scan.creation_timestamp(), scan.name_any())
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
            other.schedule().is_some_and(|(_, name)| name == from)
        }
        // A run that failed its gate must not make its own findings known to a second try.
        _ => {
            !is_new_only(other)
                && other.spec.parameters == scan.spec.parameters
                && subject(&other.spec) == subject(&scan.spec)
        }
    };
    other.id() != scan.id() && other.finished_at() <= began && is_same()
}

fn is_new_only(scan: &Scan) -> bool {
    scan.annotation(annotation::NEW_ONLY).is_some()
}

/// What a Scan scans. The parameters alone do not say, as an init container may fetch the target.
fn subject(spec: &ScanSpec) -> String {
    let inputs = json!([
        spec.env,
        spec.volumes,
        spec.volume_mounts,
        spec.init_containers
    ]);
    json!([spec.scan_type, spec.parameters, spec.resource_mode, inputs]).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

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
            scan("night-4", 5, scheduled(json!({}))),
            scan("child-4", 6, owned("Scan", "night-4", state("Scanning"))),
            scan("main", 7, json!({})),
            scan("try-1", 8, noted(annotation::NEW_ONLY, "true")),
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
        let history = History::new(&scans);
        for (name, expected) in [
            ("night-1", ""),
            ("night-3", "night-1+child-1"),
            ("main", "night-3"),
            ("try-1", "main"),
            ("try-2", "main"),
            ("from", "night-3"),
            ("other-repo", ""),
        ] {
            let top = scans.iter().find(|it| it.name_any() == name).unwrap();
            assert_eq!(names(&history.run(top, true).previous), expected, "{name}");
        }
        let latest = history.latest_runs(|_| true);
        let mut latest = Vec::from_iter(latest.iter().map(|run| names(&run.scans)));
        latest.sort();
        assert_eq!(latest, ["from", "main", "night-3", "other-repo"]);
    }

    #[test]
    fn a_loop_of_owners_ends() {
        let scans = [
            scan("ping", 1, owned("Scan", "pong", json!({}))),
            scan("pong", 2, owned("Scan", "ping", json!({}))),
        ];
        assert_eq!(names(&History::new(&scans).cascade(&scans[0])), "ping+pong");
    }
}
