//! What the framework asks of an object, and short ways to edit metadata.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};

use crate::Key;

/// What a [`Controller`](crate::Controller) reconciles: any Kubernetes resource, or a summary of one.
pub trait Object: Clone + Send + Sync + 'static {
    /// What Events about the object refer to.
    fn reference(&self) -> ObjectReference;

    /// The resourceVersion as a number, by which the controller knows its own writes.
    fn revision(&self) -> Option<u64>;

    /// The generation, by which the controller notices an edit that a reconcile has read.
    fn generation(&self) -> Option<i64> {
        None
    }

    /// Of the objects that wait for a worker, the lowest goes first. Equals go in order of arrival.
    fn priority(&self) -> i64 {
        0
    }
}

impl<K: Resource<DynamicType = ()> + Clone + Send + Sync + 'static> Object for K {
    fn reference(&self) -> ObjectReference {
        self.object_ref(&())
    }

    fn revision(&self) -> Option<u64> {
        self.meta().resource_version.as_ref()?.parse().ok()
    }

    fn generation(&self) -> Option<i64> {
        self.meta().generation
    }
}

/// An object, or a summary of one, for [`Controller::owns`](crate::Controller::owns).
pub trait Owned {
    /// The names in its owner references.
    fn owners(&self) -> impl Iterator<Item = &str>;
}

impl<K: Resource> Owned for K {
    fn owners(&self) -> impl Iterator<Item = &str> {
        self.owner_references().iter().map(|owner| &*owner.name)
    }
}

/// Short ways to read and edit metadata. An edit that changes nothing leaves the object equal to
/// what it was, so that [`Cluster::update`](crate::Cluster::update) writes nothing. kube's
/// `FinalizerExt` does not promise that.
pub trait Meta: Resource + Sized {
    /// The UID, which is empty before the object is stored.
    fn id(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    /// The key of `name` in the object's own namespace.
    fn local_key(&self, name: &str) -> Key {
        Key::new(self.meta().namespace.as_deref().unwrap_or_default(), name)
    }

    /// Whether the object has been deleted and waits for its finalizers.
    fn is_deleted(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// An annotation that is set and not empty.
    fn annotation(&self, key: &str) -> Option<&str> {
        let value = self.annotations().get(key)?;
        (!value.is_empty()).then_some(value)
    }

    /// Sets an annotation, or removes it if `value` is empty.
    fn annotate(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.annotations_mut().insert(key.into(), value.into());
        } else if let Some(annotations) = &mut self.meta_mut().annotations {
            annotations.remove(key);
        }
    }

    /// Whether the object has this finalizer.
    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers().iter().any(|it| it == finalizer)
    }

    /// Adds a finalizer, unless the object is deleted, as the server would then refuse it.
    fn add_finalizer(&mut self, finalizer: &str) {
        if !self.has_finalizer(finalizer) && !self.is_deleted() {
            self.finalizers_mut().push(finalizer.into());
        }
    }

    /// Removes a finalizer.
    fn remove_finalizer(&mut self, finalizer: &str) {
        if let Some(finalizers) = &mut self.meta_mut().finalizers {
            finalizers.retain(|it| it != finalizer);
        }
    }
}

impl<K: Resource> Meta for K {}
