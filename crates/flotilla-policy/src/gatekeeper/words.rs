//! The words in a policy. They tell what it means to read where its read-set says only "everything".

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

/// Each word once, with a space after it. A constraint shares the first part with its template.
pub(crate) struct Words(Vec<Arc<str>>);

impl Words {
    pub fn of(value: &Value) -> Self {
        let (mut words, mut pending) = (BTreeSet::new(), vec![value]);
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => words.extend(text.split(|it: char| !it.is_alphanumeric())),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    words.extend(fields.keys().map(String::as_str));
                    pending.extend(fields.values());
                }
                _ => {}
            }
        }
        let text = String::from_iter(words.into_iter().flat_map(|word| [word, " "]));
        Self(vec![text.into()])
    }

    /// These words, and those in `value`.
    pub fn and(&self, value: &Value) -> Self {
        Self([&self.0[..], &Self::of(value).0].concat())
    }

    pub fn has(&self, word: &str) -> bool {
        (self.0.iter()).any(|text| text.split(' ').any(|it| it == word))
    }
}
