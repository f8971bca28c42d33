//! What the leader makes of the running result: an audit each interval, and news in between.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::bail;
use ctrl_common::Backoff;
use flotilla_policy::PolicyId;
use serde_json::Value;
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{watcher::Watcher, worker::Worker};
use crate::{
    controller::{
        audit_log::AuditLog,
        constraint_pod_status,
        events::Recorder,
        pod_status::StatusKind,
        publisher::{Constraints, Pass, Publisher, View},
        shared::RETRY,
        timer::audit_for_ever,
        violation_log::{AUDITED, log_violations},
    },
    policies::Policies,
};

/// Changes come in bursts, such as a Namespace and what is in it.
const GATHER: Duration = Duration::from_millis(100);
/// With very many constraints this, and not `--audit-status-interval`, sets the pace.
const TIME_PER_WRITE: Duration = Duration::from_millis(20);

/// Comparing all reports is costly, and a missing CRD or permission can last.
const RETRY_REPORTS: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(300));

/// One term as the leader.
pub async fn lead(watcher: &Watcher<'_>) {
    let leader = Leader {
        watcher,
        statuses: Mutex::new(Statuses {
            publisher: Publisher::new(watcher.shared),
            by_pod: Arc::default(),
            pod_status_version: 0,
        }),
        published: Notify::new(),
        reported: watch::Sender::default(),
    };
    let mut next_full_log = Instant::now();
    tokio::join!(
        audit_for_ever(watcher.shared, async |_| leader
            .audit(&mut next_full_log)
            .await),
        leader.publish_changes(),
        leader.publish_pod_statuses(),
        leader.publish_reports(),
    );
}

struct Leader<'a> {
    watcher: &'a Watcher<'a>,
    /// Locked before a view is taken, so that no older view is written over a newer one.
    statuses: Mutex<Statuses<'a>>,
    /// Wakes the reports, which follow the statuses.
    published: Notify,
    /// The policies that this pod's PodStatus objects are to report on.
    reported: watch::Sender<Arc<Policies>>,
}

struct Statuses<'a> {
    publisher: Publisher<'a>,
    /// As made from the reported policies, and from the PodStatus objects of this version.
    by_pod: Arc<BTreeMap<PolicyId, Value>>,
    pod_status_version: u64,
}

impl Leader<'_> {
    /// `next_full_log` is when `--audit-log-rate` allows every violation to be logged again.
    async fn audit(&self, next_full_log: &mut Instant) -> anyhow::Result<()> {
        let Watcher { shared, worker, .. } = self.watcher;
        let started = Instant::now();
        let log = AuditLog::start(shared, started >= *next_full_log);
        if let Some(outage) = self.watcher.policy_watch.lock().outage() {
            bail!("cannot read the policies: {outage}");
        }
        let recorder = Recorder::new(shared, &log.audit_id);
        let needs_all = log.lists_violations || shared.outlets.wants_export();
        let for_changes = recorder.clone();
        worker.tell(|worker| worker.start_interval(for_changes));
        let (mut statuses, mut view, result) = loop {
            worker.settled().await;
            let statuses = self.statuses.lock().await;
            if let Some((view, result)) = worker.ask(move |worker| worker.audit(needs_all)).await {
                break (statuses, view, result.map(Arc::new));
            }
        };

        let to_log = result.clone().filter(|_| log.lists_violations);
        let logging = to_log.map(|result| {
            tokio::task::spawn_blocking(move || {
                log_violations(AUDITED, &recorder, &result.policies, &result.violations)
            })
        });
        let pass = self.publish(&mut statuses, &mut view, Some(&log)).await;
        if pass.failures > 0 {
            self.watcher.news.notify_one();
        }
        drop(statuses);
        if let Some(logging) = logging {
            logging.await?;
            let totals = view.summary.totals.values();
            let lines: u64 = totals.map(|total| total.violations()).sum();
            let seconds = lines.checked_div(shared.args.audit_log_rate).unwrap_or(0);
            *next_full_log = started + Duration::from_secs(seconds);
        }
        shared.metrics.audit_finished(started.elapsed());
        log.finish(started.elapsed(), &view.summary.coverage);
        if let Some(result) = result {
            shared.outlets.export(&log.audit_id, result).await;
        }
        let latest = self.reported.borrow().clone();
        shared.report_on_other_policies(&latest).await;
        Ok(())
    }

    async fn publish(
        &self,
        statuses: &mut Statuses<'_>,
        view: &mut View,
        audit: Option<&AuditLog>,
    ) -> Pass {
        let policies = view.policies.clone();
        let gaps = self.watcher.gaps(&policies);
        view.summary.coverage.gaps.extend(gaps);
        let (latest, is_new) = {
            let watch = self.watcher.policy_watch.lock();
            let is_new = !Arc::ptr_eq(&self.reported.borrow(), &policies)
                || statuses.pod_status_version != watch.pod_status_version;
            if is_new {
                let listing = watch.pod_statuses(StatusKind::Constraint);
                let by_pod =
                    constraint_pod_status::by_pod(self.watcher.shared, &policies, &listing);
                statuses.by_pod = Arc::new(by_pod);
                statuses.pod_status_version = watch.pod_status_version;
            }
            (watch.latest_constraints(&policies.documents), is_new)
        };
        let constraints = Constraints {
            latest,
            by_pod: statuses.by_pod.clone(),
            exceptions: (self.watcher.policy_watch.lock()).latest_exceptions(&policies.documents),
        };
        let pass = statuses.publisher.publish(view, &constraints, audit).await;
        if is_new {
            self.reported.send_replace(policies);
        }
        self.published.notify_one();
        pass
    }

    async fn publish_changes(&self) {
        let (shared, news) = (self.watcher.shared, &self.watcher.news);
        let mut failures = 0;
        loop {
            match failures {
                0 => news.notified().await,
                _ => drop(timeout(RETRY.delay(failures), news.notified()).await),
            }
            sleep(GATHER).await;
            let (mut statuses, started) = (self.statuses.lock().await, Instant::now());
            if !statuses.publisher.has_audited() {
                continue;
            }
            let mut view = self.watcher.worker.ask(Worker::view).await;
            let pass = self.publish(&mut statuses, &mut view, None).await;
            drop(statuses);
            failures = if pass.failures > 0 { failures + 1 } else { 0 };
            if pass.writes > 0 {
                let pause =
                    (TIME_PER_WRITE * pass.writes as u32).max(shared.args.audit_status_interval);
                sleep_until(started + pause.saturating_sub(GATHER)).await;
            }
        }
    }

    async fn publish_pod_statuses(&self) {
        let (mut reported, mut failures) = (self.reported.subscribe(), 0);
        while failures > 0 || reported.changed().await.is_ok() {
            let [of_constraints, of_templates] = [StatusKind::Constraint, StatusKind::Template]
                .map(|kind| self.watcher.policy_watch.lock().pod_statuses(kind));
            let policies = reported.borrow_and_update().clone();
            let shared = self.watcher.shared;
            let is_done =
                constraint_pod_status::publish(shared, &policies, &of_constraints, &of_templates)
                    .await;
            failures = if is_done { 0 } else { failures + 1 };
            // Time for the watch to show what was written.
            sleep(RETRY.delay(failures)).await;
        }
    }

    /// After a failure all reports are compared again, without waiting for the next audit.
    async fn publish_reports(&self) {
        let Watcher { shared, worker, .. } = self.watcher;
        let (mut failures, mut retry_at) = (0, None);
        while shared.outlets.wants_reports() {
            let news = self.published.notified();
            match retry_at {
                Some(due) => drop(timeout_at(due, news).await),
                None => news.await,
            }
            if retry_at.take_if(|due| *due <= Instant::now()).is_some() {
                worker.tell(Worker::touch_all_namespaces);
            }
            let Some(result) = worker.ask(Worker::changed_result).await else {
                continue;
            };
            let is_whole = result.namespaces.is_none();
            if !shared.outlets.update(result.into()).await {
                failures += 1;
                retry_at.get_or_insert(Instant::now() + RETRY_REPORTS.delay(failures));
            } else if is_whole {
                (failures, retry_at) = (0, None);
            }
            sleep(shared.args.audit_status_interval).await;
        }
    }
}
