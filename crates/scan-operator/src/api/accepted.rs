//! The AcceptedFinding resource, which is ours. `accepted.yaml` is its CRD.

use kube::CustomResource;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Accepts some findings of the Scans in its namespace.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "scan.flotilla.dev",
    version = "v1alpha1",
    kind = "AcceptedFinding",
    namespaced,
    status = "AcceptedFindingStatus",
    schema = "disabled"
)]
pub struct AcceptedFindingSpec {
    /// The fields as they were written, so that an invalid spec can still get a status.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AcceptedFindingStatus {
    pub observed_generation: Option<i64>,
    /// Active, Expired or Invalid.
    pub state: Option<String>,
    /// Why it is invalid.
    pub message: Option<String>,
}
