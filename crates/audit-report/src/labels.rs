//! The labels by which violations are filtered and grouped.

use std::collections::HashMap;

use audit_core::Object;
use serde_json::{Map, Value};

/// By the name of each Namespace, its `metadata.labels`.
#[derive(Default)]
pub struct NamespaceLabels(pub HashMap<String, Value>);

impl NamespaceLabels {
    /// An object's labels, with those of its Namespace that it lacks.
    pub(crate) fn of(&self, object: &Object) -> Value {
        let inherited = self.0.get(object.namespace()).and_then(Value::as_object);
        let mut labels = inherited.cloned().unwrap_or_default();
        let own: Map<String, Value> = serde_json::from_str(object.labels()).unwrap_or_default();
        labels.extend(own.into_iter().filter(|(_, value)| value.is_string()));
        labels.into()
    }
}

/// The namespace that an object counts under. A Namespace counts under its own name.
pub fn home(object: &Object) -> &str {
    match object.gvk.is_namespace() {
        true => object.name(),
        false => object.namespace(),
    }
}
