//! Makes the names that a chart draws at random the same in every audit, so that a baseline knows them.

use std::{collections::HashMap, path::Path};

use serde_json::Value;

use crate::fields::text;

/// Whether a chart's file may call one of helm's random functions. An archive is not looked into.
pub fn may_be_random(file: &Path) -> bool {
    let calls = ["randAlpha", "randNumeric", "randInt", "uuidv4"];
    let has_call = |text: String| calls.iter().any(|it| text.contains(it));
    file.extension() == Some("tgz".as_ref()) || std::fs::read_to_string(file).is_ok_and(has_call)
}

/// Each random name, with the name that stands in for it.
#[derive(Default)]
pub struct RandomNames(HashMap<String, String>);

impl RandomNames {
    /// The names in one output of helm that are different in a second one.
    pub fn between(output: Vec<u8>, second: Vec<u8>) -> Self {
        let pairs = names(output).into_iter().zip(names(second));
        let masked = |(name, other): (String, String)| {
            let words = name.split('-').enumerate().map(|(index, word)| {
                match other.split('-').nth(index) == Some(word) {
                    true => word.to_owned(),
                    false => "x".repeat(word.len()),
                }
            });
            let masked = Vec::from_iter(words).join("-");
            (masked != name).then_some((name, masked))
        };
        Self(pairs.filter_map(masked).collect())
    }

    /// Replaces the names in an object, also where it refers to another.
    pub fn mask(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Some(masked) = self.0.get(text) {
                    text.clone_from(masked);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|it| self.mask(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.mask(it)),
            _ => {}
        }
    }
}

fn names(output: Vec<u8>) -> Vec<String> {
    let mut names = Vec::new();
    manifests::read_bytes(Path::new(""), output, &mut |part| {
        names.extend(part.map(|it| text(&it.value["metadata"]["name"]).to_owned()));
    });
    names
}
