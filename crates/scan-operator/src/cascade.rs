//! Scans that another Scan owns. The garbage collector deletes them with their parent, so a TTL or
//! a history limit must wait for them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use ctrl_common::{Failure, Key};
use jiff::Timestamp;
use kube::{ResourceExt, api::ListParams, core::DeserializeGuard};

use crate::{
    api::Scan,
    index::{Index, Owned},
    operator::Operator,
    watches::PAGE,
};

/// The watch wakes a waiting parent sooner, unless it never saw the cascaded Scan.
pub const RECHECK: Duration = Duration::from_secs(600);

/// What a Scan needs to know of one that it owns.
#[derive(Debug, PartialEq)]
pub struct Cascaded {
    parent: Key,
    parent_uid: String,
    uid: String,
    is_running: bool,
    finished_at: Option<Timestamp>,
}

/// The state of all the Scans below one, at any depth.
#[derive(Debug, PartialEq)]
pub enum Cascade {
    Running,
    /// With the latest finish, if there is any.
    Finished(Option<Timestamp>),
}

impl Cascaded {
    pub fn of(scan: &Scan) -> Option<Self> {
        let owners = scan.owner_references().iter();
        let owner = owners
            .filter(|owner| owner.kind == "Scan")
            .max_by_key(|owner| owner.controller)?;
        Some(Self {
            parent: Key::new(scan.metadata.namespace.as_deref()?, &owner.name),
            parent_uid: owner.uid.clone(),
            uid: scan.uid().to_owned(),
            is_running: !scan.is_at_rest() && scan.metadata.deletion_timestamp.is_none(),
            finished_at: scan.stored().finished_at.as_ref().map(|time| time.0),
        })
    }
}

impl Owned for Cascaded {
    fn owner_uid(&self) -> &str {
        &self.parent_uid
    }
}

fn below(index: &Index<Cascaded>, namespace: &str, uid: &str) -> Cascade {
    let mut latest = None;
    // Users write owner references, which can form a loop or name a UID of another namespace.
    let (mut open, mut seen) = (index.owned_by(uid), HashSet::new());
    while let Some(scan) = open.pop() {
        if scan.parent.namespace() == namespace && seen.insert(scan.uid.clone()) {
            if scan.is_running {
                return Cascade::Running;
            }
            latest = latest.max(scan.finished_at);
            open.extend(index.owned_by(&scan.uid));
        }
    }
    Cascade::Finished(latest)
}

impl Operator {
    /// The state of the Scans that would be deleted with this one. A Scan that `cascades` is also
    /// checked against the server, since a watch that lists again can show a parent before its child.
    pub async fn cascade_of(
        &self,
        namespace: &str,
        uid: &str,
        cascades: bool,
    ) -> Result<Cascade, Failure> {
        let watched = below(&self.cascaded, namespace, uid);
        if watched == Cascade::Running || !cascades {
            return Ok(watched);
        }
        let api = self.api::<DeserializeGuard<Scan>>(namespace);
        let (live, mut params) = (Index::default(), ListParams::default().limit(PAGE));
        loop {
            let page = api.list(&params).await;
            let page = page.map_err(Failure::retry("list the cascaded Scans"))?;
            for scan in page.items.iter().filter_map(|scan| scan.0.as_ref().ok()) {
                live.set(&Key::of(scan), Cascaded::of(scan)).for_each(drop);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(below(&live, namespace, uid));
            }
        }
    }

    /// Records a change of a Scan, and wakes the Scans and the schedule above it.
    pub fn set_cascaded(&self, key: &Key, cascaded: Option<Cascaded>) {
        if self.cascaded.get(key).as_deref() == cascaded.as_ref() {
            return;
        }
        let mut open: Vec<Arc<Cascaded>> = self.cascaded.set(key, cascaded).collect();
        let mut ancestors = HashSet::new();
        while let Some(scan) = open.pop() {
            if ancestors.insert(scan.parent.clone()) {
                open.extend(self.cascaded.get(&scan.parent));
            }
        }
        let runs = ancestors.iter().filter_map(|scan| self.children.get(scan));
        let schedules = Vec::from_iter(runs.map(|run| Key::new(key.namespace(), &run.parent_name)));
        self.schedules.wake(schedules);
        self.scans.wake(ancestors);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::scan;

    #[test]
    fn a_cascade_ends_with_its_last_scan_in_the_same_namespace() {
        let index = Index::default();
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
            index
                .set(&Key::of(&scan), Cascaded::of(&scan))
                .for_each(drop);
        }
        for (uid, expected) in [
            ("deep", Cascade::Running),
            ("waiting", Cascade::Running),
            ("grandchild", Cascade::Finished(None)),
            ("ended", Cascade::Finished(at(9))),
            ("ping", Cascade::Finished(at(4))),
        ] {
            assert_eq!(below(&index, "lab", uid), expected, "{uid}");
        }
    }
}
