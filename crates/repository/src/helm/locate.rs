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
    let (known, rendered) = existing(object, path);
    let text = locator.text(start);
    let reached = template::reach(&text, start.line, object, known);
    let references = Vec::from_iter(reached.texts.iter().flat_map(|it| references(it)));
    for layer in layers.iter().rev() {
        let supplying = references.iter().filter(|it| {
            let value = get(&layer.value, &[&it[..], &known[reached.steps..]].concat());
            value.is_some_and(|it| supplies(it, rendered))
        });
        let supplying = Vec::from_iter(supplying);
        let Some(last) = supplying.last() else {
            continue;
        };
        // Either part of `{{ .Values.image.name }}:{{ .Values.image.tag }}` may be at fault.
        let is_shared = |steps: &usize| supplying.iter().all(|it| it.starts_with(&last[..*steps]));
        let path = match (1..=last.len()).rfind(is_shared) {
            Some(steps) if steps < last.len() && rendered.is_string() => last[..steps].to_vec(),
            _ => [&last[..], &path[reached.steps..]].concat(),
        };
        return layer.locate(&path, locator);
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
        // helm drops a null, and merges the layers' mappings.
        (Value::Object(own), Value::Object(all)) if !own.is_empty() => {
            let is_kept = |(key, it): (&String, &Value)| {
                it.is_null()
                    || all
                        .get(key)
                        .is_some_and(|merged| supplies(it, merged) || it == merged)
            };
            own.iter().all(is_kept)
        }
        _ => value == rendered,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fields::documents;

    const TEMPLATE: &str = "\
image: {{ .Values.image.name }}:{{ .Values.image.tag }}
resources:
{{ toYaml .Values.resources | indent 2 }}
";
    const VALUES: &str = "\
# The defaults.
image:
  name: web
  tag: latest
resources:
  requests: {cpu: 1m}
  limits:
";

    #[test]
    fn a_field_leads_to_the_values_that_make_it_up() {
        let folder = tempfile::tempdir().unwrap();
        let [template, values] = [("t.yaml", TEMPLATE), ("v.yaml", VALUES)].map(|(name, text)| {
            let file = folder.path().join(name);
            std::fs::write(&file, text).unwrap();
            file
        });
        let layers = [documents(&values).unwrap().remove(0).into()];
        let start = Origin::new(manifests::name_of(&template), 1);
        let object = json!({"image": "web:latest", "resources": {"requests": {"cpu": "1m"}}});
        for (path, line) in [("image", 2), ("resources", 5), ("resources.limits", 7)] {
            let path = Vec::from_iter(path.split('.').map(Step::from));
            let found = field(&object, &path, &start, &layers, &mut Locator::default());
            assert_eq!(found, Origin::new(manifests::name_of(&values), line));
        }
    }
}
