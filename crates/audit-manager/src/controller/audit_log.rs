//! One audit's log lines, in Gatekeeper's format, but for those of single violations.

use std::time::Duration;

use audit_core::{Coverage, Gap};
use ctrl_common::log::json;

use super::{other_auditor::ForeignWrites, shared::Shared, status::ConstraintSummary};
use crate::cli::ControllerArgs;

macro_rules! log {
    ($level:ident, $log:expr, $event_type:literal, $($rest:tt)*) => {
        tracing::$level!(target: "controller", process = "audit", audit_id = $log.audit_id, event_type = $event_type, semantic = true, $($rest)*)
    };
}

macro_rules! log_constraint {
    ($log:expr, $event_type:literal, $id:expr, $loaded:expr, $($rest:tt)*) => {
        log!(
            info, $log, $event_type,
            constraint_group = $loaded.gvk.group,
            constraint_api_version = $loaded.gvk.version,
            constraint_kind = $id.kind,
            constraint_name = $id.name,
            constraint_namespace = $id.namespace,
            constraint_binding = Some($id.binding.as_str()).filter(|it| !it.is_empty()),
            constraint_action = $loaded.enforcement.action,
            $($rest)*
        )
    };
}

pub fn audit_failed(error: &anyhow::Error) {
    tracing::error!(target: "controller", process = "audit", event_type = "audit_failed", semantic = true, "the audit failed: {error:#}");
}

pub struct AuditLog {
    pub audit_id: String,
    /// If not, Gatekeeper's lines are left out, as they would read as an audit without violations.
    pub lists_violations: bool,
    log_stats: bool,
    dropped_before: u64,
}

impl AuditLog {
    /// For more lines about an audit that is over.
    pub fn new(audit_id: &str, args: &ControllerArgs) -> Self {
        Self {
            audit_id: audit_id.to_owned(),
            lists_violations: false,
            log_stats: args.log_stats_audit,
            dropped_before: ctrl_common::log::dropped_lines(),
        }
    }

    pub(super) fn start(shared: &Shared, lists_violations: bool) -> Self {
        let now = jiff::Timestamp::now();
        shared.metrics.audit_started(now);
        let audit_id = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let log = Self {
            lists_violations,
            ..Self::new(&audit_id, &shared.args)
        };
        if lists_violations {
            log!(
                info,
                log,
                "audit_started",
                "auditing constraints and violations"
            );
        }
        log
    }

    pub fn foreign_writes(&self, writes: &ForeignWrites) {
        log!(warn, self, "another_auditor", "{writes}");
    }

    pub fn results(&self, summaries: &[ConstraintSummary], coverage: &Coverage) {
        for summary in summaries {
            let Some(loaded) = summary.loaded else {
                continue;
            };
            if self.lists_violations && summary.total.violations() > 0 {
                let found = summary.total.violations().to_string();
                log_constraint!(
                    self,
                    "constraint_audited",
                    summary.id,
                    loaded,
                    constraint_status = "enforced",
                    constraint_violations = found,
                    "audit results for constraint"
                );
            }
            if self.log_stats {
                log_constraint!(
                    self,
                    "constraint_stats",
                    summary.id,
                    loaded,
                    evaluated_objects = summary.evaluated,
                    "audit statistics for constraint"
                );
            }
        }
        for warning in &coverage.warnings {
            log!(warn, self, "audit_warning", "{warning}");
        }
        for policy in &coverage.not_audited {
            log!(
                warn,
                self,
                "policy_not_audited",
                constraint = json(&policy.constraint),
                "not audited: {policy}"
            );
        }
        coverage.gaps.iter().for_each(|gap| self.gap(gap));
    }

    pub fn gap(&self, gap: &Gap) {
        log!(
            error,
            self,
            "audit_incomplete",
            reason = json(&gap.reason),
            constraints = json(&gap.constraints),
            "not covered: {gap}"
        );
    }

    pub fn finish(&self, duration: Duration, coverage: &Coverage) {
        let duration = go_compat::duration::format(duration);
        let (complete, objects) = (coverage.is_complete(), coverage.object_count());
        if self.lists_violations {
            log!(
                info,
                self,
                "audit_finished",
                duration,
                complete,
                objects,
                dropped_log_lines = ctrl_common::log::dropped_lines() - self.dropped_before,
                "auditing is complete"
            );
        } else {
            log!(
                info,
                self,
                "audit_refreshed",
                duration,
                complete,
                objects,
                "the statuses and metrics are up to date"
            );
        }
    }
}
