//! The words in a policy. They tell what it means to read where its read-set says only "everything".

use std::collections::BTreeSet;

use serde_json::Value;

/// Each word once, with a space after it.
pub(crate) struct Words(String);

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
        Self(words.into_iter().flat_map(|word| [word, " "]).collect())
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.split(' ').any(|it| it == word)
    }
}
