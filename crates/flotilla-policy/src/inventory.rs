//! The objects that Rego sees as `data.inventory`.

use policy_rego::Topic;

use crate::{Projection, identity::ObjectRef};

/// The objects that Rego sees as `data.inventory`. A clone is cheap until either is changed.
#[derive(Clone, Default)]
pub struct Inventory(pub(crate) policy_rego::Inventory);

impl Inventory {
    /// Adds, replaces or removes an object, and names what that touched. A
    /// [`Verdict`](crate::Verdict) with none of those topics still holds.
    ///
    /// Once a policy has read the inventory, this runs its code to keep its indexes, and so needs a
    /// [`STACK_SIZE`](crate::STACK_SIZE) stack.
    pub fn put(&mut self, object: &ObjectRef, projection: Option<Projection>) -> Vec<Topic> {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = object;
        (self.0).put(
            &gvk.api_version(),
            &gvk.kind,
            Some(namespace),
            name,
            projection,
        )
    }
}
