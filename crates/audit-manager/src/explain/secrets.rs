//! Keeps a Secret's data out of an explanation.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

const HIDDEN: &str = "<hidden>";

/// The values that were taken out, which a policy may still quote in a message.
#[derive(Default)]
pub struct Hidden(Vec<String>);

impl Hidden {
    /// Blanks the object's data, if it is a Secret.
    pub fn take_from(&mut self, object: &mut Value) {
        if object["kind"] != "Secret" || object["apiVersion"] != "v1" {
            return;
        }
        for field in ["/data", "/stringData"] {
            for value in values_at(object, field) {
                let text = match std::mem::replace(value, HIDDEN.into()) {
                    Value::String(text) => text,
                    other => other.to_string(),
                };
                let decoded = BASE64_STANDARD.decode(&text).ok();
                self.0
                    .extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
                self.0.push(text);
            }
        }
        // Tools keep a copy of the whole Secret, with earlier values too, as JSON in an annotation.
        for value in values_at(object, "/metadata/annotations") {
            if let Some(copy) = value.as_str().filter(|text| text.starts_with('{')) {
                self.0.push(copy.to_owned());
                *value = HIDDEN.into();
            }
        }
        self.0
            .iter_mut()
            .for_each(|text| *text = text.trim().to_owned());
        self.0.retain(|text| !text.is_empty());
        self.0.sort_by_key(|text| Reverse(text.len()));
        for value in values_at(object, "/metadata/annotations") {
            if let Value::String(text) = value {
                self.mask(text);
            }
        }
    }

    pub fn mask(&self, text: &mut String) {
        if text != HIDDEN {
            // A mark that no later value can be found in.
            let marked = self
                .0
                .iter()
                .fold(text.clone(), |text, value| text.replace(value, "\0"));
            *text = marked.replace('\0', HIDDEN);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The values of a mapping, or whatever stands in its place.
fn values_at<'a>(object: &'a mut Value, pointer: &str) -> Vec<&'a mut Value> {
    match object.pointer_mut(pointer) {
        Some(Value::Object(entries)) => entries.values_mut().collect(),
        Some(Value::Null) | None => Vec::new(),
        Some(other) => vec![other],
    }
}
