//! One lock for each name.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// Locks that exist only while they are held or waited for.
#[derive(Default)]
pub struct Locks(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

impl Locks {
    /// Waits for its turn, in order of arrival.
    pub async fn lock(&self, name: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(name).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(name.into(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}
