//! Scans that another Scan owns. The garbage collector deletes them with their parent, so a TTL or
//! a history limit must wait for them.

use std::{
    collections::{HashMap, HashSet},
    iter::successors,
    sync::Arc,
};

use ctrl_common::{Change, Cluster, Failure, Key, Meta, Store};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::ListParams, core::DeserializeGuard};

use crate::{
    api::{Scan, annotation},
    run::age,
    text,
    watches::{PAGE, SCANS_BY_ORIGIN, SCANS_BY_PARENT, SCANS_BY_SCHEDULE},
};

/// What a Scan needs to know of one that it owns.
#[derive(Clone, PartialEq)]
pub struct Cascaded {
    parent_uid: String,
    uid: String,
    is_running: bool,
    finished_at: Option<Timestamp>,
}

/// The state of all the Scans below one, at any depth.
#[derive(Debug, PartialEq)]
pub enum Cascade {
    Running,
    /// Holds the time at which the last of them finished, if there are any.
    Finished(Option<Timestamp>),
}

impl Cascaded {
    pub fn of(scan: &Scan) -> Option<Self> {
        Some(Self {
            parent_uid: parent(scan)?.uid.clone(),
            uid: scan.id().to_owned(),
            is_running: !scan.is_at_rest() && !scan.is_deleted(),
            finished_at: scan.finished_at(),
        })
    }
}

pub fn parent(scan: &Scan) -> Option<&OwnerReference> {
    let owners = scan.owner_references().iter();
    let scans = owners.filter(|owner| owner.kind == "Scan");
    scans.max_by_key(|owner| owner.controller)
}

/// A hash of the parent, the finding and the rule that led to a cascaded Scan, and of what it scans.
/// The cascading-scans hook picks random names, so only this shows that it has made a Scan twice.
pub fn origin(scan: &Scan) -> Option<u64> {
    Some(text::hash(&[
        &parent(scan)?.uid,
        scan.annotation(annotation::MATCHED_FINDING)?,
        scan.annotation(annotation::RULE_CHAIN)?,
        &scan.spec.subject(),
    ]))
}

/// The watched Scan that this one duplicates. The oldest of an origin duplicates none, so one stays.
pub fn original(scans: &Store<Scan>, scan: &Scan) -> Option<Arc<Scan>> {
    let mut alike = scans.find(&SCANS_BY_ORIGIN, &(SCANS_BY_ORIGIN.keys)(scan).pop()?);
    alike.retain(|it| !it.is_deleted() && age(it) < age(scan));
    alike.into_iter().min_by_key(|it| age(it))
}

/// The watched Scans above this one, the nearest first.
pub fn above(scans: &Store<Scan>, scan: &Scan) -> Vec<Arc<Scan>> {
    let owner = |scan: &Scan| scans.get(&scan.local_key(&parent(scan)?.name));
    let (owners, mut met) = (successors(owner(scan), |it| owner(it)), HashSet::new());
    // Users write owner references, which can form a loop.
    Vec::from_iter(owners.take_while(|it| met.insert(it.uid())))
}

/// The ScheduledScans to whose runs the changed Scan belongs.
pub fn schedules_above(scans: &Store<Scan>, change: &Change<Scan>) -> Vec<Key> {
    let (schedule_of, mut keys) = (SCANS_BY_SCHEDULE.keys, Vec::new());
    for scan in change.versions() {
        keys.extend(schedule_of(scan));
        keys.extend(above(scans, scan).iter().flat_map(|it| schedule_of(it)));
    }
    keys
}

/// The state of the Scans that would be deleted with this one. A Scan with `spec.cascades` is also
/// checked against the server, since a watch that lists again can show a parent before its child.
pub async fn below(cluster: &Cluster, scans: &Store<Scan>, top: &Scan) -> Result<Cascade, Failure> {
    let watched = watched(scans, top);
    if watched == Cascade::Running || top.spec.cascades.is_none() {
        return Ok(watched);
    }
    let mut by_parent = HashMap::<_, Vec<_>>::new();
    let keep = |listed: DeserializeGuard<Scan>| {
        if let Some(child) = listed.0.as_ref().ok().and_then(Cascaded::of) {
            let siblings = by_parent.entry(child.parent_uid.clone()).or_default();
            siblings.push(child);
        }
    };
    let (namespace, params) = (top.namespace(), ListParams::default().limit(PAGE));
    cluster.for_each(namespace.as_deref(), params, keep).await?;
    let children_of = |uid: &str| by_parent.get(uid).cloned().unwrap_or_default();
    Ok(walk(top.id(), children_of))
}

fn watched(scans: &Store<Scan>, top: &Scan) -> Cascade {
    walk(top.id(), |uid| {
        let children = scans.find(&SCANS_BY_PARENT, &top.local_key(uid));
        children.iter().filter_map(|it| Cascaded::of(it)).collect()
    })
}

fn walk(uid: &str, children_of: impl Fn(&str) -> Vec<Cascaded>) -> Cascade {
    let (mut open, mut seen, mut latest) = (children_of(uid), HashSet::new(), None);
    while let Some(scan) = open.pop() {
        if scan.is_running {
            return Cascade::Running;
        }
        latest = latest.max(scan.finished_at);
        // Users write owner references, which can form a loop.
        if seen.insert(scan.uid.clone()) {
            open.extend(children_of(&scan.uid));
        }
    }
    Cascade::Finished(latest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{changed, scan};

    #[test]
    fn a_duplicate_has_the_parent_finding_rule_and_subject_of_an_older_scan() {
        let metadata = |fields| json!({"metadata": fields});
        let owned = |uid| {
            let owner = json!({"apiVersion": "v1", "kind": "Scan", "name": "top", "uid": uid});
            metadata(json!({"ownerReferences": [owner]}))
        };
        let noted = |key: &str, value| metadata(json!({"annotations": {key: value}}));
        let (finding, rule) = (annotation::MATCHED_FINDING, annotation::RULE_CHAIN);
        let made = |name, second, changes| -> Scan {
            let created = Timestamp::from_second(second).unwrap().to_string();
            let annotations = json!({finding: "f1", rule: "http"});
            let own =
                json!({"name": name, "creationTimestamp": created, "annotations": annotations});
            changed(json!(scan(changed(owned("top"), metadata(own)))), changes)
        };
        let deleted = metadata(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}));
        let env = json!({"spec": {"env": [{"name": "TARGET", "value": "b"}]}});
        for (changes, is_duplicate) in [
            (json!({}), true),
            (json!({"spec": {"suspend": true}}), true),
            (json!({"status": {"state": "Errored"}}), true),
            (deleted, false),
            (owned("other"), false),
            (metadata(json!({"namespace": "other"})), false),
            (metadata(json!({"annotations": null})), false),
            (noted(finding, "f2"), false),
            (noted(rule, "tls"), false),
            (json!({"spec": {"parameters": ["b"]}}), false),
            (env, false),
        ] {
            let (older, newer) = (made("z", 1, changes.clone()), made("a", 2, json!({})));
            let scans = Store::empty();
            for scan in [&older, &newer] {
                scans.set(&Key::of(scan), Some(scan.clone()));
            }
            assert!(original(&scans, &older).is_none(), "{changes}");
            let found = original(&scans, &newer);
            assert_eq!(found.is_some(), is_duplicate, "{changes}");
        }
    }

    #[test]
    fn a_cascade_ends_with_its_last_scan_in_the_same_namespace() {
        let scans = Store::empty();
        let at = |second| Timestamp::from_second(second).ok();
        for (namespace, name, parent, state, finished) in [
            ("lab", "child", "deep", "Done", at(1)),
            ("lab", "grandchild", "child", "Parsing", None),
            ("lab", "failed", "ended", "Errored", at(2)),
            ("lab", "last", "failed", "Done", at(9)),
            ("lab", "early", "ended", "Done", at(1)),
            ("other", "stranger", "ended", "Scanning", None),
            ("lab", "ping", "pong", "Done", at(3)),
            ("lab", "pong", "ping", "Done", at(4)),
            ("lab", "queued", "waiting", "Init", None),
        ] {
            let owner = json!({"apiVersion": "v1", "kind": "Scan", "name": parent, "uid": parent});
            let metadata = json!({"namespace": namespace, "name": name, "uid": name, "ownerReferences": [owner]});
            let scan = scan(
                json!({"metadata": metadata, "status": {"state": state, "finishedAt": finished.map(|time| time.to_string())}}),
            );
            scans.set(&Key::of(&scan), Some(scan));
        }
        for (uid, expected) in [
            ("deep", Cascade::Running),
            ("waiting", Cascade::Running),
            ("grandchild", Cascade::Finished(None)),
            ("ended", Cascade::Finished(at(9))),
            ("ping", Cascade::Finished(at(4))),
        ] {
            let top = scan(json!({"metadata": {"uid": uid}}));
            assert_eq!(watched(&scans, &top), expected, "{uid}");
        }
    }
}
