//! The two APIs that reports are written to. Their objects have the same fields.

use crate::cluster::Resource;

#[derive(Debug, Clone, Copy)]
pub enum ReportApi {
    PolicyReports,
    OpenReports,
}

impl ReportApi {
    pub fn is_group(group: &str) -> bool {
        ["wgpolicyk8s.io", "openreports.io"].contains(&group)
    }

    /// Its name in metrics and logs.
    pub fn outlet(self) -> &'static str {
        match self {
            Self::PolicyReports => "policy_reports",
            Self::OpenReports => "open_reports",
        }
    }

    pub fn resource(self, is_namespaced: bool) -> Resource {
        let (api_version, kind) = match self {
            Self::PolicyReports => ("wgpolicyk8s.io/v1alpha2", "PolicyReport"),
            Self::OpenReports => ("openreports.io/v1alpha1", "Report"),
        };
        let kind = format!("{}{kind}", if is_namespaced { "" } else { "Cluster" });
        Resource::known(api_version, &kind, &format!("{}s", kind.to_lowercase()))
    }
}
