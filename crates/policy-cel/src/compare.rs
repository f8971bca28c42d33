//! Equality and order.

use std::cmp::Ordering;

use crate::budget::{Budget, Fault, Result};
use crate::functions::semver_order;
use crate::value::{List, Value};

#[inline]
pub(crate) fn equal(budget: &Budget, left: Value, right: Value) -> Result<bool> {
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => budget.scan(a.len().min(b.len())).map(|()| a == b),
        _ => equal_at(budget, left, right, 0),
    }
}

fn equal_at(budget: &Budget, left: Value, right: Value, depth: usize) -> Result<bool> {
    use Value::*;
    budget.scan(left.byte_len())?;
    if let (Some(a), Some(b)) = (left.as_list(), right.as_list()) {
        if a.len() != b.len() {
            return Ok(false);
        }
        for (a, b) in a.iter().zip(b.iter()) {
            if !equal_at(budget, a, b, budget.descend(depth)?)? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    if let (Some(a), Some(b)) = (left.as_map(), right.as_map()) {
        if a.len() != b.len() {
            return Ok(false);
        }
        for (key, a) in a.iter() {
            budget.scan(key.byte_len())?;
            match b.get(key) {
                Some(b) if equal_at(budget, a, b, budget.descend(depth)?)? => {}
                _ => return Ok(false),
            }
        }
        return Ok(true);
    }
    Ok(match (left, right) {
        (Null, Null) | (Optional(None), Optional(None)) => true,
        (Optional(Some(a)), Optional(Some(b))) => equal_at(budget, *a, *b, budget.descend(depth)?)?,
        (Type(a), Type(b)) => a == b,
        (Quantity(a), Quantity(b)) => a.order(b).is_eq(),
        (Url(a), Url(b)) => a == b,
        (Ip(a), Ip(b)) => a == b,
        (Cidr(a), Cidr(b)) => a == b,
        (Semver(a), Semver(b)) => semver_order(a, b)?.is_eq(),
        (Format(a), Format(b)) => a.name == b.name,
        _ => partial_order(left, right) == Some(Ordering::Equal),
    })
}

pub(crate) fn position(budget: &Budget, list: List, wanted: Value) -> Result<Option<usize>> {
    for (index, item) in list.iter().enumerate() {
        if equal(budget, wanted, item)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// The order of `<`.
pub(crate) fn order(left: Value, right: Value) -> Result<Ordering> {
    partial_order(left, right).ok_or_else(|| {
        if left.kind().is_number() && right.kind().is_number() {
            Fault::new("NaN values cannot be ordered")
        } else {
            Fault::no_overload()
        }
    })
}

#[inline]
fn partial_order(left: Value, right: Value) -> Option<Ordering> {
    use Value::*;
    Some(match (left, right) {
        (Int(a), Int(b)) | (Duration(a), Duration(b)) => a.cmp(&b),
        (Str(a), Str(b)) => a.cmp(b),
        (Bool(a), Bool(b)) => a.cmp(&b),
        (Uint(a), Uint(b)) => a.cmp(&b),
        (Bytes(a), Bytes(b)) => a.cmp(b),
        (Timestamp(a), Timestamp(b)) => a.utc.cmp(&b.utc),
        (Int(a), Uint(b)) => i128::from(a).cmp(&b.into()),
        (Uint(a), Int(b)) => i128::from(a).cmp(&b.into()),
        _ => return as_double(left)?.partial_cmp(&as_double(right)?),
    })
}

pub(crate) fn as_double(value: Value) -> Option<f64> {
    match value {
        Value::Int(int) => Some(int as f64),
        Value::Uint(uint) => Some(uint as f64),
        Value::Double(double) => Some(double),
        _ => None,
    }
}

/// A total order on the values that can be map keys. Numbers of all types sort together.
pub(crate) fn key_order(left: Value, right: Value) -> Ordering {
    // Rounding to a double merges large integers, which the exact part then tells apart.
    let number = |value| {
        let double = as_double(value)?;
        let exact = match value {
            Value::Int(int) => i128::from(int),
            Value::Uint(uint) => i128::from(uint),
            _ => double as i128,
        };
        Some((double + 0.0, exact))
    };
    match (number(left), number(right)) {
        (Some(a), Some(b)) => a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)),
        _ => partial_order(left, right)
            .unwrap_or_else(|| (left.kind() as u8).cmp(&(right.kind() as u8))),
    }
}
