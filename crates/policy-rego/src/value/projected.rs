//! From a projection into regorus's values.
//!
//! Objects repeat each other's keys and many of their small parts, such as a `securityContext` or
//! the sources of a token volume. Each thread keeps the latest of both and shares them, which
//! costs less than building them and freeing them again.

use std::{cell::RefCell, hash::BuildHasher, sync::Arc};

use flotilla_text::is_same;
use foldhash::fast::FixedState;
use policy_reads::Node;
use regorus::{Value, value::Object};

use super::json::from_number;

/// How many keys and how many parts are kept. Two of one place take turns in it.
const PLACES: usize = 1024;
/// Larger keys and parts rarely repeat. A container fits, which several policies may read whole.
const MAX_SHARED_BYTES: usize = 2048;

struct Converter {
    keys: Vec<Arc<str>>,
    /// Each part is kept with the bytes that it was converted from.
    parts: Vec<(Vec<u8>, Value)>,
}

/// The fields of the unfinished objects, so that one list serves them all.
type Pending<'a> = Vec<(&'a str, Value)>;

pub fn convert(node: Node<'_>) -> Value {
    thread_local! {
        static CONVERTER: RefCell<Converter> = RefCell::new(Converter {
            keys: vec![Arc::default(); PLACES],
            parts: vec![(Vec::new(), Value::Null); PLACES],
        });
    }
    CONVERTER.with_borrow_mut(|converter| converter.value(node, &mut Vec::with_capacity(32)))
}

impl Converter {
    fn value<'a>(&mut self, node: Node<'a>, pending: &mut Pending<'a>) -> Value {
        let shared = node
            .whole_bytes()
            .and_then(|bytes| Some((bytes, place(bytes)?)));
        let Some((bytes, place)) = shared else {
            return self.build(node, pending);
        };
        if self.parts[place].0 != bytes {
            let value = self.build(node, pending);
            let part = &mut self.parts[place];
            bytes.clone_into(&mut part.0);
            part.1 = value;
        }
        self.parts[place].1.clone()
    }

    fn build<'a>(&mut self, node: Node<'a>, pending: &mut Pending<'a>) -> Value {
        match node {
            Node::Null => Value::Null,
            Node::Bool(flag) => Value::Bool(flag),
            Node::Number(number) => from_number(&number),
            Node::String(text) => Value::from(text),
            Node::Array(items) => {
                Vec::from_iter(items.map(|item| self.value(item, pending))).into()
            }
            Node::Object(fields) => {
                let start = pending.len();
                for (key, field) in fields {
                    let field = self.value(field, pending);
                    pending.push((key, field));
                }
                pending[start..].sort_by_key(|(key, _)| *key);
                // regorus compares keys slowly and from the first, so descending order is quickest.
                let mut object = Object::new();
                for (key, field) in pending.drain(start..).rev() {
                    object.get_or_insert_with(Value::String(self.key(key)), || field);
                }
                object.into_value()
            }
        }
    }

    fn key(&mut self, text: &str) -> Arc<str> {
        let Some(place) = place(text.as_bytes()) else {
            return text.into();
        };
        if !is_same(self.keys[place].as_bytes(), text.as_bytes()) {
            self.keys[place] = text.into();
        }
        self.keys[place].clone()
    }
}

fn place(bytes: &[u8]) -> Option<usize> {
    (bytes.len() <= MAX_SHARED_BYTES)
        .then(|| FixedState::default().hash_one(bytes) as usize % PLACES)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use policy_reads::{Detail, Projection, Selection};
    use serde_json::{Value as Json, json};

    use crate::Document;

    fn random(rng: &mut Rng, depth: u32) -> Json {
        let length = rng.usize(..4);
        match rng.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => json!(rng.i8(-2..2)),
            1 => json!("x".repeat(length * 800)),
            2 => json!(rng.bool()),
            3 => (0..length).map(|_| random(rng, depth - 1)).collect(),
            _ => (0..length)
                .map(|_| (rng.u16(..2000).to_string(), random(rng, depth - 1)))
                .collect(),
        }
    }

    /// There are more keys and parts than places, so that they displace each other.
    #[test]
    fn sharing_never_changes_a_value() {
        let mut outline = Selection::default();
        outline.add(&[None, None], Detail::Outline);
        let rng = &mut Rng::with_seed(1);
        for _ in 0..3000 {
            let projection = Projection::of(&random(rng, 3), &Selection::whole()).expand();
            for selection in [&Selection::whole(), &outline] {
                assert_eq!(
                    Document::from_projection(&projection, selection).0,
                    Document::from_json(&projection.to_json(selection)).0
                );
            }
        }
    }
}
