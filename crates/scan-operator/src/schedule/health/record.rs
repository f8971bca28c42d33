//! What is known of a ScheduledScan's runs, as its annotation `flotilla/health` holds it.
//!
//! The Scans themselves can be gone, and upstream's CRD has no room for this in the status.

use ctrl_common::Meta;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Scan, ScheduledScan, annotation},
    reports,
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
}

/// A time in a Scan's life, and the Scan's name, which orders the Scans of one second.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Moment(pub Timestamp, pub String);

/// The newest run that is Done.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Success {
    pub created: Moment,
    pub finished: Timestamp,
}

/// The newest run that has findings.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Findings {
    pub created: Moment,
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
    pub new: [u32; 4],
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
        Self {
            uid: schedule.id().into(),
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
            .max()
    }
}

impl Moment {
    pub fn created(scan: &Scan) -> Self {
        let time = scan.creation_timestamp().map(|time| time.0);
        Self(time.unwrap_or_default(), scan.name_any())
    }

    /// `None` while the Scan runs.
    pub fn finished(scan: &Scan) -> Option<Self> {
        let time = scan.finished_at().filter(|_| scan.state().is_finished())?;
        Some(Self(time, scan.name_any()))
    }
}

/// The creation time and the name of the newest run that had findings, which may be gone.
pub fn newest_with_findings(schedule: &ScheduledScan) -> Option<(Timestamp, String)> {
    let Moment(time, name) = Record::of(schedule).findings?.created;
    Some((time, name))
}

/// If the schedule's record or its Report lacks one of these runs, the time until which they are kept for it.
pub fn unrecorded_until<'a>(
    schedule: &ScheduledScan,
    scans: impl IntoIterator<Item = &'a Scan>,
) -> Option<Timestamp> {
    let up_to = Record::of(schedule).up_to;
    let is_lacking =
        |scan: &&Scan| Moment::finished(scan) > up_to || reports::awaits(schedule, scan);
    let first = scans
        .into_iter()
        .filter(is_lacking)
        .filter_map(Moment::finished)
        .min()?;
    first.0.checked_add(LONGEST_WAIT).ok()
}
