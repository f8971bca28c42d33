//! Go's `fmt.Sprintf`, for the integers, floats and strings that OPA hands it.

use std::borrow::Cow;

use go_compat::format::{general, scientific, write_quoted};
use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, check_utf8, integer, string};
use crate::{
    meter::{self, Stop},
    value::{number, text},
};

/// Go refuses larger widths and precisions.
const MAX_WIDTH: u64 = 1_000_000;
/// A float has no more digits than this, and Rust panics on precisions far above it.
const MAX_FLOAT_DIGITS: usize = 1100;

#[derive(Clone, Copy, Default)]
struct Spec {
    plus: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    width: usize,
    precision: Option<usize>,
}

struct Printer<'a> {
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    /// With `%[n]` anywhere, unused values are not reported.
    reordered: bool,
    bad_index: bool,
    output: String,
}

pub fn sprintf(arguments: Arguments<'_>) -> Outcome {
    let (rest, values) = (
        string(arguments[0])?,
        arguments[1].as_array().or_undefined()?.as_slice(),
    );
    let output = String::with_capacity(rest.len() + meter::weigh(arguments[1])?.min(256) as usize);
    check_utf8(arguments[1])?;
    let mut printer = Printer {
        rest,
        values,
        next: 0,
        reordered: false,
        bad_index: false,
        output,
    };
    while let Some((literal, rest)) = printer.rest.split_once('%') {
        printer.output += literal;
        printer.rest = rest;
        printer.directive()?;
        meter::room_for(printer.output.len(), 1)?;
    }
    printer.output += printer.rest;
    if !printer.reordered && printer.next < values.len() {
        let extra = values[printer.next..]
            .iter()
            .map(|value| described(value, Spec::default()));
        printer.output += &format!("%!(EXTRA {})", extra.collect::<Vec<_>>().join(", "));
    }
    Ok(printer.output.into())
}

impl Printer<'_> {
    fn eat(&mut self, wanted: char) -> bool {
        self.rest
            .strip_prefix(wanted)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn number(&mut self) -> Option<usize> {
        let rest = self
            .rest
            .trim_start_matches(|next: char| next.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        let number = digits
            .parse()
            .ok()
            .filter(|number| *number as u64 / 10 <= MAX_WIDTH);
        // Go gives up on the whole format when a number is too long.
        self.rest = if number.is_some() || digits.is_empty() {
            rest
        } else {
            ""
        };
        number
    }

    /// Reads any `[n]`, and tells whether there was a well-formed one.
    fn index(&mut self) -> bool {
        if !self.eat('[') {
            return false;
        }
        self.reordered = true;
        let position = self.rest.split_once(']').and_then(|(inside, rest)| {
            self.rest = rest;
            inside.parse::<usize>().ok()
        });
        match position {
            Some(position) if (1..=self.values.len()).contains(&position) => {
                self.next = position - 1
            }
            _ => self.bad_index = true,
        }
        position.is_some()
    }

    /// The value that a `*` stands for.
    fn star(&mut self) -> Option<i64> {
        let value = self.values.get(self.next)?;
        self.next += 1;
        integer(value)
            .ok()
            .filter(|number| number.unsigned_abs() <= MAX_WIDTH)
    }

    fn directive(&mut self) -> Outcome<()> {
        let mut spec = Spec::default();
        self.bad_index = false;
        while let Some(flag) = ['+', '-', '#', ' ', '0']
            .into_iter()
            .find(|flag| self.eat(*flag))
        {
            match flag {
                '+' => spec.plus = true,
                '-' => spec.minus = true,
                '#' => spec.sharp = true,
                ' ' => spec.space = true,
                _ => spec.zero = true,
            }
        }
        let mut indexed = self.index();
        if self.eat('*') {
            match self.star() {
                Some(width) => {
                    (spec.width, spec.minus) =
                        (width.unsigned_abs() as usize, spec.minus || width < 0)
                }
                None => self.output += "%!(BADWIDTH)",
            }
            indexed = false;
        } else if let Some(width) = self.number() {
            spec.width = width;
            self.bad_index |= indexed;
        }
        if self.rest.len() > 1 && self.eat('.') {
            self.bad_index |= indexed;
            indexed = self.index();
            if self.eat('*') {
                spec.precision = self.star().and_then(|precision| precision.try_into().ok());
                if spec.precision.is_none() {
                    self.output += "%!(BADPREC)";
                }
                indexed = false;
            } else {
                spec.precision = Some(self.number().unwrap_or(0));
            }
        }
        if !indexed {
            self.index();
        }
        let Some(verb) = self.rest.chars().next() else {
            self.output += "%!(NOVERB)";
            return Ok(());
        };
        self.rest = &self.rest[verb.len_utf8()..];
        match self.values.get(self.next) {
            _ if verb == '%' => self.output.push('%'),
            _ if self.bad_index => self.output += &format!("%!{verb}(BADINDEX)"),
            None => self.output += &format!("%!{verb}(MISSING)"),
            Some(value) if is_unusual(value, verb, spec) => {
                return Err(Stop::Unsupported("a number has an unusual format"));
            }
            Some(value) => {
                self.next += 1;
                // `%+v` asks for field names, not for a sign.
                spec.plus &= verb != 'v';
                match format(value, verb, spec) {
                    Some(text) => self.output += &text,
                    None => self.output += &format!("%!{verb}({})", described(value, spec)),
                }
            }
        }
        Ok(())
    }
}

/// Go has special forms for these, which `format` lacks.
fn is_unusual(value: &Value, verb: char, spec: Spec) -> bool {
    match verb {
        'U' if go_type(value) == "int" => spec.sharp || spec.precision > Some(4),
        _ => (spec.sharp || matches!(verb, 'b' | 'x' | 'X')) && go_type(value) == "float64",
    }
}

fn go_type(value: &Value) -> &'static str {
    match value {
        Value::Number(number) if number.as_i64().is_some() => "int",
        Value::Number(number) if number.is_integer() && number.as_big().is_some() => "*big.Int",
        Value::Number(_) => "float64",
        _ => "string",
    }
}

fn described(value: &Value, spec: Spec) -> String {
    let text = format(
        value,
        'v',
        Spec {
            sharp: false,
            ..spec
        },
    );
    format!("{}={}", go_type(value), text.unwrap_or_default())
}

/// `None` if the verb does not apply to the value's type.
fn format(value: &Value, verb: char, spec: Spec) -> Option<Cow<'_, str>> {
    match value {
        _ if verb == 'T' => format_string(go_type(value), 's', spec),
        Value::String(text) => format_string(text, verb, spec),
        Value::Number(_) if go_type(value) == "float64" => {
            format_float(number::to_float(value), verb, spec).map(Cow::Owned)
        }
        Value::Number(_) => format_integer(value, verb, spec).map(Cow::Owned),
        other => Some(
            format_string(&text::display(other), verb, spec)?
                .into_owned()
                .into(),
        ),
    }
}

/// Pads to the width. Zeros go between `sign` and `body`.
fn pad(sign: &str, body: &str, spec: Spec) -> String {
    let missing = spec.width.saturating_sub(sign.len() + body.chars().count());
    match spec {
        Spec { minus: true, .. } => [sign, body, &" ".repeat(missing)].concat(),
        Spec { zero: true, .. } => [sign, &"0".repeat(missing), body].concat(),
        _ => [&" ".repeat(missing), sign, body].concat(),
    }
}

fn sign(negative: bool, spec: Spec) -> &'static str {
    match spec {
        _ if negative => "-",
        Spec { plus: true, .. } => "+",
        Spec { space: true, .. } => " ",
        _ => "",
    }
}

fn quoted(text: &str, mark: char, spec: Spec) -> String {
    let mut output = String::new();
    write_quoted(&mut output, text, mark, spec.plus);
    output
}

fn format_string(whole: &str, verb: char, spec: Spec) -> Option<Cow<'_, str>> {
    let end = spec
        .precision
        .and_then(|precision| whole.char_indices().nth(precision));
    let text = end.map_or(whole, |(end, _)| &whole[..end]);
    let fits_backquotes =
        || !text.contains(|next: char| next == '`' || (next.is_ascii_control() && next != '\t'));
    let body: Cow<'_, str> = match verb {
        'v' if spec.sharp => quoted(text, '"', spec).into(),
        's' | 'v' => text.into(),
        'q' if spec.sharp && fits_backquotes() => format!("`{text}`").into(),
        'q' => quoted(text, '"', spec).into(),
        'x' | 'X' => {
            let mut hex = String::new();
            for byte in whole.bytes().take(spec.precision.unwrap_or(usize::MAX)) {
                let first = hex.is_empty();
                hex.extend((spec.space && !first).then_some(' '));
                hex.extend((spec.sharp && (spec.space || first)).then_some("0x"));
                hex += &format!("{byte:02x}");
            }
            if verb == 'X' { hex.to_uppercase() } else { hex }.into()
        }
        _ => return None,
    };
    Some(if spec.width == 0 {
        body
    } else {
        pad("", &body, spec).into()
    })
}

fn format_integer(value: &Value, verb: char, mut spec: Spec) -> Option<String> {
    let small = integer(value).ok();
    let character = |code: i64| {
        u32::try_from(code)
            .ok()
            .and_then(char::from_u32)
            .unwrap_or('\u{fffd}')
    };
    let (radix, prefix) = match (verb, small) {
        ('d' | 'v', _) | ('s', None) => (10, ""),
        ('b', _) => (2, "0b"),
        ('o', _) => (8, "0"),
        ('O', _) => (8, "0o"),
        ('x' | 'X', _) => (16, "0x"),
        ('c', Some(code)) => return Some(pad("", &character(code).to_string(), spec)),
        ('q', Some(code)) => {
            return Some(pad(
                "",
                &quoted(&character(code).to_string(), '\'', spec),
                spec,
            ));
        }
        ('U', Some(code)) => {
            return Some(pad(
                "",
                &format!("U+{code:04X}"),
                Spec {
                    zero: false,
                    ..spec
                },
            ));
        }
        _ => return None,
    };
    let signed = number::digits(value, radix)?;
    let (sign, digits) = (
        sign(signed.starts_with('-'), spec),
        signed.trim_start_matches('-'),
    );
    let padded = if spec.zero && !spec.minus {
        spec.width.saturating_sub(sign.len())
    } else {
        0
    };
    if spec.precision == Some(0) && digits == "0" {
        return Some(" ".repeat(spec.width));
    }
    let digits = "0".repeat(
        spec.precision
            .unwrap_or(padded)
            .saturating_sub(digits.len()),
    ) + digits;
    let prefixed = verb == 'O' || (spec.sharp && !(verb == 'o' && digits.starts_with('0')));
    let body = [if prefixed { prefix } else { "" }, &digits].concat();
    spec.zero = false;
    Some(pad(
        sign,
        &if verb == 'X' {
            body.to_uppercase()
        } else {
            body
        },
        spec,
    ))
}

fn format_float(float: f64, verb: char, spec: Spec) -> Option<String> {
    let magnitude = float.abs();
    let precision = spec
        .precision
        .map(|precision| precision.min(MAX_FLOAT_DIGITS));
    let body = match verb {
        'f' | 'F' => format!("{magnitude:.*}", precision.unwrap_or(6)),
        'e' | 'E' => scientific(magnitude, precision.or(Some(6))),
        'g' | 'G' | 'v' => general(magnitude, precision),
        _ => return None,
    };
    let body = if verb.is_uppercase() {
        body.to_uppercase()
    } else {
        body
    };
    Some(pad(sign(float < 0.0, spec), &body, spec))
}
