//! The steps that lead into a document.

use serde_json::Value;

/// One step of the path from an object to one of its fields.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// A key of a mapping.
    Key(String),
    /// A place in a list, counted from 0.
    Index(usize),
}

impl Step {
    /// The value that this step leads to, or null.
    pub fn of<'a>(&self, parent: &'a Value) -> &'a Value {
        match self {
            Self::Key(key) => &parent[key],
            Self::Index(index) => &parent[*index],
        }
    }

    /// Whether this is the step to that key.
    pub fn is(&self, key: &str) -> bool {
        matches!(self, Self::Key(own) if own == key)
    }
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}
