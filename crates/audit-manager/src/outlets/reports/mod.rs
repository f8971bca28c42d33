//! Keeps a report for each policy and namespace that has violations.

mod api;
mod digests;
mod heading;
mod limits;
mod metrics;
mod parts;
mod report;
mod result;
mod store;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use api::ReportApi;
use audit_report::text::count;
use ctrl_common::Context;
use digests::Expected;
use futures::{StreamExt, stream};
use heading::{Heading, ReportId};
use metrics::Metrics;
use parking_lot::Mutex;
use report::Report;
use store::{Parts, Store};
use tokio::task::spawn_blocking;

use super::result::AuditResult;
use crate::{
    cli::OutletArgs,
    cluster::{Api, ApiError},
};

/// Reports are not watched, so this is how long one that somebody edited or deleted stays so.
const RELIST: Duration = Duration::from_secs(600);
/// The violations that are held in full at one time.
const BATCH: usize = 50_000;
const CONCURRENT_REPORTS: usize = 4;

pub struct Reports {
    store: Store,
    /// An update takes this out, so one that is cut short leaves nothing to be trusted.
    known: Mutex<Option<Known>>,
    most_reports: usize,
    most_bytes: usize,
    metrics: Metrics,
}

struct Known {
    reports: BTreeMap<ReportId, Report>,
    /// The most bytes that one report may take, as of the last update of the whole cluster.
    room: usize,
    relist_at: Instant,
    listed: Instant,
}

impl Reports {
    pub fn new(api: ReportApi, args: &OutletArgs, context: &Context) -> prometheus::Result<Self> {
        let metrics = Metrics::register(api, context.registry())?;
        Ok(Self {
            store: Store {
                api: Api::new(context.client().clone()),
                reports: api,
                writes: metrics.writes.clone(),
            },
            known: Mutex::default(),
            most_reports: args.reports_limit,
            most_bytes: args.reports_size_limit.saturating_mul(1 << 20),
            metrics,
        })
    }

    pub fn api(&self) -> ReportApi {
        self.store.reports
    }

    pub fn forget(&self) {
        *self.known.lock() = None;
    }

    pub async fn update(&self, audit: Arc<AuditResult>) -> anyhow::Result<()> {
        let (known, is_whole) = (self.known.lock().take(), audit.namespaces.is_none());
        let is_fresh = |known: &Known| {
            Instant::now() < known.relist_at
                && audit.policies.documents.relisted < Some(known.listed)
        };
        let mut known = match known {
            Some(known) if !is_whole || is_fresh(&known) => known,
            None if !is_whole => return Ok(()),
            old => self.list(old).await?,
        };
        let written = self.reconcile(&mut known, &audit).await;
        if written.is_err() {
            known.relist_at = Instant::now();
        }
        let parts: usize = known.reports.values().map(|it| it.parts.len()).sum();
        self.metrics.parts.set(parts as i64);
        *self.known.lock() = Some(known);
        written
    }

    async fn list(&self, old: Option<Known>) -> anyhow::Result<Known> {
        let mut old = old.map(|old| old.reports).unwrap_or_default();
        let report = |(id, mut parts): (ReportId, Parts)| {
            let old = old.remove(&id).unwrap_or_default().parts;
            for (name, part) in &mut parts {
                // Whoever edits the results leaves our digest as it was.
                if let Some(old) = old.get(name)
                    && (old.digest.is_none()
                        || (old.digest == part.digest && old.generation != part.generation))
                {
                    part.digest = None;
                }
            }
            let written_at = None;
            (id, Report { parts, written_at })
        };
        Ok(Known {
            listed: Instant::now(),
            room: self.most_bytes,
            reports: self.store.list().await?.into_iter().map(report).collect(),
            relist_at: Instant::now() + RELIST,
        })
    }

    /// Takes the reports over the limit out of `expected`, and gives the others their room.
    fn apply_limits(
        &self,
        known: &mut Known,
        expected: &mut BTreeMap<ReportId, Expected>,
        is_whole: bool,
    ) {
        let others = known
            .reports
            .keys()
            .filter(|id| !expected.contains_key(id))
            .count();
        let exists = |id: &ReportId| known.reports.contains_key(id);
        let mut wanted = Vec::from_iter(expected.iter_mut().filter(|(id, it)| {
            it.count > 0 || (exists(id) && !(it.missed.is_empty() && it.gaps.is_empty()))
        }));
        // A report that exists keeps its place, or two could take turns for ever.
        wanted.sort_by_key(|(id, it)| Reverse((exists(id), it.count)));
        let places = self.most_reports.saturating_sub(others).min(wanted.len());
        let (admitted, left_out) = wanted.split_at_mut(places);
        for (_, report) in left_out.iter_mut() {
            **report = Expected::default();
        }
        if is_whole {
            let sizes = Vec::from_iter(admitted.iter().map(|(_, it)| it.bytes));
            known.room = limits::largest_size(&sizes, self.most_bytes);
        }
        admitted.iter_mut().for_each(|(_, it)| it.room = known.room);
        let cut = admitted.iter().filter(|(_, it)| it.is_too_large()).count();
        let (over, gauge) = ((cut + left_out.len()) as i64, &self.metrics.over_limit);
        if is_whole && gauge.get() != over {
            gauge.set(over);
            if over > 0 {
                let (api, left_out) = (self.api(), left_out.len());
                tracing::warn!(target: "controller", process = "audit", event_type = "reports_over_limit", "of the {api:?}, --reports-limit leaves out {left_out} and --reports-size-limit cuts {cut} short");
            }
        }
    }

    /// The reports that do not show what they should.
    async fn outdated(
        &self,
        known: &mut Known,
        audit: &Arc<AuditResult>,
    ) -> anyhow::Result<Vec<(Expected, ReportId)>> {
        let (shared, is_whole) = (audit.clone(), audit.namespaces.is_none());
        let mut expected = spawn_blocking(move || digests::of_all(&shared)).await?;
        for id in known.reports.keys() {
            expected.entry(id.clone()).or_default();
        }
        expected.retain(|id, _| digests::covers(audit, id));
        expected
            .iter_mut()
            .for_each(|(id, it)| it.complete(audit, id));
        self.apply_limits(known, &mut expected, is_whole);
        let is_outdated = |(expected, id): &(Expected, ReportId)| match known.reports.get(id) {
            // The passes change with every Pod that comes or goes, and can wait for the next audit.
            Some(report) => {
                !report.shows(expected)
                    || (is_whole && expected.passes.is_some_and(|it| it != report.passes()))
            }
            None => expected.count > 0,
        };
        Ok(expected
            .into_iter()
            .map(|(id, it)| (it, id))
            .filter(is_outdated)
            .collect())
    }

    async fn reconcile(&self, known: &mut Known, audit: &Arc<AuditResult>) -> anyhow::Result<()> {
        let mut changed = self.outdated(known, audit).await?;
        let reports = &mut known.reports;
        let (mut failures, mut first_error) = (0, None);
        while !changed.is_empty() {
            let mut room = BATCH;
            let fitting = changed.iter().take_while(|(expected, _)| {
                let has_room = room > 0;
                room = room.saturating_sub(expected.count);
                has_room
            });
            let size = fitting.count();
            let (expected, ids): (Vec<_>, Vec<_>) = changed.drain(..size).unzip();
            let (shared, wanted) = (audit.clone(), ids.clone());
            let results = spawn_blocking(move || digests::collect(&shared, &wanted)).await?;

            let mut writes = Vec::new();
            for ((id, expected), results) in ids.into_iter().zip(expected).zip(results) {
                let mut report = reports.remove(&id).unwrap_or_default();
                writes.push(async move {
                    let heading = Heading::of(&id, &audit.policies);
                    let written = report
                        .rewrite(&self.store, &id, &heading, &expected, results)
                        .await;
                    (id, report, written)
                });
            }
            let mut writes = stream::iter(writes).buffer_unordered(CONCURRENT_REPORTS);
            while let Some((id, report, written)) = writes.next().await {
                if let Some(error) = written.err().filter(|error| !is_namespace_gone(error)) {
                    failures += 1;
                    let place = format!("in the namespace {:?}", id.namespace);
                    first_error.get_or_insert(error.context(place));
                }
                reports.extend((!report.parts.is_empty()).then_some((id, report)));
            }
        }
        first_error.map_or(Ok(()), |error| {
            Err(error.context(format!("{} failed", count(failures, "report"))))
        })
    }
}

/// A namespace that is being deleted takes no new object, and its violations go with it.
fn is_namespace_gone(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(ApiError::Refused {
            is_namespace_gone: true,
            ..
        })
    )
}
