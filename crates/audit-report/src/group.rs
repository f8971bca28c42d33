//! The value of `--group-by`.

use std::{fmt, str::FromStr};

use audit_core::Object;
use flotilla_text::names::is_label_key;

use crate::labels::{NamespaceLabels, home};

/// What sorts violations into groups, such as one for each team.
#[derive(Debug, Clone, PartialEq)]
pub enum GroupBy {
    /// The object's namespace.
    Namespace,
    /// This label of the object, or else of its Namespace.
    Label(String),
}

impl GroupBy {
    /// The object's group, or `""` if it is in none.
    pub(crate) fn of(&self, object: &Object, labels: &NamespaceLabels) -> String {
        match self {
            Self::Namespace => home(object).to_owned(),
            Self::Label(key) => labels.of(object)[key]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        }
    }

    /// What one group is called, such as `team`.
    pub(crate) fn noun(&self) -> &str {
        match self {
            Self::Namespace => "namespace",
            Self::Label(key) => key,
        }
    }

    /// `team=payments`, or `no team`.
    pub(crate) fn title(&self, group: &str) -> String {
        match group {
            "" => format!("no {}", self.noun()),
            _ => format!("{}={group}", self.noun()),
        }
    }
}

impl FromStr for GroupBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("label:") {
            Some(key) if is_label_key(key) => Ok(Self::Label(key.to_owned())),
            Some(key) => Err(format!("{key:?} is not a label's key")),
            None if text == "namespace" => Ok(Self::Namespace),
            None => Err("expected namespace or label:KEY, such as label:team".to_owned()),
        }
    }
}

impl fmt::Display for GroupBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace => f.write_str("namespace"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}
