//! What the builtins share for reading their arguments and giving their results.

use std::borrow::Cow;

use regorus::{
    Value,
    unstable::{BUILTINS, Expr, Ref, Source, Span},
};

use crate::{
    meter::{self, Stop},
    value::{binary, elements},
};

pub const NOT_UTF8: Stop = Stop::Unsupported("a string is not UTF-8");

pub type Outcome<T = Value> = Result<T, Stop>;
pub type Arguments<'a> = &'a [&'a Value];

/// Calls one of regorus's builtins, which want a place in some source for their error messages.
pub fn delegate(name: &str, arguments: Arguments<'_>) -> Outcome {
    thread_local! {
        static DUMMY_SOURCE: Option<(Span, [Ref<Expr>; 4])> = {
            Source::from_contents(String::new(), " ".into()).ok().map(|source| {
                let span = Span { source, line: 1, col: 1, start: 0, end: 0 };
                let null = |_| Ref::new(Expr::Null { span: span.clone(), value: Value::Null, eidx: 0 });
                (span.clone(), std::array::from_fn(null))
            })
        };
    }
    let (builtin, _) = BUILTINS.get(name).or_undefined()?;
    let values: Vec<Value> = arguments.iter().copied().cloned().collect();
    DUMMY_SOURCE.with(|dummy| {
        let (span, expressions) = dummy.as_ref().or_undefined()?;
        match builtin(span, &expressions[..values.len()], &values, true) {
            Ok(Value::Undefined) => Err(Stop::Undefined),
            Ok(value) => Ok(value),
            Err(error) if error.to_string().contains("nesting limit") => Err(Stop::Depth),
            Err(_) => Err(Stop::Undefined),
        }
    })
}

pub trait OrUndefined<T> {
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

/// A string that is UTF-8. A builtin that can work on any string uses [`bytes`] or [`lossy`].
pub fn string(value: &Value) -> Outcome<&str> {
    match held(value)? {
        text if binary::is_binary(text) => Err(NOT_UTF8),
        text => Ok(text),
    }
}

pub fn bytes(value: &Value) -> Outcome<Cow<'_, [u8]>> {
    held(value).map(binary::bytes)
}

/// A string for a builtin that reads it character by character.
pub fn lossy(value: &Value) -> Outcome<Cow<'_, str>> {
    held(value).map(binary::lossy)
}

fn held(value: &Value) -> Outcome<&str> {
    match value {
        Value::String(text) => Ok(text),
        _ => Err(Stop::Undefined),
    }
}

/// Checks every string in a value that is to be written out. The caller has weighed the value.
pub fn check_utf8(value: &Value) -> Outcome<()> {
    match value {
        Value::String(_) => string(value).map(drop),
        Value::Array(_) | Value::Set(_) => elements(value).try_for_each(check_utf8),
        Value::Object(fields) => {
            (fields.iter()).try_for_each(|(key, it)| check_utf8(key).and(check_utf8(it)))
        }
        _ => Ok(()),
    }
}

pub fn integer(value: &Value) -> Outcome<i64> {
    if let Value::Number(number) = value {
        number.as_i64().or_undefined()
    } else {
        Err(Stop::Undefined)
    }
}

/// An array of new values, stopped before it outgrows the limits.
pub fn metered_array(items: impl IntoIterator<Item = Value>) -> Outcome {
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
