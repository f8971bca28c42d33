//! Brings a schedule's record up to date with its Scans, and says which findings to count.

use std::sync::Arc;

use ctrl_common::Meta;
use jiff::Timestamp;
use kube::ResourceExt;

use super::record::{Counts, Findings, Highs, Moment, Record, Success};
use crate::{
    accepted::Acceptance,
    api::Scan,
    findings::{Known, Remembered},
    run::Run,
    text,
};

pub struct Plan {
    /// The record, but for what [`Plan::finish`] adds.
    pub record: Record,
    /// The failed runs that have had no Event.
    pub failed: Vec<Run>,
    pub count: Option<Count>,
    /// When the next AcceptedFinding expires.
    pub wake: Option<Timestamp>,
    up_to: Option<Moment>,
}

/// A run whose findings are to be counted.
pub struct Count {
    pub run: Run,
    /// The previous run's Scans. There are none before a first run, and `None` means that they are gone.
    pub previous: Option<Vec<Arc<Scan>>>,
    /// The earlier findings of high severity, if the record has them.
    pub highs: Option<Known>,
    /// Those that apply to the run, expired ones included.
    pub acceptances: Vec<Acceptance>,
    pub now: Timestamp,
    /// A hash of what the counts depend on.
    pub basis: u64,
}

/// `runs` has the newest first. `basis` is that of the counts in the record, if it is known.
pub fn plan(
    mut record: Record,
    basis: Option<u64>,
    runs: &[Run],
    mut acceptances: Vec<Acceptance>,
    now: Timestamp,
) -> Plan {
    let is_unreported =
        |run: &&Run| run.failure().is_some() && Moment::ended(run, now) > record.last_failure;
    let failed = Vec::from_iter(runs.iter().filter(is_unreported).cloned());
    let ends = failed.iter().filter_map(|run| Moment::ended(run, now));
    record.last_failure = ends.max().or(record.last_failure);

    // A run that is being deleted may have lost the Scan that failed.
    let mut good = runs
        .iter()
        .filter(|it| it.failure().is_none() && !it.top().is_deleted());
    // The record goes by creation, so that a retry of an old run does not pass for a new success.
    if let Some((created, finished)) =
        good.find_map(|it| Some((Moment::created(it.top()), it.ended_at(now)?)))
        && (record.last_success.as_ref()).is_none_or(|it| it.created < created)
    {
        record.last_success = Some(Success { created, finished });
    }

    let newest = runs.iter().find(|run| run.has_findings());
    let (count, wake) = match newest.filter(|run| may_count(&record, run, now)) {
        Some(run) => {
            acceptances.retain(|it| run.scans.iter().any(|scan| it.applies_to(scan)));
            let expiries = acceptances.iter().filter_map(|it| it.expires);
            let wake = expiries.filter(|time| *time > now).min();
            let scans = run
                .scans
                .iter()
                .map(|it| (it.id(), it.finished_at(), it.labels()));
            let inputs = (Vec::from_iter(scans), &acceptances, wake);
            let own_basis = text::hash(&[&format!("{inputs:?}")]);
            let count = (Some(own_basis) != basis).then(|| Count {
                run: run.clone(),
                previous: previous(&record, runs, run),
                highs: record.highs.as_ref().map(|it| {
                    match it.of == Some(Moment::created(run.top())) {
                        true => it.entries.before(),
                        false => it.entries.after(),
                    }
                }),
                basis: own_basis,
                acceptances,
                now,
            });
            (count, wake)
        }
        None => {
            let counts = record.findings.as_mut().and_then(|it| it.counts.as_mut());
            (None, counts.and_then(|counts| expire(counts, now)))
        }
    };
    let ends = runs.iter().filter_map(|run| Moment::ended(run, now));
    let up_to = ends.max().max(record.up_to.clone());
    if count.is_none() {
        record.up_to.clone_from(&up_to);
    }
    Plan {
        record,
        failed,
        count,
        wake,
        up_to,
    }
}

/// While the counted run is gone or is being retried, an older one does not take its place. Nor
/// does what a TTL has left of it.
fn may_count(record: &Record, run: &Run, now: Timestamp) -> bool {
    let state = (Moment::created(run.top()), run.with_findings().count());
    record.findings.as_ref().is_none_or(|it| {
        state >= (it.created.clone(), it.scans)
            || (state.0 == it.created && run.ended_at(now) > Some(it.ended))
    })
}

/// The creation of the run that was counted before this one.
fn follows(record: &Record, run: &Run) -> Option<Moment> {
    let counted = record.findings.as_ref()?;
    match counted.created == Moment::created(run.top()) {
        true => counted.follows.clone(),
        false => Some(counted.created.clone()),
    }
}

fn previous(record: &Record, runs: &[Run], run: &Run) -> Option<Vec<Arc<Scan>>> {
    let (created, spec) = (|run: &Run| Moment::created(run.top()), &run.top().spec);
    let earlier = || runs.iter().filter(|it| created(it) < created(run));
    let is_alike = |other: &&Run| {
        let other = &other.top().spec;
        (&other.scan_type, &other.parameters) == (&spec.scan_type, &spec.parameters)
    };
    // Once the run that was counted before is gone, an older one would make its findings new again.
    let follows = follows(record, run);
    let is_gone = !earlier().any(|it| it.has_findings() && Some(created(it)) >= follows);
    match Run::previous(earlier().filter(is_alike).cloned()) {
        Some(previous) if !is_gone => Some(previous.with_findings().cloned().collect()),
        _ => {
            let was_first = |it: &Findings| it.is_first && it.created == created(run);
            let is_first = record.highs == Some(Highs::default())
                || record.findings.as_ref().is_some_and(was_first);
            is_first.then(Vec::new)
        }
    }
}

/// Without the run's file it is unknown which findings come back at an expiry, so all of them do.
/// Returns the expiry if it has yet to come.
fn expire(counts: &mut Counts, now: Timestamp) -> Option<Timestamp> {
    if counts
        .accepted_until
        .take_if(|until| *until <= now)
        .is_some()
    {
        for (at, accepted) in std::mem::take(&mut counts.accepted).into_iter().enumerate() {
            counts.open[at] = counts.open[at].saturating_add(accepted);
            if accepted > 0 {
                counts.new[at] = Some(counts.new[at].unwrap_or(0).saturating_add(accepted));
            }
        }
    }
    counts.accepted_until
}

impl Plan {
    /// Adds what came of the count, which is `None` if a file cannot be read.
    pub fn finish(&mut self, count: &Count, counted: Option<(Counts, Option<Remembered>)>) {
        let (created, follows) = (
            Moment::created(count.run.top()),
            follows(&self.record, &count.run),
        );
        let ended = count.run.ended_at(count.now).unwrap_or_default();
        let same_run = self
            .record
            .findings
            .take()
            .filter(|it| it.created == created);
        let counts = match counted {
            Some((mut counts, entries)) => {
                // The history limit may have deleted the previous run since the two were compared.
                let earlier = same_run.and_then(|it| it.counts).unwrap_or_default();
                for (at, new) in counts.new.iter_mut().enumerate() {
                    *new = new.or(earlier.new[at].filter(|_| earlier.open[at] == counts.open[at]));
                }
                let of = Some(created.clone());
                self.record.highs = entries.map(|entries| Highs { of, entries });
                Some(counts)
            }
            None => {
                let mut counts = same_run
                    .filter(|it| it.ended == ended)
                    .and_then(|it| it.counts);
                counts.iter_mut().for_each(|it| _ = expire(it, count.now));
                counts
            }
        };
        let scans = count.run.with_findings().count();
        self.record.findings = Some(Findings {
            created,
            ended,
            scans,
            follows,
            is_first: count.previous.as_ref().is_some_and(Vec::is_empty),
            counts,
        });
        self.record.up_to.clone_from(&self.up_to);
    }
}

#[cfg(test)]
mod tests;
