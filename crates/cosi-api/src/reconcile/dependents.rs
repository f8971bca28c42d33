//! Which objects to wake when another changes.

use std::collections::{BTreeSet, HashMap};

use ctrl_common::Key;
use parking_lot::Mutex;

/// An index from what objects refer to, back to those objects.
#[derive(Default)]
pub struct Dependents(Mutex<HashMap<Key, BTreeSet<Key>>>);

impl Dependents {
    /// Notes that `object`, which referred to `before`, now refers to `after`.
    pub fn update(
        &self,
        object: &Key,
        before: impl IntoIterator<Item = Key>,
        after: impl IntoIterator<Item = Key>,
    ) {
        let mut index = self.0.lock();
        for target in before {
            if let Some(objects) = index.get_mut(&target)
                && objects.remove(object)
                && objects.is_empty()
            {
                index.remove(&target);
            }
        }
        for target in after {
            index.entry(target).or_default().insert(object.clone());
        }
    }

    /// The objects that refer to `target`.
    pub fn of(&self, target: &Key) -> Vec<Key> {
        self.0
            .lock()
            .get(target)
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }

    /// Whether any object refers to `target`.
    pub fn any(&self, target: &Key) -> bool {
        self.0.lock().contains_key(target)
    }
}
