//! Gatekeeper's wildcard: a star at either end, or both.

use serde::Deserialize;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub(crate) struct Glob(String);

impl Glob {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        match self.0.strip_prefix('*') {
            Some(rest) => rest
                .strip_suffix('*')
                .map_or_else(|| text.ends_with(rest), |middle| text.contains(middle)),
            None => self
                .0
                .strip_suffix('*')
                .map_or(self.0 == text, |start| text.starts_with(start)),
        }
    }

    /// Whether every name that starts with `prefix` matches.
    pub fn matches_prefix(&self, prefix: &str) -> bool {
        self.0.ends_with('*') && self.matches(prefix)
    }
}
