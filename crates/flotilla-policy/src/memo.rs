//! One policy's latest results, by all that it could see of each object.

use std::{
    cell::RefCell,
    collections::HashMap,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use flotilla_text::push_replaced;
use parking_lot::Mutex;

use crate::{
    inputs::{Inputs, NameUse},
    serial::next_serial,
    subject::{SharedResult, Subject},
    verdict::{Failure, FailureKind, Findings, Message, Verdict},
};

/// For each of two generations. Replicas come together, so a small memo catches nearly all.
const MAX_BYTES: usize = 128 << 10;
const ENTRY_BYTES: usize = 96;
/// A key costs a third of a run, and to some policies all objects differ. So after this many misses
/// in a row the memo is emptied, and is then tried in one of every [`RETRY_ROUNDS`] such rounds.
const MAX_MISSES: u32 = 128;
const RETRY_ROUNDS: u32 = 8;

/// The key is the projection itself, not a hash of it, so nothing can collide.
type Generation = HashMap<Box<[u8]>, Findings, foldhash::fast::RandomState>;

pub(crate) struct Memo {
    id: u64,
    /// Whether the code's results are a set, as in Rego.
    is_of_sets: bool,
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

impl Default for Memo {
    fn default() -> Self {
        Self {
            id: next_serial(),
            is_of_sets: false,
            generations: Mutex::default(),
            misses: AtomicU32::new(0),
        }
    }
}

impl Memo {
    pub fn of_sets() -> Self {
        Self {
            is_of_sets: true,
            ..Self::default()
        }
    }

    /// The verdict of `run`, which is not called for what the code cannot tell from an object that it
    /// has seen. `context` stands for all else that the code reads. The argument of `run` tells whether
    /// the object is to have its stand-in for a name.
    pub fn evaluate(
        &self,
        inputs: &Inputs,
        subject: &Subject,
        context: u64,
        run: impl Fn(bool) -> Verdict,
    ) -> Verdict {
        let (key, with_stand_in) = ([self.id, context], inputs.name != NameUse::Decides);
        let shared = with_stand_in.then(|| subject.shared_result(&inputs.deciding));
        let shared = shared.flatten();
        let known = shared.and_then(|it| it.borrow().clone().filter(|it| it.key == key));
        let mut verdict = known.map(|it| it.found.into_verdict()).unwrap_or_else(|| {
            let write_key = |out: &mut Vec<u8>| {
                out.extend(context.to_le_bytes());
                inputs.fingerprint(subject, out);
            };
            let verdict = self.recall_or(write_key, || run(with_stand_in));
            if let Some(shared) = shared.filter(|_| verdict.rests_on_subject()) {
                let found = Findings::of(&verdict);
                shared.replace(Some(SharedResult { key, found }));
            }
            verdict
        });
        // An error may quote the name.
        let is_error = |failure: &Failure| failure.kind != FailureKind::Limit;
        if with_stand_in && verdict.failure.as_ref().is_some_and(is_error) {
            let mut named = run(false);
            named.work += verdict.work;
            return named;
        }
        if inputs.name == NameUse::Printed {
            self.restore_name(subject, &mut verdict.messages);
        }
        verdict
    }

    /// Puts the name where the stand-in was printed. In a set, that may make two results one.
    fn restore_name(&self, subject: &Subject, messages: &mut Arc<[Message]>) {
        let Some(stand_in) = subject.stand_in.filter(|_| !messages.is_empty()) else {
            return;
        };
        let restore = |message: &Message| {
            let mut text = String::with_capacity(message.text.len());
            push_replaced(&mut text, &message.text, stand_in, &subject.names.name);
            Message {
                text,
                details: message.details.clone(),
                enforcement: message.enforcement.clone(),
                is_error: message.is_error,
            }
        };
        if !self.is_of_sets || messages.len() == 1 {
            *messages = messages.iter().map(restore).collect();
            return;
        }
        let mut named = Vec::from_iter(messages.iter().map(restore));
        named.sort();
        named.dedup();
        *messages = named.into();
    }

    /// The result that is known under the key that `write_key` gives, or else that of `run`.
    fn recall_or(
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
            known.map(Findings::into_verdict).unwrap_or_else(|| {
                let verdict = run();
                if verdict.rests_on_subject() {
                    self.generations.lock().insert(key, &Findings::of(&verdict));
                }
                verdict
            })
        })
    }
}

impl Generations {
    fn recall(&mut self, key: &[u8]) -> Option<Findings> {
        self.young.get(key).cloned().or_else(|| {
            let found = self.old.remove(key)?;
            self.insert(key, &found);
            Some(found)
        })
    }

    fn insert(&mut self, key: &[u8], found: &Findings) {
        let messages = found.0.as_deref().unwrap_or_default();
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
        self.young.insert(key.into(), found.clone());
    }
}
