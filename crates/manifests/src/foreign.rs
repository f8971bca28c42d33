//! Tells the YAML and JSON of other tools from manifests, broken ones included.

use std::path::Path;

use serde_json::Value;

use crate::{
    file::{lossy_text, read_documents, read_file},
    manifest::Sink,
    origin::Unreadable,
};

const OBJECT_KEYS: [&str; 4] = ["apiversion", "kind", "metadata", "spec"];

/// Which files without any object are errors.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// All of them. This is for a file that the user has named.
    Always,
    /// Those that look like a broken manifest.
    IfManifest,
    /// Only those from which kubectl might apply something.
    IfApplicable,
}

/// As [`read_file`], but reports nothing and returns false if the file is another tool's.
pub fn read_unless_foreign(path: &Path, strictness: Strictness, sink: Sink) -> bool {
    let (mut has_object, mut held) = (false, Vec::new());
    read_file(path, &mut |part| match part {
        Err(error) if !has_object => held.push(error),
        part => {
            has_object = true;
            held.drain(..).for_each(|error| sink(Err(error)));
            sink(part)
        }
    });
    let is_meant = held.is_empty()
        || strictness == Strictness::Always
        || may_be_applied(path, &held)
        || (strictness == Strictness::IfManifest && looks_like_manifest(path));
    if is_meant {
        held.into_iter().for_each(|error| sink(Err(error)));
    }
    is_meant
}

/// Whether kubectl might find an object where the audit has found these errors.
fn may_be_applied(path: &Path, errors: &[Unreadable]) -> bool {
    // kubectl has these errors too. It replaces bytes that are not UTF-8, and goes on.
    let shared = ["not a Kubernetes object", "invalid YAML", "invalid JSON"];
    let is_shared = |it: &Unreadable| shared.iter().any(|start| it.problem.starts_with(start));
    // The key `kind` may be spelt out or escaped.
    let spellings = ["kind", "\\x6", "\\u00", "\\U00", "binary"];
    !errors.iter().all(is_shared)
        && lossy_text(path).is_none_or(|text| spellings.iter().any(|it| text.contains(it)))
}

fn looks_like_manifest(path: &Path) -> bool {
    let (mut has_object_keys, mut is_broken) = (false, false);
    read_documents(path, &mut |document| match document {
        Ok(document) => has_object_keys |= is_like_object(&document.value),
        Err(_) => is_broken = true,
    });
    // UTF-16 without a byte order mark has a zero byte beside each letter.
    let has_words = |text: String| {
        let text = text.replace('\0', "").to_lowercase();
        let has =
            |key: &str| text.contains(&format!("{key}:")) || text.contains(&format!("{key}\":"));
        has("apiversion") || (has("kind") && (has("metadata") || has("spec")))
    };
    has_object_keys || (is_broken && lossy_text(path).is_none_or(has_words))
}

/// One of an object's keys is common in other tools' files, and two are not.
fn is_like_object(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_like_object),
        Value::Object(fields) => {
            let is_object_key = |key: &&String| OBJECT_KEYS.contains(&&*key.to_lowercase());
            fields.keys().filter(is_object_key).count() >= 2
                || (value["items"].is_array() && is_like_object(&value["items"]))
        }
        _ => false,
    }
}
