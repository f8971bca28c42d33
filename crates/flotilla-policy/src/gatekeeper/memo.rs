//! One constraint's latest results, by all that it could see of each object.

use std::{
    cell::RefCell,
    collections::HashMap,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::verdict::{Message, Verdict};

/// For each of two generations. Replicas come together, so a small memo catches nearly all.
const MAX_BYTES: usize = 128 << 10;
const ENTRY_BYTES: usize = 96;
/// A key costs a third of a run, and to some policies all objects differ. So after this many misses
/// in a row the memo is emptied, and is then tried in one of every [`RETRY_ROUNDS`] such rounds.
const MAX_MISSES: u32 = 128;
const RETRY_ROUNDS: u32 = 8;

/// The key is the projection itself, not a hash of it, so nothing can collide.
type Generation = HashMap<Box<[u8]>, Arc<[Message]>, foldhash::fast::RandomState>;

#[derive(Default)]
pub struct Memo {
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
    static KEY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl Memo {
    /// The result that is known under the key that `write_key` gives, or else that of `run`.
    pub fn recall_or(
        &self,
        write_key: impl FnOnce(&mut Vec<u8>),
        run: impl FnOnce() -> Verdict,
    ) -> Verdict {
        let misses = self.misses.fetch_add(1, Relaxed);
        if misses % (MAX_MISSES * RETRY_ROUNDS) == MAX_MISSES {
            *self.generations.lock() = Generations::default();
        }
        if misses % (MAX_MISSES * RETRY_ROUNDS) >= MAX_MISSES {
            return run();
        }
        KEY.with_borrow_mut(|key| {
            key.clear();
            write_key(key);
            let known = self.generations.lock().recall(key);
            let known = known.inspect(|_| self.misses.store(0, Relaxed));
            known.map(Verdict::of).unwrap_or_else(|| {
                let verdict = run();
                if verdict.rests_on_subject() {
                    self.generations.lock().insert(key, &verdict.messages);
                }
                verdict
            })
        })
    }
}

impl Generations {
    fn recall(&mut self, key: &[u8]) -> Option<Arc<[Message]>> {
        self.young.get(key).cloned().or_else(|| {
            let found = self.old.remove(key)?;
            self.insert(key, &found);
            Some(found)
        })
    }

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
