//! `--audit-mode=periodic`: each audit reads the policies and lists the objects afresh.

use std::{sync::Arc, time::Duration};

use audit_core::{Mode, Options};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    audit_log::AuditLog,
    events::Recorder,
    pod_status::Subject,
    publisher::{Constraints, Publisher, View},
    shared::{RETRY, Shared},
    snapshot::Snapshot,
    status::StatusWrite,
    timer::audit_for_ever,
    violation_log::{AUDITED, log_violations},
    writer::StatusWriter,
};
use crate::{cluster, once::Once, outlets::AuditResult};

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
    let Shared {
        args,
        api,
        metrics,
        outlets,
        ..
    } = shared.as_ref();
    let (started, log) = (Instant::now(), AuditLog::start(shared, true));
    let snapshot = Snapshot::read(shared).await?;
    let policies = &snapshot.policies;
    let (recorder, logged) = (
        Recorder::new(shared, &log.audit_id),
        Arc::new(policies.clone()),
    );
    // Once this audit is given up, the pages that are still being evaluated go unlogged.
    let is_wanted = Arc::downgrade(&logged);
    let once = Once {
        options: Options {
            mode: Mode::Once,
            ..shared.options()
        },
        subject: None,
        keeps_violations: outlets.wants_export() || outlets.wants_reports(),
        observe: Box::new(move |changes| {
            if let Some(policies) = is_wanted.upgrade() {
                log_violations(AUDITED, &recorder, &policies, &changes.found);
            }
        }),
    };
    let outcome = cluster::audit(api, policies, args.policy.audit_chunk_size, once).await?;

    let documents = policies.documents.constraints.iter();
    let constraints = Constraints {
        latest: documents
            .map(|(id, document)| (id.clone(), Arc::new(document.value.clone())))
            .collect(),
        by_pod: snapshot.by_pod().into(),
    };
    let mut view = View {
        policies: policies.clone(),
        summary: outcome.summary,
        inventory_time: outcome.inventory_time,
    };
    let mut pass = publisher.publish(&mut view, &constraints, Some(&log)).await;
    metrics.audit_finished(started.elapsed());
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
    });
    tokio::join!(
        outlets.export(&log.audit_id, result.clone()),
        outlets.update(result)
    );
    publish_pod_statuses(shared, &snapshot).await;
    Ok(())
}

/// The operation `status` without `audit`.
pub async fn report_for_ever(shared: &Arc<Shared>) {
    let mut writer = StatusWriter::new(shared);
    loop {
        match Snapshot::read(shared).await {
            Ok(snapshot) => {
                let writes = snapshot.by_pod().into_iter().filter_map(|(id, by_pod)| {
                    let document = &snapshot.policies.documents.constraints[&id].value;
                    (by_pod != document["status"]["byPod"])
                        .then(|| StatusWrite::new(&id, document, json!({}), Some(by_pod)))
                });
                writer.write(writes.collect()).await;
                publish_pod_statuses(shared, &snapshot).await;
            }
            Err(error) => tracing::error!("{error:#}"),
        }
        sleep(REPORT_INTERVAL).await;
    }
}

/// The next round mends what fails.
async fn publish_pod_statuses(shared: &Shared, snapshot: &Snapshot<'_>) {
    let of_templates = shared.reporter.list(&shared.api, Subject::Template).await;
    snapshot
        .publish(of_templates.ok().flatten().unwrap_or_default())
        .await;
}
