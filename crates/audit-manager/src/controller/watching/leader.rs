//! What the leader makes of the ledger: an audit each interval, and news in between.

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Watcher,
    publisher::{Occasion, Publisher},
};
use crate::controller::{
    RETRY,
    auditor::{Audits, audit_for_ever},
    events::Recorder,
    herald::Herald,
    journal::Journal,
    ledger::Ledger,
    pod_status::Subject,
    snapshot::Snapshot,
};

/// Changes come in bursts, such as a Namespace and what is in it.
const GATHER: Duration = Duration::from_millis(100);
/// With very many constraints this, and not `--audit-status-interval`, sets the pace.
const TIME_PER_WRITE: Duration = Duration::from_millis(20);

/// One term as the leader.
pub async fn lead(watcher: &Watcher<'_>) {
    let publisher = Mutex::new(Publisher::new(watcher));
    let mut audits = LedgerAudits {
        watcher,
        publisher: &publisher,
        next_listing: Instant::now(),
    };
    tokio::join!(
        audit_for_ever(watcher.shared, &mut audits),
        publish_changes(watcher, &publisher),
        publish_pod_statuses(watcher),
        publish_reports(watcher),
    );
}

struct LedgerAudits<'a> {
    watcher: &'a Watcher<'a>,
    publisher: &'a Mutex<Publisher<'a>>,
    /// When `--audit-log-rate` allows every violation to be logged again.
    next_listing: Instant,
}

impl Audits for LedgerAudits<'_> {
    async fn audit(&mut self, _next_due: Instant) -> anyhow::Result<()> {
        let Watcher { shared, ledger, .. } = self.watcher;
        let started = Instant::now();
        let journal = Journal::start(shared, started >= self.next_listing);
        if let Some(outage) = self.watcher.library.lock().outage() {
            bail!("cannot read the policies: {outage}");
        }
        let (recorder, is_listing) = (
            Recorder::new(shared, &journal.audit_id),
            journal.lists_violations,
        );
        let needs_all = is_listing || shared.outlets.wants_export();
        let herald = Herald::of_changes(recorder.clone());
        ledger.tell(|ledger| {
            ledger.announce(Some(herald));
            ledger.refresh();
        });
        let (mut publisher, view, standing) = loop {
            ledger.settled().await;
            // Held first, so that no older view is written over a newer one.
            let publisher = self.publisher.lock().await;
            if let Some((view, standing)) = ledger.ask(move |ledger| ledger.audit(needs_all)).await
            {
                break (publisher, view, standing);
            }
        };

        let standing = standing.map(Arc::new);
        let herald = Herald::of_audit(recorder, &view.loaded);
        let listing = standing.clone().filter(|_| is_listing).map(|standing| {
            tokio::task::spawn_blocking(move || {
                let mut telling = herald.begin();
                standing.for_each(|record| telling.tell(record));
            })
        });
        let pass = publisher.publish(view, Occasion::Audit(&journal)).await;
        drop(publisher);
        if pass.failures > 0 {
            self.watcher.news.notify_one();
        }
        if let Some(listing) = listing {
            listing.await?;
            let seconds = pass
                .violations
                .checked_div(shared.args.audit_log_rate)
                .unwrap_or(0);
            self.next_listing = started + Duration::from_secs(seconds);
        }
        shared.metrics.audit_finished(started.elapsed());
        journal.finish(started.elapsed(), &pass.coverage);
        if let Some(standing) = standing {
            shared.outlets.export(&journal.audit_id, standing).await;
        }
        let latest = self.watcher.report_on.borrow().clone();
        shared.report_on_other_policies(&latest).await;
        Ok(())
    }
}

async fn publish_changes(watcher: &Watcher<'_>, publisher: &Mutex<Publisher<'_>>) {
    let mut failures = 0;
    loop {
        match failures {
            0 => watcher.news.notified().await,
            _ => drop(timeout(RETRY.delay(failures), watcher.news.notified()).await),
        }
        sleep(GATHER).await;
        let (mut publisher, started) = (publisher.lock().await, Instant::now());
        if !publisher.has_audited() {
            continue;
        }
        let pass = publisher
            .publish(watcher.ledger.ask(Ledger::view).await, Occasion::Change)
            .await;
        drop(publisher);
        failures = if pass.failures > 0 { failures + 1 } else { 0 };
        if pass.writes > 0 {
            let pause = watcher
                .shared
                .args
                .audit_status_interval
                .max(TIME_PER_WRITE * pass.writes as u32);
            sleep_until(started + pause.saturating_sub(GATHER)).await;
        }
    }
}

async fn publish_pod_statuses(watcher: &Watcher<'_>) {
    let (mut loaded, mut failures) = (watcher.report_on.subscribe(), 0);
    while failures > 0 || loaded.changed().await.is_ok() {
        let (snapshot, of_templates) = {
            let library = watcher.library.lock();
            let listed = library.pod_statuses(Subject::Constraint);
            (
                Snapshot::new(watcher.shared, loaded.borrow_and_update().clone(), listed),
                library.pod_statuses(Subject::Template),
            )
        };
        let is_done = snapshot
            .publish(of_templates.ok().flatten().unwrap_or_default())
            .await;
        watcher
            .shared
            .report_on_other_policies(&snapshot.loaded)
            .await;
        failures = if is_done { 0 } else { failures + 1 };
        // Time for the watch to show what was written.
        sleep(RETRY.delay(failures)).await;
    }
}

async fn publish_reports(
    Watcher {
        shared,
        ledger,
        published,
        ..
    }: &Watcher<'_>,
) {
    while shared.outlets.wants_reports() {
        published.notified().await;
        if let Some(standing) = ledger.ask(Ledger::changed_standing).await {
            shared.outlets.update(standing.into()).await;
            sleep(shared.args.audit_status_interval).await;
        }
    }
}
