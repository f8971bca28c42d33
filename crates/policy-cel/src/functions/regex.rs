//! `matches`, `find` and `findAll`. Each thread compiles a pattern once, so none waits on another.

use std::cell::RefCell;
use std::collections::HashMap;

use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::util::iter::Searcher;
use regex_automata::util::syntax;

use super::strings::limit;
use crate::budget::Budget;
use crate::fault::{Fault, Limit, Result};
use crate::kind::Kind::*;
use crate::overload::{Overload, global, method};
use crate::value::Value;

const MAX_PATTERN_BYTES: usize = 100_000;
/// A thread forgets all its patterns when they outgrow this.
const MAX_CACHED_BYTES: usize = 32 << 20;
/// A search cannot be interrupted, and at worst tries each atom of the pattern on each byte.
const MAX_SEARCH_STEPS: usize = 400_000_000;
/// Measuring a pattern's memory takes longer than a short search, which adds little to it.
const STEPS_BETWEEN_MEASUREMENTS: usize = 2_000;
/// Enough to make the budget read the clock after each compilation.
const COMPILATION_WORK: usize = 100_000;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("matches", &[Str, Str], Bool, matches),
    method("matches", &[Str, Str], Bool, matches),
    method("find", &[Str, Str], Str, find),
    method("findAll", &[Str, Str], List, find_all),
    method("findAll", &[Str, Str, Int], List, find_all),
];

thread_local! {
    static PATTERNS: RefCell<Patterns> = RefCell::default();
}

#[derive(Default)]
struct Patterns {
    by_text: HashMap<Box<str>, Result<Box<Pattern>>, foldhash::fast::RandomState>,
    bytes: usize,
}

struct Pattern {
    regex: Regex,
    scratch: Cache,
    atoms: usize,
    /// The size of `scratch` when it was last measured, and the steps of the searches since.
    scratch_bytes: usize,
    unmeasured_steps: usize,
}

fn compile(pattern: &str) -> Result<Box<Pattern>> {
    let invalid = |cause: &str| Fault::new(format!("error parsing regexp: {cause}"));
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(invalid("expression too large"));
    }
    let translation = go_compat::regex::translate(pattern).map_err(|e| invalid(&e))?;
    if !translation.is_within_repeat_limit() {
        return Err(invalid("invalid repeat count"));
    }
    let go_compat::regex::Translation { text, atoms, .. } = translation;
    let regex = Regex::builder()
        .syntax(syntax::Config::new().nest_limit(1_000))
        .build(&text)
        .map_err(|error| match error.size_limit() {
            Some(_) => invalid("expression too large"),
            None => invalid(&format!("invalid or unsupported syntax: `{pattern}`")),
        })?;
    let scratch = regex.create_cache();
    Ok(Box::new(Pattern {
        scratch_bytes: scratch.memory_usage(),
        unmeasured_steps: 0,
        regex,
        scratch,
        atoms,
    }))
}

pub(crate) fn check_pattern(pattern: &str) -> Result<()> {
    compile(pattern).map(drop)
}

/// Runs `search` with the text and the compiled pattern of a call, and the work of one search.
fn with_pattern<'a>(
    budget: &Budget<'a>,
    args: &[Value<'a>],
    search: impl FnOnce(&'a str, &mut Pattern, usize) -> Result<Value<'a>>,
) -> Result<Value<'a>> {
    let (text, source) = (args[0].str()?, args[1].str()?);
    PATTERNS.with_borrow_mut(|patterns| {
        let entry = match patterns.by_text.get_mut(source) {
            Some(entry) => entry,
            None => {
                budget.work(COMPILATION_WORK)?;
                let compiled = compile(source);
                let size = |p: &Pattern| p.regex.memory_usage() + p.scratch_bytes;
                patterns.bytes += 2 * source.len() + size_of::<Pattern>();
                patterns.bytes += compiled.as_deref().map_or(0, size);
                patterns.by_text.entry(source.into()).or_insert(compiled)
            }
        };
        let result = entry.as_mut().map_err(|e| e.clone()).and_then(|pattern| {
            let steps = pattern.atoms.saturating_mul(text.len());
            if steps > MAX_SEARCH_STEPS {
                return Err(Fault::Stopped(Limit::Cost));
            }
            let result = search(text, pattern, 1 + steps / 16);
            pattern.unmeasured_steps += steps;
            if pattern.unmeasured_steps > STEPS_BETWEEN_MEASUREMENTS {
                let bytes = pattern.scratch.memory_usage();
                patterns.bytes += bytes.saturating_sub(pattern.scratch_bytes);
                (pattern.scratch_bytes, pattern.unmeasured_steps) = (bytes, 0);
            }
            result
        });
        if patterns.bytes > MAX_CACHED_BYTES {
            *patterns = Patterns::default();
        }
        result
    })
}

fn matches<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    with_pattern(
        budget,
        args,
        |text, Pattern { regex, scratch, .. }, work| {
            budget.work(work)?;
            let found = regex.search_half_with(scratch, &Input::new(text).earliest(true));
            Ok(found.is_some().into())
        },
    )
}

fn find<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    with_pattern(
        budget,
        args,
        |text, Pattern { regex, scratch, .. }, work| {
            budget.work(work)?;
            let found = regex.search_with(scratch, &Input::new(text));
            Ok(found.map_or("", |found| &text[found.range()]).into())
        },
    )
}

fn find_all<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    with_pattern(
        budget,
        args,
        |text, Pattern { regex, scratch, .. }, work| {
            let matches = Searcher::new(Input::new(text))
                .into_matches_iter(|input| Ok(regex.search_with(scratch, input)));
            let mut all = Vec::new();
            for found in matches.infallible().take(limit(args.get(2))) {
                budget.work(work)?;
                budget.push(&mut all, Value::Str(&text[found.range()]))?;
            }
            budget.work(work)?;
            budget.list(all.into_iter())
        },
    )
}
