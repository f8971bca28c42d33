//! Small numbers that stand for large values.

use std::{collections::HashMap, hash::Hash};

/// Numbers values from 0, in the order in which they first come.
pub struct Numbering<T>(HashMap<T, usize>);

impl<T: Hash + Eq> Numbering<T> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    /// The values, each at its number.
    pub fn into_values(self) -> Vec<T> {
        let mut entries = Vec::from_iter(self.0);
        entries.sort_unstable_by_key(|(_, number)| *number);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}
