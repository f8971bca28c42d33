//! The `glob` builtins.

use go_compat::regex::literal;
use regorus::Value;

use super::{
    calls::{Arguments, OrUndefined, Outcome, string},
    patterns::{matches, short},
};
use crate::{
    meter::{self, Stop},
    value::elements,
};

const UNRELIABLE: Stop = Stop::Unsupported("OPA may not follow this glob");

pub fn is_match(arguments: Arguments<'_>) -> Outcome {
    let one_character = |value| string(value)?.parse().map(literal).or_undefined();
    let delimiters = match arguments[1] {
        Value::Null => Vec::new(),
        Value::Array(none) if none.is_empty() => vec![literal('.')],
        some => elements(some).map(one_character).collect::<Outcome<_>>()?,
    };
    let (glob, text) = (short(arguments[0])?, string(arguments[2])?);
    let found = matches(&translate(glob, &delimiters)?, text)?;
    // OPA's matcher has faults. It miscounts characters beyond ASCII, and finds one in an empty text.
    let miscounts = !text.is_ascii() || text.is_empty();
    if (miscounts && glob.contains(['?', '[', '{'])) || glob.contains("***") {
        return Err(UNRELIABLE);
    }
    // It lets the texts on both sides of a wildcard overlap, so `a/**/b` can match `a/b`.
    let parts = Vec::from_iter(glob.split(if delimiters.is_empty() { "*" } else { "**" }));
    let is_special = |it| "*?[]{},".contains(it);
    for pair in Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).windows(2) {
        let sides = [
            pair[0].rsplit(is_special).next(),
            pair[1].split(is_special).next(),
        ];
        let [left, right] = sides.map(|side| side.unwrap_or_default().replace('\\', ""));
        meter::spend(right.len(), text.len() + left.len())?;
        let mut cuts = (1..=right.len()).filter_map(|at| right.split_at_checked(at));
        let overlaps =
            cuts.any(|(both, rest)| left.ends_with(both) && text.contains(&(left.clone() + rest)));
        if overlaps && found == false.into() {
            return Err(UNRELIABLE);
        }
    }
    Ok(found)
}

fn translate(glob: &str, delimiters: &[String]) -> Outcome<String> {
    let within_part = match delimiters {
        [] => ".".into(),
        _ => format!("[^{}]", delimiters.concat()),
    };
    let (mut pattern, mut rest) = (String::from("(?s)^"), glob.chars().peekable());
    // The stars in each alternative of the open `{`, and how many characters the last wildcard excludes.
    let (mut stars, mut last_excluded) = (Vec::new(), 0);
    while let Some(next) = rest.next() {
        meter::room_for(pattern.len(), 1)?;
        let mut excluded = 0;
        if let ('*', Some(count)) = (next, stars.last_mut()) {
            *count += 1;
        }
        match next {
            '*' if rest.next_if_eq(&'*').is_some() => pattern += ".*",
            '*' | '?' => {
                excluded = delimiters.len();
                pattern.extend([&*within_part, if next == '*' { "*" } else { "" }]);
            }
            '[' => {
                let is_negated = rest.next_if_eq(&'!').is_some();
                pattern += if is_negated { "[^" } else { "[" };
                // A class is one range, or a list of characters.
                if rest.clone().nth(1) == Some('-') {
                    let [low, _, high, end] = [(); 4].map(|()| rest.next());
                    let (low, high) = low
                        .zip(high)
                        .filter(|(low, high)| low <= high && end == Some(']'))
                        .or_undefined()?;
                    pattern += &format!("{}-{}]", literal(low), literal(high));
                } else {
                    rest.peek().filter(|it| **it != ']').or_undefined()?;
                    while let Some(member) =
                        Some(rest.next().or_undefined()?).filter(|it| *it != ']')
                    {
                        pattern += &literal(if member == '\\' {
                            rest.next().or_undefined()?
                        } else {
                            member
                        });
                        excluded += usize::from(is_negated);
                    }
                    pattern.push(']');
                }
            }
            // OPA miscounts the length of alternatives that are empty, nested or differ in stars.
            '{' | ','
                if (next == '{' || !stars.is_empty()) && matches!(rest.peek(), Some(',' | '}')) =>
            {
                return Err(UNRELIABLE);
            }
            '{' if !stars.is_empty() => return Err(UNRELIABLE),
            '{' | ',' if next == '{' || !stars.is_empty() => {
                stars.push(0);
                pattern += if next == '{' { "(?:" } else { "|" };
            }
            '}' if stars.iter().max() != stars.last() => return Err(UNRELIABLE),
            '}' if stars.last() > Some(&0) && rest.clone().any(|it| "*?[{".contains(it)) => {
                return Err(UNRELIABLE);
            }
            '}' if !stars.is_empty() => {
                stars.clear();
                pattern.push(')');
            }
            '\\' => pattern.extend(rest.next().map(literal)),
            _ => pattern += &literal(next),
        }
        // For two such wildcards in a row, it looks for all excluded characters as one text.
        if excluded > 1 && last_excluded == excluded {
            return Err(UNRELIABLE);
        }
        last_excluded = excluded;
    }
    stars.is_empty().then_some(pattern + "$").ok_or(UNRELIABLE)
}

pub fn quote(arguments: Arguments<'_>) -> Outcome {
    let escaped = |next: char| {
        "*?\\[]{}"
            .contains(next)
            .then_some('\\')
            .into_iter()
            .chain([next])
    };
    Ok(string(arguments[0])?
        .chars()
        .flat_map(escaped)
        .collect::<String>()
        .into())
}
