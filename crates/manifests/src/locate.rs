//! Finds the file and the line that hold a field of an object.

use std::{collections::HashMap, path::Path, sync::Arc};

use go_compat::yaml::Step;

use crate::{file::read_text, origin::Origin, outline::Outlines, trace::Trace};

/// Finds a field of one rendered object in the files that it was made from.
pub type Finder = Box<dyn Fn(&[Step], &mut Locator) -> Option<Origin> + Send + Sync>;

/// The origin of an object that stands at `place` and was rendered `from` a chart or an overlay.
/// `deployed` is the folder, if that was for a release. `number` differs for each object of one rendering.
pub fn rendered(
    place: &Origin,
    from: &Arc<str>,
    deployed: Option<Arc<str>>,
    number: usize,
    finder: Finder,
) -> Origin {
    let (from, finder) = (from.clone(), Box::new(finder));
    Origin {
        trace: Some(Arc::new(Trace::Rendered {
            from,
            deployed,
            number,
            finder,
        })),
        ..place.clone()
    }
}

/// Answers where fields stand. It reads a file again only when it is asked about an object of that
/// file, and remembers the text. It is fastest if it is asked in the order of the objects.
#[derive(Default)]
pub struct Locator {
    /// By the file's name and, as streams may share a name, the address of a stream's text.
    files: HashMap<(Arc<str>, usize), Outlines>,
}

impl Locator {
    /// The place that a person edits to change this field of the object that was read at `object`.
    ///
    /// For a field that is not written down, it is the place of the nearest field above it that is,
    /// or else that of the object. For a rendered object it may be in another file than `object`.
    pub fn locate(&mut self, object: &Origin, path: &[Step]) -> Origin {
        if let Some(Trace::Rendered { finder, .. }) = object.trace.as_deref() {
            let found = finder.downcast_ref().and_then(|it: &Finder| it(path, self));
            return Origin {
                trace: object.trace.clone(),
                ..found.unwrap_or_else(|| object.clone())
            };
        }
        if let Some(Trace::Lines {
            object: line,
            first,
            fields,
        }) = object.trace.as_deref()
            && *line == object.line
        {
            let found = fields.line_of(path);
            return object.on_line(found.map_or(*line, |it| first + it));
        }
        let document = self.outlines(object).document_at(object.line);
        // A path that starts with an index is into a document that is a list, such as a JSON Patch.
        let line = match path.first() {
            Some(Step::Index(_)) => document.line_of(path),
            _ => document.object_at(object.line).line_of(path),
        };
        object.on_line(line.unwrap_or(object.line))
    }

    /// The text of the file at this origin. It is empty if the file cannot be read.
    pub fn text(&mut self, origin: &Origin) -> Arc<str> {
        self.outlines(origin).text.clone()
    }

    fn outlines(&mut self, origin: &Origin) -> &mut Outlines {
        let stream = match origin.trace.as_deref() {
            Some(Trace::Stream(text)) => Some(text),
            _ => None,
        };
        let address = stream.map_or(0, |text| text.as_ptr().addr());
        let read = || Outlines::new(stream.cloned().unwrap_or_else(|| text_of(&origin.file)));
        (self.files.entry((origin.file.clone(), address))).or_insert_with(read)
    }
}

fn text_of(file: &str) -> Arc<str> {
    let path = Path::new(file);
    let text = path.is_file().then(|| read_text(path).ok());
    text.flatten().unwrap_or_default().into()
}
