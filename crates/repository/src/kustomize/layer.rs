//! One kustomization, and what it is made from.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use manifests::Origin;
use serde_json::Value;

use crate::fields::{Written, documents, text};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The file that kustomize would read in this folder.
pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let mut files = FILE_NAMES.iter().map(|name| folder.join(name));
    files.find(|file| is_kustomization(file))
}

/// Whether a file has a kustomization's name, and holds nothing that kubectl would apply. Flux's
/// objects of the kind Kustomization are often saved under that name too.
pub fn is_kustomization(file: &Path) -> bool {
    let is_object = |value: &Value| {
        let group = text(&value["apiVersion"]).split('/').next();
        !value["items"].is_null() || !matches!(group, Some("" | "kustomize.config.k8s.io"))
    };
    FILE_NAMES.iter().any(|name| file.ends_with(name))
        && file.is_file()
        && !documents(file).is_ok_and(|all| all.iter().any(|it| is_object(&it.value)))
}

/// All paths are real.
pub struct Layer {
    pub folder: PathBuf,
    pub written: Written,
    /// The files among its resources.
    pub resources: Vec<PathBuf>,
    /// The folders among its resources.
    pub bases: Vec<Arc<Layer>>,
    pub components: Vec<Arc<Layer>>,
    /// The folders that configure its generators and transformers.
    pub plugins: Vec<Arc<Layer>>,
    /// In the order in which they are applied.
    pub patches: Vec<Patch>,
    /// The files of its patches and of its transformers, which are no objects of their own.
    pub parts: Vec<PathBuf>,
    /// The files that it puts into ConfigMaps and Secrets.
    pub data: Vec<PathBuf>,
    /// Whether it does more than list resources.
    pub changes_objects: bool,
    /// Whether it names a file outside its folder, which Flux allows and kustomize by default does not.
    pub leaves_folder: bool,
    pub has_plugins: bool,
    /// Why kustomize must not, or cannot, be run on it.
    pub problems: Vec<(Origin, String)>,
}

pub struct Patch {
    /// A partial object, or a list of JSON Patch operations.
    pub body: Written,
    /// For a patch that stands as text in the kustomization, that text.
    pub inline: Option<Written>,
    pub target: Value,
}

impl Layer {
    pub fn new(folder: &Path, written: Written) -> Self {
        Self {
            folder: folder.to_owned(),
            written,
            resources: Vec::new(),
            bases: Vec::new(),
            components: Vec::new(),
            plugins: Vec::new(),
            patches: Vec::new(),
            parts: Vec::new(),
            data: Vec::new(),
            changes_objects: false,
            leaves_folder: false,
            has_plugins: false,
            problems: Vec::new(),
        }
    }

    pub fn is_component(&self) -> bool {
        self.written.value["kind"] == "Component"
    }

    /// Whether its tree does more than list files, and so takes a run of kustomize.
    pub fn needs_program(&self) -> bool {
        self.tree().iter().any(|it| it.changes_objects)
    }

    /// This layer and each one below it, once.
    pub fn tree(&self) -> Vec<&Self> {
        let (mut all, mut seen, mut next) = (vec![self], HashSet::new(), 0);
        while let Some(&layer) = all.get(next) {
            let below = layer
                .bases
                .iter()
                .chain(&layer.components)
                .chain(&layer.plugins);
            all.extend(below.filter(|it| seen.insert(&it.folder)).map(|it| &**it));
            next += 1;
        }
        all
    }
}
