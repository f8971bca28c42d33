//! What one chart or overlay yields.

use std::{path::PathBuf, sync::Arc};

use manifests::{Locator, Manifest, Origin, Step, Unreadable};
use serde_json::Value;

use crate::fields::is_blank;

pub fn lacks_namespace(object: &Value) -> bool {
    is_blank(&object["metadata"]["namespace"])
}

pub struct Rendering {
    /// The chart or the overlay, with any values or release that it was rendered for.
    pub name: Arc<str>,
    /// The name of the folder, if a release deploys it.
    deployed: Option<Arc<str>>,
    pub parts: Vec<Result<Manifest, Unreadable>>,
    /// The real paths of the files that it was made from.
    pub files: Vec<PathBuf>,
}

impl Rendering {
    pub fn new(name: &str, deployed: Option<String>) -> Self {
        Self {
            name: name.into(),
            deployed: deployed.map(Arc::from),
            parts: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Adds an object that stands at `place`. `find` is given the object and the path of a field.
    pub fn add(
        &mut self,
        value: Value,
        place: &Origin,
        find: impl Fn(&Value, &[Step], &mut Locator) -> Option<Origin> + Send + Sync + 'static,
    ) {
        // As compact JSON the object takes a fifth of the memory, and few are ever asked about.
        let json = value.to_string();
        let finder = move |path: &[Step], locator: &mut Locator| {
            find(&serde_json::from_str(&json).ok()?, path, locator)
        };
        let (deployed, number) = (self.deployed.clone(), self.parts.len());
        let origin = manifests::rendered(place, &self.name, deployed, number, Box::new(finder));
        self.parts.push(Ok(Manifest { value, origin }));
    }

    /// Gives a namespace to the objects that name none.
    pub fn place(&mut self, namespace: &str) {
        for Manifest { value, .. } in self.parts.iter_mut().flatten() {
            if lacks_namespace(value) {
                value["metadata"]["namespace"] = namespace.into();
            }
        }
    }

    /// Adds a part of the output that is no object.
    pub fn refuse(&mut self, origin: Origin, error: &Unreadable) {
        let problem = format!("as rendered from {}: {}", self.name, error.problem);
        self.parts.push(Err(Unreadable { origin, problem }));
    }
}
