//! Finds the kustomization, the patch or the base that gives a rendered field its value.

use std::sync::Arc;

use manifests::{Locator, Origin, Step};
use serde_json::Value;

use super::layer::{Layer, Patch};
use crate::fields::{existing, follow, get, items, text};

/// An object of a base, and the layers that it passes through.
pub struct Resource {
    pub kind: String,
    /// Its name in the base, and after each layer.
    pub names: Vec<String>,
    pub namespace: String,
    pub origin: Origin,
    /// The object in the base. It is empty for one that kustomize generates.
    pub json: String,
    /// From the base to the overlay.
    pub layers: Vec<Arc<Layer>>,
}

impl Resource {
    pub fn new(kind: &str, metadata: &Value, origin: &Origin) -> Self {
        Self {
            kind: kind.to_owned(),
            names: vec![text(&metadata["name"]).to_owned()],
            namespace: text(&metadata["namespace"]).to_owned(),
            origin: origin.clone(),
            json: String::new(),
            layers: Vec::new(),
        }
    }

    pub fn final_name(&self) -> String {
        self.names.last().cloned().unwrap_or_default()
    }

    fn has_name(&self, name: &Value) -> bool {
        self.names.iter().any(|it| name == it)
    }

    /// A target's name may be a regular expression, and is then taken to match.
    fn is_patched_by(&self, patch: &Patch) -> bool {
        let (body, target) = (&patch.body.value, &patch.target);
        if target.is_null() {
            return body["kind"] == *self.kind && self.has_name(&body["metadata"]["name"]);
        }
        let is_open = |it: &Value| it.is_null() || text(it).contains(['*', '|', '(', '[', '+']);
        (is_open(&target["kind"]) || target["kind"] == *self.kind)
            && (is_open(&target["name"]) || self.has_name(&target["name"]))
    }
}

/// The last place that sets the field to the value which it has in the rendered `object`.
pub fn field(
    object: &Value,
    asked: &[Step],
    resource: &Resource,
    locator: &mut Locator,
) -> Option<Origin> {
    let (path, value) = existing(object, asked);
    // A patch that has the field with another value, such as a container that it adds.
    let mut touching = None;
    for layer in resource.layers.iter().rev() {
        if let Some(steps) = setting(&layer.written.value, path, value, resource) {
            return Some(layer.written.locate(&steps, locator));
        }
        for patch in layer
            .patches
            .iter()
            .rev()
            .filter(|it| resource.is_patched_by(it))
        {
            let body = &patch.body.value;
            let removed = asked
                .get(..=path.len())
                .and_then(|it| patched(body, object, it));
            match (removed, patched(body, object, path)) {
                (Some((steps, Value::Null)), _) => return Some(in_patch(patch, &steps, locator)),
                (_, Some((steps, set))) if set == value => {
                    return Some(in_patch(patch, &steps, locator));
                }
                (_, found) => touching = found.map(|(steps, _)| (patch, steps)).or(touching),
            }
        }
    }
    let base = serde_json::from_str(&resource.json).unwrap_or(Value::Null);
    let (steps, _) = follow(object, &base, path);
    match touching.filter(|_| steps.len() < path.len()) {
        Some((patch, steps)) => Some(in_patch(patch, &steps, locator)),
        None => Some(locator.locate(&resource.origin, &steps)),
    }
}

/// The path of the kustomization's own entry that gives the field this value.
fn setting(layer: &Value, path: &[Step], value: &Value, resource: &Resource) -> Option<Vec<Step>> {
    let keys = Vec::from_iter(path.iter().map(|step| match step {
        Step::Key(key) => key.as_str(),
        Step::Index(_) => "",
    }));
    let entries = |list: &'static str| items(&layer[list]).iter().enumerate().rev();
    let holds = |steps: &Vec<Step>| get(layer, steps) == Some(value);
    let is_replaced = |target: &Value| {
        let is_field = |it: &Value| text(it).rsplit('.').next() == keys.last().copied();
        let select = &target["select"];
        (select["kind"].is_null() || select["kind"] == *resource.kind)
            && (select["name"].is_null() || resource.has_name(&select["name"]))
            && items(&target["fieldPaths"]).iter().any(is_field)
    };
    if let Some((index, _)) =
        entries("replacements").find(|it| items(&it.1["targets"]).iter().any(is_replaced))
    {
        return Some(vec!["replacements".into(), index.into()]);
    }
    match keys[..] {
        [.., "image"] => entries("images").find_map(|(index, entry)| {
            Some(vec![
                "images".into(),
                index.into(),
                image_key(entry, text(value))?.into(),
            ])
        }),
        ["spec", "replicas"] => entries("replicas")
            .filter(|it| resource.has_name(&it.1["name"]))
            .map(|(index, _)| vec!["replicas".into(), index.into(), "count".into()])
            .find(holds),
        ["metadata", "namespace"] => Some(vec!["namespace".into()]).filter(holds),
        [.., "annotations", key] => {
            Some(vec!["commonAnnotations".into(), key.into()]).filter(holds)
        }
        [.., "labels" | "matchLabels", key] => entries("labels")
            .map(|(index, _)| vec!["labels".into(), index.into(), "pairs".into(), key.into()])
            .chain([vec!["commonLabels".into(), key.into()]])
            .find(holds),
        _ => None,
    }
}

/// The key of an entry of `images` that yields this image.
fn image_key(entry: &Value, image: &str) -> Option<&'static str> {
    let name = entry["newName"].as_str().or(entry["name"].as_str())?;
    let version = image.strip_prefix(name)?;
    let mut keys = ["digest", "newTag", "newName"].into_iter();
    let key = keys.find(|key| entry[*key].is_string())?;
    let is_same_name = version.is_empty() || version.starts_with([':', '@']);
    (is_same_name && (key == "newName" || version.ends_with(text(&entry[key])))).then_some(key)
}

/// Where a patch has the field, and the value that it gives it. That is null if it removes the field.
fn patched<'a>(body: &'a Value, object: &Value, path: &[Step]) -> Option<(Vec<Step>, &'a Value)> {
    let Value::Array(operations) = body else {
        let (steps, value) = follow(object, body, path);
        // A patch repeats the object's name only to say which object it is for.
        let is_name = path == ["metadata".into(), "name".into()];
        return (steps.len() == path.len() && !is_name).then_some((steps, value));
    };
    operations
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, operation)| {
            let pointer = Vec::from_iter(text(&operation["path"]).split('/').skip(1));
            let (start, rest) = path.split_at_checked(pointer.len())?;
            let is_step = |(step, part): (&Step, &&str)| match step {
                Step::Key(key) => *key == part.replace("~1", "/").replace("~0", "~"),
                Step::Index(index) => *part == "-" || part.parse() == Ok(*index),
            };
            if operation["op"] == "test" || !start.iter().zip(&pointer).all(is_step) {
                return None;
            }
            let value = get(&operation["value"], rest)?;
            Some(([&[index.into(), "value".into()], rest].concat(), value))
        })
}

fn in_patch(patch: &Patch, steps: &[Step], locator: &mut Locator) -> Origin {
    let found = patch.body.locate(steps, locator);
    let Some(inline) = &patch.inline else {
        return found;
    };
    // A block of text starts on the line below its key.
    let mut origin = inline.locate(&[], locator);
    let file = locator.text(&origin);
    let line = file.lines().nth(origin.line.saturating_sub(1));
    if line.is_some_and(|it| it.trim_end().trim_end_matches(['-', '+']).ends_with('|')) {
        origin.line += found.line;
    }
    origin
}
