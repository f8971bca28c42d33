//! Kubernetes' semantic version library.

use std::cmp::Ordering;

use crate::budget::Budget;
use crate::compare::{parse_semver, semver_order};
use crate::fault::{Fault, Result};
use crate::kind::Kind::{Bool, Int, Semver, Str};
use crate::overload::{Overload, global, method};
use crate::value::Value;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("semver", &[Str], Semver, semver),
    global("semver", &[Str, Bool], Semver, semver),
    global("isSemver", &[Str], Bool, is_semver),
    global("isSemver", &[Str, Bool], Bool, is_semver),
    method("major", &[Semver], Int, |_, a| Ok(Value::Int(parse_semver(a[0].semver()?)?.major as i64))),
    method("minor", &[Semver], Int, |_, a| Ok(Value::Int(parse_semver(a[0].semver()?)?.minor as i64))),
    method("patch", &[Semver], Int, |_, a| Ok(Value::Int(parse_semver(a[0].semver()?)?.patch as i64))),
    method("isGreaterThan", &[Semver, Semver], Bool, |_, a| Ok(compare(a)?.is_gt().into())),
    method("isLessThan", &[Semver, Semver], Bool, |_, a| Ok(compare(a)?.is_lt().into())),
    method("compareTo", &[Semver, Semver], Int, |_, a| Ok(Value::Int(compare(a)? as i64))),
];

fn compare(args: &[Value]) -> Result<Ordering> {
    semver_order(args[0].semver()?, args[1].semver()?)
}

fn semver<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let text = match args {
        [text, Value::Bool(true)] => budget.string(&normalized(text.str()?))?.str()?,
        _ => args[0].str()?,
    };
    parse_semver(text).map(|_| Value::Semver(text))
}

fn is_semver<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    match semver(budget, args) {
        Err(stopped @ Fault::Stopped(_)) => Err(stopped),
        parsed => Ok(parsed.is_ok().into()),
    }
}

/// Drops a leading `v` and leading zeros, and adds a missing minor or patch.
fn normalized(text: &str) -> String {
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if part.len() > 1 && !rest.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("0{rest}")
        }
        rest if part.len() > 1 => rest.to_owned(),
        _ => part.to_owned(),
    };
    let parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let mut parts: Vec<String> = parts.map(without_zeros).collect();
    parts.resize(3, "0".into());
    parts.join(".")
}
