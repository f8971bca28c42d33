//! Keeps a Secret's data out of messages and explanations.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

const HIDDEN: &str = "<hidden>";

/// The values that were taken out, which a policy may still quote in a message.
#[derive(Default)]
pub struct Hidden(Vec<String>);

impl Hidden {
    /// The values of all these Secrets.
    pub(crate) fn of<'a>(secrets: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut hidden = Self::default();
        for secret in secrets {
            hidden.collect(&mut secret.clone());
        }
        hidden.sort();
        hidden
    }

    /// Blanks the object's data, if it is a Secret.
    pub fn take_from(&mut self, object: &mut Value) {
        if object["kind"] != "Secret" || object["apiVersion"] != "v1" {
            return;
        }
        self.collect(object);
        self.sort();
        for value in values_at(object, "/metadata/annotations") {
            if let Value::String(text) = value {
                self.mask(text);
            }
        }
    }

    fn collect(&mut self, secret: &mut Value) {
        let mut texts = Vec::new();
        for field in ["/data", "/stringData"] {
            for value in values_at(secret, field) {
                let text = match std::mem::replace(value, HIDDEN.into()) {
                    Value::String(text) => text,
                    other => other.to_string(),
                };
                let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
                texts.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
                texts.push(text);
            }
        }
        // Tools keep a copy of the whole Secret, with earlier values too, as JSON in an annotation.
        for value in values_at(secret, "/metadata/annotations") {
            if let Some(copy) = value.as_str().filter(|text| text.starts_with('{')) {
                texts.push(copy.to_owned());
                *value = HIDDEN.into();
            }
        }
        for text in texts.iter().map(|it| it.trim()).filter(|it| !it.is_empty()) {
            self.0.push(text.to_owned());
            self.0
                .extend(escapes(text).into_iter().filter(|it| it != text));
        }
    }

    /// A long value is masked first, as it may contain a shorter one.
    fn sort(&mut self) {
        self.0.sort_by_key(|text| Reverse(text.len()));
    }

    /// Replaces each value in the text with `<hidden>`.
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

    /// Whether there is no value to hide.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// How `%v` of a collection, `%q` and `json.marshal` write a text.
fn escapes(text: &str) -> [String; 2] {
    let quoted = Value::from(text).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let for_html = json
        .replace('<', r"\u003c")
        .replace('>', r"\u003e")
        .replace('&', r"\u0026");
    [json.to_owned(), for_html]
}

/// The values of a mapping, or whatever stands in its place.
fn values_at<'a>(object: &'a mut Value, pointer: &str) -> Vec<&'a mut Value> {
    match object.pointer_mut(pointer) {
        Some(Value::Object(entries)) => entries.values_mut().collect(),
        Some(Value::Null) | None => Vec::new(),
        Some(other) => vec![other],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_found_however_a_policy_prints_it() {
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret",
            "data": {"wrapped": "VE9QU0VD\nUkVU"},
            "stringData": {"key": "a\n\"b\"<c>"},
        });
        let mut hidden = Hidden::default();
        hidden.take_from(&mut secret);
        for printed in ["TOPSECRET", r#"a\n\"b\"<c>"#, r#"a\n\"b\"\u003cc\u003e"#] {
            let mut message = format!("it is {printed}.");
            hidden.mask(&mut message);
            assert_eq!(message, "it is <hidden>.");
        }
    }
}
