//! Keeps a Report of openreports.io for each ScheduledScan, with the findings of its last run.

mod content;
mod observe;
mod places;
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

pub use self::watches::start;
use self::{content::Content, observe::Sources, report::Report};
use crate::{
    accepted::Acceptor,
    api::{Scan, ScheduledScan},
    findings,
    s3::Keys,
    scan::Scans,
};

/// Timers do not follow a step of the wall clock, so none is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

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

type Schedule = PartialObjectMeta<ScheduledScan>;

struct Reports {
    scans: Arc<Scans>,
    /// Those that have our label.
    reports: Store<PartialObjectMeta<Report>>,
    /// The schedules for which `--max-reports` leaves no place.
    left_out: Mutex<HashSet<Key>>,
    /// By the schedule's key: the digest of the sources that were last read, and the version of
    /// the Report that shows them. While both stay the same, the store is not asked again.
    shown: Mutex<HashMap<Key, (u64, Option<String>)>>,
}

impl Reconciler<Schedule> for Reports {
    async fn reconcile(&self, schedule: &mut Schedule) -> Result<Next, Failure> {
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
            return Ok(Next::OnChange);
        };
        let state = (
            sources.digest(),
            watched.and_then(|it| it.resource_version()),
        );
        if self.shown.lock().get(&key) != Some(&state) {
            let content = self.read(&sources).await?;
            let old = cluster.get::<Report>(&report_key).await?;
            let new = Report::of(schedule, &content, old.as_ref(), now)?;
            let stored = match old {
                None => cluster.create(&new).await?,
                Some(mut old) => {
                    cluster.update(&mut old, |old| *old = new).await?;
                    old
                }
            };
            (self.shown.lock()).insert(key, (state.0, stored.resource_version()));
        }
        let expiry = sources.acceptances.iter().filter_map(|it| it.expires).min();
        let left = expiry.map(|expiry| now.duration_until(expiry).unsigned_abs());
        Ok(left.map_or(Next::OnChange, |left| Next::After(left.min(LONGEST_SLEEP))))
    }

    fn forget(&self, key: &Key, _: Option<&Schedule>) {
        self.shown.lock().remove(key);
    }
}

impl Reports {
    async fn read(&self, sources: &Sources) -> Result<Content, Failure> {
        let mut content = Content::default();
        for scan in &sources.failed {
            content.add_error(scan, "the last run failed");
        }
        for scan in &sources.with_findings {
            let mut own = Content::default();
            match self.read_findings(scan, sources, &mut own).await {
                Ok(()) => content.merge(own),
                Err(failure) if failure.kind() == FailureKind::Stall => {
                    content.add_error(scan, &failure.summary());
                }
                Err(failure) => return Err(failure),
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
        let read = findings::stream(&self.scans.bucket, &key, |finding| {
            content.add_finding(scan, &finding.summary(), acceptor.covering(finding));
        });
        read.await.map(drop)
    }
}
