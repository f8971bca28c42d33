//! The ScheduledScan resource.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FindingStats, ScanSpec};

/// What to scan, and when.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "execution.securecodebox.io",
    version = "v1",
    kind = "ScheduledScan",
    namespaced,
    status = "ScheduledScanStatus",
    doc = "Creates a Scan at an interval or on a cron schedule."
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledScanSpec {
    /// The spec of each Scan.
    pub scan_spec: ScanSpec,
    /// The time between runs, such as 24h. The largest unit is the hour.
    pub interval: Option<String>,
    /// A cron expression of five fields. It wins over interval.
    pub schedule: Option<String>,
    /// What to do when a run is due and another has not finished. The default is Allow.
    pub concurrency_policy: Option<ConcurrencyPolicy>,
    /// How many Scans that are Done to keep. The default is 3.
    #[schemars(range(min = 0))]
    pub successful_jobs_history_limit: Option<i32>,
    /// How many Scans that are Errored to keep. The default is 1.
    #[schemars(range(min = 0))]
    pub failed_jobs_history_limit: Option<i32>,
    /// Also runs whenever the scan type changes.
    #[serde(default)]
    pub retrigger_on_scan_type_change: bool,
    /// Creates no Scans while set.
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    Allow,
    Forbid,
    Replace,
}

/// The last run.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledScanStatus {
    /// When the last Scan was created. Set it back to cause a run.
    pub last_schedule_time: Option<Time>,
    /// The counts of the newest Scan that is Done.
    pub findings: Option<FindingStats>,
    /// Identifies the version of the scan type that the last run had.
    pub scan_type_hash: Option<String>,
}

impl ScheduledScan {
    /// The status, which is empty until it is first written.
    pub fn stored(&self) -> &ScheduledScanStatus {
        static EMPTY: LazyLock<ScheduledScanStatus> = LazyLock::new(Default::default);
        self.status.as_ref().unwrap_or(&EMPTY)
    }
}
