//! regorus, loaded with the core of one policy.

mod gather;

use std::{
    cell::Cell,
    num::{NonZeroU32, NonZeroUsize},
    sync::Arc,
};

use regorus::{Engine, LimitError, PolicyLengthConfig, Value};

use crate::{
    Error, ErrorKind, Location,
    compile::{Core, Operation, Site, input_key},
    error::catch_panic,
    meter::{self, Stop},
    outside,
    value::{self, follow, object},
};

thread_local! {
    /// Why a call site stopped the evaluation. regorus would keep only the text of an error.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
    /// The last line that reported to the meter, for regorus's errors that name none.
    static LAST_TICK: Cell<Option<Location>> = const { Cell::new(None) };
}

pub struct Interpreter {
    core: Arc<Core>,
    unused: Engine,
    /// An error or a panic can leave an engine in mid-evaluation, so only a success returns it.
    idle: Option<Engine>,
}

impl Interpreter {
    /// Parses the core afresh: regorus counts references to its syntax tree at every step, and
    /// threads that shared one would contend for those counters.
    pub fn load(core: &Arc<Core>) -> Result<Self, Error> {
        Ok(Self {
            core: core.clone(),
            unused: catch_panic(|| engine(core).map_err(|error| explain(core, &error, None)))?,
            idle: None,
        })
    }

    /// Evaluates `violation`. The meter must be running.
    pub fn violations(&mut self, review: &Value, parameters: &Value) -> Result<Value, Error> {
        let mut engine = self.idle.take().unwrap_or_else(|| self.unused.clone());
        gather::reset();
        FAILURE.set(None);
        engine.set_input(self.input(review, parameters));
        let result = engine.eval_rule(self.core.entry.clone());
        if let Some(error) = FAILURE.take() {
            return Err(error);
        }
        let value = result.map_err(|error| explain(&self.core, &error, LAST_TICK.take()))?;
        self.idle = Some(engine);
        Ok(value)
    }

    fn input(&self, review: &Value, parameters: &Value) -> Value {
        // `with` can only replace what is in the input. Other policies ask for what they need.
        let inventory = self.core.overrides.then(|| outside::inventory(&[]).ok());
        let fields = [
            (
                input_key::INVENTORY,
                inventory.flatten().unwrap_or(Value::Null),
            ),
            (input_key::INPUT, value::input(review, parameters)),
            (input_key::OBJECT, review["object"].clone()),
            (input_key::PARAMETERS, parameters.clone()),
        ];
        object(fields.map(|(key, value)| (key.into(), value)))
    }
}

fn engine(core: &Core) -> anyhow::Result<Engine> {
    let mut engine = Engine::new();
    // Otherwise a conflict inside a function can be swallowed. The core calls none of regorus's
    // builtins directly, so builtin errors are unaffected.
    engine.set_strict_builtin_errors(true);
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col: NonZeroU32::MAX,
        max_file_bytes: NonZeroUsize::MAX,
        max_lines: NonZeroUsize::MAX,
    });
    engine.add_policy(Core::FILE.into(), core.text.clone())?;
    for (index, site) in core.sites.iter().enumerate() {
        let (arity, site) = (site.arity(), site.clone());
        let call = move |arguments: Vec<Value>| call(&site, &arguments);
        engine.add_extension(Site::name(index), arity, Box::new(call))?;
    }
    engine.eval_rule(Core::EMPTY_RULE.into())?;
    Ok(engine)
}

fn call(site: &Site, arguments: &[Value]) -> anyhow::Result<Value> {
    let mut given = arguments.iter();
    let mut next = || given.next().unwrap_or(&Value::Undefined);
    let result = match &site.operation {
        Operation::Constant(value) => Ok(value.clone()),
        Operation::Tick { bytes, .. } => {
            LAST_TICK.set(Some(site.at));
            (meter::check_time().and_then(|()| meter::charge(*bytes))).map(|()| Value::Bool(true))
        }
        Operation::Offer { group, conflict } => {
            gather::offer(*group, next(), conflict).map(|()| Value::Undefined)
        }
        Operation::Add { group } => {
            gather::add(*group, next());
            Ok(Value::Undefined)
        }
        Operation::Take { group, otherwise } => {
            let value = gather::take(*group).unwrap_or_else(|| otherwise.clone());
            match otherwise {
                // Sets of sets can double in size from rule to rule.
                Value::Set(_) => meter::weigh(&value).map(|_| value),
                _ => Ok(value),
            }
        }
        Operation::Lookup(keys) => {
            let root = next();
            let keys = keys
                .iter()
                .map(|key| key.as_ref().unwrap_or_else(&mut next));
            Ok(follow(root, keys).clone())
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
            FAILURE.set(FAILURE.take().or_else(|| Some(stop.at(site.at))));
            // regorus unwinds at once only for its own limit errors.
            Err(LimitError::MemoryLimitExceeded { usage: 0, limit: 0 }.into())
        }
    }
}

/// Restates one of regorus's errors, which are only text, in terms of the author's source.
fn explain(core: &Core, error: &anyhow::Error, last_tick: Option<Location>) -> Error {
    let text = error.to_string();
    let at = text
        .split_once(Core::FILE)
        .and_then(|(_, rest)| core.location(rest.split(':').nth(1)?.parse().ok()?))
        .or(last_tick);
    let cause = text
        .split_once("\nerror: ")
        .map_or(text.as_str(), |(_, cause)| cause);
    let conflict = |message| Error::new(ErrorKind::Conflict, at, message);
    if cause.starts_with("value for key") {
        conflict(meter::KEY_CONFLICT)
    } else if cause.starts_with("function") && cause.contains("multiple outputs") {
        conflict(meter::FUNCTION_CONFLICT)
    } else if cause.contains("multiple outputs") || cause.starts_with("rule conflicts") {
        conflict(meter::RULE_CONFLICT)
    } else if cause.contains("nesting") {
        Stop::Depth.at(at)
    } else {
        Error::new(
            ErrorKind::Runtime,
            at,
            &format!("the interpreter failed: {cause:.200}"),
        )
    }
}
