//! The functions that Kyverno has and Kubernetes lacks, but for those of images.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use md5::Md5;
use serde_json::Value as Json;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::budget::Budget;
use crate::compare::order;
use crate::fault::{Fault, Result};
use crate::kind::Kind::*;
use crate::overload::{Overload, global};
use crate::time;
use crate::value::Value;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("parseServiceAccount", &[Str], Map, service_account),
    global("user.parseServiceAccount", &[Str], Map, service_account),
    global("md5", &[Str], Str, hash::<Md5>),
    global("sha1", &[Str], Str, hash::<Sha1>),
    global("sha256", &[Str], Str, hash::<Sha256>),
    global("hash.md5", &[Str], Str, hash::<Md5>),
    global("hash.sha1", &[Str], Str, hash::<Sha1>),
    global("hash.sha256", &[Str], Str, hash::<Sha256>),
    global("base64.encode", &[Bytes], Str, |b, a| b.string(&BASE64_STANDARD.encode(a[0].bytes()?))),
    global("base64.decode", &[Str], Bytes, decode_base64),
    global("json.unmarshal", &[Str], Dyn, |b, a| {
        copy(b, &serde_json::from_str(a[0].str()?).map_err(Fault::new)?)
    }),
    global("json.marshal", &[Dyn], Str, |b, a| b.string(&to_json(b, a[0], 0)?.to_string())),
    global("time.now", &[], Timestamp, |b, _| {
        let now = time::Timestamp::from_unix(jiff::Timestamp::now().as_second())?;
        Ok(Value::Timestamp(b.keep(now)?))
    }),
    global("math.greatest", &[Dyn], Dyn, extreme::<true>),
    global("math.greatest", &[Dyn, Dyn], Dyn, extreme::<true>),
    global("math.greatest", &[Dyn, Dyn, Dyn], Dyn, extreme::<true>),
    global("math.greatest", &[Dyn, Dyn, Dyn, Dyn], Dyn, extreme::<true>),
    global("math.least", &[Dyn], Dyn, extreme::<false>),
    global("math.least", &[Dyn, Dyn], Dyn, extreme::<false>),
    global("math.least", &[Dyn, Dyn, Dyn], Dyn, extreme::<false>),
    global("math.least", &[Dyn, Dyn, Dyn, Dyn], Dyn, extreme::<false>),
    global("math.abs", &[Int], Int, |_, a| a[0].int()?.checked_abs().map(Value::Int).ok_or_else(Fault::overflow)),
    global("math.abs", &[Uint], Uint, |_, a| Ok(a[0])),
    global("math.abs", &[Double], Double, |_, a| real(a, f64::abs)),
    global("math.sign", &[Int], Int, |_, a| Ok(Value::Int(a[0].int()?.signum()))),
    global("math.sign", &[Double], Double, |_, a| real(a, |x| if x == 0.0 { 0.0 } else { x.signum() })),
    global("math.ceil", &[Double], Double, |_, a| real(a, f64::ceil)),
    global("math.floor", &[Double], Double, |_, a| real(a, f64::floor)),
    global("math.trunc", &[Double], Double, |_, a| real(a, f64::trunc)),
    global("math.sqrt", &[Dyn], Double, |_, a| real(a, f64::sqrt)),
    global("math.round", &[Double], Double, |_, a| real(a, f64::round)),
    global("math.round", &[Double, Int], Double, |_, a| {
        let shift = 10f64.powf(a[1].int()? as f64);
        real(a, |x| (x * shift).round() / shift)
    }),
    global("math.isNaN", &[Double], Bool, |_, a| Ok(double(a[0])?.is_nan().into())),
    global("math.isInf", &[Double], Bool, |_, a| Ok(double(a[0])?.is_infinite().into())),
    global("math.isFinite", &[Double], Bool, |_, a| Ok(double(a[0])?.is_finite().into())),
];

fn service_account<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let account = args[0].str()?.strip_prefix("system:serviceaccount:");
    let (namespace, name) = (account.and_then(|it| it.split_once(':'))).unwrap_or_default();
    budget.map(vec![
        ("Name".into(), name.into()),
        ("Namespace".into(), namespace.into()),
    ])
}

fn hash<'a, D: Digest>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let digest = D::digest(args[0].str()?);
    budget.string(&String::from_iter(
        digest.iter().map(|byte| format!("{byte:02x}")),
    ))
}

fn decode_base64<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let text = args[0].str()?;
    let bytes = (BASE64_STANDARD.decode(text)).or_else(|_| BASE64_STANDARD_NO_PAD.decode(text));
    let bytes = bytes.map_err(|_| Fault::new("illegal base64 data"))?;
    Ok(Value::Bytes(budget.slice(bytes.len(), bytes.into_iter())?))
}

/// The parser bounds the depth. Go reads every number of JSON as a double.
fn copy<'a>(budget: &Budget<'a>, json: &Json) -> Result<Value<'a>> {
    match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(truth) => Ok(Value::Bool(*truth)),
        Json::Number(number) => Ok(Value::Double(number.as_f64().unwrap_or(f64::NAN))),
        Json::String(text) => budget.string(text),
        Json::Array(items) => {
            let items = items.iter().map(|item| copy(budget, item));
            budget.list(items.collect::<Result<Vec<_>>>()?.into_iter())
        }
        Json::Object(fields) => {
            let fields = fields.iter();
            let entries =
                fields.map(|(key, field)| Ok((budget.string(key)?, copy(budget, field)?)));
            budget.map(entries.collect::<Result<_>>()?)
        }
    }
}

fn to_json(budget: &Budget, value: Value, depth: usize) -> Result<Json> {
    budget.reserve(size_of::<Json>() + value.byte_len())?;
    let part = |part| to_json(budget, part, budget.descend(depth)?);
    if let Some(list) = value.as_list() {
        return list.iter().map(part).collect();
    }
    if let Some(map) = value.as_map() {
        return map
            .iter()
            .map(|(key, field)| Ok((key.str()?, part(field)?)))
            .collect();
    }
    Ok(match value {
        Value::Null => Json::Null,
        Value::Bool(truth) => truth.into(),
        Value::Int(int) => int.into(),
        Value::Uint(uint) => uint.into(),
        Value::Double(double) => crate::value::whole(double).map_or(double.into(), Json::from),
        other => other.str()?.into(),
    })
}

fn extreme<'a, const GREATEST: bool>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let numbers = match args {
        [only] if let Some(list) = only.as_list() => list.iter().collect(),
        _ => args.to_vec(),
    };
    budget.work(numbers.len())?;
    let first = numbers
        .first()
        .ok_or_else(|| Fault::new("the list is empty"))?;
    numbers.iter().try_fold(*first, |best, number| {
        let order = double(*number).and_then(|_| order(*number, best))?;
        let is_better = if GREATEST {
            order.is_gt()
        } else {
            order.is_lt()
        };
        Ok(if is_better { *number } else { best })
    })
}

fn double(value: Value) -> Result<f64> {
    crate::value::as_double(value).ok_or_else(Fault::no_overload)
}

fn real<'a>(args: &[Value], function: impl Fn(f64) -> f64) -> Result<Value<'a>> {
    Ok(Value::Double(function(double(args[0])?)))
}
