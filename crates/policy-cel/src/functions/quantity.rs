//! Kubernetes' quantity library.

use std::cmp::Ordering;

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind::{self, Bool, Double, Int, Str};
use crate::overload::{Overload, global, method};
use crate::quantity::{Quantity, parse};
use crate::value::Value;

const QUANTITY: Kind = Kind::Quantity;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("quantity", &[Str], QUANTITY, |b, a| Ok(Value::Quantity(b.keep(parse(a[0].str()?)?)?))),
    global("isQuantity", &[Str], Bool, |_, a| Ok(parse(a[0].str()?).is_ok().into())),
    global("sign", &[QUANTITY], Int, |_, a| Ok(Value::Int(a[0].quantity()?.sign()))),
    // Kubernetes documents this form and declares the other.
    method("sign", &[QUANTITY], Int, |_, a| Ok(Value::Int(a[0].quantity()?.sign()))),
    method("isGreaterThan", &[QUANTITY, QUANTITY], Bool, |_, a| Ok(compare(a)?.is_gt().into())),
    method("isLessThan", &[QUANTITY, QUANTITY], Bool, |_, a| Ok(compare(a)?.is_lt().into())),
    method("compareTo", &[QUANTITY, QUANTITY], Int, |_, a| Ok(Value::Int(compare(a)? as i64))),
    method("isInteger", &[QUANTITY], Bool, |_, a| Ok(a[0].quantity()?.integer().is_some().into())),
    method("asInteger", &[QUANTITY], Int, |_, a| {
        let integer = a[0].quantity()?.integer().map(Value::Int);
        integer.ok_or_else(|| Fault::new("cannot convert value to integer"))
    }),
    method("asApproximateFloat", &[QUANTITY], Double, |_, a| {
        Ok(Value::Double(a[0].quantity()?.approximate()))
    }),
    method("add", &[QUANTITY, QUANTITY], QUANTITY, |b, a| add(b, a, 1)),
    method("add", &[QUANTITY, Int], QUANTITY, |b, a| add(b, a, 1)),
    method("sub", &[QUANTITY, QUANTITY], QUANTITY, |b, a| add(b, a, -1)),
    method("sub", &[QUANTITY, Int], QUANTITY, |b, a| add(b, a, -1)),
];

fn compare(args: &[Value]) -> Result<Ordering> {
    Ok(args[0].quantity()?.order(args[1].quantity()?))
}

fn add<'a>(budget: &Budget<'a>, args: &[Value<'a>], sign: i128) -> Result<Value<'a>> {
    let other = match args[1] {
        Value::Int(int) => Quantity::from(int),
        other => *other.quantity()?,
    };
    let sum = args[0].quantity()?.add(&other, sign)?;
    Ok(Value::Quantity(budget.keep(sum)?))
}
