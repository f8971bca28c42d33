//! Decides what to do for a ScheduledScan, from what has been observed and from the clock.
//!
//! A new Scan is marked with the status that it follows. If the status write after it is lost,
//! the next plan finds the mark and records that run in place of starting another.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use ctrl_common::{Failure, Meta};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::{Value, json};

use super::{
    due, health,
    observe::{Observed, Read},
};
use crate::{
    api::{ConcurrencyPolicy, Scan, ScheduledScan, State, annotation, controlled_by, label},
    cascade::Cascade,
    watches::LONGEST_SLEEP,
};

/// A watch should wake a schedule whose run is held up sooner than this.
const RECHECK: Duration = Duration::from_secs(30);
/// Each Scan can cost a list of the namespace. The deletions bring the schedule back for the rest.
const PRUNED_AT_ONCE: usize = 5;

/// The writes stand in the order in which they are made.
#[derive(Default)]
pub struct Plan {
    /// A read to make first. The rest of the plan is then void, and is made again.
    pub read: Option<Read>,
    /// A merge patch for `status.findings`.
    pub findings: Option<Value>,
    /// The Scans whose runs are in the status, so that they no longer need their mark.
    pub to_unmark: Vec<Arc<Scan>>,
    pub to_prune: Vec<Arc<Scan>>,
    /// The unfinished Scan that a run waits for, under the policy Forbid.
    pub blocked_by: Option<String>,
    /// The unfinished Scans that a run deletes, under the policy Replace.
    pub to_replace: Vec<Arc<Scan>>,
    pub run: Option<Run>,
    pub status: Option<Value>,
    /// The run is due only because the scan type has changed.
    pub is_retrigger: bool,
    pub wake: Option<Duration>,
    /// A read that has failed or a spec that is not valid. The reconcile ends with it after the writes.
    pub failure: Option<Failure>,
}

pub enum Run {
    /// An earlier try has created the Scan of this name.
    Existing(String),
    /// The Scan's name still lacks its ending: the first free Unix second from this one on.
    New(Box<DynamicObject>, i64),
}

impl Plan {
    /// The answer to a read, if it was made and has succeeded.
    fn answer<'a, T>(
        &mut self,
        answer: Option<&'a Result<T, Failure>>,
        read: Read,
    ) -> Option<&'a T> {
        match answer {
            Some(Ok(answer)) => return Some(answer),
            Some(Err(failure)) => self.failure = Some(failure.clone()),
            None => _ = self.read.get_or_insert(read),
        }
        None
    }
}

pub fn plan(schedule: &ScheduledScan, seen: &Observed, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    if !schedule.is_deleted() {
        plan.findings = findings(schedule, seen);
        let unrecorded = health::unrecorded_until(schedule, &seen.runs, now);
        let prune_in = unrecorded.filter(|time| *time > now);
        let prune_in = prune_in.map(|time| now.duration_until(time).unsigned_abs());
        unmark(schedule, seen, &mut plan);
        if prune_in.is_none() {
            prune(schedule, seen, &mut plan);
        }
        if !schedule.spec.suspend && plan.read.is_none() {
            run_if_due(schedule, seen, now, &mut plan);
        }
        plan.wake = plan.wake.into_iter().chain(prune_in).min();
    }
    plan
}

/// The counts of the newest Scan that has findings, if the status has others.
fn findings(schedule: &ScheduledScan, seen: &Observed) -> Option<Value> {
    let newest = seen.children.iter().find(|it| it.has_final_findings())?;
    let (wanted, stored) = (&newest.stored().findings, &schedule.stored().findings);
    (wanted != stored).then(|| json!(wanted.as_ref().map(|it| it.replacing(stored.as_ref()))))
}

/// The mark for the next run's Scan. It names the present status, which every run changes.
fn mark(schedule: &ScheduledScan) -> String {
    let (last, hash) = (
        &schedule.stored().last_schedule_time,
        &schedule.stored().scan_type_hash,
    );
    let last = last.as_ref().map(|it| it.0.to_string()).unwrap_or_default();
    format!("{}/{last}/{}", schedule.id(), hash.as_deref().unwrap_or(""))
}

fn mark_of(scan: &Scan) -> Option<&String> {
    scan.annotations().get(annotation::FOLLOWS)
}

/// Removes old marks.
fn unmark(schedule: &ScheduledScan, seen: &Observed, plan: &mut Plan) {
    let mark = mark(schedule);
    // A user may set the status back to the same time, and means another run by that.
    let is_recorded = |scan: &&Arc<Scan>| mark_of(scan).is_some_and(|it| *it != mark);
    let recorded = Vec::from_iter(seen.children.iter().filter(is_recorded).cloned());
    if !recorded.is_empty()
        && let Some(Some(_)) = plan.answer(seen.scan_spec.as_ref(), Read::ScanSpec)
    {
        plan.to_unmark = recorded;
    }
}

/// Applies the history limits.
fn prune(schedule: &ScheduledScan, seen: &Observed, plan: &mut Plan) -> Option<()> {
    let (spec, mark) = (&schedule.spec, mark(schedule));
    for (state, limit) in [
        (State::Done, spec.successful_jobs_history_limit.unwrap_or(3)),
        (State::Errored, spec.failed_jobs_history_limit.unwrap_or(1)),
    ] {
        let counts = |scan: &&Arc<Scan>| scan.state() == state && !scan.is_deleted();
        let ended = seen.children.iter().filter(counts);
        let old = ended.skip(limit.try_into().unwrap_or(0));
        // A Scan whose run is not in the status yet is the only proof of that run.
        for scan in old.filter(|scan| scan.is_at_rest() && mark_of(scan) != Some(&mark)) {
            if plan.to_prune.len() == PRUNED_AT_ONCE {
                return None;
            }
            let cascade = plan.answer(seen.cascades.get(scan.id()), Read::Cascade(scan.clone()))?;
            plan.to_prune
                .extend((*cascade != Cascade::Running).then(|| scan.clone()));
        }
    }
    None
}

fn run_if_due(
    schedule: &ScheduledScan,
    seen: &Observed,
    now: Timestamp,
    plan: &mut Plan,
) -> Option<()> {
    let due = due::due(schedule, seen.spread, now);
    let due = due.map_err(|invalid| plan.failure = Some(invalid)).ok()?;
    let hash = match schedule.spec.retrigger_on_scan_type_change {
        true => Some(plan.answer(seen.type_hash.as_ref(), Read::TypeHash)?),
        false => None,
    };
    let stored = schedule.stored().scan_type_hash.as_ref();
    let changed = stored.zip(hash).filter(|(old, new)| old != new);
    plan.is_retrigger = due.at > now && changed.is_some_and(|(old, _)| due::is_ours(old));
    if due.at > now && !plan.is_retrigger {
        plan.status = changed.map(|(_, ours)| json!({"scanTypeHash": ours}));
        plan.wake = Some(now.duration_until(due.at).unsigned_abs().min(LONGEST_SLEEP));
        return None;
    }

    plan.wake = Some(RECHECK);
    let spec = plan
        .answer(seen.scan_spec.as_ref(), Read::ScanSpec)?
        .as_ref()?;
    let children = plan.answer(seen.live_children.as_ref(), Read::Children)?;
    let mark = mark(schedule);
    if let Some(existing) = children.iter().find(|it| mark_of(it) == Some(&mark)) {
        plan.run = Some(Run::Existing(existing.name_any()));
    } else {
        for scan in children.iter().filter(|it| !it.state().is_finished()) {
            match schedule.spec.concurrency_policy {
                Some(ConcurrencyPolicy::Forbid) => {
                    plan.blocked_by = Some(scan.name_any());
                    return None;
                }
                Some(ConcurrencyPolicy::Replace) if !scan.is_deleted() => {
                    plan.to_replace.push(scan.clone())
                }
                _ => {}
            }
        }
        let second = if plan.is_retrigger { now } else { due.slot }.as_second();
        plan.run = Some(Run::New(child(schedule, spec, mark).into(), second.max(0)));
    }
    plan.status = Some(json!({"lastScheduleTime": Time(now), "scanTypeHash": hash}));
    // The status write brings the schedule back, and that plan sets the timer for the next run.
    plan.wake = None;
    None
}

fn child(schedule: &ScheduledScan, spec: &Value, mark: String) -> DynamicObject {
    let (name, kind) = (schedule.name_any(), ApiResource::erase::<Scan>(&()));
    let stem = name[..name.floor_char_boundary(240)].trim_end_matches(['.', '-']);
    let mut scan = DynamicObject::new(stem, &kind).data(json!({"spec": spec}));
    scan.metadata.owner_references = Some(controlled_by(schedule));
    let labels = scan.metadata.labels.insert(schedule.labels().clone());
    labels.insert(label::SCHEDULE_UID.into(), schedule.id().into());
    let annotations = scan.annotations_mut();
    annotations.clone_from(schedule.annotations());
    annotations.retain(|key, _| annotation::is_handed_down(key));
    annotations.insert(annotation::FOLLOWS.into(), mark);
    scan
}
