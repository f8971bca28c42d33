//! `uuid.parse`.

use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, string};
use crate::value::object;

/// From 15 October 1582, where a UUID's time starts, to 1970, in steps of 100 ns.
const STEPS_BEFORE_1970: i64 = 122_192_928_000_000_000;

pub fn parse(arguments: Arguments<'_>) -> Outcome {
    let bits = bits(string(arguments[0])?).or_undefined()?;
    // Counts from the left, as RFC 4122 does.
    let field = |start: u32, length: u32| (bits << start >> (128 - length)) as i64;
    let version = field(48, 4);
    let variant = match field(64, 3) {
        0..=3 => "Reserved",
        4 | 5 => "RFC4122",
        6 => "Microsoft",
        _ => "Future",
    };
    let mut fields: Vec<(_, Value)> =
        vec![("version", version.into()), ("variant", variant.into())];
    if matches!(version, 1 | 2) {
        let steps = field(52, 12) << 48 | field(32, 16) << 32 | field(0, 32);
        let node = [80, 88, 96, 104, 112, 120].map(|start| format!("{:02x}", field(start, 8)));
        let scope = ["global", "local"][field(86, 1) as usize];
        let reach = ["unicast", "multicast"][field(87, 1) as usize];
        fields.extend([
            ("time", (steps - STEPS_BEFORE_1970).wrapping_mul(100).into()),
            ("nodeid", node.join("-").into()),
            ("macvariables", format!("{scope}:{reach}").into()),
            ("clocksequence", field(66, 14).into()),
        ]);
    }
    if version == 2 {
        let domain = match field(72, 8) {
            known @ 0..=2 => ["Person", "Group", "Org"][known as usize].into(),
            other => format!("Domain{other}"),
        };
        fields.extend([("id", field(0, 32).into()), ("domain", domain.into())]);
    }
    Ok(object(
        fields.into_iter().map(|(key, value)| (key.into(), value)),
    ))
}

/// Like OPA, this takes any two characters around a UUID for its braces.
fn bits(text: &str) -> Option<u128> {
    let digits = match text.len() {
        32 | 36 => text,
        38 => text.get(1..37)?,
        45 if text.get(..9)?.eq_ignore_ascii_case("urn:uuid:") => &text[9..],
        _ => return None,
    };
    (digits.chars().enumerate()).try_fold(0, |bits, (position, next)| match position {
        8 | 13 | 18 | 23 if digits.len() == 36 => (next == '-').then_some(bits),
        _ => Some(bits << 4 | u128::from(next.to_digit(16)?)),
    })
}
