//! Arithmetic. Integers are exact. Fractions are held as floats but computed in decimal, so that
//! `0.1 + 0.2` is `0.3`, as it is in OPA.

use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, delegate, integer, string};
use crate::{
    meter::{self, NODE, Stop},
    value::{
        array, elements,
        number::{Decimal, digits, from_float, is_integer, parse, to_float},
    },
};

const MAX_INTEGER_BITS: u64 = 1024;
const TOO_MANY_DIGITS: Stop = Stop::Unsupported("a number has too many digits");

pub fn to_number(arguments: Arguments<'_>) -> Outcome {
    match arguments[0] {
        Value::Null => Ok(0.into()),
        Value::Bool(flag) => Ok(i64::from(*flag).into()),
        Value::String(text) => parse(text).ok_or_else(|| {
            // Go also reads `1_000` and `0x1p4`, and OPA keeps them as they are written.
            let text = text.trim_start_matches(['+', '-']).to_lowercase();
            match text.starts_with("0x") && text.contains('p')
                || parse(&text.replace('_', "")).is_some() && text.contains('_')
            {
                true => Stop::Unsupported("a number has underscores or a binary exponent"),
                false => Stop::Undefined,
            }
        }),
        number => Ok(number.clone()),
    }
}

fn bounded(value: Value) -> Outcome {
    let Value::Number(number) = &value else {
        return Err(Stop::Undefined);
    };
    if number.as_i64().is_none()
        && number
            .as_big()
            .is_some_and(|big| big.bits() > MAX_INTEGER_BITS)
    {
        return Err(Stop::Memory);
    }
    Ok(value)
}

fn fractional(
    (a, b): (&Value, &Value),
    exact: impl FnOnce(Decimal, Decimal) -> Option<Decimal>,
    rough: impl FnOnce(f64, f64) -> f64,
) -> Outcome {
    matches!((a, b), (Value::Number(_), Value::Number(_)))
        .then_some(())
        .or_undefined()?;
    let exact = Decimal::of(a)
        .zip(Decimal::of(b))
        .and_then(|(a, b)| exact(a, b)?.value());
    exact
        .or_else(|| from_float(rough(to_float(a), to_float(b))))
        .ok_or(TOO_MANY_DIGITS)
}

pub fn add(a: &Value, b: &Value) -> Outcome {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_integer() && y.is_integer() => {
            bounded(x.add(y).or_undefined()?.into())
        }
        _ => {
            let exact = |a: Decimal, b| {
                let (a, b, exponent) = a.aligned(b)?;
                Some(Decimal {
                    digits: a.checked_add(b)?,
                    exponent,
                })
            };
            fractional((a, b), exact, |a, b| a + b)
        }
    }
}

pub fn subtract(a: &Value, b: &Value) -> Outcome {
    add(a, &multiply(b, &Value::from(-1))?)
}

pub fn multiply(a: &Value, b: &Value) -> Outcome {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_integer() && y.is_integer() => {
            bounded(x.mul(y).or_undefined()?.into())
        }
        _ => fractional((a, b), Decimal::times, |a, b| a * b),
    }
}

pub fn divide(arguments: Arguments<'_>) -> Outcome {
    let (a, b) = (arguments[0], arguments[1]);
    (to_float(b) != 0.0).then_some(()).or_undefined()?;
    // Scaling both to integers first leaves a single rounding.
    let aligned = Decimal::of(a)
        .zip(Decimal::of(b))
        .and_then(|(a, b)| a.aligned(b));
    match aligned {
        Some((a, b, _)) if a.checked_rem(b) == Some(0) => Ok((a / b).into()),
        Some((a, b, _)) => from_float(a as f64 / b as f64).or_undefined(),
        None => from_float(to_float(a) / to_float(b)).ok_or(TOO_MANY_DIGITS),
    }
}

pub fn remainder(arguments: Arguments<'_>) -> Outcome {
    match (arguments[0], arguments[1]) {
        (Value::Number(a), Value::Number(b))
            if a.is_integer() && b.is_integer() && b.as_i64() != Some(0) =>
        {
            Ok(a.clone().modulo(b).or_undefined()?.into())
        }
        _ => Err(Stop::Undefined),
    }
}

pub fn fold(items: &Value, start: i64, combine: fn(&Value, &Value) -> Outcome) -> Outcome {
    elements(items).try_fold(start.into(), |total, item| {
        meter::charge(0)?;
        combine(&total, item)
    })
}

/// OPA adds integers in 64 bits, and wraps around.
pub fn sum(arguments: Arguments<'_>) -> Outcome {
    let total = fold(arguments[0], 0, add)?;
    match integer(&total).is_err() && elements(arguments[0]).all(|item| integer(item).is_ok()) {
        true => Err(TOO_MANY_DIGITS),
        false => Ok(total),
    }
}

pub fn rounded(value: &Value, round: fn(f64) -> f64) -> Outcome {
    if is_integer(value) {
        Ok(value.clone())
    } else {
        from_float(round(to_float(value))).or_undefined()
    }
}

pub fn shift_left(arguments: Arguments<'_>) -> Outcome {
    if integer(arguments[1])? > MAX_INTEGER_BITS as i64 {
        return Err(Stop::Memory);
    }
    bounded(delegate("bits.lsh", arguments)?)
}

pub fn format_int(arguments: Arguments<'_>) -> Outcome {
    let radix @ (2 | 8 | 10 | 16) = integer(arguments[1])? else {
        return Err(Stop::Undefined);
    };
    Ok(digits(&rounded(arguments[0], f64::trunc)?, radix as u32)
        .or_undefined()?
        .into())
}

pub fn range(first: &Value, last: &Value, step: &Value) -> Outcome {
    if ![first, last, step].into_iter().all(is_integer) || *step < Value::from(1) {
        return Err(Stop::Undefined);
    }
    let steps = to_float(&subtract(last, first)?).abs() / to_float(step);
    meter::room_for(steps as usize, NODE)?;
    let (bounds, step) = match first <= last {
        true => (first..=last, step.clone()),
        false => (last..=first, subtract(&0.into(), step)?),
    };
    let numbers = std::iter::successors(Some(first.clone()), |number| add(number, &step).ok());
    Ok(array(numbers.take_while(|number| bounds.contains(&number))))
}

/// The amount and the unit of a quantity such as `1.5Gi` or `2e3k`.
fn quantity(value: &Value) -> Outcome<(Decimal, String)> {
    let text = string(value)?.replace('"', "");
    let (amount, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    // The amount is a number even if it is too long to be held.
    (!amount.contains(['i', 'I', 'n', 'N']) && amount.parse::<f64>().is_ok())
        .then_some(())
        .or_undefined()?;
    Ok((Decimal::parse(amount).ok_or(TOO_MANY_DIGITS)?, unit.into()))
}

/// The factor for `k`, `mi` and the like, in lower case.
fn factor(unit: &str) -> Outcome<Decimal> {
    let (prefix, base) = unit
        .strip_suffix('i')
        .map_or((unit, 1000_i128), |prefix| (prefix, 1024));
    let power = ["", "k", "m", "g", "t", "p", "e"]
        .iter()
        .position(|known| *known == prefix);
    let power = power.filter(|_| unit != "i").or_undefined()?;
    Ok(Decimal {
        digits: base.pow(power as u32),
        exponent: 0,
    })
}

pub fn parse_units(arguments: Arguments<'_>) -> Outcome {
    let (amount, unit) = quantity(arguments[0])?;
    let factor = if unit == "m" {
        Decimal {
            digits: 1,
            exponent: -3,
        }
    } else {
        factor(&unit.to_lowercase())?
    };
    let mut product = amount.times(factor).ok_or(TOO_MANY_DIGITS)?;
    // OPA rounds to ten decimals.
    if product.exponent < -10 {
        let cut = 10_i128
            .checked_pow((-10 - product.exponent) as u32)
            .ok_or(TOO_MANY_DIGITS)?;
        let half = cut / 2 * product.digits.signum();
        product = Decimal {
            digits: product.digits.saturating_add(half) / cut,
            exponent: -10,
        };
    }
    product.value().ok_or(TOO_MANY_DIGITS)
}

pub fn parse_bytes(arguments: Arguments<'_>) -> Outcome {
    let (amount, unit) = quantity(arguments[0])?;
    let unit = unit.to_lowercase();
    let unit = unit
        .strip_suffix('b')
        .filter(|rest| !rest.is_empty())
        .unwrap_or(&unit);
    whole_bytes(amount, factor(unit)?.digits as u128).ok_or(TOO_MANY_DIGITS)
}

/// OPA rounds the amount and then the product to 64 bits, and cuts off the fraction. So a decimal
/// amount can come out one byte short.
fn whole_bytes(amount: Decimal, factor: u128) -> Option<Value> {
    // The top 64 bits and the number of the others. A tie goes to the even neighbour.
    let round = |number: u128| {
        let cut = 64_u32.saturating_sub(number.leading_zeros());
        let nudge = ((1 << cut) - 1 + (number >> cut & 1).min(cut.into())) / 2;
        (number.saturating_add(nudge) >> cut, cut)
    };
    let one = Decimal {
        digits: 1,
        exponent: 0,
    };
    let (signed, divisor, _) = amount.aligned(one)?;
    let (number, divisor) = (
        u64::try_from(signed.unsigned_abs()).ok()?,
        u128::from(u32::try_from(divisor).ok()?),
    );
    let shift = u128::from(number).leading_zeros().min(127);
    let scaled = u128::from(number) << shift;
    let (quotient, first_cut) = round((scaled / divisor) | u128::from(scaled % divisor != 0));
    let (product, second_cut) = round(quotient.checked_mul(factor)?);
    let whole = product.checked_shr(shift.checked_sub(first_cut + second_cut)?)?;
    Some((whole as i128 * signed.signum()).into())
}
