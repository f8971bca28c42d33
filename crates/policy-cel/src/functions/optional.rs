//! Optional values. `or`, `orValue`, `optMap` and `optFlatMap` are lazy, so the evaluator has them.

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind::*;
use crate::overload::{Overload, global, method};
use crate::value::Value;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("optional.of", &[Dyn], Optional, |b, a| b.optional(Some(a[0]))),
    global("optional.none", &[], Optional, |_, _| Ok(Value::Optional(None))),
    global("optional.ofNonZeroValue", &[Dyn], Optional, |b, a| {
        b.optional(Some(a[0]).filter(|value| !is_zero(*value)))
    }),
    method("hasValue", &[Optional], Bool, |_, a| Ok(a[0].optional()?.is_some().into())),
    method("value", &[Optional], Dyn, |_, a| {
        a[0].optional()?.copied().ok_or_else(|| Fault::new("optional.none() dereference"))
    }),
    method("first", &[List], Optional, |b, a| b.optional(a[0].list()?.get(0))),
    method("last", &[List], Optional, |b, a| b.optional(a[0].list()?.iter().next_back())),
    global("optional.unwrap", &[List], List, unwrap),
    method("unwrapOpt", &[List], List, unwrap),
];

fn is_zero(value: Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::Int(0) | Value::Uint(0) => true,
        Value::Double(0.0) | Value::Duration(0) | Value::Str("") | Value::Bytes([]) => true,
        Value::List([]) | Value::JsonList([]) | Value::Map([]) => true,
        Value::JsonMap(map) => map.is_empty(),
        Value::Timestamp(time) => time.is_earliest(),
        _ => false,
    }
}

fn unwrap<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut present = Vec::new();
    for item in args[0].list()?.iter() {
        budget.work(1)?;
        present.extend(item.optional()?.copied());
    }
    budget.list(present.into_iter())
}
