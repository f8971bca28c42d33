//! Reads the fields of a template's `source`, or of a policy's `spec`.

use flotilla_text::printable;
use serde_json::Value as Json;

use crate::Error;

const RESERVED_PREFIX: &str = "gatekeeper_internal_";

pub(crate) struct Source<'a> {
    pub variables: Vec<Entry<'a>>,
    pub conditions: Vec<Entry<'a>>,
    pub validations: Vec<Entry<'a>>,
    pub annotations: Vec<Entry<'a>>,
    pub ignore_errors: bool,
    pub warnings: Vec<String>,
}

/// A variable, condition, validation or audit annotation. What it lacks is empty.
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
        Ok(Self {
            variables,
            conditions,
            validations,
            annotations: Vec::new(),
            ignore_errors: ignores_errors(source)?,
            warnings,
        })
    }

    pub fn of_spec(spec: &'a Json) -> Result<Self, Error> {
        let checked = ["expression", "message", "messageExpression", "reason"];
        Ok(Self {
            variables: strict_entries(spec, "variables", &["name", "expression"])?,
            conditions: conditions_of(spec)?,
            validations: strict_entries(spec, "validations", &checked)?,
            annotations: strict_entries(spec, "auditAnnotations", &["key", "valueExpression"])?,
            ignore_errors: ignores_errors(spec)?,
            warnings: Vec::new(),
        })
    }
}

pub(crate) fn conditions_of(spec: &Json) -> Result<Vec<Entry<'_>>, Error> {
    strict_entries(spec, "matchConditions", &["name", "expression"])
}

fn ignores_errors(source: &Json) -> Result<bool, Error> {
    match &source["failurePolicy"] {
        Json::Null => Ok(false),
        policy if policy == "Fail" => Ok(false),
        policy if policy == "Ignore" => Ok(true),
        other => {
            let cause = format!("must be Fail or Ignore, not {other}");
            Err(Error::new("failurePolicy", None, &cause))
        }
    }
}

/// An unknown field is an error, as it is to `kubectl apply`.
fn strict_entries<'a>(spec: &'a Json, list: &str, known: &[&str]) -> Result<Vec<Entry<'a>>, Error> {
    for (index, item) in spec[list].as_array().into_iter().flatten().enumerate() {
        let mut keys = item.as_object().into_iter().flat_map(|map| map.keys());
        if let Some(key) = keys.find(|key| !known.contains(&key.as_str())) {
            let field = format!("{list}[{index}].{}", printable(key));
            return Err(Error::new(field, None, "unknown field"));
        }
    }
    entries(spec, list, known, &mut Vec::new())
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
            expression: match text("valueExpression")? {
                "" => text("expression")?,
                value => value,
            },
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
