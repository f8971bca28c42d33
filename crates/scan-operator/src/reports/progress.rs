//! Keeps a run that is deleted as soon as it ends until the Report has taken it in.
//!
//! The Scan can be in another replica's shard, so the progress is an annotation of the schedule.

use ctrl_common::Meta;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::{Scan, ScheduledScan, annotation};

/// A run's creation time and name, which order the runs.
pub type Position = (Timestamp, String);

pub fn position(run: &Scan) -> Position {
    let created = run.creation_timestamp().map(|time| time.0);
    (created.unwrap_or_default(), run.name_any())
}

/// The newest run that the Report has taken in, if the schedule keeps track of that.
pub fn reported(schedule: &ScheduledScan) -> Option<Position> {
    serde_json::from_str(schedule.annotation(annotation::REPORTED)?).ok()
}

/// Whether the schedule's Report has yet to take in this run.
pub fn awaits(schedule: &ScheduledScan, run: &Scan) -> bool {
    reported(schedule).is_some_and(|reported| position(run) > reported)
}

/// What the annotation should hold once the Report shows `newest`. Most schedules need none, since
/// they keep their newest run.
pub fn wanted(schedule: &ScheduledScan, newest: Option<Position>) -> Option<Position> {
    let spec = &schedule.spec;
    let limits = [
        spec.successful_jobs_history_limit,
        spec.failed_jobs_history_limit,
    ];
    let deletes_early = spec.scan_spec.ttl_seconds_after_finished.is_some()
        || limits.into_iter().flatten().any(|limit| limit <= 0);
    deletes_early.then(|| newest.max(reported(schedule)).unwrap_or_default())
}
