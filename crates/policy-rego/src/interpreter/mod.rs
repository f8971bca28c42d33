//! regorus, loaded with the core of one policy.

mod gather;
mod text;

use std::{
    cell::Cell,
    num::{NonZeroU32, NonZeroUsize},
};

use regorus::{Engine, LimitError, PolicyLengthConfig, Value};
use text::{Callback, Core};

use crate::{
    Error, ErrorKind, Location,
    error::catch_panic,
    meter::{self, Stop},
    outside,
    plan::Plan,
    value::{self, elements, object},
};

thread_local! {
    /// Why a callback stopped the evaluation. regorus would keep only the text of an error.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
    /// The line of the last callback, for regorus's own errors.
    static LAST_LINE: Cell<Option<Location>> = const { Cell::new(None) };
}

pub struct Interpreter {
    unused: Engine,
    /// An error or a panic can leave an engine in mid-evaluation, so only a success returns it.
    idle: Option<Engine>,
}

impl Interpreter {
    /// Parses the core afresh: regorus counts references to its syntax tree at every step, and
    /// threads that shared one would contend for those counters.
    pub fn load(plan: &Plan) -> Result<Self, Error> {
        let load = || engine(Core::new(plan)).map_err(|error| explain(&error, Some(plan.at)));
        let (unused, idle) = (catch_panic(load)?, None);
        Ok(Self { unused, idle })
    }

    /// Evaluates `violation` of the plan that it was loaded with. The meter must be running.
    pub fn violations(
        &mut self,
        plan: &Plan,
        review: &Value,
        parameters: &Value,
    ) -> Result<Value, Error> {
        let mut engine = self.idle.take().unwrap_or_else(|| self.unused.clone());
        gather::reset();
        FAILURE.set(None);
        // `with` can only replace what is in the input. Other policies ask for what they need.
        let inventory = (plan.first_override).and_then(|_| outside::inventory(&[]).ok());
        engine.set_input(object([
            ("inventory".into(), inventory.unwrap_or(Value::Null)),
            ("input".into(), value::input(review, parameters)),
        ]));
        let result = engine.eval_rule(format!("data.p.r{}", plan.entry));
        if let Some(error) = FAILURE.take() {
            return Err(error);
        }
        let value = result.map_err(|error| explain(&error, LAST_LINE.take()))?;
        self.idle = Some(engine);
        Ok(value)
    }
}

fn engine(core: Core) -> anyhow::Result<Engine> {
    let mut engine = Engine::new();
    // Otherwise an error inside a function can be swallowed. The core calls none of regorus's
    // builtins directly, so builtin errors are unaffected.
    engine.set_strict_builtin_errors(true);
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col: NonZeroU32::MAX,
        max_file_bytes: NonZeroUsize::MAX,
        max_lines: NonZeroUsize::MAX,
    });
    engine.add_policy("core.rego".into(), core.text)?;
    for (index, (callback, at)) in core.callbacks.into_iter().enumerate() {
        let extension = move |arguments: Vec<Value>| call(&callback, at, &arguments[0]);
        engine.add_extension(format!("e{index}"), 1, Box::new(extension))?;
    }
    // Evaluating this makes regorus analyse the module and nothing more.
    engine.eval_rule("data.p.empty".into())?;
    Ok(engine)
}

fn call(callback: &Callback, at: Location, arguments: &Value) -> anyhow::Result<Value> {
    LAST_LINE.set(Some(at));
    match meter::check_time().and_then(|()| callback(&Vec::from_iter(elements(arguments)))) {
        Ok(value) => Ok(value),
        Err(Stop::Undefined) => Ok(Value::Undefined),
        Err(stop) => {
            FAILURE.set(FAILURE.take().or_else(|| Some(stop.at(at))));
            // regorus unwinds at once only for its own limit errors.
            Err(LimitError::MemoryLimitExceeded { usage: 0, limit: 0 }.into())
        }
    }
}

/// Restates one of regorus's errors, which are only text, in terms of the author's source.
fn explain(error: &anyhow::Error, at: Option<Location>) -> Error {
    let text = error.to_string();
    let cause = text.split_once("\nerror: ").map_or(&*text, |it| it.1);
    if cause.starts_with("value for key") {
        Stop::Conflict(meter::KEY_CONFLICT).at(at)
    } else if cause.contains("nesting") {
        Stop::Depth.at(at)
    } else {
        // What it quotes could be a Secret's.
        let words = cause
            .split(['`', '"', '\'', '\n'])
            .next()
            .unwrap_or_default();
        let message = format!("the interpreter failed: {words:.200}");
        Error::new(ErrorKind::Runtime, at, &message)
    }
}
