//! Conversions between types.

use std::borrow::Cow;

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind::{self, *};
use crate::overload::{Overload, global};
use crate::text::plain_text;
use crate::time::Timestamp;
use crate::value::{INT_BOUND, Value, as_double};

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("type", &[Dyn], Type, |_, a| Ok(Value::Type(a[0].kind()))),
    global("bool", &[Bool], Bool, same),
    global("bool", &[Str], Bool, |_, a| match a[0].str()? {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true.into()),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false.into()),
        _ => Err(unparsable(Bool)),
    }),
    global("bytes", &[Bytes], Bytes, same),
    global("bytes", &[Str], Bytes, |_, a| Ok(Value::Bytes(a[0].str()?.as_bytes()))),
    global("int", &[Int], Int, same),
    global("int", &[Uint], Int, to_int),
    global("int", &[Double], Int, to_int),
    global("int", &[Str], Int, to_int),
    global("int", &[Kind::Timestamp], Int, to_int),
    global("int", &[Duration], Int, to_int),
    global("uint", &[Uint], Uint, same),
    global("uint", &[Int], Uint, to_uint),
    global("uint", &[Double], Uint, to_uint),
    global("uint", &[Str], Uint, to_uint),
    global("double", &[Double], Double, same),
    global("double", &[Int], Double, to_double),
    global("double", &[Uint], Double, to_double),
    global("double", &[Str], Double, to_double),
    global("duration", &[Duration], Duration, same),
    global("duration", &[Str], Duration, |_, a| {
        go_compat::duration::parse_signed(a[0].str()?).map(Value::Duration).map_err(|_| unparsable(Duration))
    }),
    global("timestamp", &[Kind::Timestamp], Kind::Timestamp, same),
    global("timestamp", &[Int], Kind::Timestamp, |b, a| {
        Ok(Value::Timestamp(b.keep(Timestamp::from_unix(a[0].int()?)?)?))
    }),
    global("timestamp", &[Str], Kind::Timestamp, |b, a| {
        let time = Timestamp::parse(a[0].str()?).ok_or_else(|| unparsable(Kind::Timestamp))?;
        Ok(Value::Timestamp(b.keep(time?)?))
    }),
    global("string", &[Str], Str, same),
    global("string", &[Int], Str, to_string),
    global("string", &[Uint], Str, to_string),
    global("string", &[Double], Str, to_string),
    global("string", &[Bool], Str, to_string),
    global("string", &[Bytes], Str, to_string),
    global("string", &[Duration], Str, to_string),
    global("string", &[Kind::Timestamp], Str, to_string),
];

fn same<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(args[0])
}

fn unparsable(to: Kind) -> Fault {
    Fault::new(format!("type conversion error from 'string' to '{to}'"))
}

fn to_int<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let int = match args[0] {
        Value::Str(text) => Some(text.parse().map_err(|_| unparsable(Int))?),
        Value::Uint(uint) => i64::try_from(uint).ok(),
        Value::Double(double) => (double.abs() < INT_BOUND).then_some(double as i64),
        Value::Timestamp(time) => Some(time.unix()),
        other => Some(other.duration()?),
    };
    int.map(Value::Int).ok_or_else(Fault::overflow)
}

fn to_uint<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let uint = match args[0] {
        Value::Str(text) if text.starts_with('+') => return Err(unparsable(Uint)),
        Value::Str(text) => Some(text.parse().map_err(|_| unparsable(Uint))?),
        Value::Double(double) => (0.0..2.0 * INT_BOUND)
            .contains(&double)
            .then_some(double as u64),
        other => u64::try_from(other.int()?).ok(),
    };
    uint.map(Value::Uint)
        .ok_or_else(|| Fault::new("unsigned integer overflow"))
}

fn to_double<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let double = match args[0] {
        // Digits that round to infinity are out of range; the word `inf` is not.
        Value::Str(text) => text.parse().ok().filter(|double: &f64| {
            double.is_finite() || !text.contains(|c: char| c.is_ascii_digit())
        }),
        other => as_double(other),
    };
    double.map(Value::Double).ok_or_else(|| unparsable(Double))
}

fn to_string<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    match plain_text(args[0])? {
        Cow::Borrowed(text) => Ok(Value::Str(text)),
        Cow::Owned(text) => budget.string(&text),
    }
}
