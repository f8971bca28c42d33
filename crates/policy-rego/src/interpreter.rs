//! regorus, loaded with the core of one policy.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use regorus::{Engine, LimitError, PolicyLengthConfig, Value, utils::limits::ExecutionTimerConfig};

use crate::{
    Error, ErrorKind, Location,
    compile::{Core, Operation, Site},
    gather,
    memo::Memo,
    meter::{self, Stop},
    outside,
};

/// How many of regorus's steps pass between two looks at the clock.
const CLOCK_INTERVAL: NonZeroU32 = NonZeroU32::new(32).unwrap();

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Fast,
    /// Every loop and function reports its line, time and memory to the meter.
    Metered,
}

pub enum Failure {
    /// The wall-clock limit passed, which says nothing yet about the policy.
    Interrupted,
    Error(Error),
}

pub struct Interpreter {
    core: Arc<Core>,
    /// An error can leave an engine in mid-evaluation, so it is replaced by a copy of this one.
    pristine: Engine,
    engine: Engine,
}

impl Interpreter {
    /// Parses the core afresh: regorus counts references to its syntax tree at every step, and
    /// threads that shared one would contend for those counters.
    pub fn load(core: &Arc<Core>, mode: Mode) -> Result<Self, Error> {
        let pristine = guarded(|| {
            let mut engine = Engine::new();
            // Otherwise a conflict inside a function can be swallowed. The core calls none of
            // regorus's builtins directly, so builtin errors are unaffected.
            engine.set_strict_builtin_errors(true);
            engine.set_policy_length_config(PolicyLengthConfig {
                max_col: NonZeroU32::MAX,
                max_file_bytes: NonZeroUsize::MAX,
                max_lines: NonZeroUsize::MAX,
            });
            engine.add_policy(Core::FILE.into(), core.text(mode == Mode::Metered))?;
            let memo = Arc::new(Mutex::new(Memo::default()));
            for (index, site) in core.sites.iter().enumerate() {
                let (arity, site, memo) = (site.arity(), site.clone(), memo.clone());
                let call = move |arguments: Vec<Value>| call(&site, &arguments, &memo);
                engine.add_extension(Site::name(index), arity, Box::new(call))?;
            }
            engine.eval_rule(Core::EMPTY_RULE.into())?;
            Ok(engine)
        })
        .map_err(|error| explain(core, &error))?;
        Ok(Self {
            core: core.clone(),
            engine: pristine.clone(),
            pristine,
        })
    }

    /// Evaluates a rule. The meter must be running.
    pub fn run(
        &mut self,
        rule: &str,
        input: &Value,
        wall_limit: Duration,
    ) -> Result<Value, Failure> {
        let engine = &mut self.engine;
        let timer = ExecutionTimerConfig {
            limit: wall_limit,
            check_interval: CLOCK_INTERVAL,
        };
        engine.set_execution_timer_config(timer);
        engine.set_input(input.clone());
        let result = guarded(|| engine.eval_rule(rule.to_owned()));
        let failure = match (meter::take_failure(), result) {
            (None, Ok(value)) => return Ok(value),
            (Some(error), _) => Failure::Error(error),
            (None, Err(error)) if error.is::<LimitError>() => Failure::Interrupted,
            (None, Err(error)) => Failure::Error(explain(&self.core, &error)),
        };
        self.engine = self.pristine.clone();
        gather::reset();
        Err(failure)
    }
}

fn guarded<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(anyhow::anyhow!("panic: {}", text.unwrap_or("no message")))
    })
}

fn call(site: &Site, arguments: &[Value], memo: &Mutex<Memo>) -> anyhow::Result<Value> {
    // Each thread loads its own interpreter, so the lock is never contended.
    let memo = || memo.lock().unwrap_or_else(PoisonError::into_inner);
    let mut given = arguments.iter();
    let mut next = || given.next().unwrap_or(&Value::Undefined);
    let result = match &site.operation {
        Operation::Constant(value) => Ok(value.clone()),
        Operation::Tick { bytes, .. } => meter::tick(site.at, *bytes).map(|()| Value::Bool(true)),
        Operation::Offer { group, is_function } => {
            let conflict = if *is_function {
                gather::FUNCTION_CONFLICT
            } else {
                gather::RULE_CONFLICT
            };
            gather::offer(*group, next(), conflict).map(|()| Value::Undefined)
        }
        Operation::Add { group } => {
            gather::add(*group, next());
            Ok(Value::Undefined)
        }
        Operation::Take { group, otherwise } => {
            Ok(gather::take(*group).unwrap_or_else(|| otherwise.clone()))
        }
        Operation::Recall { group, .. } => memo().recall(*group, arguments).ok_or(Stop::Undefined),
        Operation::Remember { group, arity } => {
            let (arguments, result) = (
                &arguments[..usize::from(*arity)],
                &arguments[usize::from(*arity)],
            );
            memo().remember(*group, arguments, result);
            Ok(result.clone())
        }
        Operation::Lookup(keys) => {
            let root = next();
            let keys = keys
                .iter()
                .map(|key| key.as_ref().unwrap_or_else(&mut next));
            Ok(keys.fold(root, |value, key| &value[key]).clone())
        }
        Operation::Inventory(keys) => {
            let keys = keys
                .iter()
                .map(|key| key.as_ref().unwrap_or_else(&mut next));
            outside::inventory(&Vec::from_iter(keys))
        }
        Operation::Builtin(builtin, constants) => {
            let mut all = [&Value::Undefined; 4];
            for (slot, constant) in all.iter_mut().zip(constants) {
                *slot = constant.as_ref().unwrap_or_else(&mut next);
            }
            builtin.call(&all[..constants.len()])
        }
    };
    match result {
        Ok(value) => Ok(value),
        Err(Stop::Undefined) => Ok(Value::Undefined),
        Err(stop) => {
            meter::fail(stopped(stop, Some(site.at)));
            // regorus unwinds at once only for its own limit errors.
            Err(LimitError::MemoryLimitExceeded { usage: 0, limit: 0 }.into())
        }
    }
}

pub fn stopped(stop: Stop, at: Option<Location>) -> Error {
    let (kind, message) = match stop {
        Stop::Conflict(message) => (ErrorKind::Conflict, message),
        Stop::Time => (ErrorKind::Limit, "evaluation exceeded the time limit"),
        Stop::Memory => (ErrorKind::Limit, "evaluation exceeded the memory limit"),
        Stop::Depth => (ErrorKind::Limit, "values or calls are nested too deeply"),
        Stop::Undefined => (ErrorKind::Runtime, "the result is undefined"),
    };
    Error::new(kind, at, message)
}

/// Restates one of regorus's errors, which are only text, in terms of the author's source.
fn explain(core: &Core, error: &anyhow::Error) -> Error {
    let text = error.to_string();
    let at = text
        .split_once(Core::FILE)
        .and_then(|(_, rest)| core.location(rest.split(':').nth(1)?.parse().ok()?));
    let cause = text
        .split_once("\nerror: ")
        .map_or(text.as_str(), |(_, cause)| cause);
    let conflict = |message| Error::new(ErrorKind::Conflict, at, message);
    if cause.starts_with("value for key") {
        conflict(gather::KEY_CONFLICT)
    } else if cause.starts_with("function") && cause.contains("multiple outputs") {
        conflict(gather::FUNCTION_CONFLICT)
    } else if cause.contains("multiple outputs") || cause.starts_with("rule conflicts") {
        conflict(gather::RULE_CONFLICT)
    } else if cause.contains("nesting") {
        stopped(Stop::Depth, at.or_else(meter::last_tick))
    } else {
        Error::new(
            ErrorKind::Runtime,
            at,
            &format!("the interpreter failed: {cause:.200}"),
        )
    }
}
