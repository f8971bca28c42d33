//! The lines on which the fields of a document stand.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
    sync::Arc,
};

use go_compat::yaml::{MAX_DEPTH, Step};
use libyaml_safer::{Encoding, EventData as Event, Parser};

use crate::line_end::line_end;

/// A value, and the line on which it starts.
#[derive(Default)]
pub(crate) struct Node {
    pub line: usize,
    /// A scalar's text.
    pub text: Option<String>,
    pub items: Vec<Rc<Node>>,
    /// Each key with its line. Of two equal keys, the later one counts.
    pub fields: Vec<(Rc<str>, usize, Rc<Node>)>,
}

impl Node {
    /// The first document of a text that starts on `first_line`, as far as it can be parsed.
    pub fn parse(text: &str, first_line: usize) -> Rc<Self> {
        // The parser panics if a block scalar ends without a line break.
        let text = format!("{}\n", text.trim_start_matches('\u{feff}'));
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(text.as_bytes());
        let mut reader = Reader {
            parser,
            text: text.as_bytes(),
            offset: 0,
            line: first_line,
            is_broken: false,
            anchors: HashMap::new(),
            merge_budget: 1 << 20,
        };
        reader.node(0).unwrap_or_default()
    }

    /// A child, and the line of its key or of its first text.
    pub fn child(&self, step: &Step) -> Option<(usize, &Rc<Self>)> {
        match step {
            Step::Key(key) => self.field(key),
            Step::Index(index) => self.items.get(*index).map(|item| (item.line, item)),
        }
    }

    pub fn field(&self, key: &str) -> Option<(usize, &Rc<Self>)> {
        let (_, line, node) = self.fields.iter().rfind(|it| *it.0 == *key)?;
        Some((*line, node))
    }

    /// The object that starts on this line: the document itself, or an item of its list.
    pub fn object_at(self: &Rc<Self>, line: usize) -> &Rc<Self> {
        let items = self.field("items").map_or(&self.items, |it| &it.1.items);
        let before = items.partition_point(|item| item.line <= line);
        items[..before].last().unwrap_or(self)
    }

    /// The line of a field, or of the last step towards it that exists.
    pub fn line_of(&self, path: &[Step]) -> Option<usize> {
        let (step, rest) = path.split_first()?;
        let (line, child) = self.child(step)?;
        Some(child.line_of(rest).unwrap_or(line))
    }
}

struct Reader<'a> {
    parser: Parser<&'a [u8]>,
    text: &'a [u8],
    /// Where the latest event starts. The parser's own lines also end at U+2028 and its like.
    offset: usize,
    line: usize,
    is_broken: bool,
    anchors: HashMap<String, Rc<Node>>,
    /// How many more fields `<<` may copy.
    merge_budget: usize,
}

impl Reader<'_> {
    fn event(&mut self) -> Option<Event> {
        if self.is_broken {
            return None;
        }
        let event = catch_unwind(AssertUnwindSafe(|| self.parser.parse().ok()));
        let event = event.ok().flatten();
        self.is_broken = event.is_none();
        let event = event?;
        let start = (event.start_mark.index as usize).clamp(self.offset, self.text.len());
        let passed = &self.text[self.offset..start];
        self.line += passed.iter().filter(|byte| **byte == b'\n').count();
        self.offset = start;
        Some(event.data)
    }

    /// The next value. It is `None` at the end of a list, of a mapping or of the text.
    fn node(&mut self, depth: usize) -> Option<Rc<Node>> {
        self.is_broken |= depth > MAX_DEPTH;
        let event = self.event()?;
        let mut node = Node {
            line: self.line,
            ..Node::default()
        };
        let anchor = match event {
            Event::StreamStart { .. } | Event::DocumentStart { .. } => return self.node(depth),
            Event::Alias { anchor } => {
                let target = self.anchors.get(&anchor).cloned();
                return target.or_else(|| Some(node.into()));
            }
            Event::Scalar { anchor, value, .. } => {
                node.text = Some(value);
                anchor
            }
            Event::SequenceStart { anchor, .. } => {
                node.items = std::iter::from_fn(|| self.node(depth + 1)).collect();
                anchor
            }
            Event::MappingStart { anchor, .. } => {
                while let Some(key) = self.node(depth + 1) {
                    let value = self.node(depth + 1).unwrap_or_default();
                    match key.text.as_deref().unwrap_or_default() {
                        "<<" => self.merge(&mut node, &value),
                        name => node.fields.push((name.into(), key.line, value)),
                    }
                }
                anchor
            }
            _ => return None,
        };
        let node = Rc::new(node);
        self.anchors.extend(anchor.map(|name| (name, node.clone())));
        Some(node)
    }

    fn merge(&mut self, node: &mut Node, source: &Rc<Node>) {
        for source in source.items.iter().rev().chain([source]) {
            let count = source.fields.len().min(self.merge_budget);
            self.merge_budget -= count;
            node.fields.extend_from_slice(&source.fields[..count]);
        }
    }
}

/// A file's text, whose documents are outlined when they are asked for.
pub(crate) struct Outlines {
    pub text: Arc<str>,
    /// The line and the offset at which each document starts.
    starts: Vec<(usize, usize)>,
    /// The document that was last asked for, with its number. An outline is ten times its text.
    last: Option<(usize, Rc<Node>)>,
}

impl Outlines {
    pub fn new(text: Arc<str>) -> Self {
        let text = match line_end(&text) {
            '\r' => text.replace('\r', "\n").into(),
            _ => text,
        };
        let is_json = text.trim_start().starts_with('{');
        let (mut starts, mut offset) = (vec![(1, 0)], 0);
        for (index, line) in text.split_inclusive('\n').enumerate() {
            let after_marker = line.strip_prefix("---");
            match after_marker.map(str::trim) {
                Some(rest) if rest.is_empty() || rest.starts_with('#') => {
                    starts.push((index + 2, offset + line.len()));
                }
                _ if line.starts_with("--- ")
                    || (is_json && index > 0 && line.starts_with('{')) =>
                {
                    starts.push((index + 1, offset));
                }
                _ => {}
            }
            offset += line.len();
        }
        Self {
            text,
            starts,
            last: None,
        }
    }

    /// The document that holds this line.
    pub fn document_at(&mut self, line: usize) -> Rc<Node> {
        let index = self.starts.partition_point(|it| it.0 <= line.max(1)) - 1;
        let (first_line, start) = self.starts[index];
        let end = self
            .starts
            .get(index + 1)
            .map_or(self.text.len(), |it| it.1);
        let parse = || Node::parse(&self.text[start..end], first_line);
        let last = self.last.take().filter(|it| it.0 == index);
        let (_, node) = self.last.insert(last.unwrap_or_else(|| (index, parse())));
        node.clone()
    }
}
