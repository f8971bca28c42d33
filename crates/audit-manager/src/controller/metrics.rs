//! Gatekeeper's metrics, and ours on coverage.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use audit_core::{Coverage, Gap};
use audit_report::Severity;
use flotilla_policy::{PolicyId, Work, gatekeeper::Evaluator};
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::{
    CounterVec, Gauge, Histogram, HistogramVec, IntCounter, IntCounterVec, Registry,
    register_counter_vec_with_registry as float_counters,
    register_gauge_vec_with_registry as gauges, register_gauge_with_registry as gauge,
    register_histogram_vec_with_registry as histograms,
    register_histogram_with_registry as histogram,
    register_int_counter_vec_with_registry as counters,
    register_int_counter_with_registry as counter,
};
use serde_json::Value;

use super::{pod_status::StatusKind, series::GaugeSet, status::ConstraintSummary};
use crate::policies::{Compiled, Policies};

const ACTIONS: [&str; 5] = ["deny", "dryrun", "warn", "scoped", "unrecognized"];
const AUDIT_BOUNDS: [f64; 10] = [
    60., 180., 300., 600., 900., 1200., 2400., 4800., 9600., 19200.,
];
const INGESTION_BOUNDS: [f64; 19] = [
    0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.2, 0.3, 0.4, 0.5, 1., 2., 3., 4.,
    5.,
];

/// What is shown of one policy.
struct Figures {
    /// Gatekeeper's metrics count only its constraints.
    is_constraint: bool,
    severity: &'static str,
    /// By enforcement action.
    violations: Vec<(&'static str, u64)>,
    is_complete: bool,
    evaluated: u64,
}

pub struct Metrics {
    shown: Mutex<HashMap<PolicyId, Figures>>,
    violations: GaugeSet,
    audit_duration: Histogram,
    audit_start: Gauge,
    audit_end: Gauge,
    constraints: GaugeSet,
    templates: GaugeSet,
    evaluators: GaugeSet,
    expansions: GaugeSet,
    mutators: GaugeSet,
    providers: GaugeSet,
    provider_errors: IntCounter,
    ingestions: IntCounterVec,
    ingestion_duration: HistogramVec,
    synced: GaugeSet,
    sync_duration: Histogram,
    sync_time: Gauge,
    complete: Gauge,
    gaps: GaugeSet,
    objects: Gauge,
    all_violations: GaugeSet,
    not_audited: GaugeSet,
    constraint_complete: GaugeSet,
    constraint_violations: GaugeSet,
    constraint_evaluated: GaugeSet,
    constraint_seconds: CounterVec,
    constraint_evaluations: IntCounterVec,
    pub changes: IntCounterVec,
    pending_writes: Gauge,
    foreign_writes: Gauge,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let gauge_set = |name: &str, help: &str, labels: &[&str]| {
            gauges!(name, help, labels, registry).map(GaugeSet::new)
        };
        let gauge = |name: &str, help: &str| gauge!(name, help, registry);
        let by_constraint = &["constraint_kind", "constraint_name"];
        Ok(Self {
            shown: Mutex::default(),
            violations: gauge_set(
                "gatekeeper_violations",
                "Violations that the last audit knows of",
                &["enforcement_action"],
            )?,
            audit_duration: histogram!(
                "gatekeeper_audit_duration_seconds",
                "Time that an audit took",
                AUDIT_BOUNDS.to_vec(),
                registry
            )?,
            audit_start: gauge(
                "gatekeeper_audit_last_run_time",
                "When the last audit started, in epoch seconds",
            )?,
            audit_end: gauge(
                "gatekeeper_audit_last_run_end_time",
                "When the last audit ended, in epoch seconds",
            )?,
            constraints: gauge_set(
                "gatekeeper_constraints",
                "Constraints, loaded or not",
                &["enforcement_action", "status"],
            )?,
            templates: gauge_set(
                "gatekeeper_constraint_templates",
                "Templates, compiled or not",
                &["status"],
            )?,
            evaluators: gauge_set(
                "flotilla_audit_templates_by_evaluator",
                "Templates by what runs their code: direct or interpreter for Rego, or cel",
                &["evaluator"],
            )?,
            expansions: gauge_set(
                "gatekeeper_expansion_templates",
                "ExpansionTemplates that are in force (active) or not (error)",
                &["status"],
            )?,
            mutators: gauge_set(
                "gatekeeper_mutators",
                "Mutators that are in force (active) or not (error)",
                &["status"],
            )?,
            providers: gauge_set(
                "gatekeeper_providers",
                "Providers that are in force (active) or not (error)",
                &["status"],
            )?,
            provider_errors: counter!(
                "gatekeeper_provider_error_count_total",
                "Questions to a provider that got no usable answer",
                registry
            )?,
            ingestions: counters!(
                "gatekeeper_constraint_template_ingestion_count_total",
                "Compilations of templates",
                &["status"],
                registry
            )?,
            ingestion_duration: histograms!(
                "gatekeeper_constraint_template_ingestion_duration_seconds",
                "Time that a template took to compile",
                &["status"],
                INGESTION_BOUNDS.to_vec(),
                registry
            )?,
            synced: gauge_set(
                "gatekeeper_sync",
                "Objects in data.inventory; with the status error, 1 for a kind that failed",
                &["kind", "status"],
            )?,
            sync_duration: histogram!(
                "gatekeeper_sync_duration_seconds",
                "Time that building data.inventory took",
                registry
            )?,
            sync_time: gauge(
                "gatekeeper_sync_last_run_time",
                "When data.inventory was last built, in epoch seconds",
            )?,
            complete: gauge(
                "flotilla_audit_complete",
                "1 if the last audit covered everything",
            )?,
            gaps: gauge_set(
                "flotilla_audit_gaps",
                "What the last audit did not cover",
                &["reason", "subject"],
            )?,
            objects: gauge(
                "flotilla_audit_objects",
                "Objects that the last audit looked at",
            )?,
            all_violations: gauge_set(
                "flotilla_audit_violations",
                "Violations that the last audit knows of, for policies of every kind",
                &[
                    "constraint_kind",
                    "constraint_name",
                    "binding",
                    "severity",
                    "enforcement_action",
                ],
            )?,
            not_audited: gauge_set(
                "flotilla_audit_policies_not_audited",
                "Policies that no audit can judge",
                &["constraint_kind"],
            )?,
            constraint_complete: gauge_set(
                "flotilla_audit_constraint_complete",
                "1 if the last audit covered all that the constraint matches",
                by_constraint,
            )?,
            constraint_violations: gauge_set(
                "flotilla_audit_constraint_violations",
                "Violations of the constraint that the last audit knows of",
                by_constraint,
            )?,
            constraint_evaluated: gauge_set(
                "flotilla_audit_constraint_evaluated_objects",
                "Objects that the last audit evaluated the constraint on",
                by_constraint,
            )?,
            constraint_seconds: float_counters!(
                "flotilla_audit_constraint_evaluation_seconds_total",
                "Time spent evaluating the constraint",
                by_constraint,
                registry
            )?,
            constraint_evaluations: counters!(
                "flotilla_audit_constraint_evaluations_total",
                "Times that the constraint's code ran, which leaves out answers from the memo",
                by_constraint,
                registry
            )?,
            changes: counters!(
                "flotilla_audit_changes_total",
                "Changes to watched objects: evaluated, unseen by any policy, or removed",
                &["outcome"],
                registry
            )?,
            pending_writes: gauge(
                "flotilla_audit_pending_status_writes",
                "Constraints whose status could not be written yet",
            )?,
            foreign_writes: gauge(
                "flotilla_audit_foreign_status_writes",
                "Constraints whose status another auditor wrote since the audit before",
            )?,
        })
    }

    pub fn template_compiled(&self, compiled: &Compiled, time: Duration) {
        let status = [status(compiled.error.is_none())];
        self.ingestions.with_label_values(&status).inc();
        self.ingestion_duration
            .with_label_values(&status)
            .observe(time.as_secs_f64());
    }

    pub fn work_done(&self, work: BTreeMap<PolicyId, Work>) {
        for (id, work) in work {
            let labels = labels_of(&id);
            self.constraint_seconds
                .with_label_values(&labels)
                .inc_by(work.time.as_secs_f64());
            self.constraint_evaluations
                .with_label_values(&labels)
                .inc_by(work.evaluations);
        }
    }

    pub fn audit_started(&self, now: Timestamp) {
        self.audit_start.set(now.as_second() as f64);
    }

    pub fn audit_failed(&self) {
        self.complete.set(0.);
    }

    pub fn policies_loaded(&self, policies: &Policies) {
        let documents = &policies.documents;
        if policies.is_blocked {
            return;
        }
        let loaded = documents.constraints.iter().map(|(id, document)| {
            let is_active = !policies.refused.contains_key(id);
            ([action(&document.value), status(is_active)], 1)
        });
        let zeros = ACTIONS
            .iter()
            .flat_map(|action| [([*action, "active"], 0), ([*action, "error"], 0)]);
        self.constraints.replace(loaded.chain(zeros));
        let evaluators = policies.evaluators.iter().map(|it| ([it.name()], 1));
        self.evaluators
            .replace(evaluators.chain(Evaluator::NAMES.map(|name| ([name], 0))));
        let (total, failed) = (documents.templates.len(), policies.templates_failed);
        self.templates.replace(by_status(total, failed));
    }

    pub fn documents_checked(&self, kind: StatusKind, total: usize, failed: usize) {
        let gauges = match kind {
            StatusKind::Expansion => &self.expansions,
            StatusKind::Mutator => &self.mutators,
            StatusKind::Provider => &self.providers,
            _ => return,
        };
        gauges.replace(by_status(total, failed));
    }

    /// `total` is the count since the start.
    pub fn provider_failures(&self, total: u64) {
        let counted = self.provider_errors.get();
        self.provider_errors.inc_by(total.saturating_sub(counted));
    }

    /// A policy that could not be read may still exist, and keeps its figures.
    pub fn audit_results(
        &self,
        summaries: &[ConstraintSummary],
        coverage: &Coverage,
        policies: &Policies,
    ) {
        let mut shown = self.shown.lock();
        let is_gone = |id: &PolicyId| summaries.binary_search_by_key(&id, |it| it.id).is_err();
        for (id, _) in shown.extract_if(|id, _| !policies.may_exist(id) && is_gone(id)) {
            let labels = labels_of(&id);
            if summaries.iter().any(|it| labels_of(it.id) == labels) {
                continue;
            }
            _ = self.constraint_seconds.remove_label_values(&labels);
            _ = self.constraint_evaluations.remove_label_values(&labels);
        }
        shown
            .values_mut()
            .for_each(|it| (it.is_complete, it.evaluated) = (false, 0));
        shown.extend(summaries.iter().map(|summary| {
            let found = summary.total.by_action.iter();
            let found = found.map(|(action, count)| (action_label(action), *count));
            let unconfirmed = summary.known_violations() - summary.total.violations();
            let violations = found.chain([(action(summary.document), unconfirmed)]);
            let figures = Figures {
                is_constraint: !summary.document.is_null(),
                severity: summary
                    .loaded
                    .and_then(|it| it.about.rating.severity)
                    .map_or("", Severity::name),
                violations: violations.collect(),
                is_complete: summary.gaps.is_empty(),
                evaluated: summary.evaluated,
            };
            (summary.id.clone(), figures)
        }));
        let violations = shown
            .values()
            .filter(|it| it.is_constraint)
            .flat_map(|it| &it.violations);
        let by_action = violations.map(|(action, count)| ([*action], *count));
        self.violations
            .replace(by_action.chain(ACTIONS.map(|action| ([action], 0))));
        self.all_violations
            .replace(shown.iter().flat_map(|(id, it)| {
                let found = it.violations.iter().filter(|(_, count)| *count > 0);
                found.map(move |(action, count)| {
                    let [kind, name] = labels_of(id);
                    (
                        [
                            kind,
                            name,
                            id.binding.clone(),
                            it.severity.to_owned(),
                            (*action).to_owned(),
                        ],
                        *count,
                    )
                })
            }));
        let not_audited = coverage.not_audited.iter();
        self.not_audited
            .replace(not_audited.map(|it| ([&it.constraint.kind], 1)));
        let each = |value: fn(&Figures) -> u64| {
            shown.iter().map(move |(id, it)| (labels_of(id), value(it)))
        };
        let mut complete = HashMap::new();
        for (labels, is_complete) in each(|it| it.is_complete.into()) {
            *complete.entry(labels).or_insert(1) &= is_complete;
        }
        self.constraint_complete.replace(complete);
        self.constraint_violations.replace(each(|it| {
            it.violations.iter().map(|(_, count)| count).sum()
        }));
        self.constraint_evaluated.replace(each(|it| it.evaluated));

        let synced = coverage.synced.iter().map(|(gvk, count)| {
            let labels = [gvk.kind.as_str(), status(count.is_some())];
            (labels, count.unwrap_or(1))
        });
        self.synced.replace(synced);

        self.complete.set(coverage.is_complete().into());
        self.objects.set(coverage.object_count() as f64);
        let labels = |gap: &Gap| [format!("{:?}", gap.reason), gap.subject.clone()];
        let gaps = coverage.gaps.iter().map(|gap| (labels(gap), 1));
        self.gaps.replace(gaps);
    }

    pub fn inventory_built(&self, coverage: &Coverage, time: Duration) {
        if !coverage.synced.is_empty() {
            self.sync_duration.observe(time.as_secs_f64());
            self.sync_time.set(Timestamp::now().as_second() as f64);
        }
    }

    pub fn audit_finished(&self, duration: Duration) {
        self.audit_duration.observe(duration.as_secs_f64());
        self.audit_end.set(Timestamp::now().as_second() as f64);
    }

    pub fn status_writes_pending(&self, count: usize) {
        self.pending_writes.set(count as f64);
    }

    pub fn foreign_writes(&self, count: usize) {
        self.foreign_writes.set(count as f64);
    }
}

/// The bindings of one policy share these.
fn labels_of(id: &PolicyId) -> [String; 2] {
    [id.kind.clone(), id.qualified_name()]
}

fn status(is_active: bool) -> &'static str {
    if is_active { "active" } else { "error" }
}

fn by_status(total: usize, failed: usize) -> [([&'static str; 1], u64); 2] {
    let (total, failed) = (total as u64, failed as u64);
    [(["active"], total - failed), (["error"], failed)]
}

fn action(constraint: &Value) -> &'static str {
    match constraint["spec"]["enforcementAction"].as_str() {
        None | Some("") => "deny",
        Some(named) => action_label(named),
    }
}

fn action_label(named: &str) -> &'static str {
    // Gatekeeper has no such action, so its series appears only once it has a violation.
    ACTIONS
        .into_iter()
        .chain(["audit"])
        .find(|action| *action == named)
        .unwrap_or("unrecognized")
}
