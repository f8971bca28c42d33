//! Kubernetes label selectors.

use std::collections::BTreeMap;

use flotilla_text::names::{is_label_key, is_label_value};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{LoadError, or_default};

/// A label selector, as an object has it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    #[serde(deserialize_with = "or_default")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    fn holds(&self, labels: &Value) -> bool {
        let label = labels[&self.key].as_str();
        let listed = label.is_some_and(|label| self.values.iter().any(|value| value == label));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
        }
    }
}

impl Selector {
    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether a `metadata.labels` meets every requirement.
    pub fn matches(&self, labels: &Value) -> bool {
        let mut wanted = self.match_labels.iter();
        wanted.all(|(key, value)| labels[key] == *value)
            && (self.match_expressions.iter()).all(|requirement| requirement.holds(labels))
    }

    /// Whether it looks at no label but this one.
    pub(crate) fn reads_only(&self, key: &str) -> bool {
        let keys = self.match_expressions.iter().map(|it| &it.key);
        keys.chain(self.match_labels.keys()).all(|it| it == key)
    }

    /// The first requirement that the labels do not meet, in words.
    pub(crate) fn unmet(&self, labels: &Value) -> Option<String> {
        let describe = |key: &String, wanted: String| match labels[key].as_str() {
            Some(value) => format!("the label {key} is {value:?}, and must {wanted}"),
            None => format!("the label {key} is missing, and must {wanted}"),
        };
        let mut wanted = self.match_labels.iter();
        if let Some((key, value)) = wanted.find(|(key, value)| labels[*key] != **value) {
            return Some(describe(key, format!("be {value:?}")));
        }
        let mut requirements = self.match_expressions.iter();
        let Requirement {
            key,
            operator,
            values,
        } = requirements.find(|r| !r.holds(labels))?;
        let wanted = match operator {
            Operator::In => format!("be one of {values:?}"),
            Operator::NotIn => format!("be none of {values:?}"),
            Operator::Exists => "exist".to_owned(),
            Operator::DoesNotExist => "not exist".to_owned(),
        };
        Some(describe(key, wanted))
    }

    pub(crate) fn check(&self, path: &str) -> Result<(), LoadError> {
        for (key, value) in &self.match_labels {
            check_label(key, std::slice::from_ref(value))
                .map_err(|problem| LoadError::invalid(format!("{path}.matchLabels"), problem))?;
        }
        for (
            index,
            Requirement {
                key,
                operator,
                values,
            },
        ) in self.match_expressions.iter().enumerate()
        {
            let checked = match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => Err(format!("{operator:?} needs values")),
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    Err(format!("{operator:?} takes no values"))
                }
                _ => check_label(key, values),
            };
            checked.map_err(|problem| {
                LoadError::invalid(format!("{path}.matchExpressions[{index}]"), problem)
            })?;
        }
        Ok(())
    }
}

fn check_label(key: &str, values: &[String]) -> Result<(), String> {
    if !is_label_key(key) {
        return Err(format!("{key:?} is not a label key"));
    }
    match values.iter().find(|value| !is_label_value(value)) {
        Some(value) => Err(format!("{value:?} is not a label value")),
        None => Ok(()),
    }
}
