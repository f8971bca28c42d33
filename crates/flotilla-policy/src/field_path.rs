//! The path from an object to one of its fields.

use std::fmt;

pub use go_compat::yaml::Step;

/// A field of an object. The object need not have it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    /// Reads a path as it is displayed.
    pub(crate) fn parse(mut text: &str) -> Self {
        let mut steps = Vec::new();
        while !text.is_empty() {
            if let Some(rest) = text.strip_prefix('[') {
                let (inner, rest) = rest.split_once(']').unwrap_or((rest, ""));
                steps.push(inner.parse().map_or_else(|_| inner.into(), Step::Index));
                text = rest;
            } else {
                let rest = text.strip_prefix('.').unwrap_or(text);
                let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                steps.push(key.into());
                text = rest;
            }
        }
        Self(steps)
    }
}

/// As in `spec.containers[0].image` or `metadata.labels[app.kubernetes.io/name]`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) if key.contains(['.', '[']) => write!(f, "[{key}]")?,
                Step::Key(key) if place == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}
