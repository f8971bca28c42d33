//! Brings the statuses and the metrics in line with an audit's summary.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use audit_core::{Gap, Reason, Summary};
use flotilla_policy::PolicyId;
use serde_json::{Value, json};

use super::{
    audit_log::AuditLog,
    events::Recorder,
    exception_status::ExceptionStatuses,
    other_auditor::OtherAuditor,
    shared::Shared,
    status::{ConstraintSummary, StatusWrite},
    writer::StatusWriter,
};
use crate::policies::Policies;

/// A summary, and the policies that it is of.
pub struct View {
    pub policies: Arc<Policies>,
    pub summary: Summary,
    /// How long the inventory took to list.
    pub inventory_time: Duration,
}

/// The constraints and their exceptions, as the cluster has them now.
pub struct Constraints {
    /// Without those that have been edited or replaced since they were loaded.
    pub latest: BTreeMap<PolicyId, Arc<Value>>,
    /// Their `status.byPod`, where that is ours to fill.
    pub by_pod: Arc<BTreeMap<PolicyId, Value>>,
    /// The AuditExceptions, likewise without those that have been edited or replaced.
    pub exceptions: Vec<Arc<Value>>,
}

/// The outcome of one pass over the statuses.
pub struct Pass {
    pub writes: usize,
    pub failures: usize,
}

/// Publishes the audits of one term as the leader.
pub struct Publisher<'a> {
    shared: &'a Shared,
    writer: StatusWriter<'a>,
    exception_statuses: ExceptionStatuses,
    other_auditor: OtherAuditor,
    /// `None` before the term's first audit.
    audit_id: Option<String>,
    /// What each status is known to say.
    written: HashMap<PolicyId, Value>,
    /// The [`Documents::relisted`](crate::policies::Documents::relisted) since which that was noted.
    relisted: Option<Instant>,
    logged_gaps: BTreeSet<(Reason, String)>,
}

impl<'a> Publisher<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            writer: StatusWriter::new(shared),
            exception_statuses: ExceptionStatuses::default(),
            other_auditor: OtherAuditor::default(),
            audit_id: None,
            written: HashMap::new(),
            relisted: None,
            logged_gaps: BTreeSet::new(),
        }
    }

    pub fn has_audited(&self) -> bool {
        self.audit_id.is_some()
    }

    /// An audit writes every status, under its id. Between audits, only those are written that would
    /// say something new. It takes the policies' work out of the view, so that it counts once.
    pub async fn publish(
        &mut self,
        view: &mut View,
        constraints: &Constraints,
        audit: Option<&AuditLog>,
    ) -> Pass {
        let (shared, metrics, latest) = (self.shared, &self.shared.metrics, &constraints.latest);
        metrics.work_done(std::mem::take(&mut view.summary.coverage.work));
        let (policies, coverage) = (&view.policies, &view.summary.coverage);
        let relisted = std::mem::replace(&mut self.relisted, policies.documents.relisted);
        if audit.is_some() || relisted != self.relisted {
            self.written.clear();
            self.exception_statuses.recheck(&constraints.exceptions);
        }
        if let Some(log) = audit {
            self.audit_id = Some(log.audit_id.clone());
        }
        let audit_id = self.audit_id.clone().unwrap_or_default();
        let limit = shared.args.constraint_violations_limit;
        let (documents, others) = (
            &policies.documents.constraints,
            policies.loaded.keys().chain(policies.refused.keys()),
        );
        let summaries = BTreeSet::from_iter(documents.keys().chain(others))
            .into_iter()
            .map(|id| {
                let loaded = documents.get(id).map_or(&Value::Null, |it| &it.value);
                let document = latest.get(id).map_or(loaded, Arc::as_ref);
                ConstraintSummary::new(id, document, policies, &view.summary, limit)
            });
        let (pending, mut summaries): (Vec<_>, Vec<_>) =
            summaries.partition(|it| it.total.is_pending);

        let key = |gap: &Gap| (gap.reason, gap.subject.clone());
        let recorder = Recorder::new(shared, &audit_id);
        if let Some(log) = audit {
            let writes = self.other_auditor.find(latest, &audit_id);
            metrics.foreign_writes(writes.as_ref().map_or(0, |writes| writes.count));
            if let Some(writes) = &writes {
                log.foreign_writes(writes);
                recorder.foreign_writes(writes);
            }
            log.results(&summaries, coverage);
            metrics.inventory_built(coverage, view.inventory_time);
        } else {
            let log = AuditLog::new(&audit_id, &shared.args);
            let gaps = coverage.gaps.iter();
            let new = gaps.filter(|gap| !self.logged_gaps.contains(&key(gap)));
            new.for_each(|gap| log.gap(gap));
        }
        self.logged_gaps = coverage.gaps.iter().map(key).collect();
        recorder.gaps(&summaries);
        metrics.policies_loaded(policies);
        if pending.is_empty() {
            metrics.audit_results(&summaries, coverage, policies);
        }

        self.written.retain(|id, _| latest.contains_key(id));
        // Only constraints have a status. One that was edited since is about to be loaded again.
        summaries.retain(|summary| latest.contains_key(summary.id));
        let pass = self.write(&summaries, &constraints.by_pod, &audit_id).await;
        let (writes, failures) = (self.exception_statuses)
            .publish(
                &shared.api,
                &constraints.exceptions,
                policies,
                &view.summary,
            )
            .await;
        Pass {
            writes: pass.writes + writes,
            failures: pass.failures + failures,
        }
    }

    async fn write(
        &mut self,
        summaries: &[ConstraintSummary<'_>],
        by_pod: &BTreeMap<PolicyId, Value>,
        audit_id: &str,
    ) -> Pass {
        let (mut writes, mut contents) = (Vec::new(), HashMap::new());
        for summary in summaries {
            let (patch, by_pod) = (summary.status_patch(audit_id), by_pod.get(summary.id));
            let mut content = json!([patch, by_pod, summary.document["metadata"]["uid"]]);
            // This count changes with every pod that comes or goes, and can wait for the next audit.
            content[0]["coverage"]["evaluatedObjects"].take();
            if self.written.get(summary.id) != Some(&content) {
                // A write that fails may have been made all the same.
                self.written.remove(summary.id);
                contents.insert(summary.id.clone(), content);
                let write = StatusWrite::new(summary.id, summary.document, patch, by_pod.cloned());
                writes.push(write);
            }
        }
        let count = writes.len();
        let failed = self.writer.write(writes).await;
        contents.retain(|id, _| !failed.contains(id));
        self.written.extend(contents);
        Pass {
            writes: count,
            failures: failed.len(),
        }
    }
}
