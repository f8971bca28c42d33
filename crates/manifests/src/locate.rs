//! Finds the file and the line that hold a field of an object.

use std::{collections::HashMap, path::Path, sync::Arc};

use crate::{
    file::read_text,
    origin::Origin,
    outline::{Outlines, Step},
    trace::Trace,
};

/// Answers where fields stand. It reads a file again only when it is asked about an object of that
/// file, and remembers what it has read, so use one for a whole report.
#[derive(Default)]
pub struct Locator {
    files: HashMap<Arc<str>, Outlines>,
}

impl Locator {
    /// The place that a person edits to change this field of the object that was read at `object`.
    ///
    /// For a field that is not written down, it is the place of the nearest field above it that is,
    /// or else that of the object. For a rendered object it may be in another file than `object`.
    pub fn locate(&mut self, object: &Origin, path: &[Step]) -> Origin {
        let outlines = self.files.entry(object.file.clone()).or_insert_with(|| {
            Outlines::new(match object.trace.as_deref() {
                Some(Trace::Stream(text)) => text.clone(),
                None => text_of(&object.file),
            })
        });
        let document = outlines.document_at(object.line);
        let line = document.object_at(object.line).line_of(path);
        Origin {
            line: line.unwrap_or(object.line),
            ..object.clone()
        }
    }
}

fn text_of(file: &str) -> Arc<str> {
    let path = Path::new(file);
    let text = path.is_file().then(|| read_text(path).ok());
    text.flatten().unwrap_or_default().into()
}
