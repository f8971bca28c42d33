//! Objects for unit tests.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Scan;

/// `base` with `changes` merged in, as a typed object.
pub fn changed<T: DeserializeOwned>(mut base: Value, changes: Value) -> T {
    fn merge(base: &mut Value, changes: Value) {
        match changes {
            Value::Object(fields) if base.is_object() => {
                fields
                    .into_iter()
                    .for_each(|(name, value)| merge(&mut base[name], value));
            }
            value => *base = value,
        }
    }
    merge(&mut base, changes);
    serde_json::from_value(base).unwrap()
}

pub fn scan(changes: Value) -> Scan {
    let base = json!({
        "metadata": {"namespace": "lab", "name": "web", "uid": "uid-1"},
        "spec": {"scanType": "nmap", "parameters": ["-p", "80"]},
    });
    changed(base, changes)
}
