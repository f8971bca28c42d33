//! Where every violation goes, uncapped, besides the log: an export, and PolicyReports.

mod export;
mod reports;
mod result;

use std::sync::Arc;

use ctrl_common::Context;
use export::Exporter;
pub use export::Problem as ExportProblem;
use parking_lot::Mutex;
use prometheus::{IntGaugeVec, register_int_gauge_vec_with_registry};
use reports::Reports;
pub use result::{AuditResult, keeps_old_results};

use crate::cli::OutletArgs;

pub struct Outlets {
    exporter: Option<Exporter>,
    export_problem: Mutex<Option<ExportProblem>>,
    reports: Option<Reports>,
    healthy: IntGaugeVec,
}

impl Outlets {
    pub fn start(args: &OutletArgs, context: &Context) -> anyhow::Result<Self> {
        if args.enable_violation_export {
            export::check_channel(&args.audit_channel)?;
        }
        let reports = args.policy_reports.then(|| Reports::new(context));
        Ok(Self {
            exporter: args.enable_violation_export.then(|| Exporter::new(args)),
            export_problem: Mutex::default(),
            reports: reports.transpose()?,
            healthy: register_int_gauge_vec_with_registry!(
                "flotilla_audit_outlet_healthy",
                "Whether the last export, or the last update of the PolicyReports, worked",
                &["outlet"],
                context.registry()
            )?,
        })
    }

    pub fn wants_export(&self) -> bool {
        self.exporter.is_some()
    }

    pub fn wants_reports(&self) -> bool {
        self.reports.is_some()
    }

    /// For the start of a term, as another leader may have written reports.
    pub fn forget(&self) {
        self.reports.iter().for_each(Reports::forget);
    }

    /// Why the last export failed.
    pub fn export_problem(&self) -> Option<ExportProblem> {
        self.export_problem.lock().clone()
    }

    /// Exports one audit of the whole cluster.
    pub async fn export(&self, audit_id: &str, audit: Arc<AuditResult>) {
        let Some(exporter) = &self.exporter else {
            return;
        };
        let problem = exporter.export(audit_id, audit).await.err();
        if let Some(ExportProblem { message, .. }) = &problem {
            tracing::error!(target: "controller", process = "audit", audit_id, event_type = "export_failed", "cannot export the violations: {message}");
        }
        self.healthy
            .with_label_values(&["export"])
            .set(problem.is_none().into());
        *self.export_problem.lock() = problem;
    }

    /// Brings the PolicyReports up to date. The next update of the whole cluster mends what fails.
    pub async fn update(&self, audit: Arc<AuditResult>) {
        let Some(reports) = &self.reports else {
            return;
        };
        let is_whole = audit.namespaces.is_none();
        let healthy = self.healthy.with_label_values(&["policy_reports"]);
        match reports.update(audit).await {
            Ok(()) if is_whole => healthy.set(1),
            Ok(()) => {}
            Err(error) => {
                healthy.set(0);
                tracing::error!(target: "controller", process = "audit", event_type = "policy_reports_failed", "cannot update the PolicyReports: {error:#}");
            }
        }
    }
}
