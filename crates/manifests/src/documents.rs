//! Cuts a file's text into JSON values and YAML documents where kubectl does.

use std::borrow::Cow;

use go_compat::yaml::{self, Document};
use memchr::{memchr_iter, memmem};
use serde::Deserialize;
use serde_json::{Deserializer, Value, value::RawValue};

use crate::line_end::line_end;

/// What anchors and aliases may copy in one file, beyond `COPY_FACTOR` times its size.
const COPY_ALLOWANCE_BYTES: usize = 32 << 20;
const COPY_FACTOR: usize = 16;
/// kubectl looks this far for the brace that tells JSON from YAML.
const JSON_LOOKAHEAD_BYTES: usize = 4096;

/// One top-level value of a file.
pub struct Parsed {
    pub value: Value,
    pub line: usize,
    /// Where each element of its `items` starts, or of the value itself if it is a list.
    pub item_lines: Vec<usize>,
    /// The lines of its fields, and the line that they are counted from.
    pub field_lines: Option<(yaml::Lines, usize)>,
}

/// A part of a file that gives no value.
pub struct SyntaxError {
    pub line: usize,
    pub problem: String,
}

type Each<'a> = &'a mut dyn FnMut(Result<Parsed, SyntaxError>);

/// Parses each document by itself, so that a broken one does not hide those after it.
pub fn parse(text: &str, is_named_json: bool, each: Each) {
    let mut copy_budget = COPY_ALLOWANCE_BYTES + COPY_FACTOR * text.len();
    let mut lines = LineCounter {
        text,
        offset: 0,
        line: 1,
        end: line_end(text),
    };
    let start = text.trim_start();
    let rest =
        match start.starts_with(['{', '[']) && text.len() - start.len() < JSON_LOOKAHEAD_BYTES {
            true => parse_json(is_named_json, &mut lines, each),
            false => text,
        };
    for section in sections(rest) {
        let first_line = lines.line_of(section);
        each(parse_yaml(section, first_line, lines.end, &mut copy_budget));
    }
}

/// Reads JSON values, and returns the rest of the text if that is YAML.
fn parse_json<'a>(is_named_json: bool, lines: &mut LineCounter<'a>, each: Each) -> &'a str {
    let (mut unread, end) = (lines.text, lines.end);
    for count in 0.. {
        let rest = unread.trim_start_matches([' ', '\t', '\r', '\n']);
        let line = lines.line_of(unread);
        let line = line + unread[..unread.len() - rest.len()].matches(end).count();
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        let used = match values.next() {
            None => break,
            Some(Ok(mut value)) => {
                let has_items = value.is_array() || value["items"].is_array();
                let items = has_items.then(|| raw_items(&rest[..values.byte_offset()]));
                let item_lines = items.iter().flatten().map(|item| lines.line_of(item.get()));
                let item_lines = item_lines.collect();
                yaml::normalize_numbers(&mut value);
                each(Ok(Parsed {
                    value,
                    line,
                    item_lines,
                    field_lines: None,
                }));
                values.byte_offset()
            }
            Some(Err(error)) => {
                // kubectl turns to YAML within the first two values, after the rest of a blank line.
                let yaml = unread.trim_start_matches(|it: char| it.is_whitespace() && it != '\n');
                let yaml = yaml.strip_prefix('\n').unwrap_or(yaml);
                let is_yaml = || match sections(yaml)[..] {
                    [only] => parse_yaml(only, 1, end, &mut { COPY_ALLOWANCE_BYTES })
                        .is_ok_and(|it| it.value.is_object()),
                    _ => true,
                };
                let is_broken = Deserializer::from_str(rest).into_iter::<&RawValue>().next();
                let is_broken = is_broken.is_some_and(|value| value.is_err());
                let looks_like_yaml =
                    (count == 0 && !is_named_json) || rest.starts_with(['-', '#']);
                if is_broken && (looks_like_yaml || (count < 2 && is_yaml())) {
                    return yaml;
                }
                // In JSON lines, and in what `jq` prints, the next object starts a line.
                let next = rest.find(&format!("{end}{{")).unwrap_or(rest.len());
                let last_line = rest[..next].trim_end().matches(end).count();
                let before = rest.bytes().take(error.column().saturating_sub(1));
                let passed = match end {
                    '\r' => before.filter(|it| *it == b'\r').count(),
                    _ => error.line().saturating_sub(1),
                };
                let line = line + passed.min(last_line);
                let problem = describe(&error, is_broken);
                each(Err(SyntaxError { line, problem }));
                next
            }
        };
        unread = &rest[used..];
    }
    ""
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

fn describe(error: &serde_json::Error, is_broken: bool) -> String {
    let text = error.to_string();
    match text.split(" at line ").next().unwrap_or_default() {
        "recursion limit exceeded" => {
            format!(
                "it is nested deeper than the limit of {} levels",
                yaml::MAX_DEPTH
            )
        }
        problem if is_broken => format!("invalid JSON: {problem}"),
        problem => format!("unsupported JSON: {problem}"),
    }
}

/// The parts of the text between the lines that start with `---`.
fn sections(text: &str) -> Vec<&str> {
    let (mut sections, mut start) = (Vec::new(), 0);
    for offset in memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1) {
        let line = text[offset..].split_inclusive('\n').next();
        let line = line.unwrap_or_default();
        let rest = &line["---".len()..];
        let is_separator = rest.trim().is_empty() || rest.trim().starts_with('#');
        // kubectl leaves the first line of a section in it, even if that is a separator.
        if offset > start && (is_separator || rest.starts_with([' ', '\t'])) {
            sections.push(&text[start..offset]);
            start = offset + if is_separator { line.len() } else { 0 };
        }
    }
    sections.extend((start < text.len()).then(|| &text[start..]));
    sections
}

fn parse_yaml(
    section: &str,
    first_line: usize,
    end: char,
    copy_budget: &mut usize,
) -> Result<Parsed, SyntaxError> {
    // kubectl ends every line with a plain line feed, the last one too.
    let mut text = Cow::from(section.strip_prefix('\u{feff}').unwrap_or(section));
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").into();
    }
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    let mut lines = LineCounter {
        text: &text,
        offset: 0,
        line: first_line,
        end,
    };
    let last = text.len() - if text.ends_with("\r\n") { 2 } else { 1 };
    let mut line_at =
        |offset: usize| lines.line_of(&text[text.floor_char_boundary(offset.min(last))..]);
    let (offset, problem) = match yaml::read(&text, copy_budget) {
        Err(error) if error.is_invalid => {
            (error.offset, format!("invalid YAML: {}", error.problem))
        }
        Err(error) => (error.offset, format!("unsupported YAML: {}", error.problem)),
        // Lower down the last one wins, as in Kubernetes. Here it would drop a whole object.
        Ok(Document {
            repeated_key: Some((offset, key)),
            ..
        }) => (
            offset,
            format!("the key {key:?} stands twice; is a `---` missing between two objects?"),
        ),
        Ok(Document {
            ignored: Some(offset),
            ..
        }) => {
            let problem =
                "kubectl would ignore what follows; is a `---` missing, or a line feed before one?";
            (offset, problem.to_owned())
        }
        Ok(Document {
            value,
            offset,
            item_offsets,
            lines,
            ..
        }) => {
            let line = line_at(offset);
            let item_lines = item_offsets.into_iter().map(line_at).collect();
            return Ok(Parsed {
                value,
                line,
                item_lines,
                field_lines: lines.map(|it| (it, first_line)),
            });
        }
    };
    Err(SyntaxError {
        line: line_at(offset),
        problem,
    })
}

/// Gives the line numbers of slices of one text, asked for in order.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
    end: char,
}

impl LineCounter<'_> {
    fn line_of(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.line +=
            memchr_iter(self.end as u8, &self.text.as_bytes()[self.offset..offset]).count();
        self.offset = offset;
        self.line
    }
}
