//! Creates each ScheduledScan's Scans when they are due, and prunes the old ones.

mod act;
mod cron;
mod due;
pub mod health;
mod keys;
mod observe;
mod plan;

use std::time::Duration;

use ctrl_common::{Context, Failure, Next, Reconciler, Store};
use jiff::Timestamp;
use kube::Resource;

pub use self::observe::relevant_parts;
use crate::api::{Scan, ScheduledScan};

pub struct Schedules {
    pub context: Context,
    pub scans: Store<Scan>,
    /// The value of `--schedule-spread`.
    pub spread: Duration,
}

impl Reconciler<ScheduledScan> for Schedules {
    async fn reconcile(&self, schedule: &mut ScheduledScan) -> Result<Next, Failure> {
        if let Some(key) = keys::unknown(schedule) {
            let note = format!("{key} means nothing on a ScheduledScan, and is ignored");
            (self.context.events()).warning(&schedule.object_ref(&()), "UnknownSetting", &note);
        }
        let mut seen = observe::stores(self, schedule);
        loop {
            let plan = plan::plan(schedule, &seen, Timestamp::now());
            match plan.read {
                Some(read) => observe::read(self, schedule, &mut seen, read).await,
                None => return act::act(&self.context, schedule, plan).await,
            }
        }
    }
}

/// Fails unless the schedule says when to run.
pub fn validate(schedule: &ScheduledScan) -> Result<(), Failure> {
    due::due(schedule, Duration::ZERO, Timestamp::UNIX_EPOCH).map(drop)
}
