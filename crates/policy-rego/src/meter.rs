//! The time and memory budget of the evaluation that runs on this thread.
//!
//! Memory is bounded twice. [`charge`] sums what an evaluation builds. [`weigh`] bounds the size
//! of one value *as a tree*: values share their parts, so a tiny one can take years to compare.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use nix::time::{ClockId, clock_gettime};
use regorus::Value;

use crate::{Error, ErrorKind, Location, error};

/// The bytes counted for each value, besides its text.
pub const NODE: u64 = 32;
const MAX_BUILT: u64 = 256 << 20;
const MAX_WEIGHT: u64 = 64 << 20;
const MAX_UNINTERRUPTED_STEPS: u64 = 1 << 30;
const MAX_HEIGHT: u32 = 1000;
/// Lighter values are quicker to walk again than to remember.
const REMEMBERED_WEIGHT: u64 = 2 << 10;
/// The bytes that may be built between two checks of the time.
const CHECK_INTERVAL: u64 = 16 << 10;
/// How long an evaluation runs before its CPU time begins to count.
const FIRST_LOOK: Duration = Duration::from_millis(1);
/// Keeps an enormous time limit from overflowing the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub const KEY_CONFLICT: &str = "object keys must be unique";
pub const RULE_CONFLICT: &str = "complete rules must not produce multiple outputs";
pub const FUNCTION_CONFLICT: &str = "functions must not produce multiple outputs for same inputs";

/// Why a builtin gave no value.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// Bad input: the expression is undefined and evaluation goes on.
    Undefined,
    Conflict(&'static str),
    /// OPA may have a value, which we cannot give. The cause never quotes an argument.
    Unsupported(&'static str),
    Time,
    Memory,
    Depth,
}

impl Stop {
    /// The error of an evaluation that this stopped at a line. Both evaluators report through it.
    #[cold]
    pub fn at(self, at: impl Into<Option<Location>>) -> Error {
        let (kind, message) = match self {
            Self::Conflict(message) => (ErrorKind::Conflict, message),
            Self::Unsupported(cause) => (
                ErrorKind::Runtime,
                &*format!("cannot give OPA's result: {cause}"),
            ),
            Self::Time => (ErrorKind::Limit, "evaluation exceeded the time limit"),
            Self::Memory => (ErrorKind::Limit, "evaluation exceeded the memory limit"),
            Self::Depth => (ErrorKind::Limit, "values or calls are nested too deeply"),
            Self::Undefined => (ErrorKind::Runtime, "the result is undefined"),
        };
        Error::new(kind, at.into(), message)
    }
}

#[derive(Clone, Copy)]
struct Size {
    weight: u64,
    height: u32,
}

/// When the time is up. A thread cannot use CPU faster than the clock runs, so the system call
/// that tells its CPU time is needed only rarely.
#[derive(Clone, Copy)]
struct Deadline {
    next_look: Instant,
    /// Unknown until the first look, which nearly no evaluation lasts long enough for.
    cpu: Option<Duration>,
}

/// The meter needs no destructor, which makes a thread-local as quick as a plain variable.
struct Meter {
    allowance: Cell<u64>,
    built: Cell<u64>,
    /// What [`charge`] has counted since it last checked the time.
    unchecked: Cell<u64>,
    time_limit: Cell<Duration>,
    deadline: Cell<Option<Deadline>>,
    now: Cell<Option<SystemTime>>,
}

/// The sizes of heavy values, by address. Holding the value keeps the address its own.
type Sizes = BTreeMap<usize, (Value, Size)>;

thread_local! {
    static METER: Meter = const {
        Meter {
            allowance: Cell::new(0),
            built: Cell::new(0),
            unchecked: Cell::new(0),
            time_limit: Cell::new(Duration::MAX),
            deadline: Cell::new(None),
            now: Cell::new(None),
        }
    };
    static SIZES: RefCell<Sizes> = const { RefCell::new(Sizes::new()) };
}

/// Runs one evaluation on a fresh budget. A panic in it becomes an error.
pub fn run<T>(
    inventory_weight: u64,
    time_limit: Duration,
    evaluate: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    reset(inventory_weight.saturating_mul(4), time_limit);
    let result = error::catch_panic(evaluate);
    reset(0, Duration::MAX);
    result
}

fn reset(allowance: u64, time_limit: Duration) {
    METER.with(|meter| {
        meter.allowance.set(allowance);
        meter.built.set(0);
        meter.unchecked.set(0);
        meter.time_limit.set(time_limit);
        meter.deadline.set(None);
        meter.now.set(None);
    });
    SIZES.with_borrow_mut(|sizes| {
        if !sizes.is_empty() {
            sizes.clear();
        }
    });
}

/// The time of day, fixed within one evaluation.
pub fn now() -> SystemTime {
    METER.with(|meter| {
        let now = meter.now.get().unwrap_or_else(SystemTime::now);
        meter.now.set(Some(now));
        now
    })
}

/// Stops an evaluation that has used up its CPU time.
pub fn check_time() -> Result<(), Stop> {
    METER.with(|meter| {
        let (now, limit) = (Instant::now(), meter.time_limit.get());
        let (wait, cpu) = match meter.deadline.get() {
            None => (FIRST_LOOK, None),
            Some(deadline) if now < deadline.next_look => return Ok(()),
            Some(deadline) => {
                let used = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID);
                let used = used.map_or(Duration::ZERO, Duration::from);
                let end = deadline.cpu.unwrap_or(used.saturating_add(limit));
                (end.checked_sub(used).ok_or(Stop::Time)?, Some(end))
            }
        };
        let next_look = now + wait.min(LONGEST_WAIT);
        meter.deadline.set(Some(Deadline { next_look, cpu }));
        Ok(())
    })
}

/// Counts `bytes` as built, and now and then checks the time. Call it before a large allocation.
pub fn charge(bytes: u64) -> Result<(), Stop> {
    METER.with(|meter| {
        meter.built.set(meter.built.get().saturating_add(bytes));
        if meter.built.get() > MAX_BUILT + meter.allowance.get() || bytes > max_weight() {
            return Err(Stop::Memory);
        }
        meter.unchecked.set(meter.unchecked.get() + NODE + bytes);
        if meter.unchecked.get() < CHECK_INTERVAL {
            return Ok(());
        }
        meter.unchecked.set(0);
        check_time()
    })
}

/// Checks that `count` things of `bytes` each would fit, without counting them as built.
pub fn room_for(count: usize, bytes: u64) -> Result<(), Stop> {
    let fits = (count as u64).saturating_mul(bytes) <= max_weight();
    if fits { Ok(()) } else { Err(Stop::Memory) }
}

/// Refuses a piece of work of `a` times `b` steps that could not be interrupted in good time.
pub fn spend(a: usize, b: usize) -> Result<(), Stop> {
    if a.saturating_mul(b) as u64 > MAX_UNINTERRUPTED_STEPS {
        return Err(Stop::Time);
    }
    check_time()
}

/// The size of `value` as a tree. After this it is safe to recurse over it.
pub fn weigh(value: &Value) -> Result<u64, Stop> {
    SIZES.with_borrow_mut(|sizes| Ok(size(value, 0, max_weight(), sizes)?.weight))
}

fn max_weight() -> u64 {
    MAX_WEIGHT + METER.with(|meter| meter.allowance.get())
}

#[inline]
fn size(value: &Value, depth: u32, max_weight: u64, sizes: &mut Sizes) -> Result<Size, Stop> {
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
    if let Some((_, size)) = sizes.get(&address) {
        return Ok(*size);
    }
    let size = size_of_collection(value, depth, max_weight, sizes)?;
    if size.weight > REMEMBERED_WEIGHT {
        sizes.insert(address, (value.clone(), size));
    }
    Ok(size)
}

fn size_of_collection(
    value: &Value,
    depth: u32,
    max_weight: u64,
    sizes: &mut Sizes,
) -> Result<Size, Stop> {
    if depth > MAX_HEIGHT {
        return Err(Stop::Depth);
    }
    let (mut weight, mut height) = (NODE, 1);
    let mut add = |part: &Value| {
        let part = size(part, depth + 1, max_weight, sizes)?;
        weight += part.weight;
        height = height.max(part.height + 1);
        if weight > max_weight {
            Err(Stop::Memory)
        } else {
            Ok(())
        }
    };
    match value {
        Value::Array(items) => items.as_slice().iter().try_for_each(add)?,
        Value::Set(items) => items.iter().try_for_each(add)?,
        Value::Object(fields) => {
            (fields.iter()).try_for_each(|(key, value)| add(key).and_then(|()| add(value)))?;
        }
        _ => {}
    }
    if height > MAX_HEIGHT {
        return Err(Stop::Depth);
    }
    Ok(Size { weight, height })
}
