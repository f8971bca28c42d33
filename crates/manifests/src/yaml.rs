//! YAML documents as JSON values, by kubectl's rules, within limits.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value};

use crate::{
    parsed::{Parsed, SyntaxError},
    scalar,
};

/// The same as serde_json's.
const MAX_DEPTH: usize = 127;
/// What anchors and aliases may copy in one file, beyond `COPY_FACTOR` times its size.
const COPY_ALLOWANCE_BYTES: usize = 32 << 20;
const COPY_FACTOR: usize = 16;
/// Roughly what a value costs in memory beside its text.
const NODE_BYTES: usize = 64;

pub fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
}

pub fn starts_document(line: &str) -> bool {
    line.strip_prefix("---")
        .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n', '#']))
}

/// Parses each document by itself, so that a broken one does not hide those after it.
pub fn parse(text: &str, each: &mut dyn FnMut(Result<Parsed, SyntaxError>)) {
    let mut copy_budget = COPY_ALLOWANCE_BYTES + COPY_FACTOR * text.len();
    for (lines_before, section) in sections(text) {
        let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        let events = Parser::new_from_str_with_options(section, options);
        let mut builder = Builder {
            events,
            lines_before,
            line: lines_before + 1,
            anchors: HashMap::new(),
            item_lines: Vec::new(),
            copy_budget,
        };
        while let Some(document) = builder.next_document().transpose() {
            let failed = document.is_err();
            each(document);
            if failed {
                break;
            }
        }
        copy_budget = builder.copy_budget;
    }
}

/// Cuts the text before each `---`, and gives each part with the number of lines above it.
fn sections(text: &str) -> Vec<(usize, &str)> {
    let mut sections = Vec::new();
    let (mut start, mut offset, mut lines_before, mut after_directive) = (0, 0, 0, false);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if starts_document(line) && !std::mem::take(&mut after_directive) {
            sections.push((lines_before, &text[start..offset]));
            // kubectl lets a comment touch the marker; YAML does not.
            (start, lines_before) = (
                if line.starts_with("---#") {
                    offset + 3
                } else {
                    offset
                },
                index,
            );
        }
        after_directive |= line.starts_with("%YAML") || line.starts_with("%TAG");
        offset += line.len();
    }
    sections.push((lines_before, &text[start..]));
    sections
}

#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

impl Node {
    fn new(value: Value) -> Self {
        let height = usize::from(value.is_array() || value.is_object());
        Self {
            bytes: NODE_BYTES + value.as_str().map_or(0, str::len),
            height,
            value,
        }
    }

    /// Counts a child's size and height as its own.
    fn adopt(&mut self, child: Node) -> Value {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    /// Where the latest event began.
    line: usize,
    anchors: HashMap<usize, Node>,
    item_lines: Vec<usize>,
    copy_budget: usize,
}

impl<'a> Builder<'a> {
    fn next_document(&mut self) -> Result<Option<Parsed>, SyntaxError> {
        loop {
            match self.next_event()? {
                Event::StreamEnd => return Ok(None),
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                first => {
                    let line = self.line;
                    let value = self.node(first, 0, true)?.value;
                    return Ok(Some(Parsed {
                        value,
                        line,
                        item_lines: std::mem::take(&mut self.item_lines),
                    }));
                }
            }
        }
    }

    fn next_event(&mut self) -> Result<Event<'a>, SyntaxError> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.line = self.lines_before + span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                let problem = match error.kind() {
                    granit_parser::ErrorKind::RecursionLimitExceeded => too_deep(),
                    _ => format!("invalid YAML: {}", error.info()),
                };
                Err(SyntaxError {
                    line: self.lines_before + error.marker().line(),
                    problem,
                })
            }
            None => Ok(Event::StreamEnd),
        }
    }

    fn error(&self, problem: impl Into<String>) -> SyntaxError {
        SyntaxError {
            line: self.line,
            problem: problem.into(),
        }
    }

    fn node(
        &mut self,
        event: Event<'a>,
        depth: usize,
        holds_items: bool,
    ) -> Result<Node, SyntaxError> {
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_typed = match tag.as_deref() {
                    Some(tag) => matches!(
                        Tag::core_suffix(tag),
                        Some("int" | "float" | "bool" | "null")
                    ),
                    None => style == ScalarStyle::Plain,
                };
                let value = if is_typed {
                    scalar::resolve(&text).map_err(|problem| self.error(problem))?
                } else {
                    text.into()
                };
                (Node::new(value), anchor)
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return Err(self.error(too_deep()));
            }
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth, holds_items)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => return self.alias(anchor, depth),
            _ => return Err(self.error("invalid YAML: the document ends too early")),
        };
        if anchor != 0 {
            self.charge(node.bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node, SyntaxError> {
        let target = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| self.error("an alias points into its own anchor"))?;
        if depth + target.height > MAX_DEPTH {
            return Err(self.error(too_deep()));
        }
        self.charge(target.bytes)?;
        Ok(self.anchors[&anchor].clone())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), SyntaxError> {
        let problem = || {
            format!(
                "its aliases expand past the limit of {} MiB and {COPY_FACTOR} times the file's size",
                COPY_ALLOWANCE_BYTES >> 20
            )
        };
        self.copy_budget = self
            .copy_budget
            .checked_sub(bytes)
            .ok_or_else(|| self.error(problem()))?;
        Ok(())
    }

    fn sequence(&mut self, depth: usize, holds_items: bool) -> Result<Node, SyntaxError> {
        let (mut node, mut items) = (Node::new(Value::Array(Vec::new())), Vec::new());
        loop {
            let event = self.next_event()?;
            if event == Event::SequenceEnd {
                return Ok(Node {
                    value: items.into(),
                    ..node
                });
            }
            if holds_items {
                self.item_lines.push(self.line);
            }
            items.push(node.adopt(self.node(event, depth + 1, false)?));
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, SyntaxError> {
        let (mut node, mut fields) = (Node::new(Value::Object(Map::new())), Map::new());
        let mut own_top_keys = std::collections::HashSet::new();
        loop {
            let event = self.next_event()?;
            if event == Event::MappingEnd {
                return Ok(Node {
                    value: fields.into(),
                    ..node
                });
            }
            let is_merge =
                matches!(&event, Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<");
            let key = match node.adopt(self.node(event, depth + 1, false)?) {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => {
                    return Err(self
                        .error("a key must be text; if this is a Helm template, render it first"));
                }
            };
            // Lower down the last one wins, as in Kubernetes. Here it would drop a whole object.
            if depth == 0 && !is_merge && !own_top_keys.insert(key.clone()) {
                return Err(self.error(format!(
                    "the key {key:?} stands twice; is a `---` missing between two objects?"
                )));
            }
            let event = self.next_event()?;
            let value = node.adopt(self.node(event, depth + 1, depth == 0 && key == "items")?);
            if is_merge {
                merge(&mut fields, value)
                    .ok_or_else(|| self.error("`<<` needs a mapping or a list of mappings"))?;
            } else {
                fields.insert(key, value);
            }
        }
    }
}

/// As in kubectl, a merge overrides the keys above it, and in a list of mappings the first wins.
fn merge(fields: &mut Map<String, Value>, source: Value) -> Option<()> {
    let sources = match source {
        Value::Array(sources) => sources,
        single => vec![single],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return None;
        };
        fields.extend(source);
    }
    Some(())
}
