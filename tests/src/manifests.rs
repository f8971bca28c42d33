//! Kubernetes objects from YAML.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

/// The documents of a YAML stream, without the empty ones.
pub fn parse_yaml(yaml: &str) -> Result<Vec<Value>> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// The documents of a file, or of the YAML and JSON files below a folder, in the order of their names.
///
/// A folder of `deploy/`, which has a `Kustomization`, is read as `kubectl apply -f` reads it: without
/// the Deployment and the optional parts in its subfolders.
pub fn read_manifests(path: impl AsRef<Path>) -> Result<Vec<Value>> {
    let path = path.as_ref();
    let unreadable = || format!("could not read {}", path.display());
    if !path.is_dir() {
        let yaml = fs::read_to_string(path).with_context(unreadable)?;
        return parse_yaml(&yaml).with_context(unreadable);
    }
    let mut entries = fs::read_dir(path)
        .and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.path()))
                .collect::<Result<Vec<_>, _>>()
        })
        .with_context(unreadable)?;
    entries.sort();
    let descends = !path.join("Kustomization").exists();
    let mut documents = Vec::new();
    for entry in entries {
        let extension = entry.extension().and_then(|extension| extension.to_str());
        if (descends && entry.is_dir()) || matches!(extension, Some("yaml" | "yml" | "json")) {
            documents.extend(read_manifests(entry)?);
        }
    }
    Ok(documents)
}
