//! What a Scan looks up: scanners, parsers and hooks, each in a namespaced and a cluster-wide kind.

use k8s_openapi::{
    api::{
        batch::v1::JobTemplateSpec,
        core::v1::{
            Affinity, EnvVar, LocalObjectReference, PodSpec, ResourceRequirements, Toleration,
            Volume, VolumeMount,
        },
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{CustomResource, api::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Labels;

/// A definition of either scope.
#[derive(Clone, Debug, Deserialize)]
pub struct Definition<Spec> {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Spec,
}

pub type ScanTypeDefinition = Definition<ScanTypeSpec>;

impl<Spec> Definition<Spec> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

/// The spec that the namespaced `KIND` and the cluster-wide `Cluster<KIND>` share.
pub trait DefinitionSpec: serde::de::DeserializeOwned + Clone + Default {
    const KIND: &'static str;
}

impl DefinitionSpec for ScanTypeSpec {
    const KIND: &'static str = "ScanType";
}

impl DefinitionSpec for ParseDefinitionSpec {
    const KIND: &'static str = "ParseDefinition";
}

impl DefinitionSpec for HookSpec {
    const KIND: &'static str = "ScanCompletionHook";
}

/// How to run a scanner.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "execution.securecodebox.io",
    version = "v1",
    kind = "ScanType",
    namespaced,
    doc = "A scanner that Scans can name."
)]
#[serde(rename_all = "camelCase")]
pub struct ScanTypeSpec {
    /// The file that the scanner writes, and its format.
    pub extract_results: Option<ExtractResults>,
    /// The scan Job. Its first container is the scanner.
    pub job_template: Option<JobTemplateSpec>,
}

impl ScanTypeSpec {
    pub fn pod(&self) -> Option<&PodSpec> {
        let job = self.job_template.as_ref()?.spec.as_ref()?;
        job.template.spec.as_ref()
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct ExtractResults {
    /// The name of the ParseDefinition that reads the file.
    #[serde(rename = "type")]
    pub format: Option<String>,
    /// The file's path, below /home/securecodebox.
    pub location: Option<String>,
}

/// How to run a parser.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "execution.securecodebox.io",
    version = "v1",
    kind = "ParseDefinition",
    derive = "PartialEq",
    namespaced,
    doc = "A parser that turns one format of result into findings."
)]
#[serde(rename_all = "camelCase")]
pub struct ParseDefinitionSpec {
    /// Whether the parser gets the result as text or as bytes.
    #[serde(default)]
    pub content_type: ContentType,
    /// Names for parts of a finding, for the scope limits of cascading scans.
    pub scope_limiter_aliases: Option<Labels>,
    #[serde(flatten)]
    pub workload: Workload,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum ContentType {
    #[default]
    Text,
    Binary,
}

/// How and when to run a hook.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "execution.securecodebox.io",
    version = "v1",
    kind = "ScanCompletionHook",
    namespaced,
    doc = "A program that reads or changes the findings of each Scan."
)]
#[serde(rename_all = "camelCase")]
pub struct HookSpec {
    /// ReadOnly or ReadAndWrite.
    #[serde(rename = "type")]
    pub kind: String,
    /// Hooks of a higher priority run first.
    #[serde(default)]
    pub priority: i64,
    /// Used in place of the account scan-completion-hook.
    pub service_account_name: Option<String>,
    #[serde(flatten)]
    pub workload: Workload,
}

/// What parsers and hooks have in common.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// The container's image.
    pub image: Option<String>,
    /// The container's pull policy.
    pub image_pull_policy: Option<String>,
    /// The pod's pull secrets.
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// Added to the container's environment.
    pub env: Option<Vec<EnvVar>>,
    /// The pod's volumes.
    pub volumes: Option<Vec<Volume>>,
    /// The container's mounts.
    pub volume_mounts: Option<Vec<VolumeMount>>,
    /// The container's requests and limits.
    #[serde(default = "Workload::default_resources")]
    pub resources: ResourceRequirements,
    /// The pod's node selector, under the Scan's.
    pub node_selector: Option<Labels>,
    /// The pod's affinity, unless the Scan has one.
    pub affinity: Option<Affinity>,
    /// The pod's tolerations, unless the Scan has some.
    pub tolerations: Option<Vec<Toleration>>,
    /// Deletes the Job this long after it has finished.
    pub ttl_seconds_after_finished: Option<i32>,
}

impl Workload {
    pub fn default_resources() -> ResourceRequirements {
        resources(["200m", "100Mi"], ["400m", "200Mi"])
    }
}

/// Requests and limits, each of CPU and memory.
pub fn resources(requests: [&str; 2], limits: [&str; 2]) -> ResourceRequirements {
    let list = |amounts: [&str; 2]| {
        let pairs = ["cpu", "memory"].into_iter().zip(amounts);
        Some(
            pairs
                .map(|(name, amount)| (name.into(), Quantity(amount.into())))
                .collect(),
        )
    };
    ResourceRequirements {
        requests: list(requests),
        limits: list(limits),
        claims: None,
    }
}

/// Names the kind for a watch on its metadata. Its CRD is derived from ScanType's.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "execution.securecodebox.io",
    version = "v1",
    kind = "ClusterScanType",
    schema = "disabled"
)]
pub struct ClusterScanTypeSpec {}
