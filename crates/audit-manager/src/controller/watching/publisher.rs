//! Brings the statuses and the metrics in line with a view of the ledger.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::{Value, json};

use super::Watcher;
use crate::{
    controller::{
        events::Recorder,
        journal::Journal,
        ledger::View,
        pod_status::Subject,
        rivals::Rivals,
        snapshot::{Loaded, Snapshot},
        status::{Outcome, StatusWrite},
        writer::StatusWriter,
    },
    coverage::{Coverage, Reason},
    policies::ConstraintId,
};

pub enum Occasion<'a> {
    /// An interval's audit: every status is written, under its id.
    Audit(&'a Journal),
    /// Only the statuses that would say something new are written.
    Change,
}

/// What a pass over the statuses came to.
#[derive(Default)]
pub struct Pass {
    pub writes: usize,
    pub failures: usize,
    pub violations: u64,
    pub coverage: Coverage,
}

/// It lasts for one term as the leader.
pub struct Publisher<'a> {
    watcher: &'a Watcher<'a>,
    writer: StatusWriter<'a>,
    rivals: Rivals,
    /// `None` before the term's first audit.
    audit_id: Option<String>,
    /// The gist of what each status is known to say.
    written: HashMap<ConstraintId, Value>,
    told_gaps: BTreeSet<(Reason, String)>,
    by_pod: BTreeMap<ConstraintId, Value>,
    /// What `by_pod` was made from.
    reported: (Loaded, u64),
}

impl<'a> Publisher<'a> {
    pub fn new(watcher: &'a Watcher<'a>) -> Self {
        Self {
            watcher,
            writer: StatusWriter::new(watcher.shared),
            rivals: Rivals::default(),
            audit_id: None,
            written: HashMap::new(),
            told_gaps: BTreeSet::new(),
            by_pod: BTreeMap::new(),
            reported: Default::default(),
        }
    }

    pub fn has_audited(&self) -> bool {
        self.audit_id.is_some()
    }

    pub async fn publish(&mut self, view: View, occasion: Occasion<'_>) -> Pass {
        let View {
            loaded,
            mut coverage,
            counts,
            unsettled,
        } = view;
        let (
            shared,
            Loaded {
                documents,
                policies,
            },
        ) = (self.watcher.shared, &loaded);
        if let Occasion::Audit(journal) = occasion {
            self.audit_id = Some(journal.audit_id.clone());
            self.written.clear();
        }
        if self.reported.0.documents.relisted != documents.relisted {
            self.written.clear();
        }
        let audit_id = self.audit_id.clone().unwrap_or_default();
        coverage.gaps.extend(self.watcher.gaps(&loaded));
        let latest = self.watcher.library.lock().latest_constraints(documents);
        let constraints = (documents.constraints.iter())
            .map(|(id, document)| (id, latest.get(id).map_or(&document.value, Arc::as_ref)));
        let mut outcomes = Outcome::of_all(
            constraints,
            policies,
            |index| counts[index].clone(),
            &coverage,
        );
        outcomes.retain(|outcome| {
            outcome
                .index
                .is_none_or(|index| !unsettled.contains(&index))
        });

        let recorder = Recorder::new(shared, &audit_id);
        if let Occasion::Audit(journal) = occasion {
            let constraints = latest.iter().map(|(id, document)| (id, document.as_ref()));
            self.rivals
                .report(constraints, journal, &recorder, &shared.metrics);
            journal.results(&outcomes, &coverage);
            shared.metrics.inventory_built(&coverage);
        } else {
            let journal = Journal::new(&audit_id, &shared.args);
            let untold = coverage
                .gaps
                .iter()
                .filter(|gap| !self.told_gaps.contains(&(gap.reason, gap.subject.clone())));
            untold.for_each(|gap| journal.gap(gap));
        }
        self.told_gaps = coverage
            .gaps
            .iter()
            .map(|gap| (gap.reason, gap.subject.clone()))
            .collect();
        recorder.gaps(&outcomes);
        shared.metrics.work_done(&coverage);
        shared.metrics.policies_loaded(documents, policies);
        if unsettled.is_empty() {
            shared
                .metrics
                .audit_results(&outcomes, &coverage, !documents.missed.is_empty());
        }

        let needs_pod_statuses = self.update_by_pod(&loaded);
        self.written.retain(|id, _| latest.contains_key(id));
        // One that was edited since it was loaded is about to be loaded again.
        outcomes.retain(|outcome| latest.contains_key(outcome.id));
        let (writes, failures) = self.write(&outcomes, &audit_id).await;
        if needs_pod_statuses {
            self.watcher.report_on.send_replace(loaded.clone());
        }
        self.watcher.published.notify_one();
        Pass {
            writes,
            failures,
            violations: counts.iter().map(|count| count.total).sum(),
            coverage,
        }
    }

    /// Tells whether the policies or the PodStatus objects have changed.
    fn update_by_pod(&mut self, loaded: &Loaded) -> bool {
        let library = self.watcher.library.lock();
        if Arc::ptr_eq(&self.reported.0.documents, &loaded.documents)
            && self.reported.1 == library.pod_status_version
        {
            return false;
        }
        self.reported = (loaded.clone(), library.pod_status_version);
        let snapshot = Snapshot::new(
            self.watcher.shared,
            loaded.clone(),
            library.pod_statuses(Subject::Constraint),
        );
        let by_pod = |id: &ConstraintId| Some((id.clone(), snapshot.by_pod(id)?));
        self.by_pod = loaded
            .documents
            .constraints
            .keys()
            .filter_map(by_pod)
            .collect();
        true
    }

    /// Gives the number of writes, and of those that failed.
    async fn write(&mut self, outcomes: &[Outcome<'_>], audit_id: &str) -> (usize, usize) {
        let (mut writes, mut gists) = (Vec::new(), HashMap::new());
        for outcome in outcomes {
            let (patch, by_pod) = (outcome.status_patch(audit_id), self.by_pod.get(outcome.id));
            let mut gist = json!([patch, by_pod, outcome.document["metadata"]["uid"]]);
            // It changes with every pod that comes or goes, and can wait for the next audit.
            gist[0]["coverage"]["evaluatedObjects"].take();
            if self.written.get(outcome.id) != Some(&gist) {
                // A write that fails may have been made all the same.
                self.written.remove(outcome.id);
                gists.insert(outcome.id.clone(), gist);
                writes.push(StatusWrite::new(
                    outcome.id,
                    outcome.document,
                    patch,
                    by_pod.cloned(),
                ));
            }
        }
        let count = writes.len();
        let failed = self.writer.write(writes).await;
        for write in &failed {
            gists.remove(&write.id);
        }
        self.written.extend(gists);
        (count, failed.len())
    }
}
