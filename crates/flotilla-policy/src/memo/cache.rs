//! The latest findings, by key, in a fixed amount of memory.

use std::{
    cell::RefCell,
    collections::HashMap,
    mem,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::verdict::{Findings, Message, Verdict};

/// For each of two generations. Replicas come together, so a small cache catches nearly all.
const MAX_BYTES: usize = 128 << 10;
const ENTRY_BYTES: usize = 96;
/// A key costs a third of a run, and to some policies all objects differ. So after this many misses
/// in a row the cache is emptied, and is then tried in one of every [`RETRY_ROUNDS`] such rounds.
const MAX_MISSES: u32 = 128;
const RETRY_ROUNDS: u32 = 16;

/// The key is the projection itself, not a hash of it, so nothing can collide.
type Generation = HashMap<Box<[u8]>, Findings, foldhash::fast::RandomState>;

#[derive(Default)]
pub struct Cache {
    generations: Mutex<Generations>,
    /// The questions since the last one that it could answer.
    misses: AtomicU32,
}

#[derive(Default)]
struct Generations {
    young: Generation,
    old: Generation,
    young_bytes: usize,
}

thread_local! {
    /// Buffers for keys. There are several, as one cache's miss may lead to another cache.
    static KEYS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

impl Cache {
    /// The verdict that is known under the key that `write_key` gives, or else that of `run`, which
    /// is remembered if `is_kept` agrees.
    pub fn recall_or(
        &self,
        write_key: impl FnOnce(&mut Vec<u8>),
        run: impl FnOnce() -> Verdict,
        is_kept: fn(&Verdict) -> bool,
    ) -> Verdict {
        let misses = self.misses.fetch_add(1, Relaxed) % (MAX_MISSES * RETRY_ROUNDS);
        if misses == MAX_MISSES {
            *self.generations.lock() = Generations::default();
        }
        if misses >= MAX_MISSES {
            return run();
        }
        let mut key = KEYS.with_borrow_mut(Vec::pop).unwrap_or_default();
        key.clear();
        write_key(&mut key);
        let known = self.generations.lock().recall(&key);
        let known = known.inspect(|_| self.misses.store(0, Relaxed));
        let verdict = known.map(Findings::into_verdict).unwrap_or_else(|| {
            let verdict = run();
            if is_kept(&verdict) {
                (self.generations.lock()).insert(key[..].into(), Findings::of(&verdict));
            }
            verdict
        });
        KEYS.with_borrow_mut(|keys| keys.push(key));
        verdict
    }
}

impl Generations {
    fn recall(&mut self, key: &[u8]) -> Option<Findings> {
        self.young.get(key).cloned().or_else(|| {
            let (key, found) = self.old.remove_entry(key)?;
            self.insert(key, found.clone());
            Some(found)
        })
    }

    fn insert(&mut self, key: Box<[u8]>, found: Findings) {
        let messages = found.0.as_deref().unwrap_or_default();
        let size = |message: &Message| ENTRY_BYTES + message.text.len() + message.details.len();
        let bytes = ENTRY_BYTES + key.len() + messages.iter().map(size).sum::<usize>();
        if bytes > MAX_BYTES {
            return;
        }
        if self.young_bytes + bytes > MAX_BYTES {
            mem::swap(&mut self.old, &mut self.young);
            self.young.clear();
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, found);
    }
}
