//! Remembers what pure functions gave for small arguments, across evaluations.
//!
//! Policies parse the same few quantities, such as `512Mi`, many times for every container.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{BuildHasher, Hasher},
};

use foldhash::fast::RandomState;
use regorus::Value;

use crate::value::{equal, number};

/// The memo is emptied at this size, so arguments that never repeat cost little.
const MAX_ENTRIES: usize = 1024;
const MAX_TEXT_BYTES: usize = 128;

/// A rule's position, and a hash of the arguments.
pub type Key = (usize, u64);

/// Each entry holds the arguments and the result. Arguments of one hash take each other's place.
#[derive(Default)]
pub struct Memo(HashMap<Key, (Box<[Value]>, Value), RandomState>);

impl Memo {
    /// `None` if the arguments are too large to remember.
    pub(super) fn key(&self, rule: usize, arguments: &[Cow<'_, Value>]) -> Option<Key> {
        let mut hasher = self.0.hasher().build_hasher();
        for argument in arguments {
            match &**argument {
                other if !is_small(other) => return None,
                Value::String(text) => hasher.write(text.as_bytes()),
                Value::Bool(flag) => hasher.write_u8(u8::from(*flag)),
                number @ Value::Number(_) => hasher.write_u64(number::to_float(number).to_bits()),
                _ => {}
            }
        }
        Some((rule, hasher.finish()))
    }

    pub(super) fn recall(&self, key: Key, arguments: &[Cow<'_, Value>]) -> Option<&Value> {
        let (known, result) = self.0.get(&key)?;
        let is_same = known.iter().zip(arguments).all(|(a, b)| equal(a, b));
        is_same.then_some(result)
    }

    pub(super) fn remember(&mut self, key: Key, arguments: &[Cow<'_, Value>], result: &Value) {
        if !is_small(result) {
            return;
        }
        if self.0.len() == MAX_ENTRIES {
            self.0.clear();
        }
        let arguments = arguments.iter().map(|argument| Value::clone(argument));
        self.0.insert(key, (arguments.collect(), result.clone()));
    }
}

fn is_small(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::Undefined => true,
        Value::String(text) => text.len() <= MAX_TEXT_BYTES,
        _ => false,
    }
}
