//! Numbers from and to text, floats and decimals.

use regorus::Value;

const MAX_INTEGER_DIGITS: usize = 300;

/// `digits` times ten to the `exponent`.
#[derive(Clone, Copy)]
pub struct Decimal {
    pub digits: i128,
    pub exponent: i32,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if fraction.starts_with(['+', '-']) {
            return None;
        }
        let exponent = i32::from(exponent.parse::<i16>().ok()?)
            - i32::from(i16::try_from(fraction.len()).ok()?);
        Some(Self {
            digits: [whole, fraction].concat().parse().ok()?,
            exponent,
        })
    }

    pub fn of(value: &Value) -> Option<Self> {
        match small_integer(value) {
            Some(digits) => Some(Self {
                digits,
                exponent: 0,
            }),
            None => Self::parse(&format!("{:e}", to_float(value))),
        }
    }

    /// The digits for a smaller exponent.
    fn scaled_to(self, exponent: i32) -> Option<i128> {
        self.digits
            .checked_mul(10_i128.checked_pow(u32::try_from(self.exponent - exponent).ok()?)?)
    }

    pub fn aligned(self, other: Self) -> Option<(i128, i128, i32)> {
        let exponent = self.exponent.min(other.exponent);
        Some((
            self.scaled_to(exponent)?,
            other.scaled_to(exponent)?,
            exponent,
        ))
    }

    pub fn times(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.digits.checked_mul(other.digits)?,
            exponent: self.exponent + other.exponent,
        })
    }

    pub fn value(mut self) -> Option<Value> {
        while self.exponent < 0 && self.digits % 10 == 0 {
            (self.digits, self.exponent) = (self.digits / 10, self.exponent + 1);
        }
        if let Some(whole) = self.scaled_to(0) {
            return Some(whole.into());
        }
        let float: f64 = format!("{}e{}", self.digits, self.exponent).parse().ok()?;
        float.is_finite().then(|| float.into())
    }
}

pub fn small_integer(value: &Value) -> Option<i128> {
    let Value::Number(number) = value else {
        return None;
    };
    number.as_i128()
}

pub fn is_integer(value: &Value) -> bool {
    matches!(value, Value::Number(number) if number.is_integer())
}

pub fn to_float(value: &Value) -> f64 {
    let Value::Number(number) = value else {
        return f64::NAN;
    };
    number
        .as_f64()
        .or_else(|| number.format_decimal().parse().ok())
        .unwrap_or(f64::NAN)
}

/// A whole number becomes an integer. Infinity and NaN are not numbers.
pub fn from_float(float: f64) -> Option<Value> {
    if float.is_finite() && float.fract() != 0.0 {
        return Some(float.into());
    }
    Decimal::parse(&format!("{float:e}"))?.value()
}

pub fn parse(text: &str) -> Option<Value> {
    if let Ok(small) = text.parse::<i64>() {
        return Some(small.into());
    }
    let float: f64 = text.parse().ok()?;
    let is_whole = !text.contains(['.', 'e', 'E']) && float.is_finite();
    match Decimal::parse(text) {
        Some(decimal) => decimal.value(),
        None if is_whole && text.len() <= MAX_INTEGER_DIGITS => {
            Value::from_numeric_string(text).ok()
        }
        None => from_float(float),
    }
}

/// The digits of a whole number, with any minus sign.
pub fn digits(value: &Value, radix: u32) -> Option<String> {
    let Value::Number(number) = value else {
        return None;
    };
    match number.as_i64() {
        Some(small) if radix == 10 => Some(small.to_string()),
        _ => Some(number.as_big()?.to_str_radix(radix)),
    }
}
