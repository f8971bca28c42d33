//! Reads the files that a Suite names. As in gator, a document is one object, even a List, and needs
//! only a kind.

use std::{fmt::Display, path::Path};

use manifests::Manifest;

pub fn located(document: &Manifest, error: impl Display) -> String {
    format!("{}: {error}", document.origin)
}

pub fn read_all(folder: &Path, field: &str, path: &Path) -> Result<Vec<Manifest>, String> {
    read(folder, field, path)?.collect()
}

/// What follows the first document is not looked at.
pub fn read_first(folder: &Path, field: &str, path: &Path) -> Result<Manifest, String> {
    let empty = || format!("{field}: {} holds no document", folder.join(path).display());
    read(folder, field, path)?.next().ok_or_else(empty)?
}

pub fn read_one(folder: &Path, field: &str, path: &Path) -> Result<Manifest, String> {
    match <[Manifest; 1]>::try_from(read_all(folder, field, path)?) {
        Ok([manifest]) => Ok(manifest),
        Err(all) => Err(format!(
            "{field}: {} must hold one object, not {}",
            folder.join(path).display(),
            all.len()
        )),
    }
}

fn read(
    folder: &Path,
    field: &str,
    path: &Path,
) -> Result<impl Iterator<Item = Result<Manifest, String>>, String> {
    if path.as_os_str().is_empty() {
        return Err(format!("{field}: it names no file"));
    }
    let mut read = Vec::new();
    manifests::read_documents(&folder.join(path), &mut |document| read.push(document));
    read.retain(|document| !document.as_ref().is_ok_and(|it| it.value.is_null()));
    Ok(read.into_iter().map(move |document| {
        let checked = document.map_err(|error| error.to_string()).and_then(check);
        checked.map_err(|problem| format!("{field}: {problem}"))
    }))
}

fn check(document: Manifest) -> Result<Manifest, String> {
    let metadata = &document.value["metadata"];
    if document.value["kind"].as_str().is_none_or(str::is_empty) {
        return Err(located(&document, "kind: it is missing or not a string"));
    }
    if !metadata.is_object() && !metadata.is_null() {
        return Err(located(&document, "metadata: it must be a mapping"));
    }
    Ok(document)
}
