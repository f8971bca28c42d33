//! The limits of one evaluation, and the arena from which it allocates.

use std::cell::Cell;
use std::time::Duration;

use bumpalo::Bump;
use nix::time::ClockId;

use crate::fault::{Fault, Limit, Result};
use crate::value::{Value, key_order};

/// Gatekeeper's budget for one object and constraint.
const MAX_COST: u64 = 1_000_000;
const MAX_BYTES: usize = 64 << 20;
/// How deep a comparison or the like descends into a value.
const MAX_NESTING: usize = 1_000;
/// Reading the thread's clock is a system call, which an ordinary evaluation never gets to make.
const WORK_BETWEEN_CLOCK_READS: usize = 20_000;
/// The bytes that can be copied or scanned in about the time of one step of the evaluator.
const BYTES_PER_WORK: usize = 8;

impl Limit {
    pub fn describe(self, time_limit: Duration) -> String {
        match self {
            Self::Cost => format!("stopped at the cost budget of {MAX_COST}"),
            Self::Memory => format!("stopped at the memory limit of {} MiB", MAX_BYTES >> 20),
            Self::Nesting => format!("stopped at a value nested over {MAX_NESTING} levels deep"),
            Self::Time => format!("stopped at the CPU time limit of {time_limit:?}"),
        }
    }
}

/// Counts two things. *Cost* follows Kubernetes' count of operations, so that the same loops run
/// out of budget. *Work* follows real effort, and only decides when to look at the clock.
pub(crate) struct Budget<'a> {
    pub arena: &'a Bump,
    cost: Cell<u64>,
    bytes: Cell<usize>,
    work: Cell<usize>,
    first_clock_read: Cell<Option<Duration>>,
    time_limit: Duration,
}

impl<'a> Budget<'a> {
    pub fn new(arena: &'a Bump, time_limit: Duration) -> Self {
        Self {
            arena,
            cost: Cell::new(0),
            bytes: Cell::new(0),
            work: Cell::new(0),
            first_clock_read: Cell::new(None),
            time_limit,
        }
    }

    pub fn reset_cost(&self) {
        self.cost.set(0);
    }

    /// Adds cost, which the next [`Self::step`] checks.
    #[inline]
    pub fn charge(&self, cost: u64) {
        self.cost.set(self.cost.get() + cost);
    }

    /// Adds cost and work, and checks both.
    #[inline]
    pub fn step(&self, cost: u64, work: usize) -> Result<()> {
        self.charge(cost);
        if self.cost.get() > MAX_COST {
            return Err(Fault::Stopped(Limit::Cost));
        }
        self.work(work)
    }

    #[inline]
    pub fn work(&self, amount: usize) -> Result<()> {
        self.work.set(self.work.get().saturating_add(amount));
        if self.work.get() > WORK_BETWEEN_CLOCK_READS {
            return self.read_clock();
        }
        Ok(())
    }

    /// The work of a pass over so many bytes.
    #[inline]
    pub fn scan(&self, bytes: usize) -> Result<()> {
        self.work(1 + bytes / BYTES_PER_WORK)
    }

    #[cold]
    fn read_clock(&self) -> Result<()> {
        self.work.set(0);
        let Ok(now) = ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from) else {
            return Err(Fault::Stopped(Limit::Time));
        };
        let start = self.first_clock_read.get().unwrap_or(now);
        self.first_clock_read.set(Some(start));
        if now.saturating_sub(start) > self.time_limit {
            return Err(Fault::Stopped(Limit::Time));
        }
        Ok(())
    }

    /// The depth of the level below this one in a value.
    pub fn descend(&self, depth: usize) -> Result<usize> {
        if depth >= MAX_NESTING {
            return Err(Fault::Stopped(Limit::Nesting));
        }
        Ok(depth + 1)
    }

    /// Checks that so many more bytes would fit. Call it before a temporary buffer grows.
    #[inline]
    pub fn fits(&self, bytes: usize) -> Result<()> {
        if bytes > MAX_BYTES - self.bytes.get() {
            return Err(Fault::Stopped(Limit::Memory));
        }
        Ok(())
    }

    /// Counts bytes as held until the evaluation ends.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.fits(bytes)?;
        self.bytes.set(self.bytes.get() + bytes);
        self.scan(bytes)
    }

    pub fn keep<T: Copy>(&self, value: T) -> Result<&'a T> {
        self.reserve(size_of::<T>())?;
        Ok(self.arena.alloc(value))
    }

    pub fn optional(&self, value: Option<Value<'a>>) -> Result<Value<'a>> {
        let kept = value.map(|value| self.keep(value)).transpose()?;
        Ok(Value::Optional(kept))
    }

    pub fn string(&self, text: &str) -> Result<Value<'a>> {
        self.reserve(text.len())?;
        Ok(Value::Str(self.arena.alloc_str(text)))
    }

    /// A copy of `text`, changed in place.
    #[inline]
    pub fn edited(&self, text: &str, edit: impl FnOnce(&mut str)) -> Result<Value<'a>> {
        self.reserve(text.len())?;
        let copy = self.arena.alloc_str(text);
        edit(copy);
        Ok(Value::Str(copy))
    }

    pub fn concat<'p>(&self, parts: impl Iterator<Item = &'p str> + Clone) -> Result<Value<'a>> {
        let length = parts.clone().map(str::len).fold(0, usize::saturating_add);
        self.reserve(length)?;
        let mut text = bumpalo::collections::String::with_capacity_in(length, self.arena);
        parts.for_each(|part| text.push_str(part));
        Ok(Value::Str(text.into_bump_str()))
    }

    /// The first `length` items, which must all be there.
    #[inline]
    pub fn slice<T: Copy>(
        &self,
        length: usize,
        items: impl Iterator<Item = T>,
    ) -> Result<&'a mut [T]> {
        self.reserve(length.saturating_mul(size_of::<T>()))?;
        let mut slice = bumpalo::collections::Vec::with_capacity_in(length, self.arena);
        slice.extend(items.take(length));
        Ok(slice.into_bump_slice_mut())
    }

    #[inline]
    pub fn list(&self, items: impl ExactSizeIterator<Item = Value<'a>>) -> Result<Value<'a>> {
        Ok(Value::List(self.slice(items.len(), items)?))
    }

    /// Appends to a temporary list of which the final length is not known.
    #[inline]
    pub fn push<T>(&self, items: &mut Vec<T>, item: T) -> Result<()> {
        self.fits((items.len() + 1) * size_of::<T>())?;
        items.push(item);
        self.work(1)
    }

    /// Of entries with equal keys, the last one stays.
    pub fn map(&self, mut entries: Vec<(Value<'a>, Value<'a>)>) -> Result<Value<'a>> {
        if let Some((key, _)) = entries.iter().find(|entry| !entry.0.kind().is_ordered()) {
            return Err(Fault::new(format!("unsupported key type: {}", key.kind())));
        }
        entries.reverse();
        self.sort(&mut entries)?;
        entries.dedup_by(|a, b| key_order(a.0, b.0).is_eq());
        Ok(Value::Map(self.slice(entries.len(), entries.into_iter())?))
    }

    /// Sorts by key, stably. A sort cannot be interrupted, so the text of its keys, which may
    /// all borrow one long string, must fit the memory limit as if it had been copied.
    pub fn sort(&self, entries: &mut [(Value<'a>, Value<'a>)]) -> Result<()> {
        let lengths = entries.iter().map(|entry| entry.0.byte_len());
        let bytes = lengths.fold(size_of_val(entries), usize::saturating_add);
        self.fits(bytes)?;
        entries.sort_by(|a, b| key_order(a.0, b.0));
        self.work(bytes)
    }
}
