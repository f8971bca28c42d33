//! The Scan resource.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Affinity, Container, EnvVar, ResourceRequirements, Toleration, Volume, VolumeMount,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cascades, Labels};

/// One run of a scanner, followed by its parser and the hooks.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "execution.securecodebox.io",
    version = "v1",
    kind = "Scan",
    namespaced,
    status = "ScanStatus",
    doc = "One run of a scanner, followed by its parser and the hooks."
)]
#[serde(rename_all = "camelCase")]
pub struct ScanSpec {
    /// The name of the ScanType, or of the ClusterScanType.
    pub scan_type: String,
    /// Appended to the scanner's command.
    pub parameters: Vec<String>,
    /// Whether the scanner, parser and hooks come from this namespace or from the cluster-wide kinds.
    #[serde(default)]
    pub resource_mode: ResourceMode,
    /// Chooses hooks by their labels. All run if it is absent or empty.
    pub hook_selector: Option<LabelSelector>,
    /// Added to the scanner's environment.
    pub env: Option<Vec<EnvVar>>,
    /// Added to the scan pod.
    pub volumes: Option<Vec<Volume>>,
    /// Added to the scanner's container.
    pub volume_mounts: Option<Vec<VolumeMount>>,
    /// Run after those of the type.
    pub init_containers: Option<Vec<Container>>,
    /// Replace those of the scanner's container.
    pub resources: Option<ResourceRequirements>,
    /// Merged over that of the scan, parse and hook pods.
    pub node_selector: Option<Labels>,
    /// Replaces that of the scan, parse and hook pods.
    pub affinity: Option<Box<Affinity>>,
    /// Unless empty, replace those of the scan, parse and hook pods.
    pub tolerations: Option<Vec<Toleration>>,
    /// Read by the cascading-scans hook.
    pub cascades: Option<Box<Cascades>>,
    /// Holds the Scan in its present state. Jobs that run carry on.
    #[serde(default)]
    pub suspend: bool,
    /// Deletes the Scan and its results this long after it has finished.
    pub ttl_seconds_after_finished: Option<i32>,
}

impl ScanSpec {
    /// What a Scan scans. The parameters alone do not say, as an init container may fetch the target.
    pub fn subject(&self) -> String {
        let inputs = json!([
            self.env,
            self.volumes,
            self.volume_mounts,
            self.init_containers
        ]);
        json!([self.scan_type, self.parameters, self.resource_mode, inputs]).to_string()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ResourceMode {
    #[default]
    NamespaceLocal,
    ClusterWide,
}

/// How far the Scan has come, and where its results are.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScanStatus {
    /// Init, Scanning, ScanCompleted, Parsing, ParseCompleted, HookProcessing, Done or Errored.
    pub state: Option<String>,
    /// When it became Done or Errored.
    pub finished_at: Option<Time>,
    /// Why it failed.
    pub error_description: Option<String>,
    /// The format of the scanner's result, which names the ParseDefinition.
    pub raw_result_type: Option<String>,
    /// The name of the scanner's result file.
    pub raw_result_file: Option<String>,
    /// A presigned GET of the scanner's result.
    pub raw_result_download_link: Option<String>,
    /// A presigned HEAD of the scanner's result.
    pub raw_result_head_link: Option<String>,
    /// A presigned GET of the findings.
    pub finding_download_link: Option<String>,
    /// A presigned HEAD of the findings.
    pub finding_head_link: Option<String>,
    /// Written by the parser and the hooks.
    pub findings: Option<FindingStats>,
    /// The hooks, in groups that run one after another.
    pub ordered_hook_statuses: Option<Vec<Vec<HookStatus>>>,
    /// What old releases wrote in place of orderedHookStatuses.
    pub read_and_write_hook_status: Option<Vec<HookStatus>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct FindingStats {
    pub count: Option<i64>,
    pub severities: Option<Severities>,
    pub categories: Option<BTreeMap<String, i64>>,
}

impl FindingStats {
    /// The merge patch that leaves these counts in place of `stored`.
    pub fn replacing(&self, stored: Option<&Self>) -> Value {
        let mut patch = json!(self);
        // A merge patch keeps what it does not mention. The other fields are null when absent.
        if let Some(Value::Object(categories)) = patch.get_mut("categories") {
            for (old, _) in stored.iter().flat_map(|it| it.categories.iter().flatten()) {
                categories.entry(old).or_insert(Value::Null);
            }
        }
        patch
    }

    /// Whether a hook's merge patch has left categories that no finding has any more.
    pub fn has_old_categories(&self) -> bool {
        let counts = self.categories.iter().flat_map(BTreeMap::values);
        counts.fold(0, |sum: i64, count| sum.saturating_add(*count)) > self.count.unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Severities {
    pub informational: Option<i64>,
    pub low: Option<i64>,
    pub medium: Option<i64>,
    pub high: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookStatus {
    pub hook_name: String,
    #[schemars(with = "String")]
    pub state: HookState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_name: Option<String>,
    pub priority: i64,
    #[serde(rename = "type")]
    pub kind: String,
}

pub const READ_ONLY: &str = "ReadOnly";
pub const READ_AND_WRITE: &str = "ReadAndWrite";
/// Marks the hooks that follow a failure, apart from those that the failure left unfinished.
pub const ON_FAILURE: &str = "OnFailure";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum HookState {
    Pending,
    InProgress,
    Completed,
    Cancelled,
    /// Also any text that is no state, since the CRD lets any through.
    #[serde(other)]
    Failed,
}

impl HookStatus {
    pub fn is_unfinished(&self) -> bool {
        matches!(self.state, HookState::Pending | HookState::InProgress)
    }
}

/// `status.state`, in the order in which a Scan passes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Init,
    Scanning,
    ScanCompleted,
    Parsing,
    ParseCompleted,
    ReadAndWriteHookProcessing,
    ReadAndWriteHookCompleted,
    ReadOnlyHookProcessing,
    HookProcessing,
    Unknown,
    Done,
    Errored,
}

impl State {
    pub fn is_finished(self) -> bool {
        self >= Self::Done
    }
}

impl Scan {
    pub fn state(&self) -> State {
        match self.stored().state.as_deref().unwrap_or_default() {
            "" | "Init" => State::Init,
            "Scanning" => State::Scanning,
            "ScanCompleted" => State::ScanCompleted,
            "Parsing" => State::Parsing,
            "ParseCompleted" => State::ParseCompleted,
            "ReadAndWriteHookProcessing" => State::ReadAndWriteHookProcessing,
            "ReadAndWriteHookCompleted" => State::ReadAndWriteHookCompleted,
            "ReadOnlyHookProcessing" => State::ReadOnlyHookProcessing,
            "HookProcessing" => State::HookProcessing,
            "Done" => State::Done,
            "Errored" => State::Errored,
            _ => State::Unknown,
        }
    }

    /// The status, which is empty until it is first written.
    pub fn stored(&self) -> &ScanStatus {
        static EMPTY: std::sync::LazyLock<ScanStatus> = std::sync::LazyLock::new(Default::default);
        self.status.as_ref().unwrap_or(&EMPTY)
    }

    /// The UID and the name of the ScheduledScan that controls the Scan.
    pub fn schedule(&self) -> Option<(&str, &str)> {
        super::controller(&self.metadata, "ScheduledScan")
    }

    pub fn finished_at(&self) -> Option<jiff::Timestamp> {
        self.stored().finished_at.as_ref().map(|time| time.0)
    }

    pub fn hook_groups(&self) -> &[Vec<HookStatus>] {
        let groups = &self.stored().ordered_hook_statuses;
        groups.as_deref().unwrap_or_default()
    }

    pub fn hooks(&self) -> impl Iterator<Item = &HookStatus> {
        self.hook_groups().iter().flatten()
    }

    /// Whether the Scan has finished with its findings in the store. It has if it is Done, and
    /// also if it failed only after its parser, as when a hook failed.
    pub fn has_findings(&self) -> bool {
        let has_parsed = self.stored().ordered_hook_statuses.is_some()
            && self.hooks().next().is_none_or(|it| it.kind != ON_FAILURE);
        self.state() == State::Done || (self.state() == State::Errored && has_parsed)
    }

    /// Whether it has findings, and every hook that may change them has completed. Such a hook can
    /// raise or lower severities, or remove secrets.
    pub fn has_final_findings(&self) -> bool {
        let is_owed =
            |it: &HookStatus| it.kind == READ_AND_WRITE && it.state != HookState::Completed;
        self.state() == State::Done || (self.has_findings() && !self.hooks().any(is_owed))
    }

    /// Whether the Scan has finished, and so have the hooks that follow a failure.
    pub fn is_at_rest(&self) -> bool {
        let awaited = |hook: &HookStatus| hook.kind == ON_FAILURE && hook.is_unfinished();
        match self.state() {
            State::Errored => !self.hooks().any(awaited),
            state => state.is_finished(),
        }
    }
}
