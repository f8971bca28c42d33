//! Keeps a PolicyReport for each constraint and namespace that has violations.

mod digests;
mod parts;
mod result;
mod store;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use audit_report::text::count;
use ctrl_common::Context;
use digests::Expected;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prometheus::{
    IntGauge, register_int_counter_vec_with_registry, register_int_gauge_with_registry,
};
use result::{Digest, ReportResult};
use store::{Parts, ReportId, Store};
use tokio::task::spawn_blocking;

use super::result::AuditResult;
use crate::cluster::{Api, ApiError};

/// Reports are not watched, so this is how long one that somebody edited or deleted stays so.
const RELIST: Duration = Duration::from_secs(600);
/// The violations that are held in full at one time.
const BATCH: usize = 50_000;
const CONCURRENT_REPORTS: usize = 4;

pub struct Reports {
    store: Store,
    /// An update takes this out, so one that is cut short leaves nothing to be trusted.
    known: Mutex<Option<Known>>,
    parts: IntGauge,
}

struct Known {
    reports: BTreeMap<ReportId, Report>,
    relist_at: Instant,
    listed: Instant,
}

#[derive(Default)]
struct Report {
    parts: Parts,
    /// What was found when results of missed objects were last carried over.
    carried_at: Option<Digest>,
}

impl Report {
    fn shows(&self, expected: &Expected) -> bool {
        let digest: Option<Digest> = self.parts.values().map(|part| part.digest).sum();
        digest == Some(expected.digest)
            || (digest.is_some() && self.carried_at == Some(expected.fingerprint()))
    }
}

impl Reports {
    pub fn new(context: &Context) -> prometheus::Result<Self> {
        let writes = register_int_counter_vec_with_registry!(
            "flotilla_audit_policy_report_writes_total",
            "PolicyReports that were created, updated or deleted",
            &["verb"],
            context.registry()
        )?;
        Ok(Self {
            store: Store {
                api: Api::new(context.client().clone()),
                writes,
            },
            known: Mutex::default(),
            parts: register_int_gauge_with_registry!(
                "flotilla_audit_policy_reports",
                "PolicyReports and ClusterPolicyReports that this controller keeps",
                context.registry()
            )?,
        })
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
        let written = self.reconcile(&mut known.reports, &audit).await;
        if written.is_err() {
            known.relist_at = Instant::now();
        }
        let parts: usize = known.reports.values().map(|it| it.parts.len()).sum();
        self.parts.set(parts as i64);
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
            let carried_at = None;
            (id, Report { parts, carried_at })
        };
        Ok(Known {
            listed: Instant::now(),
            reports: self.store.list().await?.into_iter().map(report).collect(),
            relist_at: Instant::now() + RELIST,
        })
    }

    async fn reconcile(
        &self,
        reports: &mut BTreeMap<ReportId, Report>,
        audit: &Arc<AuditResult>,
    ) -> anyhow::Result<()> {
        let shared = audit.clone();
        let mut expected = spawn_blocking(move || digests::of_all(&shared)).await?;
        let ids = expected.keys().chain(reports.keys());
        let ids = BTreeSet::from_iter(ids.filter(|id| digests::covers(audit, id)).cloned());
        let mut changed: Vec<_> = (ids.into_iter())
            .map(|id| {
                (
                    expected
                        .remove(&id)
                        .unwrap_or_default()
                        .under_gaps(audit, &id),
                    id,
                )
            })
            .filter(|(expected, id)| match reports.get(id) {
                Some(report) => !report.shows(expected),
                None => expected.count > 0,
            })
            .collect();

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
                    let owner = digests::owner_of(audit, &id.constraint);
                    let written = self
                        .rewrite(&id, owner, &mut report, &expected, results)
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

    /// Parts are deleted last, so a failure on the way loses no result.
    async fn rewrite(
        &self,
        id: &ReportId,
        owner: &str,
        report: &mut Report,
        expected: &Expected,
        mut results: Vec<ReportResult<'static>>,
    ) -> anyhow::Result<()> {
        report.carried_at = None;
        if !expected.missed.is_empty() || !expected.gaps.is_empty() {
            let found = BTreeSet::from_iter(results.iter().map(ReportResult::object_key));
            let is_kept = |old: &ReportResult| {
                let is_hidden = expected.gaps.iter().any(|gap| gap.may_hide(&old.gvk()));
                let object = old.object_key();
                expected.missed.contains(&object) || (is_hidden && !found.contains(&object))
            };
            let mut carried = BTreeSet::new();
            for name in report.parts.keys() {
                let old = self.store.read(&id.namespace, name).await?.into_iter();
                carried.extend(old.filter(is_kept));
            }
            for result in &results {
                carried.remove(result);
            }
            results.extend(carried);
        }
        let mut unwanted = report.parts.clone();
        for part in spawn_blocking(|| parts::split(results)).await? {
            let name = store::part_name(&id.constraint, &part.prefix);
            let digest = part.results.iter().map(|result| result.digest(owner)).sum();
            let old = unwanted.remove(&name);
            if old.as_ref().is_none_or(|old| old.digest != Some(digest)) {
                let write = self
                    .store
                    .write(id, &name, owner, digest, &part.results, old.as_ref());
                let stored = write.await?;
                report.parts.insert(name, stored);
            }
        }
        for (name, old) in unwanted {
            self.store.delete(&id.namespace, &name, &old).await?;
            report.parts.remove(&name);
        }
        report.carried_at = Some(expected.fingerprint());
        Ok(())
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
