//! The other objects that a policy can read while it judges one.

use policy_rego::Topic;

use crate::{Projection, identity::ObjectRef, store::Store};

/// The objects that Rego sees as `data.inventory`, and apart from them those that admission policies
/// look up. A clone is cheap until either is changed.
#[derive(Clone, Default)]
pub struct Inventory {
    pub(crate) synced: policy_rego::Inventory,
    pub(crate) looked_up: Store,
}

impl Inventory {
    /// Adds, replaces or removes a synced object, and names what that touched. A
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
        self.synced.put(
            &gvk.api_version(),
            &gvk.kind,
            Some(namespace),
            name,
            projection,
        )
    }

    /// The same for an object of a kind that is [looked up](crate::Resolved::lookups).
    pub fn put_looked_up(
        &mut self,
        object: &ObjectRef,
        projection: Option<Projection>,
    ) -> Vec<Topic> {
        self.looked_up.put(object, projection).into()
    }
}
