//! The objects that Rego sees as `data.inventory`.

use serde_json::Value;

use crate::ObjectRef;

/// The objects that Rego sees as `data.inventory`. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Inventory(pub(crate) policy_rego::Inventory);

impl Inventory {
    /// Adds an object, in place of any of the same type, namespace and name.
    pub fn insert(&mut self, object: &Value) {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = ObjectRef::of(object);
        let namespace = (!namespace.is_empty()).then_some(namespace.as_str());
        self.0
            .insert(&gvk.api_version(), &gvk.kind, namespace, &name, object);
    }
}
