//! Where every violation goes, besides the log: an export, and reports in the cluster.

mod export;
mod reports;
mod result;

use std::sync::Arc;

use ctrl_common::Context;
use export::Exporter;
pub use export::Problem as ExportProblem;
use parking_lot::Mutex;
use prometheus::{IntGaugeVec, register_int_gauge_vec_with_registry};
use reports::{ReportApi, Reports};
pub use result::{AuditResult, keeps_old_results};

use crate::cli::OutletArgs;

pub struct Outlets {
    exporter: Option<Exporter>,
    export_problem: Mutex<Option<ExportProblem>>,
    reports: Vec<Reports>,
    healthy: IntGaugeVec,
}

impl Outlets {
    pub fn start(args: &OutletArgs, context: &Context) -> anyhow::Result<Self> {
        if args.enable_violation_export {
            export::check_channel(&args.audit_channel)?;
        }
        let apis = [
            (args.policy_reports, ReportApi::PolicyReports),
            (args.open_reports, ReportApi::OpenReports),
        ];
        let apis = apis.into_iter().filter(|(is_on, _)| *is_on);
        let reports = apis.map(|(_, api)| Reports::new(api, args, context));
        Ok(Self {
            exporter: args.enable_violation_export.then(|| Exporter::new(args)),
            export_problem: Mutex::default(),
            reports: reports.collect::<Result<_, _>>()?,
            healthy: register_int_gauge_vec_with_registry!(
                "flotilla_audit_outlet_healthy",
                "Whether the last export, or the last update of the reports, worked",
                &["outlet"],
                context.registry()
            )?,
        })
    }

    pub fn wants_export(&self) -> bool {
        self.exporter.is_some()
    }

    pub fn wants_reports(&self) -> bool {
        !self.reports.is_empty()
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

    /// Brings the reports up to date, and tells whether that worked. The next update of the whole
    /// cluster mends what fails.
    pub async fn update(&self, audit: Arc<AuditResult>) -> bool {
        let mut has_worked = true;
        for reports in &self.reports {
            let (api, is_whole) = (reports.api(), audit.namespaces.is_none());
            let healthy = self.healthy.with_label_values(&[api.outlet()]);
            match reports.update(audit.clone()).await {
                Ok(()) if is_whole => healthy.set(1),
                Ok(()) => {}
                Err(error) => {
                    has_worked = false;
                    healthy.set(0);
                    let event_type = format!("{}_failed", api.outlet());
                    tracing::error!(target: "controller", process = "audit", event_type, "cannot update the {api:?}: {error:#}");
                }
            }
        }
        has_worked
    }
}
