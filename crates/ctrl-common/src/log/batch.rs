//! Many lines at little cost: what they share is encoded once, and one write takes dozens.

use std::mem::take;

use serde::Serialize;
use tracing::{Level, dispatcher};

use super::{
    layer::{Lines, encode_name},
    output::WRITE_BYTES,
};

/// Room for the line that fills a write.
const LINE_BYTES: usize = 4 << 10;

/// Lines of the level info, in the shape that the macros give them, but without the fields of spans.
/// Dropping it queues those that are left.
///
/// These lines are data, so a batch blocks its thread while a slow reader catches up. Only an output
/// that has stalled makes it drop them.
pub struct Batch {
    lines: Lines,
    level: String,
    target: &'static str,
    /// The lines of one write have the time of the first.
    head: String,
    unwritten: Vec<u8>,
}

impl Batch {
    /// `None` if such lines are not logged.
    pub fn info(target: &'static str) -> Option<Self> {
        let lines = dispatcher::get_default(|current| current.downcast_ref::<Lines>().cloned())?;
        let level = lines.encoder.level(Level::INFO);
        tracing::enabled!(Level::INFO).then_some(Self {
            lines,
            level,
            target,
            head: String::new(),
            unwritten: Vec::new(),
        })
    }

    /// No fields yet, in this log's format.
    pub fn fields(&self) -> Fields {
        Fields {
            format: self.lines.encoder.format,
            encoded: Vec::new(),
        }
    }

    /// Adds a line.
    pub fn line(&mut self, message: &str, fields: &[&Fields]) {
        let encoder = &self.lines.encoder;
        if self.unwritten.is_empty() {
            self.head = encoder.head(&self.level, self.target);
            self.unwritten.reserve(WRITE_BYTES + LINE_BYTES);
        }
        let fields = fields.iter().map(|fields| &*fields.encoded);
        encoder.append(&mut self.unwritten, &self.head, message, fields);
        if self.unwritten.len() >= WRITE_BYTES {
            self.lines.output.batch(take(&mut self.unwritten));
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.lines.output.batch(take(&mut self.unwritten));
    }
}

/// Some of a line's fields, ready to stand in any number of lines.
pub struct Fields {
    format: super::Format,
    encoded: Vec<u8>,
}

impl Fields {
    /// Adds a field. A value that JSON cannot hold becomes null.
    pub fn add(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        encode_name(self.format, &mut self.encoded, name);
        let start = self.encoded.len();
        if serde_json::to_writer(&mut self.encoded, value).is_err() {
            self.encoded.truncate(start);
            self.encoded.extend(b"null");
        }
        self
    }

    /// Adds a field whose value the caller knows to be valid JSON.
    pub fn add_json(&mut self, name: &'static str, json: &str) -> &mut Self {
        encode_name(self.format, &mut self.encoded, name);
        let start = self.encoded.len();
        self.encoded.extend_from_slice(json.as_bytes());
        // In JSON a line break is only ever white space.
        for at in memchr::memchr2_iter(b'\n', b'\r', json.as_bytes()) {
            self.encoded[start + at] = b' ';
        }
        self
    }

    /// Removes all fields.
    pub fn clear(&mut self) -> &mut Self {
        self.encoded.clear();
        self
    }
}
