//! Reads the fields of a template's `source`.

use flotilla_text::printable;
use serde_json::Value as Json;

use crate::Error;

const RESERVED_PREFIX: &str = "gatekeeper_internal_";

pub(crate) struct Source<'a> {
    pub variables: Vec<Entry<'a>>,
    pub conditions: Vec<Entry<'a>>,
    pub validations: Vec<Entry<'a>>,
    pub ignore_errors: bool,
    pub warnings: Vec<String>,
}

/// A variable, condition or validation. What it lacks is empty.
pub(crate) struct Entry<'a> {
    pub path: String,
    pub name: &'a str,
    pub expression: &'a str,
    pub message: &'a str,
    pub message_expression: &'a str,
}

impl<'a> Source<'a> {
    pub fn read(source: &'a Json) -> Result<Self, Error> {
        if !source.is_object() {
            return Err(Error::new("source", None, "must be an object"));
        }
        let known = [
            "validations",
            "variables",
            "matchCondition",
            "failurePolicy",
            "generateVAP",
        ];
        let mut warnings: Vec<_> = unknown_fields(source, "", &known).collect();
        let named = ["name", "expression"];
        let variables = entries(source, "variables", &named, &mut warnings)?;
        let conditions = entries(source, "matchCondition", &named, &mut warnings)?;
        let checked = ["expression", "message", "messageExpression"];
        let validations = entries(source, "validations", &checked, &mut warnings)?;
        if validations.is_empty() {
            warnings.push("validations: there are none, so every object passes".into());
        }

        let built_in = |entry: &&Entry| matches!(entry.name, "params" | "anyObject");
        let prefixed = |entry: &&Entry| entry.name.starts_with(RESERVED_PREFIX);
        let reserved = variables.iter().find(built_in);
        if let Some(entry) = reserved.or(variables.iter().chain(&conditions).find(prefixed)) {
            let cause = format!("{:?} is a reserved name", entry.name);
            return Err(Error::new(format!("{}.name", entry.path), None, &cause));
        }
        if !matches!(source["generateVAP"], Json::Null | Json::Bool(_)) {
            return Err(Error::new("generateVAP", None, "must be a boolean"));
        }
        let ignore_errors = match &source["failurePolicy"] {
            Json::Null => false,
            policy if policy == "Fail" => false,
            policy if policy == "Ignore" => true,
            other => {
                let cause = format!("must be Fail or Ignore, not {other}");
                return Err(Error::new("failurePolicy", None, &cause));
            }
        };
        Ok(Self {
            variables,
            conditions,
            validations,
            ignore_errors,
            warnings,
        })
    }
}

fn entries<'a>(
    source: &'a Json,
    list: &str,
    known: &[&str],
    warnings: &mut Vec<String>,
) -> Result<Vec<Entry<'a>>, Error> {
    let items = match &source[list] {
        Json::Null => return Ok(Vec::new()),
        Json::Array(items) => items,
        _ => return Err(Error::new(list, None, "must be a list")),
    };
    let read = |(index, item): (usize, &'a Json)| {
        let path = format!("{list}[{index}]");
        if !item.is_object() && !item.is_null() {
            return Err(Error::new(path, None, "must be an object"));
        }
        warnings.extend(unknown_fields(item, &format!("{path}."), known));
        let text = |key: &str| match &item[key] {
            _ if !known.contains(&key) => Ok(""),
            Json::Null => Ok(""),
            Json::String(text) => Ok(text.as_str()),
            _ => Err(Error::new(
                format!("{path}.{key}"),
                None,
                "must be a string",
            )),
        };
        Ok(Entry {
            name: text("name")?,
            expression: text("expression")?,
            message: text("message")?,
            message_expression: text("messageExpression")?,
            path,
        })
    };
    items.iter().enumerate().map(read).collect()
}

fn unknown_fields(object: &Json, prefix: &str, known: &[&str]) -> impl Iterator<Item = String> {
    let keys = object.as_object().into_iter().flat_map(|map| map.keys());
    keys.filter(|key| !known.contains(&key.as_str()))
        .map(move |key| match key.as_str() {
            "matchConditions" if prefix.is_empty() => {
                "matchConditions: ignored, as in Gatekeeper; the field is spelled matchCondition"
                    .into()
            }
            _ => format!("{prefix}{}: unknown field, ignored", printable(key)),
        })
}
