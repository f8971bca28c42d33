//! What is known of a ScheduledScan's runs, as its annotation `flotilla/health` holds it.
//!
//! The Scans themselves can be gone, and upstream's CRD has no room for this in the status.

use std::time::Duration;

use ctrl_common::Meta;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Scan, ScheduledScan, annotation},
    findings::Remembered,
    reports,
    run::Run,
    schedule::due,
};

/// A Scan's deletion waits no longer for the record, which we may lack the right to write.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// The ScheduledScan's UID, since annotations get copied.
    pub uid: String,
    /// The record takes account of every run that had finished by then.
    pub up_to: Option<Moment>,
    /// The end of the last failed run that has got its Event.
    pub last_failure: Option<Moment>,
    pub last_success: Option<Success>,
    pub findings: Option<Findings>,
    /// `None` if they are unknown or too many.
    pub highs: Option<Highs>,
    /// When the record began or the schedule was last resumed. `None` while it is suspended.
    pub active_since: Option<Timestamp>,
    pub overdue_at: Option<Timestamp>,
}

/// The findings of high severity that the last counted run had.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Highs {
    /// That run's creation. It is `None` before the schedule's first run.
    pub of: Option<Moment>,
    pub entries: Remembered,
}

/// A time in a Scan's life, and the Scan's name, which orders the Scans of one second.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Moment(pub Timestamp, pub String);

/// The newest run whose Scans are all Done.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Success {
    pub created: Moment,
    pub finished: Timestamp,
}

/// The newest run that has findings.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Findings {
    pub created: Moment,
    pub ended: Timestamp,
    /// How many of its Scans were counted.
    pub scans: usize,
    /// The creation of the run that was counted before it.
    pub follows: Option<Moment>,
    /// Whether it is the schedule's first, so that all its findings are new.
    pub is_first: bool,
    /// `None` if its file cannot be read, which must not look like a file without findings.
    pub counts: Option<Counts>,
}

/// Each list is by severity, from the lowest.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// The findings that are not accepted.
    pub open: [u32; 4],
    /// Those of the open findings that the previous run did not have, or had at a lower severity.
    /// It is `None` if that run is gone.
    pub new: [Option<u32>; 4],
    pub accepted: [u32; 4],
    /// When the first of the accepted findings comes back.
    pub accepted_until: Option<Timestamp>,
}

impl Record {
    /// An annotation that is malformed, or that is another schedule's, counts as absent.
    pub fn of(schedule: &ScheduledScan) -> Self {
        let text = schedule.annotation(annotation::HEALTH);
        let stored = text.and_then(|text| serde_json::from_str::<Self>(text).ok());
        (stored.filter(|it| it.uid == schedule.id())).unwrap_or_else(|| Self::empty(schedule))
    }

    pub fn empty(schedule: &ScheduledScan) -> Self {
        // A schedule with an interval starts its first run before it has a record.
        let (status, created) = (schedule.stored(), schedule.creation_timestamp());
        let times = status.last_schedule_time.as_ref().zip(created);
        let is_new =
            times.is_none_or(|(last, created)| created.0.duration_until(last.0).as_mins() < 1);
        Self {
            uid: schedule.id().into(),
            highs: (is_new && status.findings.is_none()).then(Highs::default),
            ..Self::default()
        }
    }

    /// The latest of the times that tell of a run.
    pub fn latest_time(&self) -> Option<Timestamp> {
        let (success, findings) = (self.last_success.as_ref(), self.findings.as_ref());
        let created = [
            success.map(|it| &it.created),
            findings.map(|it| &it.created),
        ];
        let moments = created
            .into_iter()
            .flatten()
            .chain(&self.up_to)
            .chain(&self.last_failure);
        moments
            .map(|it| it.0)
            .chain(success.map(|it| it.finished))
            .chain(self.active_since)
            .max()
    }

    /// Sets the time at which the schedule is overdue. Call it once the last success is recorded.
    pub fn set_overdue(&mut self, schedule: &ScheduledScan, spread: Duration, now: Timestamp) {
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        self.active_since = (!schedule.spec.suspend).then(|| self.active_since.unwrap_or(now));
        self.overdue_at = self.active_since.map(|active| {
            let success = self.last_success.as_ref();
            let since = success.map_or(active, |it| it.finished.max(active));
            let took = success.map(|it| it.created.0.duration_until(it.finished));
            due::overdue_at(schedule, spread, since, took.unwrap_or_default())
        });
    }
}

impl Moment {
    pub fn created(scan: &Scan) -> Self {
        let time = scan.creation_timestamp().map(|time| time.0);
        Self(time.unwrap_or_default(), scan.name_any())
    }

    /// `None` until the run has ended.
    pub fn ended(run: &Run, now: Timestamp) -> Option<Self> {
        Some(Self(run.ended_at(now)?, run.top().name_any()))
    }
}

/// The creation time and the name of the newest run that had findings, which may be gone.
pub fn newest_with_findings(schedule: &ScheduledScan) -> Option<(Timestamp, String)> {
    let Moment(time, name) = Record::of(schedule).findings?.created;
    Some((time, name))
}

/// If the schedule's record or its Report lacks one of these runs, the time until which they are kept for it.
pub fn unrecorded_until(
    schedule: &ScheduledScan,
    runs: &[Run],
    now: Timestamp,
) -> Option<Timestamp> {
    let up_to = Record::of(schedule).up_to;
    let is_lacking =
        |run: &&Run| Moment::ended(run, now) > up_to || reports::awaits(schedule, run.top());
    let first = runs
        .iter()
        .filter(is_lacking)
        .filter_map(|run| Moment::ended(run, now))
        .min()?;
    first.0.checked_add(LONGEST_WAIT).ok()
}

/// The end and the name of the schedule's last failed run, whose Scans may be gone.
pub fn last_failure(schedule: &ScheduledScan) -> Option<(Timestamp, String)> {
    Record::of(schedule).last_failure.map(|it| (it.0, it.1))
}

/// When a run that began with this Scan and ended at `end` is two periods old.
pub fn outdated_at(schedule: &ScheduledScan, top: &Scan, end: Timestamp) -> Timestamp {
    let took = Moment::created(top).0.duration_until(end);
    due::overdue_at(schedule, Duration::ZERO, end, took)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::changed;

    #[test]
    fn two_periods_count_from_the_last_success_or_from_when_the_schedule_became_active() {
        let time = |text: &str| format!("2026-01-{text}:00Z").parse::<Timestamp>().unwrap();
        let mut record = Record::default();
        for (now, suspend, has_succeeded, expected) in [
            ("01T12:00", false, false, Some("03T02:00")),
            ("02T03:00", false, true, Some("04T02:30")),
            ("09T12:00", false, true, Some("04T02:30")),
            ("09T12:00", true, true, None),
            ("20T12:00", false, true, Some("22T02:30")),
        ] {
            let scan = json!({"scanType": "nmap", "parameters": []});
            let spec = json!({"schedule": "0 2 * * *", "suspend": suspend, "scanSpec": scan});
            let metadata = json!({"creationTimestamp": "2020-01-01T00:00:00Z"});
            let schedule = changed(json!({"metadata": metadata}), json!({"spec": spec}));
            record.last_success = has_succeeded.then(|| Success {
                created: Moment(time("02T02:00"), String::new()),
                finished: time("02T02:30"),
            });
            record.set_overdue(&schedule, Duration::ZERO, time(now));
            assert_eq!(record.overdue_at, expected.map(time), "at {now}");
        }
    }
}
