//! `--audit-mode=periodic`: each audit reads the policies and lists the objects afresh.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use audit_core::{Mode, Options};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    audit_log::AuditLog,
    constraint_pod_status::{self, by_pod},
    events::Recorder,
    pod_status::{Listing, StatusKind},
    publisher::{Constraints, Publisher, View},
    shared::{RETRY, Shared},
    status::StatusWrite,
    timer::audit_for_ever,
    violation_log::{AUDITED, log_violations},
    writer::StatusWriter,
};
use crate::{
    cluster::{self, ApiError},
    once::Once,
    outlets::AuditResult,
    policies::{EXCEPTIONS, Policies, Role},
};

/// A failed write gets this many more tries even if the next audit is due.
const LEAST_RETRIES: u32 = 3;
/// How often constraints are reported on when there are no audits to do it.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run(shared: &Arc<Shared>) {
    let mut publisher = Publisher::new(shared);
    audit_for_ever(shared, async |next_due| {
        audit(shared, &mut publisher, next_due).await
    })
    .await
}

async fn audit(
    shared: &Arc<Shared>,
    publisher: &mut Publisher<'_>,
    next_due: Instant,
) -> anyhow::Result<()> {
    let outlets = &shared.outlets;
    let (started, log) = (Instant::now(), AuditLog::start(shared, true));
    let (policies, listing) = read(shared).await?;
    let recorder = Recorder::new(shared, &log.audit_id);
    let logged = Arc::new(policies.clone());
    // Once this audit is given up, the pages that are still being evaluated go unlogged.
    let is_wanted = Arc::downgrade(&logged);
    let once = Once {
        options: Options {
            mode: Mode::Once,
            ..shared.options()
        },
        subject: None,
        keeps_violations: outlets.wants_export() || outlets.wants_reports(),
        skips_old_replica_sets: false,
        inspect: Box::new(|_, _| ()),
        observe: Box::new(move |changes| {
            if let Some(policies) = is_wanted.upgrade() {
                log_violations(AUDITED, &recorder, &policies, &changes.found);
            }
        }),
    };
    let page_size = shared.args.policy.audit_chunk_size;
    let outcome = cluster::audit(&shared.api, &policies, None, page_size, once).await?;

    let documents = policies.documents.constraints.iter();
    let constraints = Constraints {
        latest: documents
            .map(|(id, document)| (id.clone(), Arc::new(document.value.clone())))
            .collect(),
        by_pod: by_pod(shared, &policies, &listing).into(),
        exceptions: (EXCEPTIONS.documents(&policies.documents))
            .map(|document| Arc::new(document.value.clone()))
            .collect(),
    };
    let mut view = View {
        policies: policies.clone(),
        summary: outcome.summary,
        inventory_time: outcome.inventory_time,
    };
    let mut pass = publisher.publish(&mut view, &constraints, Some(&log)).await;
    shared.metrics.audit_finished(started.elapsed());
    log.finish(started.elapsed(), &view.summary.coverage);
    for retries in 1.. {
        if pass.failures == 0 || (retries > LEAST_RETRIES && Instant::now() >= next_due) {
            break;
        }
        sleep(RETRY.delay(retries)).await;
        pass = publisher.publish(&mut view, &constraints, None).await;
    }
    let result = Arc::new(AuditResult {
        policies: view.policies,
        coverage: view.summary.coverage,
        namespaces: None,
        violations: outcome.violations,
        misses: outcome.misses,
        passes: outcome.passes,
    });
    tokio::join!(
        outlets.export(&log.audit_id, result.clone()),
        outlets.update(result)
    );
    publish_pod_statuses(shared, &policies, &listing).await;
    Ok(())
}

/// The operation `status` without `audit`.
pub async fn report_for_ever(shared: &Arc<Shared>) {
    let mut writer = StatusWriter::new(shared);
    loop {
        match read(shared).await {
            Ok((policies, listing)) => {
                let filled = by_pod(shared, &policies, &listing).into_iter();
                let writes = filled.filter_map(|(id, by_pod)| {
                    let document = &policies.documents.constraints[&id].value;
                    (by_pod != document["status"]["byPod"])
                        .then(|| StatusWrite::new(&id, document, json!({}), Some(by_pod)))
                });
                writer.write(writes.collect()).await;
                publish_pod_statuses(shared, &policies, &listing).await;
            }
            Err(error) => tracing::error!("{error:#}"),
        }
        sleep(REPORT_INTERVAL).await;
    }
}

/// Reads and loads the policies, and lists the ConstraintPodStatuses.
async fn read(shared: &Arc<Shared>) -> anyhow::Result<(Arc<Policies>, Listing)> {
    let namespace = &shared.args.policy.gatekeeper_namespace;
    let (documents, listing) = tokio::join!(
        cluster::read_documents(&shared.api, namespace, shared.gatekeeper_kinds()),
        list_pod_statuses(shared, StatusKind::Constraint),
    );
    let mut documents = documents.context("cannot read the policies")?;
    loop {
        let queries = shared.compiler.sources.unanswered(&documents);
        if queries.is_empty() {
            break;
        }
        let answers = cluster::answer(&shared.api, &queries, |_| "").await;
        let answers = answers.context("cannot read the policies")?;
        documents.queried.extend(queries.into_iter().zip(answers));
    }
    documents.relisted = Some(Instant::now().into_std());
    let policies = shared.load(documents).await?;
    if let Err(error) = &listing {
        tracing::warn!("cannot list the ConstraintPodStatuses: {error}");
    }
    Ok((policies, listing.unwrap_or_default()))
}

async fn list_pod_statuses(shared: &Shared, kind: StatusKind) -> Result<Listing, ApiError> {
    match shared.args.policy.reads(Role::Constraint) {
        true => shared.pod_statuses.list(kind).await,
        false => Ok(Listing::Unknown),
    }
}

/// The next round mends what fails.
async fn publish_pod_statuses(shared: &Shared, policies: &Policies, of_constraints: &Listing) {
    let of_templates = list_pod_statuses(shared, StatusKind::Template).await;
    let of_templates = of_templates.unwrap_or_default();
    constraint_pod_status::publish(shared, policies, of_constraints, &of_templates).await;
}
