//! One constraint's latest results, by all that it could see of each object.

use std::{collections::HashMap, mem, sync::Arc};

use parking_lot::Mutex;

use crate::verdict::Message;

/// For each of two generations. Replicas come together, so a small memo catches nearly all.
const MAX_BYTES: usize = 128 << 10;
const ENTRY_BYTES: usize = 96;

/// The key is the projection itself, not a hash of it, so nothing can collide.
type Generation = HashMap<Box<[u8]>, Arc<[Message]>, foldhash::fast::RandomState>;

#[derive(Default)]
pub struct Memo(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: Generation,
    old: Generation,
    young_bytes: usize,
}

impl Memo {
    pub fn recall(&self, key: &[u8]) -> Option<Arc<[Message]>> {
        let mut generations = self.0.lock();
        if let Some(found) = generations.young.get(key) {
            return Some(found.clone());
        }
        let found = generations.old.remove(key)?;
        generations.insert(key, &found);
        Some(found)
    }

    pub fn remember(&self, key: &[u8], messages: &Arc<[Message]>) {
        self.0.lock().insert(key, messages);
    }
}

impl Generations {
    fn insert(&mut self, key: &[u8], messages: &Arc<[Message]>) {
        let size = |message: &Message| ENTRY_BYTES + message.text.len() + message.details.len();
        let bytes = ENTRY_BYTES + key.len() + messages.iter().map(size).sum::<usize>();
        if bytes > MAX_BYTES {
            return;
        }
        if self.young_bytes + bytes > MAX_BYTES {
            self.old = mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key.into(), messages.clone());
    }
}
