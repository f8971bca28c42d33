//! Builtins on strings. Lengths and offsets count code points.

use std::collections::HashSet;

use regorus::Value;

use super::calls::{Arguments, NOT_UTF8, Outcome, integer, lossy, metered_array, string};
use crate::{
    meter::{self, NODE, Stop},
    value::{array, elements, entries},
};

fn strings(value: &Value) -> Outcome<Vec<&str>> {
    elements(value).map(string).collect()
}

pub fn concat(arguments: Arguments<'_>) -> Outcome {
    let (separator, parts) = (string(arguments[0])?, strings(arguments[1])?);
    meter::room_for(
        parts.iter().map(|part| part.len() + separator.len()).sum(),
        1,
    )?;
    Ok(parts.join(separator).into())
}

pub fn split(arguments: Arguments<'_>) -> Outcome {
    let (text, separator) = (string(arguments[0])?, string(arguments[1])?);
    if separator.is_empty() {
        return metered_array(text.matches(|_| true).map(Value::from));
    }
    meter::room_for(text.matches(separator).count(), NODE)?;
    meter::charge(text.len() as u64)?;
    Ok(array(text.split(separator).map(Value::from)))
}

/// OPA finds the empty string between the bytes of a character too.
fn check_replaceable(text: &str, old: &str) -> Outcome<()> {
    (!old.is_empty() || text.is_ascii())
        .then_some(())
        .ok_or(NOT_UTF8)
}

pub fn replace(arguments: Arguments<'_>) -> Outcome {
    let (text, old, new) = (
        string(arguments[0])?,
        string(arguments[1])?,
        string(arguments[2])?,
    );
    check_replaceable(text, old)?;
    let count = text.matches(old).count();
    if count == 0 {
        return Ok(arguments[0].clone());
    }
    meter::room_for(count, new.len() as u64)?;
    Ok(text.replace(old, new).into())
}

/// One pass, in which the first pattern in sorted order wins and replacements are not read again.
pub fn replace_n(arguments: Arguments<'_>) -> Outcome {
    let pairs =
        entries(arguments[0]).map(|(old, new)| Ok((string(&old)?.to_owned(), string(new)?)));
    let pairs = pairs.collect::<Outcome<Vec<_>>>()?;
    let (mut rest, mut output) = (string(arguments[1])?, String::new());
    meter::spend(
        rest.len(),
        pairs.iter().map(|(old, _)| old.len() / 16 + 1).sum(),
    )?;
    pairs
        .iter()
        .try_for_each(|(old, _)| check_replaceable(rest, old))?;
    let mut matched_empty = false;
    loop {
        let found = pairs
            .iter()
            .find(|(old, _)| rest.starts_with(old) && !(matched_empty && old.is_empty()));
        matched_empty = found.is_some_and(|(old, _)| old.is_empty());
        if let Some((old, new)) = found {
            meter::room_for(output.len() + new.len(), 1)?;
            output += new;
            rest = &rest[old.len()..];
        } else if let Some(next) = rest.chars().next() {
            output.push(next);
            rest = &rest[next.len_utf8()..];
        } else {
            return Ok(output.into());
        }
    }
}

pub fn substring(arguments: Arguments<'_>) -> Outcome {
    let start = usize::try_from(integer(arguments[1])?).map_err(|_| Stop::Undefined)?;
    let length = usize::try_from(integer(arguments[2])?).unwrap_or(usize::MAX);
    let offset = |text: &str, count| {
        text.char_indices()
            .nth(count)
            .map_or(text.len(), |(offset, _)| offset)
    };
    let text = string(arguments[0])?;
    let text = &text[offset(text, start)..];
    Ok(text[..offset(text, length)].into())
}

fn text_and_needle(arguments: Arguments<'_>) -> Outcome<(&str, &str)> {
    match (string(arguments[0])?, string(arguments[1])?) {
        (_, "") => Err(Stop::Undefined),
        both => Ok(both),
    }
}

pub fn index_of(arguments: Arguments<'_>) -> Outcome {
    let (text, needle) = text_and_needle(arguments)?;
    Ok(text
        .find(needle)
        .map_or(-1, |offset| text[..offset].chars().count() as i64)
        .into())
}

/// Unlike other searches, this one reports matches that overlap.
pub fn indexes_of(arguments: Arguments<'_>) -> Outcome {
    let (text, needle) = text_and_needle(arguments)?;
    meter::spend(text.len(), needle.len() / 16)?;
    let starts = text
        .char_indices()
        .enumerate()
        .filter(|(_, (offset, _))| text[*offset..].starts_with(needle));
    metered_array(starts.map(|(index, _)| index.into()))
}

/// Like Go, maps each character to exactly one.
pub fn change_case(text: &Value, change: fn(char) -> Option<char>) -> Outcome {
    Ok(String::from_iter(lossy(text)?.chars().map(|it| change(it).unwrap_or(it))).into())
}

pub fn upper(letter: char) -> Option<char> {
    match u32::from(letter) {
        // Rust gives two letters for a Greek letter with an iota below it.
        code @ 0x1f80..0x1fb0 => char::from_u32(code | 8),
        code @ (0x1fb3 | 0x1fc3 | 0x1ff3) => char::from_u32(code + 9),
        _ => Some(letter.to_uppercase())
            .filter(|it| it.len() == 1)?
            .next(),
    }
}

pub fn trim(arguments: Arguments<'_>, left: bool, right: bool) -> Outcome {
    let (mut text, cutset) = (string(arguments[0])?, string(arguments[1])?);
    let cutset: HashSet<char> = cutset.chars().collect();
    if left {
        text = text.trim_start_matches(|next| cutset.contains(&next));
    }
    if right {
        text = text.trim_end_matches(|next| cutset.contains(&next));
    }
    Ok(text.into())
}

pub fn any_match(arguments: Arguments<'_>, matches: fn(&str, &str) -> bool) -> Outcome {
    let (texts, parts) = (strings(arguments[0])?, strings(arguments[1])?);
    meter::spend(
        texts.len(),
        parts.iter().map(|part| part.len() / 16 + 1).sum(),
    )?;
    Ok(texts
        .iter()
        .any(|text| parts.iter().any(|part| matches(text, part)))
        .into())
}
