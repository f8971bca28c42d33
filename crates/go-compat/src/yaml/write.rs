//! A JSON value as YAML.

use std::sync::LazyLock;

use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};
use regex::Regex;
use serde_json::Value;

use super::scalar;
use crate::{format::general, time};

/// The text that Go writes, or `None` where this cannot tell what that is.
pub fn marshal(value: &Value) -> Option<String> {
    let (mut output, mut emitter) = (Vec::new(), Emitter::new());
    emitter.set_output(&mut output);
    emitter.set_unicode(true);
    emitter.emit(Event::stream_start(Encoding::Utf8)).ok()?;
    emitter.emit(Event::document_start(None, &[], true)).ok()?;
    write(&mut emitter, value)?;
    emitter.emit(Event::document_end(true)).ok()?;
    String::from_utf8(output).ok()
}

fn write(emitter: &mut Emitter<'_>, value: &Value) -> Option<()> {
    let scalar = |text: &str, style| Event::scalar(None, None, text, true, true, style);
    let last = match value {
        Value::Array(items) => {
            let start = Event::sequence_start(None, None, true, SequenceStyle::Block);
            emitter.emit(start).ok()?;
            items.iter().try_for_each(|item| write(emitter, item))?;
            Event::sequence_end()
        }
        Value::Object(fields) => {
            let start = Event::mapping_start(None, None, true, MappingStyle::Block);
            emitter.emit(start).ok()?;
            for key in sorted(fields.keys().collect())? {
                emitter.emit(scalar(key, style(key)?)).ok()?;
                write(emitter, &fields[key])?;
            }
            Event::mapping_end()
        }
        Value::String(text) => scalar(text, style(text)?),
        _ if value.is_f64() => scalar(&general(value.as_f64()?, None), ScalarStyle::Plain),
        _ => scalar(&value.to_string(), ScalarStyle::Plain),
    };
    emitter.emit(last).ok()
}

/// The style that Go asks for. The emitter adds quotes where the syntax needs them.
fn style(text: &str) -> Option<ScalarStyle> {
    static BASE_60: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?$").expect("the pattern is valid")
    });
    let is_time = |rest| time::parse(&format!("2006-1-2{rest}"), text).is_some();
    // Go escapes or drops these, and libyaml does not.
    if text.contains(
        |it| matches!(it, '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}'..),
    ) {
        return None;
    }
    let is_string = scalar::plain(text.into()).is_ok_and(|value| value.is_string())
        && !BASE_60.is_match(text)
        && !["", "T15:4:5Z07:00", "t15:4:5Z07:00", " 15:4:5"]
            .into_iter()
            .any(is_time);
    Some(match text {
        _ if text.contains('\n') => ScalarStyle::Literal,
        _ if is_string => ScalarStyle::Plain,
        _ => ScalarStyle::DoubleQuoted,
    })
}

/// Go puts punctuation before digits and digits before letters, and compares digits as numbers.
fn sorted(mut keys: Vec<&String>) -> Option<Vec<&String>> {
    let rank = |key: &&String| {
        let characters = Vec::from_iter(key.chars());
        let runs = characters.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        Vec::from_iter(runs.map(|run| {
            let number = String::from_iter(run).parse::<u128>().ok();
            (run[0].is_alphabetic(), number, run.len(), run[0])
        }))
    };
    keys.sort_by_cached_key(rank);
    // Go's order is not consistent where one number ends in a letter and the other goes on.
    let is_unclear = |pair: &[&String]| {
        let mut both = pair[0].chars().zip(pair[1].chars());
        let mut after_digit = false;
        let difference = both.find(|(a, b)| {
            after_digit = if a == b {
                a.is_ascii_digit()
            } else {
                after_digit
            };
            a != b
        });
        after_digit && difference.is_some_and(|(a, b)| a.is_alphabetic() && b.is_ascii_digit())
    };
    (!keys.windows(2).any(is_unclear)).then_some(keys)
}
