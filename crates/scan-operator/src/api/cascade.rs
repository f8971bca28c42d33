//! What the cascading-scans hook reads. The operator only supplies the schema.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, ScanSpec};

/// Which findings lead to which Scan.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "cascading.securecodebox.io",
    version = "v1",
    kind = "CascadingRule",
    namespaced,
    doc = "Tells the cascading-scans hook to follow up a finding with another Scan."
)]
#[serde(rename_all = "camelCase")]
pub struct CascadingRuleSpec {
    /// The findings to follow up.
    pub matches: Matches,
    /// The spec of the new Scan.
    pub scan_spec: ScanSpec,
    /// Labels of the new Scan.
    pub scan_labels: Option<Labels>,
    /// Annotations of the new Scan.
    pub scan_annotations: Option<Labels>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Matches {
    pub any_of: Option<Vec<FindingPattern>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct FindingPattern {
    pub name: Option<String>,
    pub category: Option<String>,
    pub description: Option<String>,
    pub location: Option<String>,
    pub severity: Option<String>,
    pub osi_layer: Option<String>,
    pub attributes: Option<BTreeMap<String, IntOrString>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cascades {
    #[serde(flatten)]
    pub rules: LabelSelector,
    pub scope_limiter: Option<ScopeLimiter>,
    #[serde(default = "yes")]
    pub inherit_labels: bool,
    #[serde(default = "yes")]
    pub inherit_annotations: bool,
    #[serde(default = "yes")]
    pub inherit_affinity: bool,
    #[serde(default = "yes")]
    pub inherit_tolerations: bool,
    #[serde(default)]
    pub inherit_env: bool,
    #[serde(default)]
    pub inherit_volumes: bool,
    #[serde(default)]
    pub inherit_init_containers: bool,
    #[serde(default)]
    pub inherit_hook_selector: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScopeLimiter {
    #[serde(default)]
    pub valid_on_missing_render: bool,
    pub all_of: Option<Vec<ScopeRule>>,
    pub any_of: Option<Vec<ScopeRule>>,
    pub none_of: Option<Vec<ScopeRule>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ScopeRule {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}
