//! What an unquoted YAML scalar means to kubectl, which reads YAML 1.1.

use serde_json::Value;

pub fn resolve(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ if matches!(
            text.trim_start_matches(['+', '-']),
            ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN"
        ) =>
        {
            return Err(format!(
                "{text} is not a number that Kubernetes can hold; put it in quotes"
            ));
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let digits = text.replace('_', "");
            integer(&digits)
                .or_else(|| float(&digits))
                .unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

fn float(text: &str) -> Option<Value> {
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    // On its way through JSON, 2.0 becomes 2.
    Some(if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
        (number as i64).into()
    } else {
        number.into()
    })
}
