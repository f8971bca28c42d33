//! Finds a field of a rendered object in the chart's values, or else in its template.

use manifests::{Locator, Origin, Step};
use serde_json::Value;

use super::template;
use crate::fields::{Written, existing, get};

/// `start` is where the object starts in its template. Later `layers` override earlier ones.
pub fn field(
    object: &Value,
    path: &[Step],
    start: &Origin,
    layers: &[Written],
    locator: &mut Locator,
) -> Origin {
    let (path, rendered) = existing(object, path);
    let text = locator.text(start);
    let reached = template::reach(&text, start.line, object, path);
    // In `{{ .Values.repository }}:{{ .Values.tag }}`, the last part changes most often.
    let references = Vec::from_iter(reached.texts.iter().flat_map(|it| references(it)));
    for layer in layers.iter().rev() {
        for reference in references.iter().rev() {
            let path = [reference, &path[reached.steps..]].concat();
            if get(&layer.value, &path).is_some_and(|it| supplies(it, rendered)) {
                return layer.locate(&path, locator);
            }
        }
    }
    Origin::new(start.file.clone(), reached.line)
}

/// The path of each `.Values.a.b` in a line.
fn references(line: &str) -> impl Iterator<Item = Vec<Step>> {
    line.split(".Values.").skip(1).map(|rest| {
        let is_end = |it: char| !it.is_alphanumeric() && it != '_' && it != '.';
        let path = rest.split(is_end).next().unwrap_or_default();
        path.split('.').map(Step::from).collect()
    })
}

/// Whether a value is the rendered one, or a part of its text.
fn supplies(value: &Value, rendered: &Value) -> bool {
    match (value, rendered) {
        (Value::String(part), Value::String(whole)) => !part.is_empty() && whole.contains(part),
        (Value::Number(part), Value::String(whole)) => whole.contains(&part.to_string()),
        _ => value == rendered,
    }
}
