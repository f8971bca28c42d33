//! Keeps a Report of openreports.io for each ScheduledScan, with the findings of its last run.

mod content;
mod observe;
mod places;
mod progress;
mod report;
#[cfg(test)]
mod tests;
mod watches;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ctrl_common::{Failure, FailureKind, Key, Meta, Next, Reconciler, Store};
use jiff::Timestamp;
use kube::{ResourceExt, core::PartialObjectMeta};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use self::{content::Content, observe::Sources, report::Report};
pub use self::{progress::awaits, watches::start};
use crate::{
    accepted::Acceptor,
    api::{Scan, ScheduledScan, annotation},
    findings,
    s3::Keys,
    scan::Scans,
    watches::LONGEST_SLEEP,
};

/// The time for all the files of one Report, so that slow ones do not take the workers again and again.
const LONGEST_READ: Duration = Duration::from_secs(300);
/// A store that fails for longer gives an error in the Report, which would otherwise look up to date.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

const RUN_FAILED: &str = "the last run failed";
const STORE_FAILS: &str = "the store does not give the last run's findings";
const RUN_DELETED: &str = "a run was deleted, and this Report lacks its findings";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Write each ScheduledScan's findings to a Report of openreports.io
    #[arg(long)]
    open_reports: bool,

    /// The most Reports to keep, of up to 256 KiB each
    #[arg(long, value_name = "COUNT", default_value = "500")]
    max_reports: usize,
}

struct Reports {
    scans: Arc<Scans>,
    /// Those that have our label.
    reports: Store<PartialObjectMeta<Report>>,
    /// The schedules for which `--max-reports` leaves no place.
    left_out: Mutex<HashSet<Key>>,
    /// By the schedule's key: the digest of the sources that were last read, and the version of
    /// the Report that shows them. While both stay the same, the store is not asked again.
    shown: Mutex<HashMap<Key, (u64, Option<String>)>>,
    /// By the schedule's key: since when the store has failed to give its files.
    failing_since: Mutex<HashMap<Key, Instant>>,
}

impl Reconciler<ScheduledScan> for Reports {
    async fn reconcile(&self, schedule: &mut ScheduledScan) -> Result<Next, Failure> {
        // The end of the list wakes every schedule.
        if schedule.is_deleted() || !self.reports.is_current() {
            return Ok(Next::OnChange);
        }
        let (key, cluster) = (Key::of(schedule), self.scans.context.cluster());
        let report_key = schedule.local_key(&report::name(key.name()));
        let watched = self.reports.get(&report_key);
        if self.left_out.lock().contains(&key) {
            if let Some(report) = watched {
                cluster.delete(&*report).await?;
            }
            return Err(
                Failure::wait("a place among the Reports, which --max-reports limits")
                    .because("NoReport"),
            );
        }
        let now = Timestamp::now();
        let Some(sources) = observe::sources(&self.scans.stores, schedule, now) else {
            self.note_progress(schedule, None).await?;
            return Ok(Next::OnChange);
        };
        let state = (
            sources.digest(),
            watched.and_then(|it| it.resource_version()),
        );
        if self.shown.lock().get(&key) != Some(&state) {
            let read = self.read(&sources).await;
            let outage = read.as_ref().err().cloned();
            match &outage {
                None => _ = self.failing_since.lock().remove(&key),
                Some(failure) => {
                    let since = *self
                        .failing_since
                        .lock()
                        .entry(key.clone())
                        .or_insert_with(Instant::now);
                    if since.elapsed() < LONGEST_OUTAGE {
                        return Err(failure.clone());
                    }
                }
            }
            let old = cluster.get::<Report>(&report_key).await?;
            let content = complete(schedule, &sources, read.ok(), old.as_ref());
            let new = Report::of(schedule, &content, old.as_ref(), now)?;
            let stored = match old {
                None => cluster.create(&new).await?,
                Some(mut old) => {
                    cluster.update(&mut old, |old| *old = new).await?;
                    old
                }
            };
            outage.map_or(Ok(()), Err)?;
            (self.shown.lock()).insert(key, (state.0, stored.resource_version()));
        }
        self.note_progress(
            schedule,
            sources.newest.clone().max(sources.deleted.clone()),
        )
        .await?;
        let expiry = sources.acceptances.iter().filter_map(|it| it.expires).min();
        let left = expiry.map(|expiry| now.duration_until(expiry).unsigned_abs());
        Ok(left.map_or(Next::OnChange, |left| Next::After(left.min(LONGEST_SLEEP))))
    }

    fn forget(&self, key: &Key, _: Option<&ScheduledScan>) {
        self.failing_since.lock().remove(key);
        self.shown.lock().remove(key);
    }
}

/// Adds to the findings that were `read`, which are `None` while the store fails. Where there are
/// no files to read, the old results stay.
fn complete(
    schedule: &ScheduledScan,
    sources: &Sources,
    read: Option<Content>,
    old: Option<&Report>,
) -> Content {
    let is_missed = sources.deleted.as_ref().is_some_and(|run| {
        old.is_none() || progress::reported(schedule).is_some_and(|it| it < *run)
    });
    let problems = [(read.is_none(), STORE_FAILS), (is_missed, RUN_DELETED)];
    let problems = Vec::from_iter(problems.into_iter().filter(|it| it.0).map(|it| it.1));
    let mut outdated = problems.clone();
    outdated.extend(sources.newest.as_ref().map(|_| RUN_FAILED));
    let mut content = match (read.filter(|_| !sources.with_findings.is_empty()), old) {
        (Some(content), _) => content,
        (None, Some(old)) => Content::kept(old, &sources.acceptances, &outdated),
        (None, None) => Content::default(),
    };
    for scan in &sources.failed {
        content.add_error(&scan.spec.scan_type, RUN_FAILED);
    }
    for problem in problems {
        content.add_error(&schedule.spec.scan_spec.scan_type, problem);
    }
    content
}

impl Reports {
    async fn note_progress(
        &self,
        schedule: &mut ScheduledScan,
        newest: Option<progress::Position>,
    ) -> Result<(), Failure> {
        let wanted = progress::wanted(schedule, newest);
        if wanted != progress::reported(schedule) {
            let annotations = json!({annotation::REPORTED: wanted.map(|it| json!(it).to_string())});
            let patch = json!({"metadata": {"annotations": annotations}});
            *schedule = self
                .scans
                .context
                .cluster()
                .patch(&schedule.metadata, patch)
                .await?;
        }
        Ok(())
    }

    async fn read(&self, sources: &Sources) -> Result<Content, Failure> {
        let (mut content, deadline) = (Content::default(), Instant::now() + LONGEST_READ);
        for scan in &sources.with_findings {
            let (mut own, scan_type) = (Content::default(), &scan.spec.scan_type);
            match timeout_at(deadline, self.read_findings(scan, sources, &mut own)).await {
                Ok(Ok(())) => content.merge(own),
                Ok(Err(failure)) if failure.kind() == FailureKind::Stall => {
                    content.add_error(scan_type, &failure.summary());
                }
                Ok(Err(failure)) => return Err(failure),
                Err(_) => content.add_error(scan_type, "reading the findings takes too long"),
            }
        }
        Ok(content)
    }

    async fn read_findings(
        &self,
        scan: &Scan,
        sources: &Sources,
        content: &mut Content,
    ) -> Result<(), Failure> {
        let key = Keys::of(scan, &self.scans.settings.store).findings;
        let mut acceptor = Acceptor::new(&sources.acceptances, scan);
        loop {
            *content = Content::default();
            let read = findings::stream(&self.scans.bucket, &key, |finding| {
                content.add_finding(scan, &finding.summary(), acceptor.covering(finding));
            });
            read.await?;
            if !acceptor.starts_again() {
                return Ok(());
            }
        }
    }
}
