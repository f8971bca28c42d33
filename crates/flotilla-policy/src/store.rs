//! The objects that admission policies look up: parameters, and those of `resource.Get` and `List`.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use policy_reads::Projection;
use policy_rego::Topic;
use serde_json::Value;

use crate::{
    identity::{Gvk, ObjectRef},
    serial::next_serial,
};

/// A clone is cheap until either is changed.
#[derive(Clone, Default)]
pub(crate) struct Store(Arc<BTreeMap<Gvk, BTreeMap<String, Folder>>>);

/// The objects of one kind and namespace, by name.
type Folder = BTreeMap<String, Arc<Stored>>;

pub(crate) struct Stored {
    /// It tells this version of the object from all other objects and versions.
    pub serial: u64,
    projection: Projection,
    /// Most objects of a kind are never looked up.
    json: OnceLock<Value>,
}

impl Stored {
    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| self.projection.to_json())
    }
}

/// What a lookup rests on. Without a name it is a list, and without a namespace one of all.
pub(crate) fn topic(gvk: &Gvk, namespace: Option<&str>, name: Option<&str>) -> Topic {
    Topic::of((&gvk.kind, namespace, name))
}

impl Store {
    /// Adds, replaces or removes an object, and names what that touched.
    pub fn put(&mut self, object: &ObjectRef, projection: Option<Projection>) -> [Topic; 3] {
        let (gvk, namespace, name) = (&object.gvk, &object.namespace, &object.name);
        let folders = Arc::make_mut(&mut self.0).entry(gvk.clone()).or_default();
        let folder = folders.entry(namespace.clone()).or_default();
        let stored = projection.map(|projection| Stored {
            serial: next_serial(),
            projection,
            json: OnceLock::new(),
        });
        match stored {
            Some(stored) => folder.insert(name.clone(), Arc::new(stored)),
            None => folder.remove(name),
        };
        if folder.is_empty() {
            folders.remove(namespace);
        }
        [
            topic(gvk, Some(namespace), Some(name)),
            topic(gvk, Some(namespace), None),
            topic(gvk, None, None),
        ]
    }

    pub fn get(&self, gvk: &Gvk, namespace: &str, name: &str) -> Option<&Stored> {
        Some(self.0.get(gvk)?.get(namespace)?.get(name)?)
    }

    /// The objects in one namespace or in all, each under its namespace and name.
    pub fn list(&self, gvk: &Gvk, namespace: Option<&str>) -> Vec<([&str; 2], &Stored)> {
        let folders = match (self.0.get(gvk), namespace) {
            (Some(folders), Some(namespace)) => Vec::from_iter(folders.get_key_value(namespace)),
            (Some(folders), None) => Vec::from_iter(folders),
            (None, _) => Vec::new(),
        };
        let objects = folders.into_iter().flat_map(|(namespace, folder)| {
            folder
                .iter()
                .map(move |(name, stored)| ([&**namespace, &**name], &**stored))
        });
        objects.collect()
    }
}
