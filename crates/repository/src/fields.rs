//! Reads fields of documents, and follows a field's path from one document into another.

use std::path::Path;

use manifests::{Locator, Manifest, Origin, Step, Unreadable};
use serde_json::Value;

/// A string's text, or `""` for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items, or none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether a field says nothing.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// The documents of a file that are not empty.
pub fn documents(path: &Path) -> Result<Vec<Manifest>, Unreadable> {
    let mut all = Vec::new();
    manifests::read_documents(path, &mut |it| all.push(it));
    all.retain(|it| !it.as_ref().is_ok_and(|it| it.value.is_null()));
    all.into_iter().collect()
}

/// A value, and where it is written.
#[derive(Clone)]
pub struct Written {
    pub value: Value,
    /// The document that holds it.
    pub origin: Origin,
    /// The path from that document to the value.
    pub prefix: Vec<Step>,
}

impl From<Manifest> for Written {
    fn from(Manifest { value, origin }: Manifest) -> Self {
        let prefix = Vec::new();
        Self {
            value,
            origin,
            prefix,
        }
    }
}

impl Written {
    /// The part at this path. Its value is null if there is none.
    pub fn part(&self, path: &[Step]) -> Self {
        Self {
            value: get(&self.value, path).cloned().unwrap_or_default(),
            origin: self.origin.clone(),
            prefix: [&self.prefix, path].concat(),
        }
    }

    pub fn locate(&self, path: &[Step], locator: &mut Locator) -> Origin {
        locator.locate(&self.origin, &[&self.prefix, path].concat())
    }
}

fn child<'a>(value: &'a Value, step: &Step) -> Option<&'a Value> {
    match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
    }
}

pub fn get<'a>(value: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(value, child)
}

/// The start of the path that exists in the object, and the value at its end.
pub fn existing<'a, 'p>(object: &'a Value, path: &'p [Step]) -> (&'p [Step], &'a Value) {
    let (steps, value) = follow(object, object, path);
    (&path[..steps.len()], value)
}

/// Follows a path of a rendered object through a document that it was made from, for as far as that
/// has it. Patches reorder lists, so an item with a name is found by its name.
pub fn follow<'a>(
    rendered: &Value,
    mut source: &'a Value,
    path: &[Step],
) -> (Vec<Step>, &'a Value) {
    let (mut rendered, mut steps) = (Some(rendered), Vec::new());
    for step in path {
        rendered = rendered.and_then(|it| child(it, step));
        let name = rendered.and_then(|it| it.get("name"));
        let step = match (step, name) {
            (Step::Index(index), Some(name)) if source[*index]["name"] != *name => {
                let index = items(source).iter().position(|it| it["name"] == *name);
                index.map(Step::Index)
            }
            (step, _) => Some(step.clone()),
        };
        let Some((next, step)) = step.and_then(|it| Some((child(source, &it)?, it))) else {
            break;
        };
        source = next;
        steps.push(step);
    }
    (steps, source)
}
