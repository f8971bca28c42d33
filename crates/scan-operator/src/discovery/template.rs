//! Fills a template's placeholders.
//!
//! Every value begins with a letter, a digit or a bracket, and has no space, comma, quote or `$`.
//! So none can become a flag, a second target or a reference to a variable.

use flotilla_text::names::is_label_value;
use serde_json::Value;

use super::settings::Kind;

pub const NAMESPACE: &str = "{{namespace}}";
/// A tenant can give an object a name such as `example.com`, so a scanner never gets this one.
pub const NAME: &str = "{{name}}";
pub const HOST: &str = "{{host}}";
pub const PORT: &str = "{{port}}";
pub const ADDRESS: &str = "{{address}}";
pub const SCHEME: &str = "{{scheme}}";
pub const URL: &str = "{{url}}";
pub const IMAGE: &str = "{{image}}";

/// Placeholders and their values.
pub type Values = Vec<(&'static str, String)>;

/// Fails if a ScheduledScan has a placeholder that its kind of target cannot fill, or lacks one that it needs.
pub fn check(schedule: &Value, kind: Kind) -> Result<(), String> {
    let (in_spec, in_metadata): (&[&str], &[&str]) = match kind {
        Kind::Image => (&[IMAGE, NAMESPACE], &[]),
        _ => (&[HOST, PORT, ADDRESS, SCHEME, URL, NAMESPACE], &[NAME]),
    };
    let in_metadata = [in_spec, in_metadata].concat();
    for (part, value, known) in [
        ("spec", &schedule["spec"], in_spec),
        ("labels", &schedule["metadata"]["labels"], &in_metadata),
        (
            "annotations",
            &schedule["metadata"]["annotations"],
            &in_metadata,
        ),
    ] {
        let mut rest = value.clone();
        let mut unknown = None;
        fill(
            &mut rest,
            &Values::from_iter(known.iter().map(|it| (*it, "x".into()))),
        );
        for_each_text(&mut rest, &mut |text| {
            if text.contains("{{") {
                unknown.get_or_insert(text.clone());
            }
        });
        if let Some(text) = unknown {
            let start = text.find("{{").unwrap_or_default();
            let placeholder = text[start..]
                .split_inclusive("}}")
                .next()
                .unwrap_or_default();
            let known = known.join(", ");
            return Err(format!("{part}: {placeholder} is not one of {known}"));
        }
    }
    // Under kube-proxy's IPVS mode, the other ports of a cluster IP are the node's own.
    let spec = schedule["spec"].to_string();
    if kind == Kind::Service && ![PORT, ADDRESS, URL].iter().any(|it| spec.contains(it)) {
        return Err(format!(
            "spec: needs {PORT}, {ADDRESS} or {URL}, since a scan of other ports can reach the node"
        ));
    }
    // The values of the other placeholders can have a colon or a slash.
    let plain = [NAMESPACE, NAME, PORT, SCHEME];
    let values = Values::from_iter(plain.map(|it| (it, "x".into())));
    let known = plain.join(", ");
    check_labels(schedule, &values).map_err(|it| format!("{it}; a label takes only {known}"))
}

/// Fails if the API server would refuse one of the labels, once it has these values.
pub fn check_labels(schedule: &Value, values: &Values) -> Result<(), String> {
    let mut labels = schedule["metadata"]["labels"].clone();
    fill(&mut labels, values);
    let mut labels = labels.as_object().into_iter().flatten();
    match labels.find(|(_, value)| !value.as_str().is_some_and(is_label_value)) {
        Some((key, value)) => Err(format!("labels.{key}: {value} cannot be a label's value")),
        None => Ok(()),
    }
}

pub fn fill(value: &mut Value, values: &Values) {
    for_each_text(value, &mut |text| {
        for (placeholder, value) in values {
            if text.contains(placeholder) {
                *text = text.replace(placeholder, value);
            }
        }
    });
}

fn for_each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|it| for_each_text(it, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|it| for_each_text(it, visit)),
        _ => {}
    }
}
