//! What the JSON and YAML parsers give.

use serde_json::Value;

/// One top-level value of a file.
pub struct Parsed {
    pub value: Value,
    pub line: usize,
    /// Where each element of its `items` starts, or of the value itself if it is a list.
    pub item_lines: Vec<usize>,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub problem: String,
}
