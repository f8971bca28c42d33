//! The first document of a text as a JSON value, within limits.

use std::{
    collections::{HashMap, HashSet},
    io::{BufReader, Chain, Read},
    panic::{self, AssertUnwindSafe, catch_unwind},
    sync::Once,
};

use libyaml_safer::{
    Encoding, EventData as Event, MappingStyle, Parser, ScalarStyle, SequenceStyle,
};
use serde_json::{Map, Value};

use super::lines::Lines;
use super::scalar::{
    self,
    Problem::{self, Invalid, Unsupported},
    STANDARD_TAGS,
};

/// The deepest nesting that is read. It is the same as serde_json's.
pub const MAX_DEPTH: usize = 127;
const TOO_DEEP: Problem = Unsupported("it is nested deeper than the limit of 127 levels");
const TOO_MANY_COPIES: Problem = Unsupported("its aliases expand past the limit");
/// Roughly what a value costs in memory beside its text.
const NODE_BYTES: usize = 64;
const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// A document, with byte offsets into its text.
#[derive(Default)]
pub struct Document {
    /// An empty document is null.
    pub value: Value,
    /// Where the value starts.
    pub offset: usize,
    /// Where each element of its `items` starts, or of the value itself if it is a list.
    pub item_offsets: Vec<usize>,
    /// The first top-level key that stands twice. The value has its last occurrence.
    pub repeated_key: Option<(usize, String)>,
    /// Where more text follows the document. Go ignores that text.
    pub ignored: Option<usize>,
    /// `None` if the document has an alias or a merge, or if a line may end in anything but `\n`.
    pub lines: Option<Lines>,
}

/// Why a text gives no document.
#[derive(Debug)]
pub struct Error {
    /// Where the problem is.
    pub offset: usize,
    /// It never quotes the text.
    pub problem: &'static str,
    /// True if Go refuses the text too, and false if it may not.
    pub is_invalid: bool,
}

/// Reads the first document of a text without a byte order mark. What its anchors and aliases
/// copy is taken from `copy_budget`.
pub fn read(text: &str, copy_budget: &mut usize) -> Result<Document, Error> {
    Reader::new(text, copy_budget).read()
}

/// The value of the first document, or an error wherever Go gives none.
pub fn unmarshal(text: &str) -> Result<Value, Error> {
    const BUDGET: usize = 16 << 20;
    let mut left = BUDGET;
    let mut reader = Reader::new(text.strip_prefix('\u{feff}').unwrap_or(text), &mut left);
    let value = reader.read()?.value;
    // Go refuses more than 1,000 values if 99 in 100 come from aliases. This stays short of that.
    match (BUDGET - *reader.copy_budget) / NODE_BYTES > (50 * reader.events).max(900) {
        true => Err(reader.error(TOO_MANY_COPIES)),
        false => Ok(value),
    }
}

#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

impl Node {
    fn new(value: Value) -> Self {
        Self {
            bytes: NODE_BYTES + value.as_str().map_or(0, str::len),
            height: usize::from(value.is_array() || value.is_object()),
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

struct Reader<'a> {
    text: &'a str,
    parser: Parser<BufReader<Chain<&'a [u8], &'a [u8]>>>,
    /// Where the latest event starts and ends.
    start: usize,
    end: usize,
    events: usize,
    /// The line on which the latest event starts.
    line: u32,
    lines: Lines,
    keeps_lines: bool,
    /// How many `[` and `{` are open.
    brackets: usize,
    anchors: HashMap<String, Node>,
    copy_budget: &'a mut usize,
    document: Document,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, copy_budget: &'a mut usize) -> Self {
        // The parser panics if a block scalar ends without a line break.
        let last_break = if text.ends_with(LINE_BREAKS) {
            ""
        } else {
            "\n"
        };
        silence_parser_panics();
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::new(text.as_bytes().chain(last_break.as_bytes())));
        Self {
            text,
            parser,
            start: 0,
            end: 0,
            events: 0,
            line: 0,
            lines: Lines::default(),
            keeps_lines: text.is_ascii() && !text.contains('\r'),
            brackets: 0,
            anchors: HashMap::new(),
            copy_budget,
            document: Document::default(),
        }
    }

    fn read(&mut self) -> Result<Document, Error> {
        self.first_document().map_err(|it| self.error(it))?;
        self.document.ignored = loop {
            match self.next_event() {
                Ok(Event::StreamEnd) => break None,
                Ok(Event::DocumentStart { .. } | Event::DocumentEnd { .. }) => {}
                Ok(Event::Scalar { .. }) if self.start == self.end => {}
                _ => break Some(self.start),
            }
        };
        scalar::normalize_numbers(&mut self.document.value);
        let lines = std::mem::take(&mut self.lines);
        self.document.lines = self.keeps_lines.then(|| lines.finish());
        Ok(std::mem::take(&mut self.document))
    }

    fn error(&self, problem: Problem) -> Error {
        let (Invalid(text) | Unsupported(text)) = problem;
        Error {
            offset: self.start,
            problem: text,
            is_invalid: matches!(problem, Invalid(_)),
        }
    }

    fn first_document(&mut self) -> Result<(), Problem> {
        // The parser skips a mark at the start of any line. Go reads it as text.
        let starts_line = |at: &usize| *at == 0 || self.text[..*at].ends_with(LINE_BREAKS);
        if let Some(at) = self
            .text
            .match_indices('\u{feff}')
            .map(|it| it.0)
            .find(starts_line)
        {
            self.start = at;
            return Err(Unsupported("a line starts with a byte order mark"));
        }
        loop {
            match self.next_event()? {
                Event::StreamEnd | Event::DocumentEnd { .. } => return Ok(()),
                Event::DocumentStart {
                    version_directive: Some(version),
                    ..
                } if version.minor != 1 => return Err(Invalid("the version must be 1.1")),
                Event::StreamStart { .. } | Event::DocumentStart { .. } => {}
                first => {
                    self.document.offset = self.start;
                    self.document.value = self.node(first, 0, true)?.value;
                }
            }
        }
    }

    fn next_event(&mut self) -> Result<Event, Problem> {
        // The parser panics on a comma that touches a tag between brackets, as in `[!a, b]`.
        let event = catch_unwind(AssertUnwindSafe(|| self.parser.parse()));
        let event = event.map_err(|_| Unsupported("a tag needs a space after it"))?;
        let event = event.map_err(|error| self.classify(&error))?;
        (self.start, self.end) = (event.start_mark.index as _, event.end_mark.index as _);
        self.line = event.start_mark.line as _;
        self.events += 1;
        Ok(event.data)
    }

    /// Tells the errors that Go shares from those where its parser has moved away from libyaml.
    #[cold]
    fn classify(&mut self, error: &libyaml_safer::Error) -> Problem {
        let is_control = |it: char| it.is_control() && it != '\t' && !LINE_BREAKS.contains(&it);
        let is_forbidden = |it| is_control(it) || matches!(it, '\u{fffe}' | '\u{ffff}');
        let offset = error.problem_mark().map(|mark| mark.index as usize);
        self.start = offset.or_else(|| self.text.find(is_forbidden)).unwrap_or(0);
        let (before, rest) = self.text.split_at_checked(self.start).unwrap_or_default();
        let line = before.rsplit('\n').next().unwrap_or_default();
        // Go reads 512 bytes at a time, and may finish before it meets a forbidden character.
        let go_may_accept = (offset.is_none() && self.start > 500)
            || rest.starts_with("\\'")
            || error.problem() == "found unexpected ':'"
            || error.context().is_some_and(|it| it.to_lowercase().contains("tag"))
            // Go does not look past a document that is an empty collection.
            || (self.events <= 2 && ["{}", "[]", "{?", "[?"].iter().any(|it| before.replace([' ', '\t'], "").contains(it)))
            // A key may have 1,024 characters in Go, and 1,024 bytes here.
            || (line.len() > 1024 && !line.is_ascii());
        match go_may_accept {
            true => Unsupported(error.problem()),
            false if rest.starts_with('\t') => Invalid("a tab stands where only spaces may"),
            false => Invalid(error.problem()),
        }
    }

    fn node(&mut self, event: Event, depth: usize, holds_items: bool) -> Result<Node, Problem> {
        if let Event::Scalar { anchor, .. }
        | Event::SequenceStart { anchor, .. }
        | Event::MappingStart { anchor, .. } = &event
            && let Some(name) = anchor
        {
            self.anchors.remove(name);
        }
        let outer_brackets = self.brackets;
        let (node, anchor) = match event {
            Event::Scalar {
                anchor,
                tag,
                value,
                style,
                ..
            } => (Node::new(self.scalar(value, tag, style)?), anchor),
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                return Err(TOO_DEEP);
            }
            Event::SequenceStart { anchor, style, .. } => {
                self.brackets += usize::from(style == SequenceStyle::Flow);
                (self.sequence(depth, holds_items)?, anchor)
            }
            Event::MappingStart { anchor, style, .. } => {
                self.brackets += usize::from(style == MappingStyle::Flow);
                (self.mapping(depth)?, anchor)
            }
            Event::Alias { anchor } => {
                self.keeps_lines = false;
                let target = self.anchors.get(&anchor);
                let target = target.ok_or(Invalid("an alias has no finished anchor before it"))?;
                return match depth + target.height > MAX_DEPTH {
                    true => Err(TOO_DEEP),
                    false => copy(target, self.copy_budget),
                };
            }
            _ => return Err(Invalid("the document ends too early")),
        };
        self.brackets = outer_brackets;
        if let Some(name) = anchor {
            // An anchor of the same name inside this node came later, so it wins.
            let copy = copy(&node, self.copy_budget)?;
            self.anchors.entry(name).or_insert(copy);
        }
        Ok(node)
    }

    fn scalar(
        &self,
        mut text: String,
        tag: Option<String>,
        style: ScalarStyle,
    ) -> Result<Value, Problem> {
        let source = || self.text.get(self.start..self.end).unwrap_or_default();
        match style {
            ScalarStyle::Plain if self.brackets > 0 && text.contains('?') => {
                return Err(Invalid("a `?` between brackets needs quotes"));
            }
            ScalarStyle::DoubleQuoted if source().split("\\\\").any(|it| it.contains("\\/")) => {
                return Err(Invalid("found unknown escape character"));
            }
            // The scalar has taken in the line break that was added for the parser.
            ScalarStyle::Literal | ScalarStyle::Folded if self.end > self.text.len() => {
                if self
                    .text
                    .trim_end_matches([' ', '\t'])
                    .ends_with(LINE_BREAKS)
                {
                    return Err(Unsupported("it ends in a line of spaces"));
                }
                text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
            }
            _ => {}
        }
        match tag {
            Some(tag) => scalar::tagged(&tag, text),
            None if style == ScalarStyle::Plain => scalar::plain(text),
            None => Ok(text.into()),
        }
    }

    fn sequence(&mut self, depth: usize, holds_items: bool) -> Result<Node, Problem> {
        let (mut node, mut items) = (Node::new(Value::Array(Vec::new())), Vec::new());
        loop {
            let event = self.next_event()?;
            if matches!(event, Event::SequenceEnd) {
                node.value = items.into();
                return Ok(node);
            }
            if holds_items {
                self.document.item_offsets.push(self.start);
            }
            let entry = self.lines.open(None, self.line);
            items.push(node.adopt(self.node(event, depth + 1, false)?));
            self.lines.close(entry);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, Problem> {
        let (mut node, mut fields) = (Node::new(Value::Object(Map::new())), Map::new());
        let mut top_keys = HashSet::new();
        loop {
            let event = self.next_event()?;
            if matches!(event, Event::MappingEnd) {
                node.value = fields.into();
                return Ok(node);
            }
            let (is_merge, line) = (is_merge(&event), self.line);
            self.keeps_lines &= !is_merge;
            let key = scalar::key(node.adopt(self.node(event, depth + 1, false)?))?;
            if depth == 0 && !is_merge && !top_keys.insert(key.clone()) {
                (self.document.repeated_key).get_or_insert((self.start, key.clone()));
            }
            let entry = self.lines.open(Some(&key), line);
            let event = self.next_event()?;
            let is_alias = matches!(event, Event::Alias { .. });
            match node.adopt(self.node(event, depth + 1, depth == 0 && key == "items")?) {
                value if !is_merge => insert(&mut fields, key, value)?,
                // In a list of mappings the first wins.
                Value::Array(sources) if !is_alias => {
                    (sources.into_iter().rev()).try_for_each(|it| merge(&mut fields, it))?
                }
                source => merge(&mut fields, source)?,
            }
            self.lines.close(entry);
        }
    }
}

/// Keeps the parser's panics from the panic hook, which would print them: [`Reader::next_event`]
/// turns each into an error. A program that has a hook of its own sets it before it reads YAML.
fn silence_parser_panics() {
    static WRAPPED: Once = Once::new();
    WRAPPED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let file = panic.location().map_or("", |location| location.file());
            if !file.contains("libyaml-safer") {
                report(panic);
            }
        }));
    });
}

fn copy(node: &Node, budget: &mut usize) -> Result<Node, Problem> {
    *budget = budget.checked_sub(node.bytes).ok_or(TOO_MANY_COPIES)?;
    Ok(node.clone())
}

fn is_merge(key: &Event) -> bool {
    let is_merge_tag = |tag: &str| tag.strip_prefix(STANDARD_TAGS) == Some("merge");
    matches!(key, Event::Scalar { value, plain_implicit, tag, .. }
        if value == "<<" && (*plain_implicit || tag.as_deref().is_some_and(is_merge_tag)))
}

/// A merge overrides the keys above it.
fn merge(fields: &mut Map<String, Value>, source: Value) -> Result<(), Problem> {
    let Value::Object(source) = source else {
        return Err(Invalid("`<<` needs a mapping or a list of mappings"));
    };
    (source.into_iter()).try_for_each(|(key, value)| insert(fields, key, value))
}

/// The last value of a key wins. But `1` and `"1"` are two keys in Go, and chance picks the winner.
fn insert(fields: &mut Map<String, Value>, key: String, value: Value) -> Result<(), Problem> {
    match fields.entry(key) {
        serde_json::map::Entry::Vacant(slot) => _ = slot.insert(value),
        serde_json::map::Entry::Occupied(mut slot) => {
            if matches!(slot.key().as_str(), "true" | "false") || slot.key().parse::<f64>().is_ok()
            {
                return Err(Unsupported("a number or a boolean stands twice as a key"));
            }
            slot.insert(value);
        }
    }
    Ok(())
}
