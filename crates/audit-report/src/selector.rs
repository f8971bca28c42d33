//! A label selector, as kubectl's `-l` takes it.

use std::{fmt, str::FromStr, sync::LazyLock};

use flotilla_text::names::{is_label_key, is_label_value};
use regex::Regex;
use serde_json::{Value, json};

/// Requirements on labels, all of which must hold.
#[derive(Debug, Clone)]
pub struct Selector {
    text: String,
    parsed: flotilla_policy::Selector,
    /// The labels that it asks for: each a key, and a value unless any will do.
    pub wanted: Vec<(String, Option<String>)>,
}

struct Requirement {
    key: String,
    /// The label must have one of these values. Without any, it must only exist.
    values: Vec<String>,
    is_negated: bool,
}

impl Selector {
    pub(crate) fn matches(&self, labels: &Value) -> bool {
        self.parsed.matches(labels)
    }
}

impl Requirement {
    /// As an entry of `matchExpressions`.
    fn to_json(&self) -> Value {
        let operator = match (self.values.is_empty(), self.is_negated) {
            (true, false) => "Exists",
            (true, true) => "DoesNotExist",
            (false, false) => "In",
            (false, true) => "NotIn",
        };
        json!({"key": self.key, "operator": operator, "values": self.values})
    }

    fn wanted(&self) -> impl Iterator<Item = (String, Option<String>)> {
        let any = self.values.is_empty().then_some(None);
        let values = self.values.iter().cloned().map(Some).chain(any);
        let values = values.filter(|_| !self.is_negated);
        values.map(|value| (self.key.clone(), value))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A comma between parentheses parts values, and any other parts requirements.
        let mut is_inside = false;
        let parts = text.split(|character| {
            is_inside = character == '(' || (is_inside && character != ')');
            character == ',' && !is_inside
        });
        let requirements = parts.map(|part| {
            requirement(part.trim()).ok_or_else(|| {
                format!(
                    "{part:?} is not KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"
                )
            })
        });
        let requirements = requirements.collect::<Result<Vec<_>, _>>()?;
        let expressions = Value::from_iter(requirements.iter().map(Requirement::to_json));
        let parsed = serde_json::from_value(json!({"matchExpressions": expressions}));
        Ok(Self {
            text: text.to_owned(),
            parsed: parsed.map_err(|error| error.to_string())?,
            wanted: requirements.iter().flat_map(Requirement::wanted).collect(),
        })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"^([^\s=!]+)\s*(==?|!=)([^,]*)$",
            r"^(\S+)\s+(in|notin)\s*\((.*)\)$",
        ]
        .map(|form| Regex::new(form).expect("it is valid"))
    });
    let (key, values, is_negated) = match FORMS.iter().find_map(|form| form.captures(text)) {
        Some(found) => {
            let (_, [key, operator, values]) = found.extract();
            let values = values.split(',').map(|value| value.trim().to_owned());
            (key, values.collect(), matches!(operator, "!=" | "notin"))
        }
        None => match text.strip_prefix('!') {
            Some(key) => (key.trim(), Vec::new(), true),
            None => (text, Vec::<String>::new(), false),
        },
    };
    let is_valid = is_label_key(key) && values.iter().all(|value| is_label_value(value));
    is_valid.then(|| Requirement {
        key: key.to_owned(),
        values,
        is_negated,
    })
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_means_what_it_means_to_kubectl() {
        let cases = [
            ("team=a", Some(true)),
            ("team == b", Some(false)),
            ("team!=a", Some(false)),
            ("tier!=a", Some(true)),
            ("team=", Some(false)),
            ("team in (b, a),!tier", Some(true)),
            ("team notin (a,b)", Some(false)),
            ("team,tier", Some(false)),
            ("", None),
            ("team=a,", None),
            ("team in (a", None),
            ("team=a b", None),
            ("team>1", None),
        ];
        for (text, expected) in cases {
            let selector = text.parse::<Selector>().ok();
            let matches = selector.map(|it| it.matches(&json!({"team": "a"})));
            assert_eq!(matches, expected, "{text}");
        }
    }
}
