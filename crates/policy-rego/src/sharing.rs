//! Stores equal parts of the inventory once.
//!
//! The objects of one kind repeat their keys, their defaults and most of their `managedFields`.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, Hasher, RandomState},
};

use regorus::Value;
use serde_json::Value as Json;

use crate::document::{from_json, object};

#[derive(Clone, Debug, Default)]
pub struct SharedParts {
    hasher: RandomState,
    by_hash: HashMap<u64, Value>,
}

impl SharedParts {
    pub fn convert(&mut self, json: &Json) -> Value {
        self.part(json).1
    }

    fn part(&mut self, json: &Json) -> (u64, Value) {
        let mut hasher = self.hasher.build_hasher();
        std::mem::discriminant(json).hash(&mut hasher);
        let mut note = |(hash, value): (u64, Value)| {
            hasher.write_u64(hash);
            value
        };
        let value = match json {
            Json::String(text) => return self.text(text),
            Json::Array(items) => Value::from(
                items
                    .iter()
                    .map(|item| note(self.part(item)))
                    .collect::<Vec<_>>(),
            ),
            Json::Object(fields) => object(
                fields
                    .iter()
                    .map(|(key, field)| (note(self.text(key)), note(self.part(field)))),
            ),
            scalar => return (self.hasher.hash_one(scalar), from_json(scalar)),
        };
        self.share(hasher.finish(), value)
    }

    fn text(&mut self, text: &str) -> (u64, Value) {
        self.share(self.hasher.hash_one(text), Value::from(text))
    }

    fn share(&mut self, hash: u64, value: Value) -> (u64, Value) {
        let known = self.by_hash.entry(hash).or_insert_with(|| value.clone());
        (
            hash,
            if *known == value {
                known.clone()
            } else {
                value
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_unchanged_and_equal_parts_are_one() {
        let documents = [
            json!({"a": [{"b": 1}, "x", [], {}], "c": 1}),
            json!({"a": [{"b": 1}, "x", [], {}], "c": "1"}),
        ];
        let mut parts = SharedParts::default();
        let converted = documents.each_ref().map(|document| parts.convert(document));
        assert_eq!(converted, documents.each_ref().map(from_json));
        let [Value::Array(first), Value::Array(second)] =
            converted.each_ref().map(|value| &value["a"])
        else {
            panic!("not arrays")
        };
        assert!(Arc::ptr_eq(first, second));
    }
}
