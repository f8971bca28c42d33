//! One constraint's latest results, by all that it could see of each object.

use std::{collections::HashMap, mem, sync::Arc};

use parking_lot::Mutex;

use crate::Violation;

/// For each of two generations. Replicas come together, so a small memo catches nearly all.
const MAX_BYTES: usize = 512 << 10;
const ENTRY_BYTES: usize = 96;

/// The key is the projection itself, not a hash of it, so nothing can collide.
type Generation = HashMap<Box<[u8]>, Arc<[Violation]>, foldhash::fast::RandomState>;

#[derive(Default)]
pub struct Memo(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: Generation,
    old: Generation,
    young_bytes: usize,
}

impl Memo {
    pub fn recall(&self, key: &[u8]) -> Option<Arc<[Violation]>> {
        let mut generations = self.0.lock();
        if let Some(found) = generations.young.get(key) {
            return Some(found.clone());
        }
        let found = generations.old.remove(key)?;
        generations.insert(key, &found);
        Some(found)
    }

    pub fn remember(&self, key: &[u8], violations: &Arc<[Violation]>) {
        self.0.lock().insert(key, violations);
    }
}

impl Generations {
    fn insert(&mut self, key: &[u8], violations: &Arc<[Violation]>) {
        let size = |found: &Violation| ENTRY_BYTES + found.message.len() + weight(&found.details);
        let bytes = ENTRY_BYTES + key.len() + violations.iter().map(size).sum::<usize>();
        if bytes > MAX_BYTES {
            return;
        }
        if self.young_bytes + bytes > MAX_BYTES {
            self.old = mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key.into(), violations.clone());
    }
}

fn weight(json: &serde_json::Value) -> usize {
    use serde_json::Value::{Array, Object, String};
    match json {
        String(text) => text.len(),
        Array(items) => items.iter().map(|item| 32 + weight(item)).sum(),
        Object(fields) => (fields.iter())
            .map(|(key, field)| ENTRY_BYTES + key.len() + weight(field))
            .sum(),
        _ => 0,
    }
}
