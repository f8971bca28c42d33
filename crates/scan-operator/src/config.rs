//! What can change while the operator runs: `config.yaml` in its ConfigMap.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, ResourceRequirements};
use serde::Deserialize;

use crate::{api::Labels, text};

const KEY: &str = "config.yaml";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub limits: Limits,
    pub pod_annotations: PodAnnotations,
    pub lurker: Lurker,
    /// Discovery reads this itself, so that a mistake in a template holds up no other Scan.
    pub discovery: Option<serde_json::Value>,
}

/// How many scan Jobs may be unfinished at once. In each map, `*` stands for every other name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub cluster: Option<usize>,
    pub namespaces: BTreeMap<String, usize>,
    pub scan_types: BTreeMap<String, usize>,
    pub pools: BTreeMap<String, usize>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PodAnnotations {
    pub defaults: Labels,
    pub allowed_from_scans: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Lurker {
    pub resources: Option<ResourceRequirements>,
    pub run_as_user: Option<std::num::NonZeroU32>,
}

impl Config {
    pub fn read(map: &ConfigMap) -> Result<Self, String> {
        let Some(data) = map.data.as_ref().filter(|data| !data.is_empty()) else {
            return Ok(Self::default());
        };
        let yaml = data.get(KEY).ok_or(format!("it has no key {KEY}"))?;
        serde_saphyr::from_str::<Option<Self>>(yaml)
            .map(Option::unwrap_or_default)
            .map_err(|error| {
                let error = error.to_string();
                format!(
                    "{KEY}: {}",
                    text::quotable(error.lines().next().unwrap_or_default())
                )
            })
    }
}
