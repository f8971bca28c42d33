//! Finds the Scans and the acceptances that a schedule's Report is made from.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use ctrl_common::{Key, Meta, Store};
use jiff::Timestamp;
use kube::ResourceExt;

use super::progress::{Position, position};
use crate::{
    accepted::{self, Acceptance},
    api::{Scan, ScheduledScan},
    schedule::health,
    text,
    watches::{SCANS_BY_PARENT, SCANS_BY_SCHEDULE, Stores},
};

pub struct Sources {
    /// The newest run that has ended.
    pub newest: Option<Position>,
    /// The newest run that had findings, if it has been deleted. `with_findings` is then empty.
    pub deleted: Option<Position>,
    /// The newest run that has findings, and those of its cascaded Scans that have.
    pub with_findings: Vec<Arc<Scan>>,
    /// The Scans of the newest run that left no findings.
    pub failed: Vec<Arc<Scan>>,
    /// Those that have not expired.
    pub acceptances: Vec<Acceptance>,
}

impl Sources {
    pub fn digest(&self) -> u64 {
        // A Scan that is retried keeps its UID.
        let scans = self.with_findings.iter().chain(&self.failed);
        let scans = Vec::from_iter(scans.map(|it| (it.id(), it.finished_at(), it.has_findings())));
        text::hash(&[&format!(
            "{scans:?} {:?} {:?}",
            self.deleted, self.acceptances
        )])
    }
}

/// `None` while no run has ended. A run ends with the last of its cascaded Scans.
pub fn sources(stores: &Stores, schedule: &ScheduledScan, now: Timestamp) -> Option<Sources> {
    let key = Key::of(schedule);
    let mut runs = stores.scans.find(&SCANS_BY_SCHEDULE, &key);
    runs.retain(|run| run.schedule().is_some_and(|(uid, _)| uid == schedule.id()));
    runs.retain(|run| !run.is_deleted());
    // The runs before one that has been deleted are out of date.
    let recorded = health::newest_with_findings(schedule);
    let deleted = recorded.filter(|it| runs.iter().all(|run| position(run) != *it));
    runs.retain(|run| Some(position(run)) > deleted);
    runs.sort_by_cached_key(|run| Reverse(position(run)));
    let cascades = runs.into_iter().map(|run| cascade(&stores.scans, run));
    let mut ended =
        (cascades.filter(|all| all.iter().all(|it| it.state().is_finished()))).peekable();

    let mut failed = ended.peek().cloned().unwrap_or_default();
    let newest = failed.first().map(|run| position(run));
    if newest.is_none() && deleted.is_none() {
        return None;
    }
    failed.retain(|scan| !scan.has_findings());
    let mut with_findings = ended.find(|all| all[0].has_findings()).unwrap_or_default();
    with_findings.retain(|scan| scan.has_findings());
    let mut acceptances = accepted::in_namespace(&stores.accepted, key.namespace());
    acceptances.retain(|acceptance| acceptance.is_active(now));
    Some(Sources {
        newest,
        deleted: deleted.filter(|_| with_findings.is_empty()),
        with_findings,
        failed,
        acceptances,
    })
}

/// A run, and then all the Scans below it.
fn cascade(scans: &Store<Scan>, run: Arc<Scan>) -> Vec<Arc<Scan>> {
    let (mut met, mut all, mut next) = (HashSet::from([run.uid()]), vec![run], 0);
    while let Some(parent) = all.get(next) {
        let children = scans.find(&SCANS_BY_PARENT, &parent.local_key(parent.id()));
        // Users write owner references, which can form a loop.
        all.extend((children.into_iter()).filter(|it| !it.is_deleted() && met.insert(it.uid())));
        next += 1;
    }
    all
}
