//! The name of an object among those of its kind.

use std::{fmt, sync::Arc};

use kube::Resource;

/// An object's namespace and name. Clones share one allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    /// The namespace is empty for a cluster-scoped object.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    /// The key of a cluster-scoped object. An [`Index`](crate::Index) also uses it for a UID.
    pub fn global(name: &str) -> Self {
        Self::new("", name)
    }

    /// A key that sorts before every other.
    pub(crate) fn first() -> Self {
        Self(Arc::default())
    }

    /// The key of an object.
    pub fn of(object: &impl Resource) -> Self {
        let metadata = object.meta();
        Self::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.0
            .split_once('/')
            .map_or("", |(namespace, _)| namespace)
    }

    /// The name within the namespace.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}
