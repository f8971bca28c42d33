//! Finds the Scans and the acceptances that a schedule's Report is made from.

use std::sync::Arc;

use ctrl_common::{Key, Meta};
use jiff::Timestamp;

use super::progress::{Position, position};
use crate::{
    accepted::{self, Acceptance},
    api::{Scan, ScheduledScan},
    run::Run,
    schedule::health,
    text,
    watches::Stores,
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
        let scans =
            Vec::from_iter(scans.map(|it| (it.id(), it.finished_at(), it.has_final_findings())));
        text::hash(&[&format!(
            "{scans:?} {:?} {:?}",
            self.deleted, self.acceptances
        )])
    }
}

/// `None` while no run has ended. A run ends with the last of its cascaded Scans.
pub fn sources(stores: &Stores, schedule: &ScheduledScan, now: Timestamp) -> Option<Sources> {
    let key = Key::of(schedule);
    let mut runs = Run::of_schedule(&stores.scans, &key, schedule.id());
    runs.retain(|run| !run.top().is_deleted());
    // The runs before one that has been deleted are out of date.
    let recorded = health::newest_with_findings(schedule);
    let deleted = recorded.filter(|it| runs.iter().all(|run| position(run.top()) != *it));
    runs.retain(|run| Some(position(run.top())) > deleted);

    let ended = runs.iter().find(|run| run.has_ended());
    let newest = ended.map(|run| position(run.top()));
    if newest.is_none() && deleted.is_none() {
        return None;
    }
    let mut failed = ended.map(|run| run.scans.clone()).unwrap_or_default();
    failed.retain(|scan| !scan.has_final_findings());
    let readable = runs.iter().find(|run| run.has_findings()).into_iter();
    let with_findings = Vec::from_iter(readable.flat_map(Run::with_findings).cloned());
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
