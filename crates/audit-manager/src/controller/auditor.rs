//! The audit loop.

use std::{sync::Arc, time::Duration};

use ctrl_common::{Backoff, NotReady};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Shared,
    events::Recorder,
    journal::Journal,
    rivals::Rivals,
    snapshot::Snapshot,
    status::{Outcome, StatusWrite},
    tally::Tally,
};
use crate::{
    cluster::{self, Scope},
    evaluation::{Finding, Sink},
    policies::Policies,
};

const CONCURRENT_WRITES: usize = 8;
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(15));
/// A failed write gets this many more tries even if the next audit is due.
const LEAST_RETRIES: u32 = 3;
/// How often constraints are reported on when there are no audits to do it.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

struct Results {
    policies: Arc<Policies>,
    journal: Journal,
    recorder: Recorder,
    tally: Tally,
}

impl Sink for Results {
    fn found(&self, finding: Finding<'_>) {
        self.journal.violation(&self.policies, &finding);
        self.recorder.violation(&self.policies, &finding);
        self.tally.add(
            finding.constraint,
            &finding.object.name,
            &finding.violation.message,
        );
    }
}

pub struct Auditor<'a> {
    shared: &'a Arc<Shared>,
    rivals: Rivals,
    /// Held while RBAC refuses the status writes.
    not_ready: Option<NotReady>,
}

impl<'a> Auditor<'a> {
    pub fn new(shared: &'a Arc<Shared>) -> Self {
        Self {
            shared,
            rivals: Rivals::default(),
            not_ready: None,
        }
    }

    pub async fn audit_for_ever(&mut self) {
        let interval = Duration::from_secs(self.shared.args.audit_interval.into());
        let mut failures = 0;
        loop {
            let due = Instant::now() + interval;
            match self.audit(due).await {
                Ok(()) => {
                    failures = 0;
                    // The allocator would keep an audit's memory until the next one.
                    mimalloc::collect(true);
                    sleep_until(due).await;
                }
                Err(error) => {
                    failures += 1;
                    self.shared.metrics.audit_failed();
                    tracing::error!(target: "controller", process = "audit", event_type = "audit_failed", "the audit failed: {error:#}");
                    sleep(RETRY.delay(failures).min(interval)).await;
                }
            }
        }
    }

    /// The operation `status` without `audit`.
    pub async fn report_for_ever(&mut self) {
        loop {
            match Snapshot::read(self.shared).await {
                Ok(snapshot) => {
                    let writes =
                        snapshot
                            .documents
                            .constraints
                            .iter()
                            .filter_map(|(id, document)| {
                                let by_pod = snapshot.by_pod(id).filter(|by_pod| {
                                    *by_pod != document.value["status"]["byPod"]
                                })?;
                                Some(StatusWrite::new(
                                    id,
                                    &document.value,
                                    json!({}),
                                    Some(by_pod),
                                ))
                            });
                    self.write_statuses(writes.collect()).await;
                    snapshot.publish().await;
                }
                Err(error) => tracing::error!("{error:#}"),
            }
            sleep(REPORT_INTERVAL).await;
        }
    }

    async fn audit(&mut self, next_due: Instant) -> anyhow::Result<()> {
        let shared = self.shared;
        let Shared {
            args, api, metrics, ..
        } = shared.as_ref();
        let (started, start_time) = (Instant::now(), jiff::Timestamp::now());
        let audit_id = start_time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let mut journal = Journal::start(&audit_id, args.log_stats_audit);
        metrics.audit_started(start_time);

        let snapshot = Snapshot::read(shared).await?;
        let (documents, policies) = (&snapshot.documents, &snapshot.policies);
        journal.describe_constraints(policies, documents);
        let results = Arc::new(Results {
            policies: policies.clone(),
            journal,
            recorder: Recorder::new(shared, &audit_id),
            tally: Tally::new(policies.constraints.len(), args.constraint_violations_limit),
        });
        let Results {
            journal,
            recorder,
            tally,
            ..
        } = results.as_ref();
        let rival_writes = self.rivals.find(documents, &audit_id);
        metrics.rival_writes(rival_writes.as_ref().map_or(0, |writes| writes.count));
        if let Some(writes) = &rival_writes {
            journal.rival_writes(writes);
            recorder.rival_writes(writes);
        }

        let scope = Scope {
            page_size: args.policy.audit_chunk_size,
            synced_only: args.audit_from_cache,
        };
        let coverage = cluster::audit(api, policies.clone(), scope, results.clone()).await?;

        let outcomes = Outcome::of_all(documents, policies, tally, &coverage);
        journal.results(&outcomes, &coverage);
        recorder.gaps(&outcomes);
        metrics.policies_loaded(documents, policies);
        metrics.audit_results(&outcomes, &coverage, !documents.missed.is_empty());
        let write = |outcome: &Outcome| {
            StatusWrite::new(
                outcome.id,
                outcome.document,
                outcome.status_patch(&audit_id),
                snapshot.by_pod(outcome.id),
            )
        };
        let mut pending = self
            .write_statuses(outcomes.iter().map(write).collect())
            .await;
        metrics.audit_finished(started.elapsed());
        journal.finish(started.elapsed(), &coverage);

        for retries in 1.. {
            if pending.is_empty() || (retries > LEAST_RETRIES && Instant::now() >= next_due) {
                break;
            }
            sleep(RETRY.delay(retries)).await;
            pending = self.write_statuses(pending).await;
        }
        snapshot.publish().await;
        Ok(())
    }

    /// Returns the writes that failed.
    async fn write_statuses(&mut self, writes: Vec<StatusWrite>) -> Vec<StatusWrite> {
        let Shared {
            api,
            metrics,
            context,
            ..
        } = self.shared.as_ref();
        let attempt = async |mut write: StatusWrite| {
            let error = write.send(api).await.err()?;
            tracing::error!(target: "controller", process = "audit", "cannot write the status of {}: {error}", write.id);
            Some((write, error))
        };
        let attempts = stream::iter(writes)
            .map(attempt)
            .buffer_unordered(CONCURRENT_WRITES);
        let (failed, errors): (Vec<_>, Vec<_>) =
            attempts.filter_map(std::future::ready).unzip().await;
        metrics.status_writes_pending(failed.len());
        let refusal = errors.iter().find(|error| error.code() == Some(403));
        self.not_ready = refusal.map(|error| {
            context
                .readiness()
                .hold(format!("cannot write the constraints' status: {error}"))
        });
        failed
    }
}
