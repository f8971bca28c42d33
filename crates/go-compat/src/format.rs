//! Strings and floats as Go's `strconv` writes them.

use std::{fmt::Write, sync::LazyLock};

use regex::Regex;

/// Go's `%q`.
pub fn quote(text: &str) -> String {
    let mut output = String::with_capacity(text.len() + 2);
    write_quoted(&mut output, text, '"', false);
    output
}

/// Appends `text` between two `mark`s, with escapes for what is not printable.
pub fn write_quoted(output: &mut String, text: &str, mark: char, ascii_only: bool) {
    static PRINTABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\pL\pM\pN\pP\pS]").expect("the pattern is valid"));
    output.push(mark);
    for next in text.chars() {
        let code = u32::from(next);
        // Writing to a String cannot fail.
        _ = match next {
            _ if next == mark || next == '\\' => write!(output, "\\{next}"),
            ' '..='~' => output.write_char(next),
            _ if let Some(letter) = escape_letter(next) => write!(output, "\\{letter}"),
            ..='\x7f' => write!(output, "\\x{code:02x}"),
            _ if !ascii_only && PRINTABLE.is_match(next.encode_utf8(&mut [0; 4])) => {
                output.write_char(next)
            }
            ..='\u{ffff}' => write!(output, "\\u{code:04x}"),
            _ => write!(output, "\\U{code:08x}"),
        };
    }
    output.push(mark);
}

/// Bytes as Go reads them as characters: each byte that is not UTF-8 becomes one U+FFFD.
pub fn lossy(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

/// The letter after the backslash, for a control character that has a short escape such as `\n`.
pub fn escape_letter(control: char) -> Option<char> {
    "abtnvfr".chars().nth((control as usize).checked_sub(7)?)
}

/// Go's `%e`. Without a `precision`, it has the fewest digits that give the same float again.
pub fn scientific(float: f64, precision: Option<usize>) -> String {
    match mantissa_and_exponent(float, precision) {
        Some((mantissa, exponent)) => format!("{mantissa}e{exponent:+03}"),
        None if float.is_nan() => "NaN".into(),
        None if float > 0.0 => "+Inf".into(),
        None => "-Inf".into(),
    }
}

/// Go's `%g`, with at most so many significant `digits`.
pub fn general(float: f64, digits: Option<usize>) -> String {
    let precision = digits.map(|digits| digits.saturating_sub(1));
    let Some((mantissa, exponent)) = mantissa_and_exponent(float, precision) else {
        return scientific(float, None);
    };
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match precision {
        None if (-4..6).contains(&exponent) => float.to_string(),
        Some(precision) if (-4..=precision as isize).contains(&exponent) => {
            let decimals = precision.saturating_add_signed(-exponent);
            trimmed(&format!("{float:.decimals$}"))
        }
        _ => format!("{}e{exponent:+03}", trimmed(&mantissa)),
    }
}

/// `None` for infinity and NaN.
fn mantissa_and_exponent(float: f64, precision: Option<usize>) -> Option<(String, isize)> {
    let text = match precision {
        Some(precision) => format!("{float:.precision$e}"),
        None => format!("{float:e}"),
    };
    let (mantissa, exponent) = text.split_once('e')?;
    Some((mantissa.into(), exponent.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn general_switches_to_an_exponent_where_go_does() {
        let cases = [
            (100_000.0, None, "100000"),
            (1e6, None, "1e+06"),
            (0.0001, None, "0.0001"),
            (-0.000_012_5, None, "-1.25e-05"),
            (100.0, Some(3), "100"),
            (999.9, Some(3), "1e+03"),
            (0.000_123_456, Some(2), "0.00012"),
            (1.5, Some(10), "1.5"),
            (17.0, Some(0), "2e+01"),
            (f64::NEG_INFINITY, None, "-Inf"),
        ];
        for (float, digits, expected) in cases {
            assert_eq!(general(float, digits), expected);
        }
    }

    #[test]
    fn quote_escapes_only_what_is_not_printable() {
        assert_eq!(
            quote("é'\"\\\x06\x07\r\x0e\x7f\u{a0}\u{e0001}"),
            r#""é'\"\\\x06\a\r\x0e\x7f\u00a0\U000e0001""#
        );
    }
}
