//! Finds the Kubernetes objects in a parsed value.

use serde_json::Value;

use crate::origin::{Origin, Unreadable};

/// A group and a version at their longest. A typed list's type is copied into each of its items.
const MAX_TYPE_BYTES: usize = 253 + 1 + 63;

/// An object that has an `apiVersion` and a `kind`.
#[derive(Debug, Clone)]
pub struct Manifest {
    /// The whole object.
    pub value: Value,
    /// Where the object starts.
    pub origin: Origin,
}

/// Takes each object in turn, or the reason why a part of a file is none.
pub type Sink<'a> = &'a mut dyn FnMut(Result<Manifest, Unreadable>);

/// Takes lists apart, and checks that what is left is an object. An item has no `item_lines`.
pub fn unpack(mut value: Value, origin: Origin, item_lines: Option<&[usize]>, sink: Sink) {
    let (is_item, item_lines) = (item_lines.is_none(), item_lines.unwrap_or_default());
    let is_too_long = |field: &&str| text(&value[field]).len() > MAX_TYPE_BYTES;
    if let Some(field) = ["apiVersion", "kind"].into_iter().find(is_too_long) {
        let problem = format!("{field}: it is longer than {MAX_TYPE_BYTES} bytes");
        return sink(Err(Unreadable { origin, problem }));
    }
    // kubectl applies the `items` of any kind in place of the object. Among the items of a list,
    // it takes only an array for such.
    let is_list = value
        .get("items")
        .is_some_and(|items| !is_item || items.is_array());
    let kind = Some(text(&value["kind"])).filter(|kind| is_list && !kind.is_empty());
    let item_kind = kind.map(|kind| kind.strip_suffix("List").unwrap_or(kind).to_owned());
    let api_version = Value::from(value["apiVersion"].as_str());
    if item_kind.is_some() {
        value = value["items"].take();
    }
    let items = match value {
        Value::Null => return,
        Value::Array(items) => items,
        _ if item_kind.is_some() => {
            let problem = "items: it must be a list".to_owned();
            return sink(Err(Unreadable { origin, problem }));
        }
        value => {
            return sink(match check_object(&value) {
                Ok(()) => Ok(Manifest { value, origin }),
                Err(problem) => Err(Unreadable { origin, problem }),
            });
        }
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves the type out of the items of a PodList and its like.
        if let Some(fields) = item.as_object_mut()
            && let Some(kind) = item_kind.as_deref().filter(|kind| !kind.is_empty())
        {
            fields.entry("kind").or_insert_with(|| kind.into());
            fields
                .entry("apiVersion")
                .or_insert_with(|| api_version.clone());
        }
        let line = item_lines.get(index).copied().unwrap_or(origin.line);
        unpack(item, origin.on_line(line), None, sink);
    }
}

fn check_object(value: &Value) -> Result<(), String> {
    if !value.is_object() {
        return Err(
            "not a Kubernetes object: expected a mapping with apiVersion and kind".to_owned(),
        );
    }
    let is_missing = |field: &&str| text(&value[field]).is_empty();
    if let Some(field) = ["kind", "apiVersion"].into_iter().find(is_missing) {
        return Err(format!(
            "not a Kubernetes object: {field} is missing or not a string"
        ));
    }
    let is_foreign = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    let (kind, api_version) = (text(&value["kind"]), text(&value["apiVersion"]));
    let is_bad = |part: &str| part.is_empty() || part.contains(is_foreign);
    if is_bad(kind) || api_version.split(['.', '/']).any(is_bad) {
        return Err(format!(
            "{api_version:?} and {kind:?} cannot be an apiVersion and a kind"
        ));
    }
    let metadata = &value["metadata"];
    if !metadata.is_object() && !metadata.is_null() {
        return Err("metadata: it must be a mapping".to_owned());
    }
    // Matching reads these as text, so anything else would silently match nothing.
    let names = ["name", "namespace"].map(|field| (field.to_owned(), &metadata[field]));
    let labels = metadata["labels"].as_object().into_iter().flatten();
    let labels = labels.map(|(key, label)| (format!("labels.{key}"), label));
    let mut fields = names.into_iter().chain(labels);
    match fields.find(|(_, value)| !value.is_string() && !value.is_null()) {
        Some((field, _)) => Err(format!(
            "metadata.{field}: it must be a string; put it in quotes"
        )),
        None => Ok(()),
    }
}

/// A value as JSON without white space, in no more memory than that takes.
pub fn compact(value: &Value) -> Box<[u8]> {
    let mut json = Vec::with_capacity(4 << 10);
    serde_json::to_writer(&mut json, value).expect("a JSON value encodes into memory");
    json.as_slice().into()
}

/// The reverse of [`compact`]. It stands here because this crate is optimised for speed.
pub fn parse_compact(json: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_str(str::from_utf8(json).map_err(serde::de::Error::custom)?)
}

/// A string's text, or `""` for any other value.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
