//! The audit loop.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use ctrl_common::Backoff;
use futures::{StreamExt, stream};
use policy_engine::EnforcementPoint;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Shared,
    journal::Journal,
    pod_status::{self, Subject},
    rivals::Rivals,
    status::{Outcome, StatusWrite},
    tally::Tally,
};
use crate::{
    cluster::{self, Scope},
    evaluation::{Finding, Sink},
    policies::{Documents, Policies},
};

const CONCURRENT_WRITES: usize = 8;
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(15));
/// A failed write gets this many more tries even if the next audit is due.
const LEAST_RETRIES: u32 = 3;

struct Results {
    policies: Arc<Policies>,
    journal: Arc<Journal>,
    tally: Tally,
}

impl Sink for Results {
    fn found(&self, finding: Finding<'_>) {
        self.journal.violation(&self.policies, &finding);
        self.tally.add(
            finding.constraint,
            &finding.object.name,
            &finding.violation.message,
        );
    }
}

pub async fn run(shared: &Arc<Shared>) {
    let interval = Duration::from_secs(shared.args.audit_interval.into());
    let (mut rivals, mut failures) = (Rivals::default(), 0);
    loop {
        let due = Instant::now() + interval;
        match audit(shared, &mut rivals, due).await {
            Ok(()) => {
                failures = 0;
                sleep_until(due).await;
            }
            Err(error) => {
                failures += 1;
                shared.metrics.audit_failed();
                tracing::error!(target: "controller", process = "audit", event_type = "audit_failed", "the audit failed: {error:#}");
                sleep(RETRY.delay(failures).min(interval)).await;
            }
        }
    }
}

async fn audit(shared: &Arc<Shared>, rivals: &mut Rivals, next_due: Instant) -> anyhow::Result<()> {
    let Shared {
        args,
        api,
        metrics,
        reporter,
        ..
    } = shared.as_ref();
    let (started, start_time) = (Instant::now(), jiff::Timestamp::now());
    let mut journal = Journal::start(shared, start_time);
    metrics.audit_started(start_time);

    let (documents, pod_statuses) = tokio::join!(
        cluster::read_documents(
            api,
            &args.policy.gatekeeper_namespace,
            args.policy.enable_generator_resource_expansion
        ),
        reporter.list(api, Subject::Constraint),
    );
    let documents = Arc::new(documents.context("cannot read the policies")?);
    let load = {
        let (shared, documents) = (shared.clone(), documents.clone());
        move || Policies::load(&documents, &shared.compiler, EnforcementPoint::Audit)
    };
    let policies = Arc::new(tokio::task::spawn_blocking(load).await?);
    journal.describe_constraints(&policies, &documents);
    let journal = Arc::new(journal);
    let rival_writes = rivals.find(&documents, journal.audit_id());
    metrics.rival_writes(rival_writes.len());
    journal.rivals(&rival_writes);

    let tally = Tally::new(policies.constraints.len(), args.constraint_violations_limit);
    let results = Arc::new(Results {
        policies: policies.clone(),
        journal: journal.clone(),
        tally,
    });
    let scope = Scope {
        page_size: args.policy.audit_chunk_size,
        synced_only: args.audit_from_cache,
    };
    let coverage = cluster::audit(api, policies.clone(), scope, results.clone()).await?;

    let outcomes = Outcome::of_all(&documents, &policies, &results.tally, &coverage);
    journal.results(&outcomes, &coverage);
    metrics.audit_results(
        &outcomes,
        &coverage,
        documents.templates.len(),
        policies.templates_failed,
    );
    // Without the list, `byPod` would lose the other pods' entries. The next audit mends it.
    let pod_statuses = pod_statuses
        .inspect_err(|error| tracing::warn!("cannot list the ConstraintPodStatuses: {error}"))
        .ok();
    let own_statuses: Vec<_> = outcomes
        .iter()
        .map(|outcome| outcome.pod_status(reporter, pod_statuses.iter().flatten().flatten()))
        .collect();
    let writes = outcomes.iter().zip(&own_statuses).map(|(outcome, own)| {
        let by_pod = pod_statuses
            .as_ref()
            .and_then(|listed| reporter.by_pod(own, listed.iter().flatten()));
        StatusWrite::new(outcome, journal.audit_id(), by_pod)
    });
    let mut pending = write_statuses(shared, writes.collect()).await;
    metrics.audit_finished(started.elapsed());
    journal.finish(started.elapsed(), &coverage);

    for retries in 1.. {
        if pending.is_empty() || (retries > LEAST_RETRIES && Instant::now() >= next_due) {
            break;
        }
        sleep(RETRY.delay(retries)).await;
        pending = write_statuses(shared, pending).await;
    }
    if let Some(Some(listed)) = pod_statuses
        && let Err(error) = update_pod_statuses(shared, &documents, &own_statuses, &listed).await
    {
        tracing::warn!("cannot update this pod's PodStatus objects: {error}");
    }
    Ok(())
}

/// Returns the writes that failed.
async fn write_statuses(shared: &Shared, writes: Vec<StatusWrite>) -> Vec<StatusWrite> {
    let attempt = async |mut write: StatusWrite| {
        let error = write.send(&shared.api).await.err()?;
        tracing::error!(target: "controller", process = "audit", "cannot write the status of {}: {error}", write.id);
        Some(write)
    };
    let failed: Vec<_> = stream::iter(writes)
        .map(attempt)
        .buffer_unordered(CONCURRENT_WRITES)
        .filter_map(std::future::ready)
        .collect()
        .await;
    shared.metrics.status_writes_pending(failed.len());
    failed
}

async fn update_pod_statuses(
    shared: &Shared,
    documents: &Documents,
    wanted: &[pod_status::PodStatus],
    listed: &[serde_json::Value],
) -> Result<(), cluster::ApiError> {
    let Shared { api, reporter, .. } = shared;
    let mut outcome = Ok(());
    for status in wanted {
        outcome = outcome.and(reporter.publish(api, status, listed.iter()).await);
    }
    // What could not be read may still exist.
    if documents.unreadable_basics.is_empty() && documents.unreadable_kinds.is_empty() {
        reporter
            .tidy(
                api,
                Subject::Constraint,
                listed,
                documents.constraints.values(),
            )
            .await?;
        let listed = reporter
            .list(api, Subject::Template)
            .await?
            .unwrap_or_default();
        reporter
            .tidy(
                api,
                Subject::Template,
                &listed,
                documents.templates.values(),
            )
            .await?;
    }
    outcome
}
