//! What a policy's author says about it, in annotations.

use report_formats::Severity;
use serde::Serialize;
use serde_json::Value;

// In each list, the first annotation that is set counts.
const TITLE: &[&str] = &[
    "audit.flotilla.dev/title",
    "policies.kyverno.io/title",
    "metadata.gatekeeper.sh/title",
];
const DESCRIPTION: &[&str] = &[
    "audit.flotilla.dev/description",
    "policies.kyverno.io/description",
    "kubernetes.io/description",
    "description",
];
const REMEDIATION: &[&str] = &[
    "audit.flotilla.dev/remediation",
    "policies.kyverno.io/remediation",
    "controlUrl",
];
const SEVERITY: &[&str] = &[
    "audit.flotilla.dev/severity",
    "policies.kyverno.io/severity",
];
const CATEGORY: &[&str] = &[
    "audit.flotilla.dev/category",
    "policies.kyverno.io/category",
    "metadata.gatekeeper.sh/bundle",
];
/// The label by which Kubescape names a control.
const CONTROL_LABEL: &str = "controlId";

/// A policy's severity and category, which label each of its violations.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Rating {
    /// `None` if its author gave none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// Free text, or empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub category: String,
}

/// All that a policy's author says about it. Any text may be empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct About {
    /// A name for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// What the policy asks for, and why.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// How to fix a violation, or where to read that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remediation: String,
    /// The severity and the category.
    #[serde(flatten)]
    pub rating: Rating,
}

impl About {
    /// Takes each fact from the first document that has it, such as a constraint before its
    /// template. The text is a warning about a severity that is none.
    pub fn of(documents: &[&Value]) -> (Self, Option<String>) {
        let find = |field: &str, keys: &[&'static str]| {
            documents.iter().find_map(|document| {
                keys.iter().find_map(|key| {
                    let text = document["metadata"][field][key].as_str()?.trim();
                    (!text.is_empty()).then(|| (*key, text.to_owned()))
                })
            })
        };
        let annotation = |keys| find("annotations", keys);
        let text = |found: Option<(&str, String)>| found.unwrap_or_default().1;
        let (mut severity, mut warning) = (None, None);
        if let Some((key, text)) = annotation(SEVERITY) {
            severity = Severity::parse(&text);
            warning = severity.is_none().then(|| {
                format!(
                    "metadata.annotations[{key}]: {text:?} is not info, low, medium, high or critical"
                )
            });
        }
        let category = text(annotation(CATEGORY));
        let about = Self {
            title: text(annotation(TITLE).or_else(|| find("labels", &[CONTROL_LABEL]))),
            description: text(annotation(DESCRIPTION)),
            remediation: text(annotation(REMEDIATION)),
            rating: Rating { severity, category },
        };
        (about, warning)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_librarys_annotations_count_and_ours_come_first() {
        let cases = [
            (json!([null]), json!({}), false),
            (
                json!([{
                    "policies.kyverno.io/severity": "High", "policies.kyverno.io/category": "Images",
                    "policies.kyverno.io/title": "Tags", "policies.kyverno.io/description": "Why.\n",
                }]),
                json!({"severity": "high", "category": "Images", "title": "Tags", "description": "Why."}),
                false,
            ),
            (
                json!([{"policies.kyverno.io/severity": "high", "audit.flotilla.dev/severity": "low"}]),
                json!({"severity": "low"}),
                false,
            ),
            (
                json!([
                    {"description": "Of the constraint.", "audit.flotilla.dev/title": " "},
                    {"description": "Of the template.", "metadata.gatekeeper.sh/title": "Volumes"},
                ]),
                json!({"title": "Volumes", "description": "Of the constraint."}),
                false,
            ),
            (
                json!([{"audit.flotilla.dev/severity": "dire"}]),
                json!({}),
                true,
            ),
        ];
        for (annotations, expected, is_warned) in cases {
            let documents = annotations.as_array().unwrap().iter();
            let documents =
                Vec::from_iter(documents.map(|it| json!({"metadata": {"annotations": it}})));
            let (about, warning) = About::of(&Vec::from_iter(&documents));
            assert_eq!((json!(about), warning.is_some()), (expected, is_warned));
        }
        let control = json!({"metadata": {"labels": {"controlId": "C-1"}, "annotations": {"controlUrl": "u"}}});
        let expected = json!({"title": "C-1", "remediation": "u"});
        assert_eq!(json!(About::of(&[&control]).0), expected);
    }
}
