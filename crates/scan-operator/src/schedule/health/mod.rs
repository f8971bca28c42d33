//! Keeps a record of each ScheduledScan's runs, serves it as metrics, and reports failed runs.
//!
//! Counting a large result takes a while. So this is a controller of its own, which holds up no run.

mod count;
mod metrics;
mod plan;
mod record;

use std::{collections::HashMap, sync::Arc, time::Duration};

use ctrl_common::{Controller, Failure, FailureKind, Key, Limits, Meta, Next, Reconciler};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

pub use self::record::{last_failure, newest_with_findings, outdated_at, unrecorded_until};
use self::{
    count::Counted,
    plan::Count,
    record::{Highs, Record},
};
use super::relevant_parts;
use crate::{
    accepted,
    api::{ScheduledScan, annotation},
    cascade, discovery,
    findings::Severity,
    run::{CLOCK_SKEW, Run},
    scan::Scans,
    text::quotable,
    watches::{LONGEST_SLEEP, by_namespace},
};

/// Each worker holds a finding and a part of a run's fingerprints.
const WORKERS: usize = 2;
const LONGEST_COUNT: Duration = Duration::from_secs(600);
/// The pause before findings that could not be read are tried again doubles from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(3600)];

#[derive(Clone, Default)]
struct Memory {
    record: Record,
    /// The basis of the last count.
    basis: Option<u64>,
    /// If that count has failed, when to try again, and the pause until then.
    retry: Option<(Timestamp, Duration)>,
}

struct Health {
    scans: Arc<Scans>,
    /// Users can edit a schedule's annotation, so it is read only
    /// when this replica takes the schedule on, and the findings are then counted again.
    known: Mutex<HashMap<Key, Memory>>,
}

/// Sets up the metrics and the controller, and returns the future that runs it.
pub fn controller(
    scans: &Arc<Scans>,
    limits: Limits,
) -> prometheus::Result<impl Future<Output = ()> + use<>> {
    let (context, stores) = (&scans.context, &scans.stores);
    let schedules = stores.schedules.clone();
    metrics::register(context, schedules.clone())?;
    let all = stores.scans.clone();
    let limits = Limits {
        workers: WORKERS,
        deadline: LONGEST_COUNT + limits.deadline,
        ..limits
    };
    let controller = Controller::new(context, "schedulehealth", limits, &schedules)
        .watches(&stores.scans, move |change| {
            match change.alters(|scan| (relevant_parts(scan), scan.labels())) {
                true => cascade::schedules_above(&all, change),
                false => Vec::new(),
            }
        })
        .watches(&stores.accepted, move |change| {
            schedules.keys(&by_namespace(), &Key::global(change.key.namespace()))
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
        let Memory {
            mut record,
            mut basis,
            mut retry,
        } = self.recall(&key, schedule, now);
        basis.take_if(|_| retry.is_some_and(|it| it.0 <= now));
        let runs = Run::of_schedule(&stores.scans, &key, schedule.id());
        if record.highs == Some(Highs::default()) && runs.iter().any(Run::has_findings) {
            record.highs = self.highs_of_earlier_build(schedule).or(record.highs);
        }
        let acceptances = accepted::in_namespace(&stores.accepted, key.namespace());
        let mut plan = plan::plan(record, basis, &runs, acceptances, now);
        plan.record
            .set_overdue(schedule, self.scans.settings.flags.schedule_spread, now);

        for scan in plan.failed.iter().filter_map(Run::failure) {
            let reason = scan
                .stored()
                .error_description
                .as_deref()
                .unwrap_or_default();
            let note = quotable(&format!("Scan {} failed: {reason}", scan.name_any()));
            context
                .events()
                .warning(&schedule.object_ref(&()), "RunFailed", &note);
        }
        // The record is stored even while the store is down, since it has the last success too.
        let mut counted = Ok(());
        retry.take_if(|it| it.0 <= now && plan.count.is_none());
        if let Some(count) = plan.count.take() {
            counted = Box::pin(self.count(schedule, &count)).await.map(|counted| {
                // A slow file must not keep a worker busy.
                let took = now.duration_until(Timestamp::now()).unsigned_abs();
                let pause = retry
                    .map_or(PAUSES[0], |it| it.1 * 2)
                    .max(took * 10)
                    .min(PAUSES[1]);
                retry = counted.is_none().then(|| (Timestamp::now() + pause, pause));
                plan.finish(&count, counted);
                basis = Some(count.basis);
                self.warn_unless_compared(schedule, &plan.record);
            });
        }
        let record = plan.record.clone();
        self.known.lock().insert(
            key,
            Memory {
                record,
                basis,
                retry,
            },
        );
        if plan.record != Record::of(schedule) {
            let annotations = json!({annotation::HEALTH: json!(plan.record).to_string()});
            let patch = json!({"metadata": {"annotations": annotations}});
            *schedule = context.cluster().patch(&schedule.metadata, patch).await?;
        }
        counted?;
        let delay = |time| Duration::try_from(Timestamp::now().duration_until(time));
        let wake = plan.wake.into_iter().chain(retry.map(|it| it.0)).min();
        let delay = wake.map(|time| delay(time).unwrap_or_default().min(LONGEST_SLEEP));
        Ok(delay.map_or(Next::OnChange, Next::After))
    }

    fn forget(&self, key: &Key, _: Option<&ScheduledScan>) {
        self.known.lock().remove(key);
    }
}

impl Health {
    fn recall(&self, key: &Key, schedule: &ScheduledScan, now: Timestamp) -> Memory {
        let known = self.known.lock().get(key).cloned();
        known
            .filter(|it| it.record.uid == schedule.id())
            .unwrap_or_else(|| {
                let mut record = Record::of(schedule);
                // A record from the future would hide every run until then.
                if record
                    .latest_time()
                    .is_some_and(|time| now.duration_until(time) > CLOCK_SKEW)
                {
                    record = Record::empty(schedule);
                }
                Memory {
                    record,
                    ..Memory::default()
                }
            })
    }

    /// Discovery gives each digest a schedule of its own, whose first run would be new at each rollout.
    fn highs_of_earlier_build(&self, schedule: &ScheduledScan) -> Option<Highs> {
        fn image(schedule: &ScheduledScan) -> Option<(&String, &str)> {
            let (repository, _) = schedule.annotation(discovery::TARGET)?.split_once('@')?;
            Some((schedule.labels().get(discovery::DISCOVERED_BY)?, repository))
        }
        let (own, namespace) = (image(schedule)?, Key::global(Key::of(schedule).namespace()));
        let beside = self
            .scans
            .stores
            .schedules
            .find(&by_namespace(), &namespace);
        let builds = beside.iter().filter(|it| image(it) == Some(own));
        let counted = builds.filter_map(|it| Record::of(it).highs.filter(|it| it.of.is_some()));
        counted.max_by_key(|it| it.of.clone())
    }

    fn warn_unless_compared(&self, schedule: &ScheduledScan, record: &Record) {
        let counts = record.findings.as_ref().and_then(|it| it.counts.as_ref());
        if counts.is_some_and(|it| it.new[Severity::High as usize].is_none()) {
            let note = "the previous run is gone, so it is unknown which findings of high severity are new";
            self.scans
                .context
                .events()
                .warn(schedule, "NoPreviousRun", note);
        }
    }

    /// `None` if a file is missing, denied or malformed, or takes too long.
    async fn count(
        &self,
        schedule: &ScheduledScan,
        count: &Count,
    ) -> Result<Option<Counted>, Failure> {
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
        let name = count.run.top().name_any();
        let note = quotable(&format!(
            "cannot count the findings of Scan {name}: {problem}"
        ));
        context.events().warn(schedule, "FindingsUnreadable", &note);
        Ok(None)
    }
}
