//! A label selector, as kubectl's `-l` takes it.

use std::{fmt, str::FromStr, sync::LazyLock};

use flotilla_text::names::{is_label_key, is_label_value};
use regex::Regex;

/// Requirements on labels, all of which must hold.
#[derive(Debug, Clone)]
pub struct Selector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Debug, Clone)]
struct Requirement {
    key: String,
    /// The label must have one of these values. Without any, it must only exist.
    values: Vec<String>,
    is_negated: bool,
}

impl Selector {
    pub(crate) fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|it| {
            let is_listed = |value| it.values.is_empty() || it.values.iter().any(|it| it == value);
            label(&it.key).is_some_and(is_listed) != it.is_negated
        })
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
        Ok(Self {
            text: text.to_owned(),
            requirements: requirements.collect::<Result<_, _>>()?,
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
            let matches = selector.map(|it| it.matches(|key| (key == "team").then_some("a")));
            assert_eq!(matches, expected, "{text}");
        }
    }
}
