//! Keeps a record of each ScheduledScan's runs, serves it as metrics, and reports failed runs.
//!
//! Counting a large result takes a while. So this is a controller of its own, which holds up no run.

mod count;
mod metrics;
mod plan;
mod record;

use std::{collections::HashMap, sync::Arc, time::Duration};

use ctrl_common::{Controller, Failure, FailureKind, Key, Limits, Meta, Next, Reconciler};
use jiff::{SignedDuration, Timestamp};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

pub use self::record::{newest_with_findings, unrecorded_until};
use self::{
    plan::Count,
    record::{Counts, Record},
};
use super::{observe, relevant_parts};
use crate::{
    accepted,
    api::{ScheduledScan, annotation},
    scan::Scans,
    text::quotable,
    watches::{LONGEST_SLEEP, SCANS_BY_SCHEDULE},
};

/// Each worker holds a finding and a part of a run's fingerprints.
const WORKERS: usize = 2;
const LONGEST_COUNT: Duration = Duration::from_secs(600);
/// The API server's clock may be ahead of ours by this much.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

struct Health {
    scans: Arc<Scans>,
    /// Each schedule's record, and the basis of its counts. Users can edit the annotation, so it is
    /// read only when this replica takes the schedule on, and the findings are then counted again.
    known: Mutex<HashMap<Key, (Record, Option<u64>)>>,
}

/// Sets up the metrics and the controller, and returns the future that runs it.
pub fn controller(
    scans: &Arc<Scans>,
    limits: Limits,
) -> prometheus::Result<impl Future<Output = ()> + use<>> {
    let (context, stores) = (&scans.context, &scans.stores);
    let schedules = stores.schedules.clone();
    metrics::register(
        context,
        schedules.clone(),
        scans.settings.flags.schedule_spread,
    )?;
    let limits = Limits {
        workers: WORKERS,
        deadline: LONGEST_COUNT + limits.deadline,
        ..limits
    };
    let controller = Controller::new(context, "schedulehealth", limits, &schedules)
        .watches(&stores.scans, |change| {
            match change.alters(|scan| (relevant_parts(scan), scan.labels())) {
                true => change.versions().flat_map(SCANS_BY_SCHEDULE.keys).collect(),
                false => Vec::new(),
            }
        })
        .watches(&stores.accepted, move |change| {
            let namespace = change.key.namespace();
            let beside = schedules.filter(|it| it.metadata.namespace.as_deref() == Some(namespace));
            beside.into_iter().map(|(key, _)| key).collect()
        });
    Ok(controller.run(Arc::new(Health {
        scans: scans.clone(),
        known: Mutex::default(),
    })))
}

impl Reconciler<ScheduledScan> for Health {
    async fn reconcile(&self, schedule: &mut ScheduledScan) -> Result<Next, Failure> {
        if schedule.is_deleted() {
            return Ok(Next::OnChange);
        }
        let (context, stores) = (&self.scans.context, &self.scans.stores);
        let (key, now) = (Key::of(schedule), Timestamp::now());
        let (record, mut basis) = self.recall(&key, schedule, now);
        let runs = observe::children(&stores.scans, schedule);
        let acceptances = accepted::in_namespace(&stores.accepted, key.namespace());
        let mut plan = plan::plan(record, basis, &runs, acceptances, now);

        for run in &plan.failed {
            let reason = run
                .stored()
                .error_description
                .as_deref()
                .unwrap_or_default();
            let note = quotable(&format!("Scan {} failed: {reason}", run.name_any()));
            context
                .events()
                .warning(&schedule.object_ref(&()), "RunFailed", &note);
        }
        // The record is stored even while the store is down, since it has the last success too.
        let mut counted = Ok(());
        if let Some(count) = plan.count.take() {
            counted = Box::pin(self.count(schedule, &count)).await.map(|counts| {
                plan.finish(&count, counts);
                basis = Some(count.basis);
            });
        }
        self.known.lock().insert(key, (plan.record.clone(), basis));
        if plan.record != Record::of(schedule) {
            let annotations = json!({annotation::HEALTH: json!(plan.record).to_string()});
            let patch = json!({"metadata": {"annotations": annotations}});
            *schedule = context.cluster().patch(&schedule.metadata, patch).await?;
        }
        counted?;
        let delay = |time| Duration::try_from(Timestamp::now().duration_until(time));
        let delay = plan
            .wake
            .map(|time| delay(time).unwrap_or_default().min(LONGEST_SLEEP));
        Ok(delay.map_or(Next::OnChange, Next::After))
    }

    fn forget(&self, key: &Key, _: Option<&ScheduledScan>) {
        self.known.lock().remove(key);
    }
}

impl Health {
    fn recall(&self, key: &Key, schedule: &ScheduledScan, now: Timestamp) -> (Record, Option<u64>) {
        let known = self.known.lock().get(key).cloned();
        known
            .filter(|it| it.0.uid == schedule.id())
            .unwrap_or_else(|| {
                let stored = Record::of(schedule);
                // A record from the future would hide every run until then.
                match stored
                    .latest_time()
                    .is_some_and(|time| now.duration_until(time) > CLOCK_SKEW)
                {
                    true => (Record::empty(schedule), None),
                    false => (stored, None),
                }
            })
    }

    /// `None` if the findings cannot be read, for a reason that will not pass.
    async fn count(
        &self,
        schedule: &ScheduledScan,
        count: &Count,
    ) -> Result<Option<Counts>, Failure> {
        let (context, store) = (&self.scans.context, &self.scans.settings.store);
        let counting = count::count(&self.scans.bucket, store, count);
        let counting = tokio::time::timeout(LONGEST_COUNT, counting);
        let problem = match context.shutdown().run_until_cancelled(counting).await {
            None => {
                return Err(Failure::retry(
                    "count the findings",
                    "the operator is stopping",
                ));
            }
            Some(Err(_)) => "reading them takes too long".into(),
            Some(Ok(Err(failure))) if failure.kind() == FailureKind::Stall => failure.summary(),
            Some(Ok(counts)) => return counts.map(Some),
        };
        let name = count.scan.name_any();
        let note = quotable(&format!(
            "cannot count the findings of Scan {name}: {problem}"
        ));
        context.events().warn(schedule, "FindingsUnreadable", &note);
        Ok(None)
    }
}
