//! What the builtins share for reading their arguments and giving their results.

use regorus::{
    Value,
    unstable::{BUILTINS, Expr, Ref, Source, Span},
};

use crate::meter::{self, Stop};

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

pub fn string(value: &Value) -> Outcome<&str> {
    if let Value::String(text) = value {
        Ok(text)
    } else {
        Err(Stop::Undefined)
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
