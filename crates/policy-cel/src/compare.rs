//! Equality and order.

use std::cmp::Ordering;

use semver::Version;

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::value::{List, Value, partial_order};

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
        (Url(a), Url(b)) | (Image(a), Image(b)) => a == b,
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

pub(crate) fn parse_semver(text: &str) -> Result<Version> {
    Version::parse(text).map_err(|cause| Fault::new(format!("invalid semantic version: {cause}")))
}

pub(crate) fn semver_order(a: &str, b: &str) -> Result<Ordering> {
    Ok(parse_semver(a)?.cmp_precedence(&parse_semver(b)?))
}
