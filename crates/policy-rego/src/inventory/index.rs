//! The objects that one join searches, by the keys that they have.

use std::{collections::BTreeSet, fmt::Write, sync::Arc};

use regorus::Value;

use crate::{Topic, value::number};

/// The keys that lead to an object, in one allocation.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Arc<str>);

impl Path {
    pub fn new(keys: &[&str]) -> Self {
        let mut text = String::with_capacity(128);
        for key in keys {
            // Writing to a String cannot fail.
            _ = write!(text, "{}:{key}", key.len());
        }
        Self(text.into())
    }

    pub fn keys(&self) -> Vec<&str> {
        let mut rest = &*self.0;
        let next = || {
            let (length, tail) = rest.split_once(':')?;
            let key;
            (key, rest) = tail.split_at_checked(length.parse().ok()?)?;
            Some(key)
        };
        std::iter::from_fn(next).collect()
    }
}

/// A key is known by its hash, which is also the topic of the evaluations that looked it up.
#[derive(Clone)]
pub struct Index {
    /// The key of the objects whose own could not be computed. Every look-up finds them.
    pub wildcard: Topic,
    entries: BTreeSet<(Topic, Path)>,
}

impl Index {
    pub fn new(wildcard: Topic) -> Self {
        Self {
            wildcard,
            entries: BTreeSet::new(),
        }
    }

    pub fn key(&self, value: &Value) -> Topic {
        Topic::of((self.wildcard, digest(value)))
    }

    pub fn add(&mut self, key: Topic, path: &Path) {
        self.entries.insert((key, path.clone()));
    }

    /// Tells whether the entry was there.
    pub fn remove(&mut self, key: Topic, path: &Path) -> bool {
        self.entries.remove(&(key, path.clone()))
    }

    pub fn find(&self, key: Topic) -> impl Iterator<Item = &Path> {
        let from = self.entries.range((key, Path::default())..);
        from.take_while(move |entry| entry.0 == key)
            .map(|entry| &entry.1)
    }
}

/// A hash that is the same for values that are equal, such as `1` and `1.0`.
fn digest(value: &Value) -> u64 {
    let unordered = |parts: &mut dyn Iterator<Item = u64>| parts.fold(0, u64::wrapping_add);
    let topic = match value {
        Value::Null | Value::Undefined => Topic::of(0),
        Value::Bool(flag) => Topic::of((1, flag)),
        // Adding zero turns -0 into 0.
        Value::Number(_) => Topic::of((2, (number::to_float(value) + 0.0).to_bits())),
        Value::String(text) => Topic::of((3, text)),
        Value::Array(items) => Topic::of((4, Vec::from_iter(items.iter().map(digest)))),
        Value::Set(members) => Topic::of((5, unordered(&mut members.iter().map(digest)))),
        Value::Object(fields) => {
            let pair = |(key, field)| Topic::of((digest(key), digest(field))).0;
            Topic::of((6, unordered(&mut fields.iter().map(pair))))
        }
    };
    topic.0
}
