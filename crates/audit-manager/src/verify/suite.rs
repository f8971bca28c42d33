//! gator's Suite format, and what its assertions mean.

use std::path::PathBuf;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Suite {
    pub skip: bool,
    pub tests: Vec<Test>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Test {
    pub name: Name,
    pub template: PathBuf,
    pub constraint: PathBuf,
    pub expansion: Option<PathBuf>,
    /// This and `providers` are ours. gator has no way to test either.
    pub mutators: Vec<PathBuf>,
    pub providers: Vec<PathBuf>,
    pub invalid: bool,
    pub skip: bool,
    pub cases: Vec<Case>,
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Case {
    pub name: Name,
    pub object: PathBuf,
    pub inventory: Vec<PathBuf>,
    pub skip: bool,
    pub assertions: Vec<Assertion>,
}

/// Any scalar, as people name a case `1` or `no` without quotes.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub struct Name(pub String);

impl From<Value> for Name {
    fn from(value: Value) -> Self {
        match value {
            Value::String(name) => Self(name),
            other => Self(other.to_string()),
        }
    }
}

/// A misspelt field would otherwise turn the assertion into "some violation".
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Assertion {
    violations: Value,
    message: Option<String>,
}

pub fn parse<T: DeserializeOwned>(mut document: Value) -> Result<T, String> {
    drop_nulls(&mut document);
    serde_path_to_error::deserialize(document).map_err(|error| error.to_string())
}

/// Go reads an empty field as one that is absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Assertion {
    pub fn check(&self, messages: &[String]) -> Result<(), String> {
        let pattern = self.message.as_deref();
        let filter = go_compat::regex::compile(pattern.unwrap_or_default());
        let filter = filter.map_err(|error| format!("message: {error}"))?;
        let found = messages.iter().filter(|it| filter.is_match(it)).count() as u64;
        let (holds, wanted) = match &self.violations {
            yes if yes.is_null() || yes == true || yes == "yes" => {
                (found > 0, "at least 1".to_owned())
            }
            no if no == false || no == "no" => (found == 0, "none".to_owned()),
            other => {
                let exactly = other
                    .as_u64()
                    .ok_or_else(|| format!("violations: {other} is not yes, no or a count"))?;
                (found == exactly, format!("exactly {exactly}"))
            }
        };
        if holds {
            return Ok(());
        }
        let got = audit_report::text::count(found, "violation");
        let matching = pattern.map_or_else(String::new, |it| format!(" matching {it:?}"));
        Err(format!(
            "wanted {wanted}, got {got}{matching}; all messages: {messages:?}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn assertions_count_the_messages_that_match() {
        let messages = ["no owner", "no team", "bad image"].map(str::to_owned);
        let cases = [
            (json!({}), true),
            (json!({"violations": true}), true),
            (json!({"violations": "no"}), false),
            (json!({"violations": 3}), true),
            (json!({"violations": 2}), false),
            (json!({"violations": 2, "message": "^no "}), true),
            (json!({"violations": false, "message": "root"}), true),
            (json!({"message": "root"}), false),
            (json!({"violations": -1}), false),
            (json!({"violations": "no", "message": "("}), false),
        ];
        for (assertion, holds) in cases {
            assert_eq!(
                Assertion::deserialize(&assertion)
                    .unwrap()
                    .check(&messages)
                    .is_ok(),
                holds,
                "{assertion}"
            );
        }
    }
}
