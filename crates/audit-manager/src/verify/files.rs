//! Reads the files that a Suite names.

use std::{fmt::Display, path::Path};

use manifests::Manifest;

pub fn located(document: &Manifest, error: impl Display) -> String {
    format!("{}: {error}", document.origin)
}

pub fn read_all(folder: &Path, field: &str, path: &Path) -> Result<Vec<Manifest>, String> {
    if path.as_os_str().is_empty() {
        return Err(format!("{field}: it names no file"));
    }
    let mut read = Vec::new();
    manifests::read_file(&folder.join(path), &mut |manifest| read.push(manifest));
    read.into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| format!("{field}: {error}"))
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
