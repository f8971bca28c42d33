//! Remembers what pure functions gave for small arguments, across evaluations.
//!
//! Policies parse the same few quantities, such as `512Mi`, many times for every container.

use std::collections::BTreeMap;

use regorus::Value;

/// It starts afresh at this size, so arguments that never repeat cost little.
const MAX_ENTRIES: usize = 4096;
const MAX_TEXT_BYTES: usize = 128;

/// By group, then by arguments.
#[derive(Default)]
pub struct Memo {
    results: BTreeMap<usize, BTreeMap<Vec<Value>, Value>>,
    entries: usize,
}

impl Memo {
    pub fn recall(&self, group: usize, arguments: &[Value]) -> Option<Value> {
        let results = self
            .results
            .get(&group)
            .filter(|_| arguments.iter().all(is_small))?;
        results.get(arguments).cloned()
    }

    pub fn remember(&mut self, group: usize, arguments: &[Value], result: &Value) {
        let is_undefined = matches!(result, Value::Undefined);
        if !arguments.iter().all(is_small) || !(is_small(result) || is_undefined) {
            return;
        }
        if self.entries == MAX_ENTRIES {
            *self = Self::default();
        }
        self.entries += 1;
        self.results
            .entry(group)
            .or_default()
            .insert(arguments.to_vec(), result.clone());
    }
}

fn is_small(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => text.len() <= MAX_TEXT_BYTES,
        _ => false,
    }
}
