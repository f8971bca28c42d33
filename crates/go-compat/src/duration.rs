//! Durations in Go's notation, such as `1h30m`, as flags and annotations carry them.

use std::time::Duration;

/// Why a text is not a duration. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Not a sequence of numbers with units.
    #[error("expected a duration such as 90s or 1h30m (units: ns, us, ms, s, m, h)")]
    Syntax,
    /// Valid in Go, but of no use as a delay or a lifetime.
    #[error("the duration is negative")]
    Negative,
    /// More nanoseconds than fit in 63 bits.
    #[error("the duration is over 2562047h")]
    TooLong,
}

const SECOND: u128 = 1_000_000_000;

/// Reads what Go's `time.ParseDuration` reads, but refuses a negative value.
///
/// `kube::core::Duration` is looser: it takes an empty text and `1h0`.
pub fn parse(text: &str) -> Result<Duration, Error> {
    let nanos = u64::try_from(parse_signed(text)?).map_err(|_| Error::Negative)?;
    Ok(Duration::from_nanos(nanos))
}

/// The nanoseconds that Go's `time.ParseDuration` gives for a text such as `-1h30.5m`.
pub fn parse_signed(text: &str) -> Result<i64, Error> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(0);
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c)).ok_or(Error::Syntax)?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let sum = i128::from(nanos) + sign * term(number, unit)?.cast_signed();
        nanos = sum.try_into().map_err(|_| Error::TooLong)?;
        rest = tail;
        if rest.is_empty() {
            return Ok(nanos);
        }
    }
}

fn term(number: &str, unit: &str) -> Result<u128, Error> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return Err(Error::Syntax),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return Err(Error::Syntax);
    }
    let whole: u64 = match whole {
        "" => 0,
        _ => whole.parse().map_err(|_| Error::TooLong)?,
    };
    // Go computes the fraction as a float, from as many digits as fit into 63 bits. Exact
    // arithmetic would differ from it by a nanosecond now and then.
    let prefixes = fraction.bytes().scan((0u128, 1f64), |prefix, digit| {
        *prefix = (prefix.0 * 10 + u128::from(digit - b'0'), prefix.1 * 10.0);
        (prefix.0 <= 1 << 63).then_some(*prefix)
    });
    let (digits, scale) = prefixes.last().unwrap_or((0, 1.0));
    Ok(u128::from(whole) * unit + (digits as f64 * (unit as f64 / scale)) as u128)
}

/// Writes a duration as Go prints it: `1m2.5s`, `12h0m0s`, `350ms`.
pub fn format(duration: Duration) -> String {
    let decimal = |nanos: u128, digits: u32, unit: &str| {
        let (scale, width) = (10u128.pow(digits), digits as usize);
        let number = format!("{}.{:0width$}", nanos / scale, nanos % scale);
        format!(
            "{}{unit}",
            number.trim_end_matches('0').trim_end_matches('.')
        )
    };
    match duration.as_nanos() {
        0 => "0s".to_owned(),
        nanos @ ..1_000 => format!("{nanos}ns"),
        nanos @ ..1_000_000 => decimal(nanos, 3, "\u{b5}s"),
        nanos @ ..SECOND => decimal(nanos, 6, "ms"),
        nanos => {
            let seconds = decimal(nanos % (60 * SECOND), 9, "s");
            match duration.as_secs() / 60 {
                0 => seconds,
                minutes @ ..60 => format!("{minutes}m{seconds}"),
                minutes => format!("{}h{}m{seconds}", minutes / 60, minutes % 60),
            }
        }
    }
}

#[cfg(test)]
mod tests;
