//! `'...'.format([...])`, as version 2 of the strings extension has it, in the `en_US` locale.

use go_compat::format::{general, quote};

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind;
use crate::overload::{Overload, method};
use crate::text::plain_text;
use crate::value::Value;

const DEFAULT_PRECISION: u16 = 6;

pub(super) const OVERLOADS: &[Overload] = &[method(
    "format",
    &[Kind::Str, Kind::List],
    Kind::Str,
    format,
)];

enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: u16 },
}

/// Takes the next piece off a format string that is not empty.
fn next_piece<'t>(rest: &mut &'t str) -> Result<Piece<'t>> {
    let Some(clause) = rest.strip_prefix('%') else {
        let (text, after) = rest.split_at(rest.find('%').unwrap_or(rest.len()));
        *rest = after;
        return Ok(Piece::Text(text));
    };
    if let Some(after) = clause.strip_prefix('%') {
        *rest = after;
        return Ok(Piece::Text("%"));
    }
    let malformed = |cause: &str| Fault::new(format!("could not parse formatting clause: {cause}"));
    let (precision, clause) = match clause.strip_prefix('.') {
        None => (DEFAULT_PRECISION, clause),
        Some(digits) => {
            let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            let precision = digits[..digits.len() - after.len()].parse();
            (
                precision.map_err(|_| malformed("error while parsing precision"))?,
                after,
            )
        }
    };
    match clause.chars().next() {
        Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'x' | 'X' | 'o')) => {
            *rest = &clause[1..];
            Ok(Piece::Clause { verb, precision })
        }
        Some(other) => Err(malformed(&format!(
            "unrecognized formatting clause \"{other}\""
        ))),
        None => Err(Fault::new("unexpected end of string")),
    }
}

/// Checks a literal format string against a literal argument list. Each argument comes as its
/// static type, followed by those of its members.
pub(crate) fn check_format(mut template: &str, arguments: &[Vec<Kind>]) -> Result<()> {
    let mut used = 0;
    while !template.is_empty() {
        if let Piece::Clause { verb, .. } = next_piece(&mut template)? {
            let kinds = arguments.get(used).ok_or_else(|| missing_argument(used))?;
            used += 1;
            if let Some(kind) = kinds.iter().find(|kind| !suits(verb, **kind)) {
                return Err(in_clause(unsuited(verb, *kind)));
            }
        }
    }
    if used < arguments.len() {
        return Err(Fault::new(format!(
            "too many arguments supplied to string.format (expected {used}, got {})",
            arguments.len()
        )));
    }
    Ok(())
}

/// Whether a clause can format some value of this type. `%f` takes a string such as `NaN`.
fn suits(verb: char, kind: Kind) -> bool {
    use Kind::*;
    match (verb, kind) {
        (_, Dyn) => true,
        ('s', _) => kind.is_ordered() || matches!(kind, Null | Type | List | Map),
        ('f' | 'e', _) => matches!(kind, Double | Str),
        (_, Int | Uint) | ('b', Bool) | ('x' | 'X', Str | Bytes) => true,
        _ => false,
    }
}

fn in_clause(fault: Fault) -> Fault {
    match fault {
        Fault::Error(cause) => Fault::new(format!("error during formatting: {cause}")),
        stopped => stopped,
    }
}

fn missing_argument(index: usize) -> Fault {
    Fault::new(format!("index {index} out of range"))
}

fn format<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let (mut template, arguments) = (args[0].str()?, args[1].list()?);
    let mut out = Output {
        budget,
        text: String::with_capacity(template.len() + 64),
    };
    let mut used = 0;
    while !template.is_empty() {
        match next_piece(&mut template)? {
            Piece::Text(text) => out.push(text)?,
            Piece::Clause { verb, precision } => {
                let argument = arguments.get(used).ok_or_else(|| missing_argument(used))?;
                used += 1;
                out.clause(verb, precision, argument).map_err(in_clause)?;
            }
        }
    }
    budget.string(&out.text)
}

struct Output<'b, 'a> {
    budget: &'b Budget<'a>,
    text: String,
}

impl Output<'_, '_> {
    fn push(&mut self, text: &str) -> Result<()> {
        self.budget.fits(self.text.len() + text.len())?;
        self.text.push_str(text);
        self.budget.scan(text.len())
    }

    fn clause(&mut self, verb: char, precision: u16, value: Value) -> Result<()> {
        let integer = match value {
            Value::Int(int) => Some(i128::from(int)),
            Value::Uint(uint) => Some(i128::from(uint)),
            Value::Bool(truth) if verb == 'b' => Some(i128::from(truth)),
            _ => None,
        };
        let double = match value {
            Value::Double(double) => Some(double),
            Value::Str(text @ ("NaN" | "Infinity" | "-Infinity")) => text.parse().ok(),
            _ => None,
        };
        let text = match (verb, value) {
            ('s', _) if matches!(value.kind(), Kind::List | Kind::Map) => {
                return self.member(value, 0);
            }
            ('s', _) if suits(verb, value.kind()) => return self.push(&plain_text(value)?),
            ('x' | 'X', Value::Str(text)) => return self.hex(verb, text.as_bytes()),
            ('x' | 'X', Value::Bytes(bytes)) => return self.hex(verb, bytes),
            ('f', _) => double.map(|double| fixed(double, precision)),
            ('e', _) => double.map(|double| scientific(double, precision)),
            _ => integer.map(|integer| in_base(verb, integer)),
        };
        self.push(&text.ok_or_else(|| unsuited(verb, value.kind()))?)
    }

    fn hex(&mut self, verb: char, bytes: &[u8]) -> Result<()> {
        bytes.iter().try_for_each(|byte| match verb {
            'x' => self.push(&format!("{byte:02x}")),
            _ => self.push(&format!("{byte:02X}")),
        })
    }

    /// A value as it is written inside a list or map.
    fn member(&mut self, value: Value, depth: usize) -> Result<()> {
        if let Some(list) = value.as_list() {
            self.push("[")?;
            for (index, item) in list.iter().enumerate() {
                self.push(if index == 0 { "" } else { ", " })?;
                self.member(item, self.budget.descend(depth)?)?;
            }
            return self.push("]");
        }
        if let Some(map) = value.as_map() {
            let mut entries = Vec::new();
            for (key, value) in map.iter() {
                let key = self.scalar(key)?;
                self.budget.reserve(key.len())?;
                entries.push((key, value));
            }
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            self.push("{")?;
            for (index, (key, value)) in entries.into_iter().enumerate() {
                self.push(if index == 0 { "" } else { ", " })?;
                self.push(&key)?;
                self.push(":")?;
                self.member(value, self.budget.descend(depth)?)?;
            }
            return self.push("}");
        }
        self.push(&self.scalar(value)?)
    }

    fn scalar(&self, value: Value) -> Result<String> {
        // An escape is up to four times as long as what it stands for.
        self.budget.fits(value.byte_len().saturating_mul(4))?;
        Ok(match value {
            Value::Str(text) => quote(text),
            Value::Bytes(_) => format!("b{}", quote(&plain_text(value)?)),
            Value::Double(double) if double.is_finite() => format!("{double:.6}"),
            Value::Double(double) => quote(&general(double, None)),
            Value::Duration(_) => format!("duration(\"{}\")", plain_text(value)?),
            Value::Timestamp(time) => format!("timestamp(\"{time}\")"),
            _ => plain_text(value)?.into_owned(),
        })
    }
}

fn unsuited(verb: char, kind: Kind) -> Fault {
    let rule = match verb {
        's' => {
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, \
             lists, types, durations, and timestamps"
        }
        'd' => "decimal clause can only be used on integers",
        'f' => "fixed-point clause can only be used on doubles",
        'e' => "scientific clause can only be used on doubles",
        'b' => "only integers and bools can be formatted as binary",
        'o' => "octal clause can only be used on integers",
        _ => "only integers, byte buffers, and strings can be formatted as hex",
    };
    Fault::new(format!("{rule}, was given {kind}"))
}

fn in_base(verb: char, integer: i128) -> String {
    let (sign, size) = (if integer < 0 { "-" } else { "" }, integer.unsigned_abs());
    match verb {
        'b' => format!("{sign}{size:b}"),
        'o' => format!("{sign}{size:o}"),
        'x' => format!("{sign}{size:x}"),
        'X' => format!("{sign}{size:X}"),
        _ => integer.to_string(),
    }
}

fn not_finite(double: f64) -> Option<&'static str> {
    match double {
        f64::INFINITY => Some("∞"),
        f64::NEG_INFINITY => Some("-∞"),
        _ => double.is_nan().then_some("NaN"),
    }
}

/// With commas between the thousands.
fn fixed(double: f64, precision: u16) -> String {
    if let Some(text) = not_finite(double) {
        return text.into();
    }
    let mut text = format!("{:.*}", usize::from(precision), double.abs());
    let whole_digits = text.find('.').unwrap_or(text.len());
    for from_point in (3..whole_digits).step_by(3) {
        text.insert(whole_digits - from_point, ',');
    }
    if double < 0.0 {
        format!("-{text}")
    } else {
        text
    }
}

/// Kubernetes takes the precision for a width here, and always prints six decimals.
fn scientific(double: f64, width: u16) -> String {
    let plain = format!("{double:.6e}");
    let text = match plain.split_once('e') {
        Some((digits, exponent)) => {
            const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
            let exponent: i32 = exponent.parse().unwrap_or(0);
            let sign = if exponent < 0 { "⁻" } else { "" };
            let size = format!("{:02}", exponent.abs());
            let size: String = size
                .bytes()
                .map(|b| RAISED[usize::from(b - b'0')])
                .collect();
            format!("{digits}×10{sign}{size}")
        }
        None => not_finite(double).unwrap_or_default().into(),
    };
    format!("{text:>0$}", usize::from(width))
}
