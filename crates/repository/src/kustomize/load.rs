//! Reads kustomizations, and checks everything that they refer to.
//!
//! kustomize has no switch that keeps it from the network, and takes a base from any folder. So it is
//! run only on a kustomization whose every reference is known to be in the repository.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use manifests::{Locator, Manifest, Origin, Step};
use serde_json::Value;

use super::layer::{Layer, Patch, file_in};
use crate::{
    checkout::Checkout,
    fields::{Written, documents, is_blank, items, text},
};

const MAX_DEPTH: usize = 32;
const BY_HAND: &str = "render the overlay yourself for -f -, and leave it out with --exclude";
/// The keys under which generators and transformers name files, in lower case.
const FILE_KEYS: [&str; 6] = ["path", "paths", "files", "envs", "env", "targetfilepath"];

pub struct Loader<'a> {
    checkout: &'a Checkout,
    /// By real folder.
    loaded: HashMap<PathBuf, Arc<Layer>>,
    /// The folders that are being loaded.
    open: Vec<PathBuf>,
}

impl<'a> Loader<'a> {
    pub fn new(checkout: &'a Checkout) -> Self {
        Self {
            checkout,
            loaded: HashMap::new(),
            open: Vec::new(),
        }
    }

    /// The kustomization in a real folder.
    pub fn folder(&mut self, folder: &Path) -> Arc<Layer> {
        if let Some(layer) = self.loaded.get(folder) {
            return layer.clone();
        }
        let file = file_in(folder).unwrap_or(folder.join("kustomization.yaml"));
        let whole = Origin::new(self.checkout.name_of(&file), 0);
        let read = match self.checkout.resolve(folder, &file) {
            Err(why) => Err((whole.clone(), format!("it {why}"))),
            Ok(_) => match documents(&self.checkout.path_of(&file)) {
                Ok(all) if all.len() > 1 => Err((whole.clone(), "it must be one document".into())),
                Ok(mut all) => Ok(all.pop()),
                Err(error) => Err((error.origin, error.problem)),
            },
        };
        let (value, origin) = (Value::Null, whole);
        let document = read.clone().ok().flatten();
        self.open.push(folder.to_owned());
        let mut layer = self.load(
            folder,
            document.unwrap_or(Manifest { value, origin }).into(),
        );
        self.open.pop();
        layer.problems.extend(read.err());
        let layer = Arc::new(layer);
        self.loaded.insert(folder.to_owned(), layer.clone());
        layer
    }

    /// A kustomization whose paths start at this real folder.
    pub fn load(&mut self, folder: &Path, written: Written) -> Layer {
        let mut layer = Layer::new(folder, written.clone());
        let mut fields = Vec::from_iter(written.value.as_object().into_iter().flatten());
        fields.retain(|(_, value)| !is_blank(value));
        fields.sort_by_key(|(key, _)| fold(key) != "patchesstrategicmerge");
        for (key, value) in fields {
            let (name, field) = (fold(key), written.part(&[key.as_str().into()]));
            let entries = (0..items(value).len()).map(|index| field.part(&[index.into()]));
            match &*name {
                "apiversion" | "kind" | "metadata" | "sortoptions" => continue,
                "resources" | "bases" | "components" if value.is_array() => {
                    entries.for_each(|it| self.resource(&mut layer, &it, name == "components"));
                    continue;
                }
                "helmcharts" | "helmchartinflationgenerator" => {
                    refuse(&mut layer, &field, format!("{key} is not run; {BY_HAND}"));
                }
                "generators" | "transformers" | "validators" => {
                    entries.for_each(|it| self.plugin(&mut layer, &it));
                }
                "patchesstrategicmerge" => {
                    entries.for_each(|it| self.patch(&mut layer, &it, &Value::Null));
                }
                "patches" | "patchesjson6902" => entries.for_each(|entry| {
                    let bodies = match entry.value.is_string() {
                        true => vec![entry.clone()],
                        false => parts_named(&entry, &["path", "patch"]),
                    };
                    for body in bodies {
                        self.patch(&mut layer, &body, &entry.value["target"]);
                    }
                }),
                "crds" | "configurations" => entries.for_each(|it| self.part(&mut layer, &it)),
                "replacements" | "openapi" => entries
                    .chain([field.clone()])
                    .flat_map(|it| parts_named(&it, &["path"]))
                    .for_each(|it| self.part(&mut layer, &it)),
                "configmapgenerator" | "secretgenerator" => {
                    for (entry, path) in file_references(&field) {
                        let file = self.file(&mut layer, &entry, &path);
                        layer.data.extend(file);
                    }
                }
                _ => {}
            }
            layer.changes_objects = true;
        }
        layer
    }

    fn resource(&mut self, layer: &mut Layer, entry: &Written, is_component: bool) {
        match self.file_or_folder(layer, entry) {
            Some(Err(base)) if is_component => layer.components.push(base),
            Some(Err(base)) => layer.bases.push(base),
            Some(Ok(file)) => layer.resources.push(file),
            None => {}
        }
    }

    /// The file that an entry names, or else the kustomization in the folder that it names.
    fn file_or_folder(
        &mut self,
        layer: &mut Layer,
        entry: &Written,
    ) -> Option<Result<PathBuf, Arc<Layer>>> {
        let path = text(&entry.value);
        // kustomize takes these for Git repositories, even if a folder has that name.
        let start = path.split('/').next().unwrap_or_default().to_lowercase();
        if start.contains('@')
            || ["github.com", "gh:", "git::"]
                .iter()
                .any(|it| start.starts_with(it))
        {
            refuse(layer, entry, remote(path));
            return None;
        }
        let real = self.file(layer, entry, path)?;
        let problem = match &real {
            _ if real.is_file() => return Some(Ok(real)),
            _ if file_in(&real).is_none() => "has no kustomization.yaml",
            _ if self.open.contains(&real) => "leads back to this kustomization",
            _ if self.open.len() >= MAX_DEPTH => "is nested deeper than the limit of 32 levels",
            _ => return Some(Err(self.folder(&real))),
        };
        refuse(layer, entry, format!("{path} {problem}"));
        None
    }

    /// The real path of what an entry names, if that is in the repository.
    fn file(&self, layer: &mut Layer, entry: &Written, path: &str) -> Option<PathBuf> {
        let problem = match self.checkout.resolve(&layer.folder, path) {
            _ if is_url(path) => remote(path),
            // In such a path, kustomize follows links before it removes `..`.
            _ if Path::new(path).is_absolute() => format!("{path} is absolute; make it relative"),
            Ok(real) => {
                layer.leaves_folder |= real.is_file() && !real.starts_with(&layer.folder);
                return Some(real);
            }
            Err(why) => {
                format!("{path} {why}; correct the path, or create the file before the audit")
            }
        };
        refuse(layer, entry, problem);
        None
    }

    fn part(&self, layer: &mut Layer, entry: &Written) {
        let file = self.file(layer, entry, text(&entry.value));
        layer.parts.extend(file);
    }

    /// The documents in an entry, if it is a text and not a path.
    fn inline(&self, layer: &Layer, entry: &Written) -> Option<Vec<Manifest>> {
        let (written, mut all) = (text(&entry.value), Vec::new());
        // kustomize tries a text that it cannot use as a path.
        if is_url(written)
            || Path::new(written).is_absolute()
            || crate::checkout::normalize(&layer.folder.join(written)).is_file()
        {
            return None;
        }
        manifests::read_embedded(written, &mut |it| all.extend(it));
        let is_text = written.contains('\n') || all.iter().any(|it| !it.value.is_string());
        is_text.then_some(all)
    }

    fn patch(&self, layer: &mut Layer, entry: &Written, target: &Value) {
        let (bodies, inline) = match self.inline(layer, entry) {
            _ if is_blank(&entry.value) => return,
            Some(bodies) => (bodies, Some(entry)),
            None => {
                let file = self.file(layer, entry, text(&entry.value));
                layer.parts.extend(file.clone());
                let bodies = file.and_then(|it| documents(&self.checkout.path_of(&it)).ok());
                (bodies.unwrap_or_default(), None)
            }
        };
        layer.patches.extend(bodies.into_iter().map(|body| Patch {
            body: body.into(),
            inline: inline.cloned(),
            target: target.clone(),
        }));
    }

    /// Checks an entry of `generators`, `transformers` or `validators`.
    fn plugin(&mut self, layer: &mut Layer, entry: &Written) {
        layer.has_plugins = true;
        let mut texts = Vec::new();
        let files = match self.inline(layer, entry) {
            Some(_) => {
                texts.push(text(&entry.value).to_owned());
                Vec::new()
            }
            None => match self.file_or_folder(layer, entry) {
                Some(Ok(file)) => vec![file],
                Some(Err(folder)) => {
                    let tree = folder.tree();
                    if folder.needs_program() {
                        let problem = "a kustomization that changes a transformer is not run";
                        refuse(layer, entry, format!("{problem}; {BY_HAND}"));
                    }
                    let files = tree.iter().flat_map(|it| it.resources.clone()).collect();
                    layer.plugins.push(folder.clone());
                    files
                }
                None => return,
            },
        };
        for file in files {
            match manifests::read_text(&file) {
                Ok(text) => texts.push(text),
                Err(error) => refuse(layer, entry, error.problem),
            }
            layer.parts.push(file);
        }
        for text in texts {
            self.configuration(layer, entry, &text);
        }
    }

    fn configuration(&self, layer: &mut Layer, entry: &Written, written: &str) {
        let mut all = Vec::new();
        manifests::read_embedded(written, &mut |it| all.push(it));
        for document in all {
            let document = match document {
                Ok(document) if document.value.is_null() => continue,
                Ok(document) => Written::from(document),
                Err(error) => return refuse(layer, entry, error.problem),
            };
            let kind = text(&document.value["kind"]);
            // kustomize reads these files with another parser, which merges keys in another order.
            let is_plain = !written.contains("<<:") && !kind.starts_with("Helm");
            if document.value["apiVersion"] != "builtin" || !is_plain {
                return refuse(
                    layer,
                    entry,
                    format!("the plugin {kind} is not run; {BY_HAND}"),
                );
            }
            // `path` also names fields of objects, so one that leads to no file is no mistake.
            for (_, path) in file_references(&document) {
                if is_url(&path) || layer.folder.join(&path).is_file() {
                    let file = self.file(layer, entry, &path);
                    layer.parts.extend(file);
                }
            }
        }
    }
}

fn refuse(layer: &mut Layer, entry: &Written, problem: String) {
    let origin = entry.locate(&[], &mut Locator::default());
    layer.problems.push((origin, problem));
}

fn remote(url: &str) -> String {
    let url = crate::url::without_secrets(url);
    format!("{url} is not fetched; copy it into the repository, or {BY_HAND}")
}

fn is_url(path: &str) -> bool {
    let (scheme, rest) = path.split_once(':').unwrap_or_default();
    let scheme = scheme.to_lowercase();
    let is_scheme = !scheme.is_empty()
        && scheme
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '+');
    scheme == "http" || scheme == "https" || (is_scheme && rest.starts_with("//"))
}

/// A key as Go compares it with a field's name, which is without regard to case.
fn fold(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

fn parts_named(mapping: &Written, names: &[&str]) -> Vec<Written> {
    let keys = mapping
        .value
        .as_object()
        .into_iter()
        .flat_map(|it| it.keys());
    let keys = keys.filter(|key| names.contains(&&*fold(key)));
    keys.map(|key| mapping.part(&[key.as_str().into()]))
        .collect()
}

/// Each path under one of the [`FILE_KEYS`] at any depth, with its entry.
fn file_references(top: &Written) -> Vec<(Written, String)> {
    fn visit(value: &Value, path: &mut Vec<Step>, key: &str, each: &mut dyn FnMut(&[Step], &str)) {
        let mut enter = |step: Step, value, key: &str| {
            path.push(step);
            visit(value, path, key, each);
            path.pop();
        };
        match value {
            Value::Array(items) => (0..)
                .zip(items)
                .for_each(|it| enter(Step::Index(it.0), it.1, key)),
            Value::Object(fields) => {
                // The keys of labels and annotations are the user's own.
                let fields = fields
                    .iter()
                    .filter(|it| !["labels", "annotations"].contains(&&**it.0));
                fields.for_each(|(key, value)| enter(key.as_str().into(), value, &fold(key)));
            }
            // An entry of `files` may be `key=path`.
            Value::String(text) if key == "files" => {
                each(path, text.split_once('=').map_or(text, |it| it.1))
            }
            Value::String(text) if FILE_KEYS.contains(&key) && !text.is_empty() => each(path, text),
            _ => {}
        }
    }
    let mut found = Vec::new();
    let mut add = |steps: &[Step], path: &str| found.push((top.part(steps), path.to_owned()));
    visit(&top.value, &mut Vec::new(), "", &mut add);
    found
}
