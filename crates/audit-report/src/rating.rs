//! How much a policy matters, and what it is about.

use report_formats::Severity;
use serde::Serialize;
use serde_json::Value;

/// The prefixes of the annotations `severity` and `category`. The first that is set counts.
const PREFIXES: [&str; 2] = ["audit.flotilla.dev", "policies.kyverno.io"];

/// A policy's severity and category. They label its violations, and decide nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Rating {
    /// `None` if its author gave none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// Free text, or empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub category: String,
}

impl Rating {
    /// Reads a document's annotations. The text is a warning about a severity that is none.
    pub fn of(document: &Value) -> (Self, Option<String>) {
        let find = |word: &str| {
            PREFIXES.iter().find_map(|prefix| {
                let key = format!("{prefix}/{word}");
                let text = document["metadata"]["annotations"][&key].as_str()?;
                Some((key, text.trim()))
            })
        };
        let mut rating = Self {
            severity: None,
            category: find("category").map_or("", |(_, text)| text).to_owned(),
        };
        let Some((key, text)) = find("severity") else {
            return (rating, None);
        };
        rating.severity = Severity::parse(text);
        let warning = rating.severity.is_none().then(|| {
            format!(
                "metadata.annotations[{key}]: {text:?} is not info, low, medium, high or critical"
            )
        });
        (rating, warning)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn our_annotations_come_before_kyvernos() {
        let cases = [
            (json!(null), json!({}), false),
            (
                json!({"policies.kyverno.io/severity": "High", "policies.kyverno.io/category": "Images"}),
                json!({"severity": "high", "category": "Images"}),
                false,
            ),
            (
                json!({"policies.kyverno.io/severity": "high", "audit.flotilla.dev/severity": "low"}),
                json!({"severity": "low"}),
                false,
            ),
            (
                json!({"audit.flotilla.dev/severity": "dire"}),
                json!({}),
                true,
            ),
        ];
        for (annotations, expected, is_warned) in cases {
            let (rating, warning) = Rating::of(&json!({"metadata": {"annotations": annotations}}));
            assert_eq!((json!(rating), warning.is_some()), (expected, is_warned));
        }
    }
}
