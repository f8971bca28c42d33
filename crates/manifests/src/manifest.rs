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
pub type Found<'a> = &'a mut dyn FnMut(Result<Manifest, Unreadable>);

/// Takes lists apart, and checks that what is left is an object.
pub fn unpack(mut value: Value, origin: Origin, item_lines: &[usize], found: Found) {
    let is_too_long = |field: &&str| {
        value[field]
            .as_str()
            .is_some_and(|text| text.len() > MAX_TYPE_BYTES)
    };
    if let Some(field) = ["apiVersion", "kind"].into_iter().find(is_too_long) {
        let problem = format!("{field}: it is longer than {MAX_TYPE_BYTES} bytes");
        return found(Err(Unreadable { origin, problem }));
    }
    let item_kind = value["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    // A custom resource may be called SomethingList too, but it has a name.
    let item_kind = item_kind.filter(|kind| {
        value.get("items").is_some()
            && (kind.is_empty() || value["metadata"]["name"].as_str().is_none_or(str::is_empty))
    });
    let api_version = Value::from(value["apiVersion"].as_str());
    let items = match if item_kind.is_some() {
        value["items"].take()
    } else {
        value
    } {
        Value::Null => return,
        Value::Array(items) => items,
        _ if item_kind.is_some() => {
            return found(Err(Unreadable {
                origin,
                problem: "items: it must be a list".to_owned(),
            }));
        }
        value => {
            return found(match check_object(&value) {
                Ok(()) => Ok(Manifest { value, origin }),
                Err(problem) => Err(Unreadable { origin, problem }),
            });
        }
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves the type out of the items of a PodList and its like.
        if let (Some(fields), Some(kind)) = (
            item.as_object_mut(),
            item_kind.as_deref().filter(|kind| !kind.is_empty()),
        ) {
            fields.entry("kind").or_insert_with(|| kind.into());
            fields
                .entry("apiVersion")
                .or_insert_with(|| api_version.clone());
        }
        let line = item_lines.get(index).copied().unwrap_or(origin.line);
        unpack(
            item,
            Origin {
                line,
                ..origin.clone()
            },
            &[],
            found,
        );
    }
}

fn check_object(value: &Value) -> Result<(), String> {
    if !value.is_object() {
        return Err(
            "not a Kubernetes object: expected a mapping with apiVersion and kind".to_owned(),
        );
    }
    if let Some(field) = ["kind", "apiVersion"]
        .iter()
        .find(|field| value[field].as_str().is_none_or(str::is_empty))
    {
        return Err(format!(
            "not a Kubernetes object: {field} is missing or not a string"
        ));
    }
    let is_foreign = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    let (kind, api_version) = (
        value["kind"].as_str().unwrap_or_default(),
        value["apiVersion"].as_str().unwrap_or_default(),
    );
    if kind.contains(is_foreign)
        || api_version
            .split(['.', '/'])
            .any(|part| part.is_empty() || part.contains(is_foreign))
    {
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
    let labels = metadata["labels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, label)| (format!("labels.{key}"), label));
    match names
        .into_iter()
        .chain(labels)
        .find(|(_, text)| !text.is_string() && !text.is_null())
    {
        Some((field, _)) => Err(format!(
            "metadata.{field}: it must be a string; put it in quotes"
        )),
        None => Ok(()),
    }
}
