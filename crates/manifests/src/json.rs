//! JSON: one value, several in a row, or one a line.

use serde::Deserialize;
use serde_json::{Deserializer, Value, value::RawValue};

use crate::{
    parsed::{Parsed, SyntaxError},
    yaml,
};

/// Tells JSON from YAML, which may start with a bracket too.
pub fn is_json(text: &str, named_json: bool) -> bool {
    let start = text.trim_start();
    if !start.starts_with(['{', '[']) || text.lines().any(yaml::starts_document) {
        return false;
    }
    let mut values = Deserializer::from_str(start).into_iter::<&RawValue>();
    let first_is_json = values.next().is_some_and(|first| first.is_ok());
    named_json || (first_is_json && !start[values.byte_offset()..].trim_start().starts_with('#'))
}

pub fn parse(text: &str, each: &mut dyn FnMut(Result<Parsed, SyntaxError>)) {
    let mut lines = LineCounter {
        text,
        offset: 0,
        line: 1,
    };
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let line = lines.line_of(rest);
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        let used = match values.next() {
            Some(Ok(value)) => {
                let has_items = value.is_array() || value["items"].is_array();
                let items = if has_items {
                    raw_items(&rest[..values.byte_offset()])
                } else {
                    Vec::new()
                };
                each(Ok(Parsed {
                    value,
                    line,
                    item_lines: items.iter().map(|item| lines.line_of(item.get())).collect(),
                }));
                values.byte_offset()
            }
            Some(Err(error)) => {
                // In JSON lines, and in what `jq` prints, the next object starts a line.
                let next = rest.find("\n{").unwrap_or(rest.len());
                let lines_down = error
                    .line()
                    .saturating_sub(1)
                    .min(rest[..next].trim_end().matches('\n').count());
                each(Err(SyntaxError {
                    line: line + lines_down,
                    problem: describe(&error),
                }));
                next
            }
            None => rest.len(),
        };
        rest = rest[used..].trim_start();
    }
}

fn raw_items(json: &str) -> Vec<&RawValue> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    serde_json::from_str(json)
        .or_else(|_| serde_json::from_str::<List>(json).map(|list| list.items))
        .unwrap_or_default()
}

fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text
        .rsplit_once(" at line ")
        .map_or(text.as_str(), |(problem, _)| problem)
    {
        "recursion limit exceeded" => yaml::too_deep(),
        problem => format!("invalid JSON: {problem}"),
    }
}

/// Gives the line numbers of slices of one text, asked for in order.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn line_of(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
