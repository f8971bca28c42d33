//! The labels by which violations are filtered and grouped.

use std::collections::HashMap;

use audit_core::Object;
use serde_json::Value;

/// By the name of each Namespace, its `metadata.labels`.
#[derive(Default)]
pub struct NamespaceLabels(pub HashMap<String, Value>);

/// An object's labels, and behind them those of its Namespace.
pub struct Labels<'a> {
    own: Value,
    of_namespace: Option<&'a Value>,
}

impl NamespaceLabels {
    pub(crate) fn of(&self, object: &Object) -> Labels<'_> {
        Labels {
            own: serde_json::from_str(object.labels()).unwrap_or_default(),
            of_namespace: self.0.get(object.namespace()),
        }
    }
}

impl Labels<'_> {
    pub fn get(&self, key: &str) -> Option<&str> {
        (self.own[key].as_str()).or_else(|| self.of_namespace?[key].as_str())
    }
}

/// The namespace that an object counts under. A Namespace counts under its own name.
pub fn home(object: &Object) -> &str {
    match object.gvk.is_namespace() {
        true => object.name(),
        false => object.namespace(),
    }
}
