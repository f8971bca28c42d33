//! One run of `kustomize build`.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use manifests::{Manifest, Origin, Unreadable};
use serde_json::{Value, json};

use super::{
    layer::Layer,
    locate::{self, Resource},
};
use crate::{
    checkout::Checkout,
    fields::{items, text},
    options::Options,
    program::{self, Workspace},
    rendering::Rendering,
};

/// Bases that each use the next one twice double the count at every level.
const MAX_RESOURCES: usize = 200_000;
/// What kustomize says if a layer changes an object that it does not have.
const NO_TARGET: [&str; 5] = [
    "no matches for",
    "no resource matches",
    "nothing selected by",
    "does not match a config",
    "cannot merge or replace",
];
/// What comes before the parts of files that kustomize's errors quote.
const QUOTES: [&str; 6] = ["[", "{", "`", "\"", "'", "literal source"];

/// Renders a layer in whose tree there is no problem. With a `release`, the layer is the one which
/// that release lays over a folder, and has no file of its own.
pub fn render(
    layer: &Arc<Layer>,
    release: Option<&str>,
    checkout: &Checkout,
    options: &Options,
) -> Result<Rendering, Unreadable> {
    let folder = checkout.name_of(&layer.folder);
    let name = release.map_or(folder.clone(), |release| format!("{folder} for {release}"));
    let top = &layer.written.origin;
    let output = match run(layer, release.is_some(), options) {
        Ok(output) => output,
        // Nothing can deploy this Component alone.
        Err(it) if layer.is_component() && NO_TARGET.iter().any(|part| it.contains(part)) => {
            Vec::new()
        }
        Err(problem) => {
            let problem = program::cut(problem, &QUOTES, &format!("kubectl kustomize {folder}"));
            return Err(Unreadable {
                origin: top.clone(),
                problem: format!("cannot render the overlay {name}: {problem}"),
            });
        }
    };
    let mut resources = Vec::new();
    accumulate(layer, checkout, &mut resources, &mut { MAX_RESOURCES });
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for resource in resources {
        let key = (resource.kind.clone(), resource.final_name());
        by_name.entry(key).or_default().push(Arc::new(resource));
    }
    let mut rendering = Rendering::new(&name, release.map(|_| folder));
    for layer in layer.tree() {
        rendering
            .files
            .extend(layer.resources.iter().chain(&layer.parts).cloned());
    }
    manifests::read_bytes(Path::new(""), output, &mut |part| {
        let Manifest { value, .. } = match part {
            Ok(manifest) => manifest,
            Err(error) => return rendering.refuse(top.clone(), &error),
        };
        let (kind, metadata) = (text(&value["kind"]), &value["metadata"]);
        let name = text(&metadata["name"]);
        // A generated name ends in a hash.
        let names = [name, name.rsplit_once('-').map_or(name, |it| it.0)];
        let alike = names
            .iter()
            .find_map(|it| by_name.get(&(kind.to_owned(), (*it).to_owned())));
        let resource = alike.and_then(|all| {
            let is_there = |it: &&Arc<Resource>| it.namespace == text(&metadata["namespace"]);
            all.iter().find(is_there).or(all.first()).cloned()
        });
        let resource = resource.unwrap_or_else(|| {
            let mut unknown = Resource::new(kind, metadata, top);
            unknown.layers.push(layer.clone());
            Arc::new(unknown)
        });
        let place = resource.origin.clone();
        rendering.add(value, &place, move |object, path, locator| {
            locate::field(object, path, &resource, locator)
        });
    });
    Ok(rendering)
}

fn run(layer: &Layer, is_release: bool, options: &Options) -> Result<Vec<u8>, String> {
    let programs = [("kustomize", "build"), ("kubectl", "kustomize")];
    let found = programs
        .iter()
        .find_map(|(name, verb)| Some((program::find(name)?, verb)));
    let (program, verb) = found.ok_or(
        "neither kustomize nor kubectl is on PATH; install one, or leave the overlay out with --exclude",
    )?;
    let workspace = Workspace::new()?;
    let mut command = workspace.command(&program);
    command.arg(verb);
    let tree = layer.tree();
    // Only without plugins is every file that kustomize will read known to be in the repository.
    if (is_release || tree.iter().any(|it| it.leaves_folder))
        && !tree.iter().any(|it| it.has_plugins)
    {
        command.arg("--load-restrictor=LoadRestrictionsNone");
    }
    let folder = match is_release {
        true => write_release(layer, &workspace.path).map_err(|error| error.to_string())?,
        false => layer.folder.clone(),
    };
    command.arg(folder);
    workspace.run(command, options.time_limit)
}

/// Writes a release's kustomization into a new folder, and returns that.
fn write_release(layer: &Layer, workspace: &Path) -> std::io::Result<PathBuf> {
    let folder = workspace.join("release");
    // kustomize takes no absolute path for a base.
    let up = "../".repeat(folder.components().count() - 1);
    let relative = |path: &PathBuf| format!("{up}.{}", path.display());
    let bases = layer.bases.iter().map(|it| &it.folder);
    let mut value = layer.written.value.clone();
    value["resources"] = bases.chain(&layer.resources).map(relative).collect();
    value["components"] = layer
        .components
        .iter()
        .map(|it| relative(&it.folder))
        .collect();
    fs::create_dir(&folder)?;
    fs::write(folder.join("kustomization.yaml"), value.to_string())?;
    Ok(folder)
}

/// Adds a layer's resources to those that it applies to, and notes the layer in each.
fn accumulate(
    layer: &Arc<Layer>,
    checkout: &Checkout,
    all: &mut Vec<Resource>,
    budget: &mut usize,
) {
    if *budget == 0 {
        return;
    }
    for file in &layer.resources {
        manifests::read_file(&checkout.path_of(file), &mut |part| {
            all.extend(part.map(|Manifest { value, origin }| Resource {
                json: value.to_string(),
                ..Resource::new(text(&value["kind"]), &value["metadata"], &origin)
            }));
        });
    }
    for base in &layer.bases {
        let mut own = Vec::new();
        accumulate(base, checkout, &mut own, budget);
        all.append(&mut own);
    }
    let Origin { file, line, .. } = &layer.written.origin;
    for (key, kind) in [
        ("configMapGenerator", "ConfigMap"),
        ("secretGenerator", "Secret"),
    ] {
        for entry in items(&layer.written.value[key]) {
            let metadata = json!({"name": entry["name"], "namespace": entry["namespace"]});
            all.push(Resource::new(
                kind,
                &metadata,
                &Origin::new(file.clone(), *line),
            ));
        }
    }
    for component in &layer.components {
        accumulate(component, checkout, all, budget);
    }
    *budget = budget.saturating_sub(1 + all.len());
    let field = |key: &str| text(layer.written.value.get(key).unwrap_or(&Value::Null));
    for resource in all {
        resource.layers.push(layer.clone());
        if !field("namespace").is_empty() {
            resource.namespace = field("namespace").to_owned();
        }
        if !["Namespace", "CustomResourceDefinition", "APIService"].contains(&&*resource.kind) {
            let name = resource.final_name();
            resource
                .names
                .push([field("namePrefix"), &name, field("nameSuffix")].concat());
        }
    }
}
