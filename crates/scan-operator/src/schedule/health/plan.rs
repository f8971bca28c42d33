//! Brings a schedule's record up to date with its Scans, and says which findings to count.

use std::sync::Arc;

use ctrl_common::Meta;
use jiff::Timestamp;
use kube::ResourceExt;

use super::record::{Counts, Findings, Moment, Record, Success};
use crate::{
    accepted::Acceptance,
    api::{Scan, State},
    text,
};

pub struct Plan {
    /// The record, but for what [`Plan::finish`] adds.
    pub record: Record,
    /// The failed runs that have had no Event.
    pub failed: Vec<Arc<Scan>>,
    pub count: Option<Count>,
    /// When the next AcceptedFinding expires.
    pub wake: Option<Timestamp>,
    up_to: Option<Moment>,
}

/// A run whose findings are to be counted.
pub struct Count {
    pub scan: Arc<Scan>,
    pub previous: Option<Arc<Scan>>,
    /// Those that apply to the run and have not expired.
    pub acceptances: Vec<Acceptance>,
    /// A hash of what the counts depend on.
    pub basis: u64,
}

/// `runs` has the newest first. `basis` is that of the counts in the record, if it is known.
pub fn plan(
    mut record: Record,
    basis: Option<u64>,
    runs: &[Arc<Scan>],
    mut acceptances: Vec<Acceptance>,
    now: Timestamp,
) -> Plan {
    let is_unreported = |run: &&Arc<Scan>| {
        run.state() == State::Errored && Moment::finished(run) > record.last_failure
    };
    let failed = Vec::from_iter(runs.iter().filter(is_unreported).cloned());
    let ends = failed.iter().filter_map(|run| Moment::finished(run));
    record.last_failure = ends.max().or(record.last_failure);

    // The record goes by creation, so that a retry of an old run does not pass for a new success.
    if let Some(run) = runs.iter().find(|run| run.state() == State::Done) {
        let created = Moment::created(run);
        if (record.last_success.as_ref()).is_none_or(|it| it.created < created) {
            let finished = run.finished_at().unwrap_or(created.0);
            record.last_success = Some(Success { created, finished });
        }
    }

    let mut readable = runs
        .iter()
        .filter(|it| it.has_findings() && !it.is_deleted());
    // While the counted run is gone or is being retried, an older one does not take its place.
    let counted = record.findings.as_ref().map(|it| &it.created);
    let newest = (readable.next()).filter(|run| Some(&Moment::created(run)) >= counted);
    let (count, wake) = match newest {
        Some(scan) => {
            acceptances.retain(|it| it.is_active(now) && it.applies_to(scan));
            let wake = acceptances.iter().filter_map(|it| it.expires).min();
            let inputs = (scan.id(), scan.finished_at(), scan.labels(), &acceptances);
            let is_alike = |other: &&Arc<Scan>| {
                (&other.spec.scan_type, &other.spec.parameters)
                    == (&scan.spec.scan_type, &scan.spec.parameters)
            };
            let count = Count {
                scan: scan.clone(),
                previous: readable.find(is_alike).cloned(),
                basis: text::hash(&[&format!("{inputs:?}")]),
                acceptances,
            };
            (Some(count).filter(|it| Some(it.basis) != basis), wake)
        }
        None => {
            let counts = record.findings.as_mut().and_then(|it| it.counts.as_mut());
            (None, counts.and_then(|counts| expire(counts, now)))
        }
    };
    let ends = runs.iter().filter_map(|run| Moment::finished(run));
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

/// Without the run's file it is unknown which findings come back at an expiry, so all of them do.
/// Returns the expiry if it has yet to come.
fn expire(counts: &mut Counts, now: Timestamp) -> Option<Timestamp> {
    if counts
        .accepted_until
        .take_if(|until| *until <= now)
        .is_some()
    {
        for (open, accepted) in counts.open.iter_mut().zip(&mut counts.accepted) {
            *open = open.saturating_add(std::mem::take(accepted));
        }
    }
    counts.accepted_until
}

impl Plan {
    /// Adds what came of the count. `counts` is `None` if the file cannot be read.
    pub fn finish(&mut self, count: &Count, mut counts: Option<Counts>) {
        let created = Moment::created(&count.scan);
        let same_run = self
            .record
            .findings
            .take()
            .filter(|it| it.created == created);
        // The history limit may have deleted the previous run since the two were compared.
        let earlier = same_run
            .and_then(|it| it.counts)
            .filter(|_| count.previous.is_none());
        if let Some((counts, earlier)) = counts.as_mut().zip(earlier) {
            counts.new = std::array::from_fn(|at| counts.new[at].min(earlier.new[at]));
        }
        self.record.findings = Some(Findings { created, counts });
        self.record.up_to.clone_from(&self.up_to);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{changed, scan};

    fn time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Runs such as `Done Errored`, the oldest first. Run n is created at 10 n, and ends at 10 n + 1.
    fn runs(states: &str) -> Vec<Arc<Scan>> {
        let run = |(state, number): (&str, i64)| {
            let hook =
                json!({"hookName": "chat", "state": "Failed", "priority": 0, "type": "ReadOnly"});
            let (name, created) = (number.to_string(), time(10 * number));
            let changes = match state {
                "Gone" => return None,
                "HookFailed" => {
                    json!({"status": {"state": "Errored", "orderedHookStatuses": [[hook]]}})
                }
                "OtherTarget" => json!({"spec": {"parameters": []}, "status": {"state": "Done"}}),
                state => json!({"status": {"state": state}}),
            };
            let base = scan(json!({
                "metadata": {"name": name, "uid": name, "creationTimestamp": created},
                "status": {"finishedAt": time(10 * number + 1)},
            }));
            Some(Arc::new(changed(json!(base), changes)))
        };
        let mut runs = Vec::from_iter(states.split(' ').zip(1..).filter_map(run));
        runs.reverse();
        runs
    }

    fn counts(open: u32, new: u32, accepted: u32) -> Counts {
        Counts {
            open: [0, 0, 0, open],
            new: [0, 0, 0, new],
            accepted: [0, 0, 0, accepted],
            accepted_until: (accepted > 0).then(|| time(100)),
        }
    }

    /// Plans for these runs, and lets the count end with `counts`.
    fn after(record: Record, states: &str, counts: Counts) -> Record {
        let mut plan = plan(record, None, &runs(states), Vec::new(), time(99));
        let count = plan.count.take().unwrap();
        plan.finish(&count, Some(counts));
        plan.record
    }

    #[test]
    fn the_record_follows_the_newest_runs_and_never_goes_back() {
        for (before, now, expected) in [
            (None, "Scanning", "success None, failed [], count None"),
            (None, "Errored", "success None, failed [1], count None"),
            (
                None,
                "Done Errored Done",
                "success Some(31), failed [2], count Some((3, Some(1)))",
            ),
            (
                None,
                "Done OtherTarget Done",
                "success Some(31), failed [], count Some((3, Some(1)))",
            ),
            (
                None,
                "Done HookFailed",
                "success Some(11), failed [2], count Some((2, Some(1)))",
            ),
            (
                Some("Done Errored"),
                "Done Errored Errored",
                "success Some(11), failed [3], count Some((1, None))",
            ),
            (
                Some("Done Done"),
                "Done Parsing",
                "success Some(21), failed [], count None",
            ),
            (
                Some("Done Done"),
                "Gone Gone",
                "success Some(21), failed [], count None",
            ),
        ] {
            let record = before.map(|it| after(Record::default(), it, Counts::default()));
            let plan = plan(
                record.unwrap_or_default(),
                None,
                &runs(now),
                Vec::new(),
                time(99),
            );
            let success = plan.record.last_success.map(|it| it.finished.as_second());
            let failed = Vec::from_iter(plan.failed.iter().map(|it| it.name_any()));
            let count =
                (plan.count).map(|it| (it.scan.name_any(), it.previous.map(|it| it.name_any())));
            let words = format!("success {success:?}, failed {failed:?}, count {count:?}");
            assert_eq!(words.replace('"', ""), expected, "{before:?}, then {now}");
        }
    }

    #[test]
    fn a_run_is_counted_again_only_when_what_is_accepted_changes() {
        let spec = json!({"match": {"name": "*"}, "reason": "test", "expires": time(100)});
        let accepted = changed(
            json!({"metadata": {"namespace": "lab", "name": "a"}}),
            json!({"spec": spec}),
        );
        let acceptances = vec![Acceptance::read(&accepted).unwrap()];
        let at = |second, basis| {
            plan(
                Record::default(),
                basis,
                &runs("Done"),
                acceptances.clone(),
                time(second),
            )
        };
        let first = at(50, None);
        assert_eq!((first.wake, first.record.up_to), (Some(time(100)), None));
        let basis = first.count.map(|it| it.basis);
        assert!(at(99, basis).count.is_none());
        assert!(at(100, basis).count.unwrap().acceptances.is_empty());
    }

    #[test]
    fn counts_outlast_the_runs_that_they_came_from() {
        let of = |record: Record| record.findings.unwrap().counts.unwrap();
        let compared = after(Record::default(), "Done Done", counts(5, 1, 2));
        let alone = after(compared.clone(), "Gone Done", counts(5, 5, 2));
        assert_eq!(of(alone), counts(5, 1, 2), "the previous run is gone");
        for (second, expected, wake) in [
            (99, counts(5, 1, 2), Some(time(100))),
            (100, counts(7, 1, 0), None),
        ] {
            let plan = plan(compared.clone(), None, &[], Vec::new(), time(second));
            assert_eq!(
                (of(plan.record), plan.wake),
                (expected, wake),
                "at {second}"
            );
        }
    }
}
