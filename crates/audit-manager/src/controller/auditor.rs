//! The timer that both modes audit on, and the audit that starts from nothing each time.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    RETRY, Shared,
    events::Recorder,
    herald::Herald,
    journal::{self, Journal},
    ledger::{Note, Slot},
    pod_status::Subject,
    rivals::Rivals,
    snapshot::{Loaded, Snapshot},
    standing::{Gathering, Record},
    status::{Outcome, StatusWrite},
    tally::Tally,
    writer::StatusWriter,
};
use crate::{
    cluster::{self, Header},
    coverage::Reason,
    evaluation::{Finding, RawObject, Sink},
};

/// A failed write gets this many more tries even if the next audit is due.
const LEAST_RETRIES: u32 = 3;
/// How often constraints are reported on when there are no audits to do it.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub trait Audits {
    async fn audit(&mut self, next_due: Instant) -> anyhow::Result<()>;
}

pub async fn audit_for_ever(shared: &Shared, audits: &mut impl Audits) {
    let mut failures = 0;
    loop {
        let due = Instant::now() + shared.interval();
        match audits.audit(due).await {
            Ok(()) => {
                failures = 0;
                // The allocator would keep an audit's memory until the next one.
                mimalloc::collect(true);
                sleep_until(due).await;
            }
            Err(error) => {
                failures += 1;
                shared.metrics.audit_failed();
                journal::audit_failed(&error);
                sleep(RETRY.delay(failures).min(shared.interval())).await;
            }
        }
    }
}

struct Results {
    herald: Herald,
    tally: Tally,
    /// Only for an outlet, as it holds every violation.
    gathering: Mutex<Option<Gathering>>,
}

impl Sink for Results {
    fn found(
        &self,
        Finding {
            constraint,
            object,
            violation,
            action,
        }: Finding<'_>,
    ) {
        let header = Header::of(&object.json).unwrap_or_default();
        let record = Record {
            constraint,
            object: &object.name,
            uid: &object.uid,
            resource_version: &header.resource_version,
            labels: header.labels(),
            message: &violation.message,
            details: &violation.details.to_string(),
            action: action.as_deref(),
        };
        self.herald.begin().tell(&record);
        self.tally.add(
            constraint,
            &object.name,
            &violation.message,
            action.as_ref(),
        );
        if let Some(gathering) = &mut *self.gathering.lock() {
            gathering.add(
                object,
                Note::violation(
                    constraint as Slot,
                    &object.name.name,
                    &violation,
                    action.as_ref(),
                ),
            );
        }
    }

    fn missed(&self, constraint: usize, object: &RawObject, reason: Reason) {
        if let Some(gathering) = &mut *self.gathering.lock() {
            gathering.add(object, Note::miss(constraint as Slot, "", reason, ""));
        }
    }
}

/// `--audit-mode=periodic`.
pub struct Auditor<'a> {
    shared: &'a Arc<Shared>,
    rivals: Rivals,
    writer: StatusWriter<'a>,
}

impl<'a> Auditor<'a> {
    pub fn new(shared: &'a Arc<Shared>) -> Self {
        Self {
            shared,
            rivals: Rivals::default(),
            writer: StatusWriter::new(shared),
        }
    }

    /// The operation `status` without `audit`.
    pub async fn report_for_ever(&mut self) {
        loop {
            match Snapshot::read(self.shared).await {
                Ok(snapshot) => {
                    let writes = snapshot.loaded.documents.constraints.iter().filter_map(
                        |(id, document)| {
                            let by_pod = snapshot
                                .by_pod(id)
                                .filter(|by_pod| *by_pod != document.value["status"]["byPod"])?;
                            Some(StatusWrite::new(
                                id,
                                &document.value,
                                json!({}),
                                Some(by_pod),
                            ))
                        },
                    );
                    self.writer.write(writes.collect()).await;
                    self.publish(&snapshot).await;
                }
                Err(error) => tracing::error!("{error:#}"),
            }
            sleep(REPORT_INTERVAL).await;
        }
    }

    /// The next audit mends what fails.
    async fn publish(&self, snapshot: &Snapshot<'_>) {
        let of_templates = self
            .shared
            .reporter
            .list(&self.shared.api, Subject::Template)
            .await;
        snapshot
            .publish(of_templates.ok().flatten().unwrap_or_default())
            .await;
        self.shared.report_on_other_policies(&snapshot.loaded).await;
    }
}

impl Audits for Auditor<'_> {
    async fn audit(&mut self, next_due: Instant) -> anyhow::Result<()> {
        let shared = self.shared;
        let Shared {
            args,
            api,
            metrics,
            outlets,
            ..
        } = shared.as_ref();
        let (started, journal) = (Instant::now(), Journal::start(shared, true));
        let recorder = Recorder::new(shared, &journal.audit_id);

        let snapshot = Snapshot::read(shared).await?;
        let Loaded {
            documents,
            policies,
        } = &snapshot.loaded;
        let constraints = documents
            .constraints
            .iter()
            .map(|(id, document)| (id, &document.value));
        self.rivals
            .report(constraints.clone(), &journal, &recorder, metrics);
        let results = Arc::new(Results {
            herald: Herald::of_audit(recorder.clone(), &snapshot.loaded),
            tally: Tally::new(policies.constraints.len(), args.constraint_violations_limit),
            gathering: Mutex::new(
                (outlets.wants_export() || outlets.wants_reports()).then(Gathering::default),
            ),
        });
        let coverage =
            cluster::audit(api, policies.clone(), shared.scope(), results.clone()).await?;

        let outcomes = Outcome::of_all(
            constraints,
            policies,
            |index| results.tally.of(index),
            &coverage,
        );
        journal.results(&outcomes, &coverage);
        recorder.gaps(&outcomes);
        metrics.policies_loaded(documents, policies);
        metrics.audit_results(&outcomes, &coverage, !documents.missed.is_empty());
        metrics.inventory_built(&coverage);
        metrics.work_done(&coverage);
        let write = |outcome: &Outcome| {
            let patch = outcome.status_patch(&journal.audit_id);
            StatusWrite::new(
                outcome.id,
                outcome.document,
                patch,
                snapshot.by_pod(outcome.id),
            )
        };
        let mut pending = self
            .writer
            .write(outcomes.iter().map(write).collect())
            .await;
        metrics.audit_finished(started.elapsed());
        journal.finish(started.elapsed(), &coverage);

        for retries in 1.. {
            if pending.is_empty() || (retries > LEAST_RETRIES && Instant::now() >= next_due) {
                break;
            }
            sleep(RETRY.delay(retries)).await;
            pending = self.writer.write(pending).await;
        }
        let gathering = results.gathering.lock().take();
        if let Some(gathering) = gathering {
            let standing = Arc::new(gathering.finish(&snapshot.loaded, coverage));
            tokio::join!(
                outlets.export(&journal.audit_id, standing.clone()),
                outlets.update(standing)
            );
        }
        self.publish(&snapshot).await;
        Ok(())
    }
}
