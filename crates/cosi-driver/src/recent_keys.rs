//! The keys that were granted last, to answer a repeated grant with the same one.
//!
//! Upstream's sidecar repeats grants and keeps the first Secret. A store tells a secret key only once.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::store::Key;

/// Bounds the memory to about 1 MiB.
const CAPACITY: usize = 4096;

/// Each user's key, in the order of their last grants.
#[derive(Default)]
pub struct RecentKeys(Mutex<VecDeque<(String, Key)>>);

impl RecentKeys {
    pub fn get(&self, user: &str) -> Option<Key> {
        let keys = self.0.lock();
        let found = keys.iter().find(|(owner, _)| owner == user);
        found.map(|(_, key)| key.clone())
    }

    pub fn insert(&self, user: &str, key: Key) {
        self.remove(user);
        let mut keys = self.0.lock();
        if keys.len() >= CAPACITY {
            keys.pop_front();
        }
        keys.push_back((user.into(), key));
    }

    pub fn remove(&self, user: &str) {
        self.0.lock().retain(|(owner, _)| owner != user);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_that_was_granted_longest_ago_is_forgotten_first() {
        let keys = RecentKeys::default();
        for number in (0..CAPACITY).chain([0, CAPACITY]) {
            let (id, secret) = (format!("key-{number}"), String::new());
            keys.insert(&number.to_string(), Key { id, secret });
        }
        let found = ["0", "1", "2"].map(|user| keys.get(user).map(|key| key.id));
        assert_eq!(found, [Some("key-0".into()), None, Some("key-2".into())]);
    }
}
