//! The time and memory budget of the evaluation that runs on this thread.
//!
//! Memory is bounded twice. [`charge`] sums what an evaluation builds. [`weigh`] bounds the size
//! of one value *as a tree*: values share their parts, so a tiny one can take years to compare.

use std::{
    cell::RefCell,
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use nix::time::{ClockId, clock_gettime};
use regorus::Value;

use crate::{Error, Location};

/// The bytes counted for each value, besides its text.
pub const NODE: u64 = 32;
const MAX_BUILT: u64 = 256 << 20;
const MAX_WEIGHT: u64 = 64 << 20;
const MAX_UNINTERRUPTED_STEPS: u64 = 1 << 30;
const MAX_HEIGHT: u32 = 1000;
/// Lighter values are quicker to walk again than to remember.
const REMEMBERED_WEIGHT: u64 = 16 << 10;

/// Why a builtin gave no value.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// Bad input: the expression is undefined and evaluation goes on.
    Undefined,
    Conflict(&'static str),
    Time,
    Memory,
    Depth,
}

#[derive(Clone, Copy)]
struct Size {
    weight: u64,
    height: u32,
}

struct Deadline {
    cpu: Duration,
    /// A thread cannot use CPU faster than the clock runs, so no system call is due before this.
    not_before: Instant,
}

#[derive(Default)]
struct Meter {
    allowance: u64,
    built: u64,
    /// By address. Holding the value keeps the address its own.
    sizes: HashMap<usize, (Value, Size)>,
    deadline: Option<Deadline>,
    now: Option<SystemTime>,
    last_tick: Option<Location>,
    failure: Option<Error>,
}

thread_local! {
    static METER: RefCell<Meter> = RefCell::default();
}

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// Begins an evaluation.
pub fn start(inventory_weight: u64, cpu_limit: Option<Duration>) {
    let deadline = cpu_limit.and_then(|limit| {
        let not_before = Instant::now().checked_add(limit)?;
        Some(Deadline {
            cpu: cpu_time().checked_add(limit)?,
            not_before,
        })
    });
    METER.set(Meter {
        allowance: inventory_weight.saturating_mul(4),
        deadline,
        ..Meter::default()
    });
}

/// Ends an evaluation, releasing what it held.
pub fn finish() {
    METER.take();
}

pub fn fail(error: Error) {
    METER.with_borrow_mut(|meter| {
        meter.failure.get_or_insert(error);
    });
}

pub fn take_failure() -> Option<Error> {
    METER.with_borrow_mut(|meter| meter.failure.take())
}

pub fn last_tick() -> Option<Location> {
    METER.with_borrow(|meter| meter.last_tick)
}

/// The time of day, fixed within one evaluation.
pub fn now() -> SystemTime {
    METER.with_borrow_mut(|meter| *meter.now.get_or_insert_with(SystemTime::now))
}

/// Notes that the evaluation has reached `at`, building about `bytes` on the way.
pub fn tick(at: Location, bytes: u64) -> Result<(), Stop> {
    METER.with_borrow_mut(|meter| meter.last_tick = Some(at));
    charge(bytes)
}

/// Counts `bytes` as built, and checks the time. Call it before a large allocation.
pub fn charge(bytes: u64) -> Result<(), Stop> {
    METER.with_borrow_mut(|meter| {
        meter.built = meter.built.saturating_add(bytes);
        if meter.built > MAX_BUILT + meter.allowance || bytes > MAX_WEIGHT + meter.allowance {
            return Err(Stop::Memory);
        }
        if let Some(deadline) = &mut meter.deadline
            && Instant::now() >= deadline.not_before
        {
            let left = deadline.cpu.checked_sub(cpu_time()).ok_or(Stop::Time)?;
            deadline.not_before = Instant::now() + left;
        }
        Ok(())
    })
}

/// Checks that `count` things of `bytes` each would fit, without counting them as built.
pub fn room_for(count: usize, bytes: u64) -> Result<(), Stop> {
    let fits = (count as u64).saturating_mul(bytes) <= METER.with_borrow(Meter::max_weight);
    if fits { Ok(()) } else { Err(Stop::Memory) }
}

/// Refuses a piece of work of `a` times `b` steps that could not be interrupted in good time.
pub fn spend(a: usize, b: usize) -> Result<(), Stop> {
    if a.saturating_mul(b) as u64 > MAX_UNINTERRUPTED_STEPS {
        Err(Stop::Time)
    } else {
        Ok(())
    }
}

/// The size of `value` as a tree. After this it is safe to recurse over it.
pub fn weigh(value: &Value) -> Result<u64, Stop> {
    METER.with_borrow_mut(|meter| Ok(meter.size(value, 0)?.weight))
}

impl Meter {
    fn max_weight(&self) -> u64 {
        MAX_WEIGHT + self.allowance
    }

    fn size(&mut self, value: &Value, depth: u32) -> Result<Size, Stop> {
        let leaf = |bytes: usize| {
            Ok(Size {
                weight: NODE + bytes as u64,
                height: 0,
            })
        };
        let address = match value {
            Value::String(text) => return leaf(text.len()),
            Value::Array(items) => Arc::as_ptr(items).addr(),
            Value::Set(items) => Arc::as_ptr(items).addr(),
            Value::Object(fields) => Arc::as_ptr(fields).addr(),
            _ => return leaf(0),
        };
        if let Some((_, size)) = self.sizes.get(&address) {
            return Ok(*size);
        }
        if depth > MAX_HEIGHT {
            return Err(Stop::Depth);
        }
        let mut size = Size {
            weight: NODE,
            height: 1,
        };
        let mut add = |part: &Value| {
            let part = self.size(part, depth + 1)?;
            size.weight += part.weight;
            size.height = size.height.max(part.height + 1);
            if size.weight > self.max_weight() {
                Err(Stop::Memory)
            } else {
                Ok(())
            }
        };
        match value {
            Value::Array(items) => items.iter().try_for_each(add)?,
            Value::Set(items) => items.iter().try_for_each(add)?,
            Value::Object(fields) => {
                fields
                    .iter()
                    .try_for_each(|(key, value)| add(key).and_then(|()| add(value)))?;
            }
            _ => {}
        }
        if size.height > MAX_HEIGHT {
            return Err(Stop::Depth);
        }
        if size.weight > REMEMBERED_WEIGHT {
            self.sizes.insert(address, (value.clone(), size));
        }
        Ok(size)
    }
}
