//! Summaries of watched objects, found by their controller's UID.

use std::{collections::HashMap, sync::Arc};

use ctrl_common::Key;
use parking_lot::Mutex;

pub trait Owned {
    fn owner_uid(&self) -> &str;
}

pub struct Index<T>(Mutex<Maps<T>>);

struct Maps<T> {
    by_key: HashMap<Key, Arc<T>>,
    by_owner: HashMap<Box<str>, Vec<Arc<T>>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(Mutex::new(Maps {
            by_key: HashMap::new(),
            by_owner: HashMap::new(),
        }))
    }
}

impl<T: Owned> Index<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.0.lock().by_key.get(key).cloned()
    }

    pub fn owned_by(&self, uid: &str) -> Vec<Arc<T>> {
        self.0.lock().by_owner.get(uid).cloned().unwrap_or_default()
    }

    /// Stores or removes a summary, and returns the previous and the new one.
    pub fn set(&self, key: &Key, new: Option<T>) -> impl Iterator<Item = Arc<T>> + use<T> {
        let mut maps = self.0.lock();
        let old = maps.by_key.remove(key);
        if let Some(old) = &old
            && let Some(siblings) = maps.by_owner.get_mut(old.owner_uid())
        {
            siblings.retain(|sibling| !Arc::ptr_eq(sibling, old));
            if siblings.is_empty() {
                maps.by_owner.remove(old.owner_uid());
            }
        }
        let new = new.map(Arc::new);
        if let Some(new) = &new {
            maps.by_key.insert(key.clone(), new.clone());
            maps.by_owner
                .entry(new.owner_uid().into())
                .or_default()
                .push(new.clone());
        }
        old.into_iter().chain(new)
    }
}
