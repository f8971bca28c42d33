//! The `regex` and `glob` builtins.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use regex_automata::{PatternID, meta::Regex, util::interpolate};
use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, integer, lossy, metered_array, string};
use crate::{
    meter::{self, Stop},
    value::{array, elements},
};

const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_CACHE_BYTES: usize = 16 << 20;
/// What a regex may come to use for searching, beyond its own size.
const SEARCH_BYTES: usize = 8 << 10;

/// One for each thread, so that matching takes no lock.
#[derive(Default)]
struct Cache {
    /// `None` for an invalid pattern.
    compiled: HashMap<String, Option<Rc<Regex>>>,
    bytes: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

/// The regex for a pattern in Go's syntax, if searching `text` with it is affordable.
fn compiled(pattern: &str, text: &str) -> Outcome<Rc<Regex>> {
    let regex = CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.compiled.get(pattern) {
            return Ok(known.clone());
        }
        let regex = compile(pattern)?;
        let bytes = pattern.len() + regex.as_ref().map_or(0, Regex::memory_usage) + SEARCH_BYTES;
        meter::check_time()?;
        if cache.bytes + bytes > MAX_CACHE_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += bytes;
        Ok(cache
            .compiled
            .entry(pattern.into())
            .or_insert(regex.map(Rc::new))
            .clone())
    });
    let regex = regex?.or_undefined()?;
    // At worst a search visits every state of the automaton for every byte.
    if text.len() > 1024 {
        meter::spend(text.len(), regex.memory_usage() / 64)?;
    }
    Ok(regex)
}

fn compile(pattern: &str) -> Outcome<Option<Regex>> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Stop::Memory);
    }
    let Ok(translated) = go_compat::regex::translate(pattern).map(|translation| translation.text)
    else {
        return Ok(None);
    };
    let config = Regex::config().hybrid_cache_capacity(256 << 10);
    match Regex::builder().configure(config).build(&translated) {
        Ok(regex) => Ok(Some(regex)),
        Err(error) if error.size_limit().is_some() => Err(Stop::Memory),
        Err(_) => Ok(None),
    }
}

fn matches(pattern: &str, text: &str) -> Outcome {
    Ok(compiled(pattern, text)?.is_match(text).into())
}

pub fn is_match(arguments: Arguments<'_>) -> Outcome {
    matches(string(arguments[0])?, &lossy(arguments[1])?)
}

pub fn is_valid(arguments: Arguments<'_>) -> Outcome {
    super::encoding::is_valid(compiled(string(arguments[0])?, ""))
}

/// A negative count means all.
fn count(value: &Value) -> Outcome<usize> {
    Ok(usize::try_from(integer(value)?).unwrap_or(usize::MAX))
}

pub fn find(arguments: Arguments<'_>) -> Outcome {
    let text = string(arguments[1])?;
    let regex = compiled(string(arguments[0])?, text)?;
    metered_array(
        regex
            .find_iter(text)
            .take(count(arguments[2])?)
            .map(|found| text[found.range()].into()),
    )
}

pub fn find_groups(arguments: Arguments<'_>) -> Outcome {
    let text = string(arguments[1])?;
    let regex = compiled(string(arguments[0])?, text)?;
    meter::room_for(regex.captures_len(), text.len() as u64)?;
    let found = regex.captures_iter(text).take(count(arguments[2])?);
    metered_array(found.map(|groups| {
        array(
            groups
                .iter()
                .map(|span| span.map_or("", |span| &text[span]).into()),
        )
    }))
}

pub fn split(arguments: Arguments<'_>) -> Outcome {
    let (pattern, text) = (string(arguments[0])?, string(arguments[1])?);
    let regex = compiled(pattern, text)?;
    if text.is_empty() && !pattern.is_empty() {
        return Ok(array(["".into()]));
    }
    // Go has no part before an empty match at the start, nor after one at the end.
    let (mut parts, mut start, mut last_match) = (Vec::new(), 0, 0);
    for found in regex.find_iter(text) {
        meter::room_for(parts.len(), meter::NODE)?;
        meter::check_time()?;
        if found.end() > 0 {
            parts.push(&text[start..found.start()]);
        }
        (start, last_match) = (found.end(), found.start());
    }
    if last_match != text.len() {
        parts.push(&text[start..]);
    }
    metered_array(parts.into_iter().map(Value::from))
}

pub fn replace(arguments: Arguments<'_>) -> Outcome {
    let (text, template) = (string(arguments[0])?, string(arguments[2])?);
    let regex = compiled(string(arguments[1])?, text)?;
    let references = template.matches('$').count();
    let (mut output, mut start) = (String::new(), 0);
    for groups in regex.captures_iter(text) {
        let whole = groups.get_match().or_undefined()?;
        meter::room_for(output.len() + template.len() + references * whole.len(), 1)?;
        meter::check_time()?;
        output += &text[start..whole.start()];
        interpolate::string(
            template,
            |index, output| output.extend(groups.get_group(index).map(|span| &text[span])),
            |name| {
                regex
                    .group_info()
                    .to_index(PatternID::ZERO, &format!("_{name}"))
            },
            &mut output,
        );
        start = whole.end();
    }
    Ok((output + &text[start..]).into())
}

/// Matches a text against literal parts and, between delimiters, regular expressions.
pub fn template_match(arguments: Arguments<'_>) -> Outcome {
    let delimiter = |value| match string(value)?.as_bytes() {
        [only] => Ok(char::from(*only)),
        _ => Err(Stop::Undefined),
    };
    let (open, close) = (delimiter(arguments[2])?, delimiter(arguments[3])?);
    let (mut pattern, mut depth) = (String::from("^"), 0_u32);
    for next in short(arguments[0])?.chars() {
        if next == open {
            pattern.push(if depth == 0 { '(' } else { next });
            depth += 1;
        } else if next == close {
            depth = depth.checked_sub(1).or_undefined()?;
            pattern.push(if depth == 0 { ')' } else { next });
        } else if depth == 0 {
            pattern += &go_compat::regex::literal(next);
        } else {
            pattern.push(next);
        }
    }
    matches(&(pattern + "$"), string(arguments[1])?)
}

fn short(pattern: &Value) -> Outcome<&str> {
    string(pattern).and_then(|text| {
        if text.len() > MAX_PATTERN_BYTES {
            Err(Stop::Memory)
        } else {
            Ok(text)
        }
    })
}

pub fn glob_match(arguments: Arguments<'_>) -> Outcome {
    let one_character = |value| match string(value)? {
        text if text.chars().count() == 1 => Ok(text
            .chars()
            .map(go_compat::regex::literal)
            .collect::<String>()),
        _ => Err(Stop::Undefined),
    };
    let within_part = match arguments[1] {
        Value::Null => ".".into(),
        Value::Array(delimiters) if delimiters.is_empty() => "[^.]".into(),
        delimiters => format!(
            "[^{}]",
            elements(delimiters)
                .map(one_character)
                .collect::<Outcome<String>>()?
        ),
    };
    let (mut pattern, mut alternatives) = (String::from("(?s)^"), 0_u32);
    let mut glob = short(arguments[0])?.chars().peekable();
    while let Some(next) = glob.next() {
        meter::room_for(pattern.len(), 1)?;
        match next {
            '*' if glob.next_if_eq(&'*').is_some() => pattern += ".*",
            '*' => pattern.extend([&within_part, "*"]),
            '?' => pattern += &within_part,
            '{' => {
                alternatives += 1;
                pattern += "(?:";
            }
            ',' if alternatives > 0 => pattern.push('|'),
            '}' if alternatives > 0 => {
                alternatives -= 1;
                pattern.push(')');
            }
            '[' => {
                pattern += if glob.next_if_eq(&'!').is_some() {
                    "[^"
                } else {
                    "["
                };
                loop {
                    match glob.next().or_undefined()? {
                        ']' => break pattern.push(']'),
                        '-' => pattern.push('-'),
                        '\\' => pattern += &go_compat::regex::literal(glob.next().or_undefined()?),
                        member => pattern += &go_compat::regex::literal(member),
                    }
                }
            }
            '\\' => pattern.extend(glob.next().map(go_compat::regex::literal)),
            _ => pattern += &go_compat::regex::literal(next),
        }
    }
    matches(&(pattern + "$"), string(arguments[2])?)
}

pub fn glob_quote(arguments: Arguments<'_>) -> Outcome {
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
