//! Kubernetes' resource quantities, such as `500m` and `1.5Gi`.

use std::cmp::Ordering;

use crate::fault::{Fault, Result};

const NANO: i64 = -9;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// `digits` times ten to the `exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Quantity {
    digits: i128,
    exponent: i64,
    /// Kubernetes holds it in 64 bits. No other quantity is an integer to it, not even `1.5Gi`.
    compact: bool,
}

impl From<i64> for Quantity {
    fn from(int: i64) -> Self {
        Self {
            digits: int.into(),
            exponent: 0,
            compact: true,
        }
    }
}

impl Quantity {
    pub fn sign(&self) -> i64 {
        self.digits.signum() as i64
    }

    /// Adds `other`, or with a `sign` of -1 subtracts it.
    pub fn add(&self, other: &Self, sign: i128) -> Result<Self> {
        let exponent = match (self.digits, other.digits) {
            (_, 0) => self.exponent,
            (0, _) => other.exponent,
            _ => self.exponent.min(other.exponent),
        };
        let terms = self.digits_at(exponent).zip(other.digits_at(exponent));
        let sum = terms.and_then(|(a, b)| a.checked_add(b.checked_mul(sign)?));
        let digits = sum.ok_or_else(out_of_range)?;
        let compact = self.compact && other.compact && i64::try_from(digits).is_ok();
        Ok(Self {
            digits,
            exponent,
            compact,
        })
    }

    /// The digits for an exponent that is no greater than this one's, if they fit.
    fn digits_at(&self, exponent: i64) -> Option<i128> {
        if self.digits == 0 {
            return Some(0);
        }
        let shift = u32::try_from(self.exponent - exponent).ok()?;
        self.digits.checked_mul(10_i128.checked_pow(shift)?)
    }

    pub fn order(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (self.digits_at(exponent), other.digits_at(exponent)) {
            (Some(a), Some(b)) => a.cmp(&b),
            // The one that does not fit is further from zero.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }

    pub fn integer(&self) -> Option<i64> {
        let digits = self
            .digits_at(0)
            .filter(|_| self.compact && self.exponent >= 0)?;
        i64::try_from(digits).ok()
    }

    /// Rounds as Kubernetes does, by multiplying with a power of ten that is itself rounded.
    pub fn approximate(&self) -> f64 {
        let power = format!("1e{}", self.exponent).parse().unwrap_or(f64::NAN);
        self.digits as f64 * power
    }
}

fn out_of_range() -> Fault {
    Fault::new("the quantity needs more than 38 digits")
}

enum Suffix {
    PowerOfTen(i64),
    PowerOfTwo(u32),
}

fn parse_suffix(suffix: &str) -> Option<Suffix> {
    if let Some(step) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some(Suffix::PowerOfTen(NANO + 3 * step as i64));
    }
    if let Some(step) = BINARY.iter().position(|known| *known == suffix) {
        return Some(Suffix::PowerOfTwo(10 + 10 * step as u32));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some(Suffix::PowerOfTen(exponent.into()))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

pub(crate) fn parse(text: &str) -> Result<Quantity> {
    let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let after_letters = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
    let after_sign = after_letters
        .strip_prefix(['+', '-'])
        .unwrap_or(after_letters);
    if text.is_empty() || !split_digits(after_sign).1.is_empty() {
        return Err(Fault::new(
            "quantities must match the regular expression \
             '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'",
        ));
    }
    let suffix = parse_suffix(suffix);
    let suffix = suffix.ok_or_else(|| Fault::new("unable to parse quantity's suffix"))?;

    let mut digits = 0_i128;
    for digit in whole.bytes().chain(fraction.bytes()) {
        let longer = digits
            .checked_mul(10)
            .and_then(|n| n.checked_add((digit - b'0').into()));
        digits = longer.ok_or_else(out_of_range)?;
    }
    let length = whole.trim_start_matches('0').len().max(1) + fraction.len();
    let mut exponent = -(fraction.len() as i64);
    let compact = match suffix {
        Suffix::PowerOfTen(power) => {
            exponent += power;
            length <= 18 && exponent >= NANO
        }
        Suffix::PowerOfTwo(power) => {
            digits = digits.saturating_mul(1 << power);
            fraction.is_empty() && length + power as usize * 3 / 10 <= 14
        }
    };
    let mut quantity = Quantity {
        digits,
        exponent,
        compact,
    };
    if !compact {
        if whole.is_empty() && fraction.is_empty() {
            return Err(Fault::new("unable to parse numeric part of quantity"));
        }
        quantity = in_nanos(quantity);
    }
    let largest = Quantity {
        digits: i64::MAX.into(),
        exponent: 0,
        compact: false,
    };
    if matches!(suffix, Suffix::PowerOfTwo(_)) && quantity.order(&largest).is_gt() {
        quantity = largest;
    }
    if text.starts_with('-') {
        quantity.digits = -quantity.digits;
    }
    Ok(quantity)
}

/// Rounds a quantity that is not negative up to a whole number of billionths.
fn in_nanos(quantity: Quantity) -> Quantity {
    let digits = if quantity.exponent >= NANO {
        quantity.digits_at(NANO)
    } else {
        let shift = u32::try_from(NANO - quantity.exponent).unwrap_or(u32::MAX);
        let divisor = 10_u128.saturating_pow(shift);
        Some(quantity.digits.unsigned_abs().div_ceil(divisor) as i128)
    };
    digits.map_or(quantity, |digits| Quantity {
        digits,
        exponent: NANO,
        compact: false,
    })
}

/// A resource's quantity as the API server stores it: rounded up to thousandths, with the largest
/// suffix of its own family that leaves no fraction. `None` if it is invalid, negative or huge.
pub fn stored_quantity(text: &str) -> Option<String> {
    let nanos = in_nanos(parse(text).ok().filter(|it| it.sign() >= 0)?).digits_at(NANO)?;
    let (mut digits, mut step) = (nanos.unsigned_abs().div_ceil(1_000_000), 0);
    if digits == 0 {
        return Some("0".to_owned());
    }
    let is_binary = text.ends_with('i') && digits % 1000 == 0 && digits >= 1_024_000;
    let divisor = |step| if is_binary && step > 0 { 1024 } else { 1000 };
    while digits % divisor(step) == 0 && step < 7 {
        (digits, step) = (digits / divisor(step), step + 1);
    }
    let has_exponent = text.contains(['e', 'E']) && text.ends_with(|c: char| c.is_ascii_digit());
    Some(match step {
        1 => digits.to_string(),
        _ if is_binary => format!("{digits}{}", BINARY[step - 2]),
        _ if has_exponent => format!("{digits}e{}", 3 * step as i64 - 3),
        _ => format!("{digits}{}", DECIMAL[step + 2]),
    })
}
