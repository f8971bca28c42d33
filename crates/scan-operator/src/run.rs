//! A run is a Scan with the Scans that cascaded from it. Metrics, Reports and gates go by runs.

use std::{cmp::Reverse, collections::HashSet, ops::Deref, sync::Arc};

use ctrl_common::{Key, Meta, Store};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::{
    api::{Scan, State},
    watches::{SCANS_BY_PARENT, SCANS_BY_SCHEDULE},
};

/// Another clock may be ahead of ours by this much.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone)]
pub struct Run<S = Arc<Scan>> {
    /// The Scan at the top, and then those below it that are not being deleted.
    pub scans: Vec<S>,
}

impl<S: Deref<Target = Scan>> Run<S> {
    pub fn of(top: S, children_of: impl Fn(&Scan) -> Vec<S>) -> Self {
        let (mut met, mut scans, mut next) = (HashSet::from([top.uid()]), vec![top], 0);
        while let Some(parent) = scans.get(next) {
            let children = children_of(parent).into_iter();
            // Users write owner references, which can form a loop.
            scans.extend(children.filter(|it| !it.is_deleted() && met.insert(it.uid())));
            next += 1;
        }
        Self { scans }
    }

    pub fn top(&self) -> &Scan {
        &self.scans[0]
    }

    pub fn has_ended(&self) -> bool {
        self.scans.iter().all(|scan| scan.state().is_finished())
    }

    /// The first of its Scans that is Errored.
    pub fn failure(&self) -> Option<&Scan> {
        let mut scans = self.scans.iter().map(Deref::deref);
        scans.find(|scan| scan.state() == State::Errored)
    }

    /// When its last Scan finished, or `None` while one runs. Parsers and hooks can write that
    /// time, so the Scan's creation stands in for one that is missing or has yet to come.
    pub fn ended_at(&self, now: Timestamp) -> Option<Timestamp> {
        let end = |scan: &S| {
            let has_come = |time: &Timestamp| now.duration_until(*time) <= CLOCK_SKEW;
            let created = scan.creation_timestamp().map(|time| time.0);
            scan.finished_at().filter(has_come).or(created)
        };
        let latest = self.scans.iter().filter_map(end).max();
        self.has_ended().then(|| latest.unwrap_or_default())
    }

    /// Whether it has ended, and its first Scan has final findings that are not being deleted.
    pub fn has_findings(&self) -> bool {
        self.has_ended() && self.top().has_final_findings() && !self.top().is_deleted()
    }

    /// Its Scans that have final findings.
    pub fn with_findings(&self) -> impl Iterator<Item = &S> {
        self.scans.iter().filter(|scan| scan.has_final_findings())
    }

    /// Whether every one of its Scans has final findings.
    pub fn is_complete(&self) -> bool {
        self.scans.iter().all(|scan| scan.has_final_findings())
    }

    /// The run to compare with, out of the earlier runs of the same thing, the newest first. What
    /// an incomplete run lacks would look new, so a complete one is preferred.
    pub fn previous(earlier: impl Iterator<Item = Self>) -> Option<Self> {
        let usable = earlier.filter(Self::has_findings);
        usable.min_by_key(|run| !run.is_complete())
    }
}

impl Run {
    /// The run from this Scan downwards, as the watch has it.
    pub fn watched(scans: &Store<Scan>, top: Arc<Scan>) -> Self {
        Self::of(top, |parent| {
            let mut children = scans.find(&SCANS_BY_PARENT, &parent.local_key(parent.id()));
            children.sort_by_cached_key(|scan| age(scan));
            children
        })
    }

    /// The watched runs of the ScheduledScan with this key and UID, the newest first.
    pub fn of_schedule(scans: &Store<Scan>, key: &Key, uid: &str) -> Vec<Self> {
        let mut tops = scans.find(&SCANS_BY_SCHEDULE, key);
        tops.retain(|top| top.schedule().is_some_and(|it| it.0 == uid));
        tops.sort_by_cached_key(|top| Reverse(age(top)));
        Vec::from_iter(tops.into_iter().map(|top| Self::watched(scans, top)))
    }
}

/// Orders Scans from the oldest to the newest.
pub fn age(scan: &Scan) -> impl Ord + use<> {
    (scan.creation_timestamp(), scan.name_any())
}
