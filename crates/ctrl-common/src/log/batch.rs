//! Many lines at little cost: what they share is encoded once, and one write takes dozens.

use serde::Serialize;
use tracing::{Level, dispatcher};

use super::{
    layer::{Lines, encode_name},
    output::WRITE_BYTES,
};

/// Lines of the level info, in the shape that the macros give them, but without the fields of spans.
/// Dropping it queues those that are left.
///
/// These lines are data, so a batch blocks its thread while a slow reader catches up. Only an output
/// that has stalled makes it drop them.
pub struct Batch {
    lines: Lines,
    level: String,
    target: &'static str,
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
        let fields = fields.iter().map(|fields| &*fields.encoded);
        // Writing to memory cannot fail.
        let _ = self.lines.encoder.append(
            &mut self.unwritten,
            (&self.level, self.target),
            message,
            fields,
        );
        if self.unwritten.len() >= WRITE_BYTES {
            self.lines.output.batch(&self.unwritten);
            self.unwritten.clear();
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.lines.output.batch(&self.unwritten);
    }
}

/// Some of a line's fields, ready to stand in any number of lines.
pub struct Fields {
    format: super::Format,
    encoded: Vec<u8>,
}

impl Fields {
    /// Adds a field. A value that JSON cannot hold becomes null.
    pub fn add(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        encode_name(self.format, &mut self.encoded, name);
        let start = self.encoded.len();
        if serde_json::to_writer(&mut self.encoded, value).is_err() {
            self.encoded.truncate(start);
            self.encoded.extend(b"null");
        }
        self
    }

    /// Adds a field whose value the caller knows to be valid JSON.
    pub fn add_json(&mut self, name: &str, json: &str) -> &mut Self {
        encode_name(self.format, &mut self.encoded, name);
        // In JSON a line break is only ever white space.
        let flat = json.bytes().map(|byte| {
            if matches!(byte, b'\n' | b'\r') {
                b' '
            } else {
                byte
            }
        });
        self.encoded.extend(flat);
        self
    }

    /// Removes all fields.
    pub fn clear(&mut self) -> &mut Self {
        self.encoded.clear();
        self
    }
}
