//! A mutator's `externalData`. It marks the places that a provider is to fill.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::LoadError;

/// The one key of a map that stands for a value to come.
pub(super) const MARK: &str = "\0externalData";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ExternalData {
    pub provider: String,
    pub data_source: DataSource,
    pub failure_policy: FailurePolicy,
    pub default: String,
}

#[derive(Default, PartialEq, Deserialize)]
pub(super) enum DataSource {
    #[default]
    ValueAtLocation,
    Username,
}

#[derive(Default, PartialEq, Deserialize)]
pub(super) enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
    UseDefault,
}

impl ExternalData {
    pub fn check(&self, field: &str) -> Result<(), LoadError> {
        if self.provider.is_empty() {
            return Err(LoadError::invalid(format!("{field}.provider"), "required"));
        }
        if self.failure_policy == FailurePolicy::UseDefault && self.default.is_empty() {
            return Err(LoadError::invalid(
                format!("{field}.default"),
                "required with the failurePolicy UseDefault",
            ));
        }
        Ok(())
    }

    /// `None` if the old value cannot be a key. An audit has no user, so the key of `Username` is
    /// empty, unless there is an old value: Gatekeeper prefers that.
    pub fn placeholder(&self, mutator: usize, old: Option<&Value>) -> Option<Value> {
        let key = match old {
            Some(old) => old.as_str().or(old[MARK][1].as_str())?,
            None => "",
        };
        Some(json!({MARK: [mutator, key]}))
    }
}
