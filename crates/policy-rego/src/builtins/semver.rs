//! The `semver` builtins. Unlike the specification, OPA allows a `v` and leading zeros.

use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, string};

/// The parts of a version that decide its order. A release comes after its pre-releases, and in
/// those a number comes before a word.
type Version<'a> = ([i64; 3], bool, Vec<Result<i64, &'a str>>);

pub fn parse(value: &Value) -> Outcome<Version<'_>> {
    let text = string(value)?;
    crate::meter::room_for(text.len(), crate::meter::NODE)?;
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (numbers, pre_release) = text.split_once('-').unwrap_or((text, ""));
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    let is_valid = |words: &str| words.is_empty() || words.split('.').all(is_word);
    (is_valid(build) && is_valid(pre_release))
        .then_some(())
        .or_undefined()?;
    let numbers: Result<Vec<i64>, _> = numbers.split('.').map(str::parse).collect();
    let words =
        pre_release
            .split('.')
            .map(|word| match word.bytes().all(|it| it.is_ascii_digit()) {
                true => Ok(word.parse().unwrap_or(i64::MAX)),
                false => Err(word),
            });
    let numbers = numbers.or_undefined()?.try_into().or_undefined()?;
    Ok((numbers, pre_release.is_empty(), words.collect()))
}

pub fn compare(arguments: Arguments<'_>) -> Outcome {
    Ok((parse(arguments[0])?.cmp(&parse(arguments[1])?) as i64).into())
}
