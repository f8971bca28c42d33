//! OPA's builtins. Bad input makes a call undefined; only a limit makes it an error.

mod collections;
mod crypto;
pub mod encoding;
pub mod internal;
mod kinds;
mod net;
pub mod numbers;
mod patch;
mod patterns;
mod sprintf;
mod strings;
mod table;
pub mod text;
mod time;
mod uri;
mod uuid;

use std::{collections::HashMap, fmt, sync::LazyLock};

use regorus::{
    Value,
    unstable::{BUILTINS, Expr, Ref, Source, Span},
    value::Set,
};

use crate::meter::{self, NODE, Stop};
pub use kinds::Kinds;

type Outcome<T = Value> = Result<T, Stop>;
type Arguments<'a> = &'a [&'a Value];

pub struct Builtin {
    pub name: &'static str,
    parameters: [Kinds; 4],
    arity: usize,
    result: Kinds,
    implementation: Implementation,
}

#[derive(Clone, Copy)]
enum Implementation {
    Builds(fn(Arguments<'_>) -> Outcome),
    /// Returns an argument or a part of one, so there is nothing to meter.
    Selects(fn(Arguments<'_>) -> Outcome),
    /// regorus's builtin of the same name agrees with OPA's.
    Regorus,
    /// regorus's operator does.
    Comparison(&'static str),
    Impure,
    Missing,
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub fn find(name: &str) -> Option<&'static Builtin> {
    static BY_NAME: LazyLock<HashMap<&str, &Builtin>> = LazyLock::new(|| {
        table::ALL
            .iter()
            .map(|builtin| (builtin.name, builtin))
            .collect()
    });
    BY_NAME.get(name).copied()
}

/// A builtin that this crate itself names.
pub fn known(name: &str) -> &'static Builtin {
    find(name).expect("the name is in the table")
}

impl Builtin {
    /// `signature` lists each parameter's [`Kinds`] and a space, then the result's.
    const fn new(name: &'static str, signature: &str, implementation: Implementation) -> Self {
        let (mut parameters, mut arity, mut kinds) = ([Kinds::NONE; 4], 0, Kinds::NONE);
        let mut letters = signature.as_bytes();
        while let [letter, rest @ ..] = letters {
            if *letter == b' ' {
                parameters[arity] = kinds;
                (arity, kinds) = (arity + 1, Kinds::NONE);
            } else {
                kinds = kinds.with(*letter);
            }
            letters = rest;
        }
        Self {
            name,
            parameters,
            arity,
            result: kinds,
            implementation,
        }
    }

    pub fn arity(&self) -> usize {
        self.arity
    }

    pub fn parameter(&self, position: usize) -> Kinds {
        self.parameters[position]
    }

    pub fn result(&self) -> Kinds {
        self.result
    }

    pub fn comparison(&self) -> Option<&'static str> {
        if let Implementation::Comparison(symbol) = self.implementation {
            Some(symbol)
        } else {
            None
        }
    }

    pub fn selects(&self) -> bool {
        matches!(self.implementation, Implementation::Selects(_))
    }

    /// Whether it reads the clock or external data.
    pub fn is_volatile(&self) -> bool {
        matches!(self.name, "time.now_ns" | "external_data")
    }

    /// Whether its result depends on more than its arguments.
    pub fn varies(&self) -> bool {
        self.is_volatile() || std::ptr::eq(self, &internal::CANDIDATES)
    }

    pub fn is_deprecated(&self) -> bool {
        matches!(
            self.name,
            "all" | "any" | "net.cidr_overlap" | "re_match" | "set_diff"
        ) || self.name.starts_with("cast_")
    }

    /// What follows "is not supported", if it is not.
    pub fn refusal(&self) -> Option<&'static str> {
        match self.implementation {
            Implementation::Impure => {
                Some(": a policy cannot reach the network or the host, or be random")
            }
            Implementation::Missing => Some(""),
            _ => None,
        }
    }

    pub fn call(&self, arguments: Arguments<'_>) -> Outcome {
        if !arguments
            .iter()
            .zip(self.parameters)
            .all(|(given, wanted)| Kinds::of(given).overlaps(wanted))
        {
            // These answer for a value of any type.
            return self
                .name
                .ends_with("is_valid")
                .then_some(false.into())
                .or_undefined();
        }
        let value = match self.implementation {
            Implementation::Selects(select) => return select(arguments),
            Implementation::Builds(build) => build(arguments)?,
            Implementation::Regorus => delegate(self.name, arguments)?,
            Implementation::Comparison(symbol) => return Ok(compare(symbol, arguments).into()),
            Implementation::Impure | Implementation::Missing => return Err(Stop::Undefined),
        };
        let length = match &value {
            Value::String(text) => return meter::charge(text.len() as u64).map(|()| value),
            Value::Array(items) => items.len(),
            Value::Set(items) => items.len(),
            Value::Object(fields) => 2 * fields.len(),
            _ => return Ok(value),
        };
        meter::charge(length as u64 * NODE)?;
        meter::weigh(&value)?;
        Ok(value)
    }
}

/// What regorus's operator gives.
fn compare(symbol: &str, operands: Arguments<'_>) -> bool {
    let (a, b) = (operands[0], operands[1]);
    match symbol {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        _ => a >= b,
    }
}

/// Calls one of regorus's builtins, which want a place in some source for their error messages.
fn delegate(name: &str, arguments: Arguments<'_>) -> Outcome {
    thread_local! {
        static NOWHERE: Option<(Span, [Ref<Expr>; 4])> = {
            Source::from_contents(String::new(), " ".into()).ok().map(|source| {
                let span = Span { source, line: 1, col: 1, start: 0, end: 0 };
                let null = |_| Ref::new(Expr::Null { span: span.clone(), value: Value::Null, eidx: 0 });
                (span.clone(), std::array::from_fn(null))
            })
        };
    }
    let (builtin, _) = BUILTINS.get(name).or_undefined()?;
    let values: Vec<Value> = arguments.iter().copied().cloned().collect();
    NOWHERE.with(|nowhere| {
        let (span, expressions) = nowhere.as_ref().or_undefined()?;
        match builtin(span, &expressions[..values.len()], &values, true) {
            Ok(Value::Undefined) => Err(Stop::Undefined),
            Ok(value) => Ok(value),
            Err(error) if error.to_string().contains("nesting limit") => Err(Stop::Depth),
            Err(_) => Err(Stop::Undefined),
        }
    })
}

trait OrUndefined<T> {
    fn or_undefined(self) -> Outcome<T>;
}

impl<T> OrUndefined<T> for Option<T> {
    fn or_undefined(self) -> Outcome<T> {
        self.ok_or(Stop::Undefined)
    }
}

impl<T, E> OrUndefined<T> for Result<T, E> {
    fn or_undefined(self) -> Outcome<T> {
        self.map_err(|_| Stop::Undefined)
    }
}

fn string(value: &Value) -> Outcome<&str> {
    if let Value::String(text) = value {
        Ok(text)
    } else {
        Err(Stop::Undefined)
    }
}

fn integer(value: &Value) -> Outcome<i64> {
    if let Value::Number(number) = value {
        number.as_i64().or_undefined()
    } else {
        Err(Stop::Undefined)
    }
}

/// The elements of an array or set. Any other value stands for itself.
pub fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    let (slice, set) = match value {
        Value::Array(items) => (items.as_slice(), None),
        Value::Set(items) => (&[][..], Some(items.iter())),
        other => (std::slice::from_ref(other), None),
    };
    slice.iter().chain(set.into_iter().flatten())
}

/// The keys and values of a collection, as iteration gives them.
pub fn entries(value: &Value) -> Box<dyn Iterator<Item = (Value, &Value)> + '_> {
    match value {
        Value::Array(items) => Box::new(
            items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.into(), item)),
        ),
        Value::Set(items) => Box::new(items.iter().map(|item| (item.clone(), item))),
        Value::Object(fields) => Box::new(fields.iter().map(|(key, value)| (key.clone(), value))),
        _ => Box::new(std::iter::empty()),
    }
}

fn array(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from(Vec::from_iter(items))
}

/// An array of new values, stopped before it outgrows the limits.
fn metered_array(items: impl IntoIterator<Item = Value>) -> Outcome {
    let (mut array, mut weight) = (Vec::new(), 0);
    for item in items {
        let bytes = meter::weigh(&item)?;
        weight += bytes;
        meter::room_for(1, weight)?;
        meter::charge(bytes)?;
        array.push(item);
    }
    Ok(array.into())
}

pub fn set(items: impl IntoIterator<Item = Value>) -> Value {
    Set::from_iter(items).into()
}
