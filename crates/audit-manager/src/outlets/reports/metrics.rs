//! The metrics of one API's reports.

use prometheus::{
    IntCounterVec, IntGauge, Registry, register_int_counter_vec_with_registry,
    register_int_gauge_with_registry,
};

use super::api::ReportApi;

pub struct Metrics {
    pub writes: IntCounterVec,
    pub parts: IntGauge,
    pub over_limit: IntGauge,
}

impl Metrics {
    pub fn register(api: ReportApi, registry: &Registry) -> prometheus::Result<Self> {
        Ok(match api {
            ReportApi::PolicyReports => Self {
                writes: register_int_counter_vec_with_registry!(
                    "flotilla_audit_policy_report_writes_total",
                    "PolicyReports that were created, updated or deleted",
                    &["verb"],
                    registry
                )?,
                parts: register_int_gauge_with_registry!(
                    "flotilla_audit_policy_reports",
                    "PolicyReports and ClusterPolicyReports that this controller keeps",
                    registry
                )?,
                over_limit: register_int_gauge_with_registry!(
                    "flotilla_audit_policy_reports_over_limit",
                    "PolicyReports that are cut short or left out, because of the limits on reports",
                    registry
                )?,
            },
            ReportApi::OpenReports => Self {
                writes: register_int_counter_vec_with_registry!(
                    "flotilla_audit_open_report_writes_total",
                    "OpenReports that were created, updated or deleted",
                    &["verb"],
                    registry
                )?,
                parts: register_int_gauge_with_registry!(
                    "flotilla_audit_open_reports",
                    "Reports and ClusterReports of openreports.io that this controller keeps",
                    registry
                )?,
                over_limit: register_int_gauge_with_registry!(
                    "flotilla_audit_open_reports_over_limit",
                    "OpenReports that are cut short or left out, because of the limits on reports",
                    registry
                )?,
            },
        })
    }
}
