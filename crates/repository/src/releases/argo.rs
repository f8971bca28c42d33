//! Argo CD's Applications and ApplicationSets.

use std::path::Path;

use manifests::Step;
use serde_json::{Value, json};

use super::{
    plan::{Deployed, Deployer, Plan},
    remotes::Remotes,
};
use crate::fields::{Written, is_blank, items, text};

/// The fields of `kustomize` that a kustomization has under the same name.
const OVERLAY_FIELDS: [&str; 8] = [
    "namePrefix",
    "nameSuffix",
    "namespace",
    "commonLabels",
    "commonAnnotations",
    "replicas",
    "patches",
    "components",
];

pub fn plan(release: &Written, remotes: &mut Remotes, root: &Path, plan: &mut Plan) {
    let is_set = release.value["kind"] == "ApplicationSet";
    let application = match is_set {
        true => release.part(&["spec", "template"].map(Step::from)),
        false => release.clone(),
    };
    let spec = application.part(&["spec".into()]);
    let sources =
        (0..items(&spec.value["sources"]).len()).map(|it| vec!["sources".into(), it.into()]);
    let paths = [
        vec!["source".into()],
        vec!["sourceHydrator".into(), "drySource".into()],
    ];
    let mut sources = Vec::from_iter(sources.chain(paths).map(|path: Vec<Step>| spec.part(&path)));
    sources.retain(|it| !is_blank(&it.value));
    let has_placeholder = |value: &Value| value.to_string().contains("{{");
    let generators = release.value["spec"]["generators"].to_string();
    let is_patched =
        !release.value["spec"]["templatePatch"].is_null() || generators.contains("\"template\"");
    if is_set && (is_patched || sources.iter().any(|it| has_placeholder(&it.value))) {
        return plan.refuse("fills in its sources from generators, which are not run");
    }
    let known = |value: &Value| {
        let text = value
            .as_str()
            .filter(|it| !it.is_empty() && !has_placeholder(value));
        text.map(str::to_owned)
    };
    for source in &sources {
        let field = |name: &str| text(&source.value[name]);
        let (url, path) = (field("repoURL"), field("path"));
        if !field("chart").is_empty() {
            plan.elsewhere(&format!("the chart {}", field("chart")), url);
        } else if !remotes.is_here(root, [url, field("targetRevision"), path], plan)
            || (path.is_empty() && !field("ref").is_empty())
        {
            // The source is elsewhere, or only lends files of values to the others.
        } else if !source.value["plugin"].is_null() {
            plan.refuse(format!("renders {path} with a plugin, which is not run"));
        } else {
            let file = |file: &Value| match text(file) {
                file if file.starts_with('$') => {
                    file.split_once('/').unwrap_or_default().1.to_owned()
                }
                file if file.starts_with('/') => file.to_owned(),
                file => format!("{path}/{file}"),
            };
            let helm = source.part(&["helm".into()]);
            let mut value_files = Vec::from_iter(items(&helm.value["valueFiles"]).iter().map(file));
            if helm.value["ignoreMissingValueFiles"] == true {
                value_files.retain(|it| root.join(it.trim_start_matches('/')).exists());
            }
            let deployed = Deployed {
                path: path.to_owned(),
                deployer: deployer(&source.value["directory"]),
                release_name: known(&helm.value["releaseName"])
                    .or(known(&application.value["metadata"]["name"])),
                value_files,
                values: values(&helm, plan),
                namespace: known(&spec.value["destination"]["namespace"]),
                overlay: overlay(source.part(&["kustomize".into()])),
            };
            plan.deployed.push(deployed);
        }
    }
}

/// Argo CD takes a `directory` that says nothing for none.
fn deployer(directory: &Value) -> Deployer {
    let mut fields = directory.as_object().into_iter().flatten();
    let recurses = directory["recurse"] == true;
    match fields.any(|(_, it)| *it != false && !is_blank(it)) {
        true => Deployer::ArgoFiles { recurses },
        false => Deployer::Argo,
    }
}

fn values(helm: &Written, plan: &mut Plan) -> Vec<Written> {
    let mut all = vec![helm.part(&["valuesObject".into()])];
    if is_blank(&all[0].value) {
        all[0] = helm.part(&["values".into()]);
        let written = all[0].value.take();
        manifests::read_embedded(text(&written), &mut |document| match document {
            Ok(document) if all[0].value.is_null() => all[0].value = document.value,
            Ok(_) => {}
            Err(error) => plan.refuse(format!("has helm.values with {}", error.problem)),
        });
    }
    for index in 0..items(&helm.value["parameters"]).len() {
        let entry = helm.part(&["parameters".into(), index.into()]);
        match parameter(&entry.value) {
            Some(value) => all.push(Written { value, ..entry }),
            None => {
                plan.refuse("has helm.parameters with a list or an escape, which is not applied")
            }
        }
    }
    for field in ["fileParameters", "namespace"] {
        if !is_blank(&helm.value[field]) {
            plan.refuse(format!("has helm.{field}, which is not applied"));
        }
    }
    all.retain(|it| !is_blank(&it.value));
    all
}

/// The values that `helm --set` makes of a parameter.
fn parameter(entry: &Value) -> Option<Value> {
    let (name, written) = (text(&entry["name"]), text(&entry["value"]));
    if name.contains(['[', '\\', ',', '=']) || written.starts_with('{') || written.contains('\\') {
        return None;
    }
    let value = match serde_json::from_str::<Value>(&written.to_lowercase()) {
        _ if entry["forceString"] == true => written.into(),
        Ok(value) if value.is_boolean() || value.is_i64() || value.is_null() => value,
        _ => written.into(),
    };
    let keys = Vec::from_iter(name.rsplit('.'));
    (keys.len() < 100).then(|| {
        keys.into_iter()
            .fold(value, |value, key| json!({key: value}))
    })
}

fn overlay(kustomize: Written) -> Option<Written> {
    let mut fields = kustomize.value.as_object()?.clone();
    fields.retain(|key, value| OVERLAY_FIELDS.contains(&&**key) && !is_blank(value));
    let images = Vec::from_iter(
        items(&kustomize.value["images"])
            .iter()
            .map(|it| image(text(it))),
    );
    if !images.is_empty() {
        fields.insert("images".to_owned(), images.into());
    }
    let value = Value::from(fields);
    (!is_blank(&value)).then_some(Written { value, ..kustomize })
}

/// The entry of `images` for `[NAME=]IMAGE[:TAG][@DIGEST]`.
fn image(written: &str) -> Value {
    let (name, image) = written
        .split_once('=')
        .map_or((None, written), |it| (Some(it.0), it.1));
    let (image, digest) = image
        .split_once('@')
        .map_or((image, None), |it| (it.0, Some(it.1)));
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (image, tag) = tagged.map_or((image, None), |it| (it.0, Some(it.1)));
    json!({"name": name.unwrap_or(image), "newName": image, "newTag": tag, "digest": digest})
}
