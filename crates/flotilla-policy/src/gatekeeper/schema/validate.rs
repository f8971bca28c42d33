//! Checks a value against a schema.

use serde_json::{Map, Value};

use super::keywords::{INT_OR_STRING, child, schema_of};
use crate::{LoadError, LoadErrorKind};

/// Reports the first rule that `value` breaks. `format` and CEL rules are left to the API server.
pub(crate) fn validate(schema: &Value, value: &Value, path: &str) -> Result<(), LoadError> {
    if value.is_null() && schema["nullable"] == true {
        return Ok(());
    }
    check_own_rules(schema, value)
        .map_err(|problem| LoadError::new(LoadErrorKind::Schema, path, problem))?;
    match value {
        Value::Object(fields) => validate_fields(schema, fields, path)?,
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                validate(&schema["items"], item, &format!("{path}[{index}]"))?;
            }
        }
        _ => {}
    }
    listed(schema, "allOf")
        .iter()
        .try_for_each(|branch| validate(branch, value, path))
}

fn validate_fields(
    schema: &Value,
    fields: &Map<String, Value>,
    path: &str,
) -> Result<(), LoadError> {
    let error =
        |key: &str, problem| LoadError::new(LoadErrorKind::Schema, child(path, key), problem);
    let mut required = listed(schema, "required").iter().filter_map(Value::as_str);
    if let Some(missing) = required.find(|key| !fields.contains_key(*key)) {
        return Err(error(missing, "required, but missing"));
    }
    fields
        .iter()
        .try_for_each(|(key, field)| match schema_of(schema, key) {
            Some(inner) => validate(inner, field, &child(path, key)),
            None if schema["additionalProperties"] == false => {
                Err(error(key, "the schema allows no such field"))
            }
            None => Ok(()),
        })
}

fn check_own_rules(schema: &Value, value: &Value) -> Result<(), String> {
    check_type(schema, value)?;
    let allowed = listed(schema, "enum");
    if !allowed.is_empty() && !allowed.contains(value) {
        return Err(format!("{value} is not one of {}", schema["enum"]));
    }
    match value {
        Value::Number(number) => check_number(schema, number.as_f64().unwrap_or_default())?,
        Value::String(text) => {
            check_size(schema, text.chars().count(), "Length", "characters")?;
            if let Some(pattern) = schema["pattern"].as_str()
                && !go_compat::regex::compile(pattern)?.is_match(text)
            {
                return Err(format!("{value} does not match {pattern}"));
            }
        }
        Value::Array(items) => check_size(schema, items.len(), "Items", "items")?,
        Value::Object(fields) => check_size(schema, fields.len(), "Properties", "fields")?,
        Value::Null | Value::Bool(_) => {}
    }
    let fits = |branch: &&Value| validate(branch, value, "").is_ok();
    let (any_of, one_of) = (listed(schema, "anyOf"), listed(schema, "oneOf"));
    if !any_of.is_empty() && !any_of.iter().any(|branch| fits(&branch)) {
        return Err("it fits no schema of `anyOf`".to_owned());
    }
    if !one_of.is_empty() && one_of.iter().filter(fits).count() != 1 {
        return Err("it must fit exactly one schema of `oneOf`".to_owned());
    }
    match schema.get("not").filter(fits) {
        Some(_) => Err("it fits the schema under `not`".to_owned()),
        None => Ok(()),
    }
}

fn check_type(schema: &Value, value: &Value) -> Result<(), String> {
    let actual = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => {
            "integer"
        }
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let (wanted, fits) = match schema["type"].as_str() {
        _ if schema[INT_OR_STRING] == true => {
            ("integer or string", matches!(actual, "integer" | "string"))
        }
        Some(wanted) => (
            wanted,
            wanted == actual || (wanted, actual) == ("number", "integer"),
        ),
        None => return Ok(()),
    };
    if fits {
        Ok(())
    } else {
        Err(format!("expected {wanted}, found {actual}"))
    }
}

fn check_number(schema: &Value, number: f64) -> Result<(), String> {
    if let Some(minimum) = schema["minimum"].as_f64()
        && (number < minimum || (number == minimum && schema["exclusiveMinimum"] == true))
    {
        return Err(format!("{number} is too small: the minimum is {minimum}"));
    }
    if let Some(maximum) = schema["maximum"].as_f64()
        && (number > maximum || (number == maximum && schema["exclusiveMaximum"] == true))
    {
        return Err(format!("{number} is too large: the maximum is {maximum}"));
    }
    match schema["multipleOf"].as_f64() {
        Some(step) if ((number / step).round() - number / step).abs() > 1e-9 => {
            Err(format!("{number} is not a multiple of {step}"))
        }
        _ => Ok(()),
    }
}

fn check_size(schema: &Value, size: usize, keyword: &str, unit: &str) -> Result<(), String> {
    let bound = |prefix: &str| schema[format!("{prefix}{keyword}")].as_u64();
    match (bound("min"), bound("max")) {
        (Some(least), _) if (size as u64) < least => {
            Err(format!("it has {size} {unit}, and needs at least {least}"))
        }
        (_, Some(most)) if size as u64 > most => {
            Err(format!("it has {size} {unit}, and may have at most {most}"))
        }
        _ => Ok(()),
    }
}

fn listed<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}
