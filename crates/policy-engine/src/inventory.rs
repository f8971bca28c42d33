//! The objects that Rego sees as `data.inventory`.

use serde_json::Value;

use crate::{ObjectRef, Projection, Reads, Topic};

/// The objects that Rego sees as `data.inventory`. A clone is cheap until either is changed.
#[derive(Clone, Default)]
pub struct Inventory(pub(crate) policy_rego::Inventory);

impl Inventory {
    /// Adds an object, in place of any of the same type, namespace and name.
    pub fn insert(&mut self, object: &Value) {
        let projection = Projection::of(object, &Reads::whole());
        self.put(&ObjectRef::of(object), Some(projection));
    }

    /// Adds, replaces or removes an object, and names what that touched. An
    /// [`Assessment`](crate::Assessment) with none of those topics still holds.
    ///
    /// Once a policy has read the inventory, this runs its code to keep its indexes, and so needs a
    /// [`STACK_SIZE`](crate::STACK_SIZE) stack.
    pub fn put(&mut self, object: &ObjectRef, projection: Option<Projection>) -> Vec<Topic> {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = object;
        let projection = projection.map(|projection| projection.0);
        (self.0).put(
            &gvk.api_version(),
            &gvk.kind,
            Some(namespace),
            name,
            projection,
        )
    }
}
