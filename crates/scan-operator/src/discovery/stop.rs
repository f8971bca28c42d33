//! Stops the Scans of a suspended schedule, and leaves their run due.

use std::{sync::Arc, time::Duration};

use ctrl_common::{Cluster, Failure, Key, Meta};
use jiff::Timestamp;
use serde_json::json;

use crate::api::{Scan, ScheduledScan, State};

/// The endpoint of a pod that has ended looks foreign until Kubernetes has removed it.
const ENDPOINT_LAG: Duration = Duration::from_secs(2);
/// A tenant could otherwise keep a Scan alive by changing the foreign address again and again.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Why, and since when, a schedule's Scans should not go on.
#[derive(Clone, PartialEq)]
pub struct Held {
    since: Timestamp,
    /// It names the address, so each pod that ends in a rollout gives another.
    reason: String,
    reason_since: Timestamp,
}

impl Held {
    pub fn after(before: Option<&Self>, reason: &str, now: Timestamp) -> Self {
        let same = before.filter(|it| it.reason == reason);
        Self {
            since: before.map_or(now, |it| it.since.min(now)),
            reason: reason.into(),
            reason_since: same.map_or(now, |it| it.reason_since.min(now)),
        }
    }

    /// How long the Scans may still go on.
    pub fn time_left(&self, now: Timestamp) -> Duration {
        let left =
            |wait: Duration, since| wait.saturating_sub(now.duration_since(since).unsigned_abs());
        left(ENDPOINT_LAG, self.reason_since).min(left(LONGEST_WAIT, self.since))
    }

    pub fn is_late(&self, now: Timestamp) -> bool {
        now.duration_since(self.since).unsigned_abs() >= LONGEST_WAIT
    }
}

pub struct Stop {
    pub schedule: Arc<ScheduledScan>,
    pub scans: Vec<Arc<Scan>>,
    /// The Scans go even if their run cannot be made due again.
    pub is_late: bool,
}

/// The schedule's Scans that have not got beyond the state `last`.
pub fn scans_of(schedule: &ScheduledScan, scans: &[Arc<Scan>], last: State) -> Vec<Arc<Scan>> {
    let scans = scans.iter().filter(|scan| {
        scan.schedule().is_some_and(|(uid, _)| uid == schedule.id())
            && scan.state() <= last
            && !scan.is_deleted()
    });
    scans.cloned().collect()
}

impl Stop {
    pub async fn act(&self, cluster: &Cluster) -> Result<(), Failure> {
        let reset = self.reset(cluster).await;
        if reset.is_ok() || self.is_late {
            for scan in &self.scans {
                // The Scan's own reconciles are writing to it too.
                let mut scan = Scan::clone(scan);
                scan.metadata.resource_version = None;
                cluster.delete(&scan).await?;
            }
        }
        reset
    }

    async fn reset(&self, cluster: &Cluster) -> Result<(), Failure> {
        // Its suspension may have been written a moment ago.
        let live = cluster
            .get::<ScheduledScan>(&Key::of(&*self.schedule))
            .await?;
        let Some(schedule) = live.filter(|it| it.id() == self.schedule.id()) else {
            return Ok(());
        };
        // A schedule that is not suspended would start the run again at once.
        if !schedule.spec.suspend {
            return Err(Failure::retry(
                "stop a Scan",
                "its schedule is not suspended",
            ));
        }
        if schedule.stored().last_schedule_time.is_some() {
            let status = json!({"lastScheduleTime": null});
            cluster
                .patch_status::<ScheduledScan>(&schedule.metadata, status)
                .await?;
        }
        Ok(())
    }
}
