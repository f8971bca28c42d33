//! The `regex` builtins.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use regex_automata::{meta::Regex, util::captures::Captures};
use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, integer, lossy, metered_array, string};
use crate::{
    meter::{self, Stop},
    value::array,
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
    let translated = match go_compat::regex::translate(pattern) {
        Ok(translation) if translation.is_within_repeat_limit() => translation.text,
        Err(problem) if problem == "expression too large" => return Err(Stop::Memory),
        _ => return Ok(None),
    };
    let config = Regex::config().hybrid_cache_capacity(256 << 10);
    match Regex::builder().configure(config).build(&translated) {
        Ok(regex) => Ok(Some(regex)),
        Err(error) if error.size_limit().is_some() => Err(Stop::Memory),
        Err(error) => match error.syntax_error().map(ToString::to_string) {
            // Go refuses an unknown class and a `-` without a flag too.
            Some(text) if text.ends_with("not found") || text.ends_with("negation operator") => {
                Ok(None)
            }
            _ => Err(Stop::Unsupported(
                "a regex repeats a name or a flag, or nests deeply",
            )),
        },
    }
}

pub fn matches(pattern: &str, text: &str) -> Outcome {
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
        expand(template, &groups, text, &mut output);
        start = whole.end();
    }
    Ok((output + &text[start..]).into())
}

/// Appends the template with a group's text in place of each `$1`, `$name` and `${name}`.
fn expand(mut template: &str, groups: &Captures, text: &str, output: &mut String) {
    while let Some((before, rest)) = template.split_once('$') {
        *output += before;
        let start = rest.strip_prefix('{').unwrap_or(rest);
        let end = start.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
        let name = &start[..start.len() - end.len()];
        let end = end.strip_prefix(if rest.starts_with('{') { "}" } else { "" });
        let Some(end) = end.filter(|_| !name.is_empty()) else {
            output.push('$');
            template = rest.strip_prefix('$').unwrap_or(rest);
            continue;
        };
        let group = match name.parse() {
            Ok(index) if name == "0" || !name.starts_with('0') => groups.get_group(index),
            _ => groups.get_group_by_name(&format!("_{name}")),
        };
        output.extend(group.map(|span| &text[span]));
        template = end;
    }
    *output += template;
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
    (depth == 0).then_some(()).or_undefined()?;
    matches(&(pattern + "$"), string(arguments[1])?)
}

pub fn short(pattern: &Value) -> Outcome<&str> {
    string(pattern).and_then(|text| {
        if text.len() > MAX_PATTERN_BYTES {
            Err(Stop::Memory)
        } else {
            Ok(text)
        }
    })
}
