//! Compiles each version of a template once, and remembers the last one that worked.
//! An unchanged constraint stays loaded too, as its memo lives in it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_policy::{
    LoadError, PolicyId,
    gatekeeper::{Constraint, EnforcementPoint, Options, Template},
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{document::name_of, documents::Documents, source::PolicySources};
use crate::providers::Registry;

#[derive(Clone)]
pub struct Compiled {
    /// This version's code, or else that of the last one that compiled. As in Gatekeeper, a bad
    /// update does not stop the code that runs.
    pub running: Option<Arc<Template>>,
    /// Why this version did not compile.
    pub error: Option<LoadError>,
}

/// The audit and the template watch each read templates, and one may be a version behind.
const VERSIONS_KEPT: usize = 2;

/// One version of a template. After a restore of etcd a generation can come again with another spec.
struct Version {
    uid: Value,
    generation: Option<i64>,
    spec: Value,
    compiled: Compiled,
}

struct Bound {
    /// The parts of the document that a policy can depend on.
    parts: [Value; 4],
    constraint: Arc<Constraint>,
}

type Observer = Box<dyn Fn(&Compiled, Duration) + Send + Sync>;

pub struct Compiler {
    pub options: Options,
    pub sources: PolicySources,
    /// Whether the objects to audit have yet to pass admission, whatever the enforcement point.
    pub is_for_files: bool,
    pub(super) providers: Option<Arc<Registry>>,
    /// The version that was last asked for comes first.
    by_name: Mutex<HashMap<String, Vec<Version>>>,
    bound: Mutex<HashMap<PolicyId, Bound>>,
    observer: Option<Observer>,
}

impl Compiler {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            sources: PolicySources::default(),
            is_for_files: false,
            providers: None,
            by_name: Mutex::default(),
            bound: Mutex::default(),
            observer: None,
        }
    }

    /// Turns external data on.
    pub fn with_providers(mut self, registry: Registry) -> Self {
        let registry = Arc::new(registry);
        self.options.providers = Some(registry.clone());
        self.providers = Some(registry);
        self
    }

    /// Calls `observer` after each real compilation, with the time that it took.
    pub fn observed_by(
        mut self,
        observer: impl Fn(&Compiled, Duration) + Send + Sync + 'static,
    ) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    pub fn compile(&self, document: &Value) -> Compiled {
        let metadata = &document["metadata"];
        let (name, generation) = (name_of(document), metadata["generation"].as_i64());
        // Held throughout, so that the audit and the template watch do not compile side by side.
        let mut by_name = self.by_name.lock();
        let versions = by_name.entry(name.to_owned()).or_default();
        versions.retain(|version| version.uid == metadata["uid"]);
        let is_same = |version: &Version| {
            generation.is_some()
                && version.generation == generation
                && version.spec == document["spec"]
        };
        if let Some(index) = versions.iter().position(is_same) {
            versions[..=index].rotate_right(1);
            return versions[0].compiled.clone();
        }
        // Code that a restore has undone must not stand in for a version that does not compile.
        let is_earlier =
            |version: &&Version| generation.is_none() || version.generation < generation;
        let earlier = versions.iter().find(is_earlier);
        let started = Instant::now();
        let compiled = match Template::load(document, &self.options) {
            Ok(template) => Compiled {
                running: Some(Arc::new(template)),
                error: None,
            },
            Err(error) => Compiled {
                running: earlier.and_then(|version| version.compiled.running.clone()),
                error: Some(error),
            },
        };
        if let Some(observer) = &self.observer {
            observer(&compiled, started.elapsed());
        }
        let version = Version {
            uid: metadata["uid"].clone(),
            generation,
            spec: document["spec"].clone(),
            compiled: compiled.clone(),
        };
        versions.insert(0, version);
        versions.truncate(VERSIONS_KEPT);
        compiled
    }

    pub(super) fn bind(
        &self,
        id: &PolicyId,
        document: &Value,
        template: &Arc<Template>,
        point: EnforcementPoint,
    ) -> Result<Arc<Constraint>, LoadError> {
        let metadata = &document["metadata"];
        let parts = [
            &document["spec"],
            &metadata["uid"],
            &metadata["labels"],
            &metadata["annotations"],
        ];
        let mut bound = self.bound.lock();
        if let Some(known) = bound.get(id)
            && known.parts.each_ref() == parts
            && Arc::ptr_eq(known.constraint.template(), template)
        {
            return Ok(known.constraint.clone());
        }
        bound.remove(id);
        let constraint = Arc::new(Constraint::load(document, template.clone(), point)?);
        let known = Bound {
            parts: parts.map(Value::clone),
            constraint: constraint.clone(),
        };
        bound.insert(id.clone(), known);
        Ok(constraint)
    }

    /// Forgets deleted templates and constraints.
    pub(super) fn retain(&self, documents: &Documents) {
        self.by_name
            .lock()
            .retain(|name, _| documents.templates.contains_key(name));
        self.bound
            .lock()
            .retain(|id, _| documents.constraints.contains_key(id));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The short name tells versions apart. One that starts with `bad` does not compile.
    fn template(generation: i64, name: &str) -> Value {
        let body = if name.starts_with("bad") {
            "nope(1)"
        } else {
            "true"
        };
        let rego = format!("package x\nviolation[{{\"msg\": \"m\"}}] {{ {body} }}");
        json!({
            "apiVersion": "templates.gatekeeper.sh/v1",
            "kind": "ConstraintTemplate",
            "metadata": {"name": "flag", "uid": "u", "generation": generation},
            "spec": {
                "crd": {"spec": {"names": {"kind": "Flag", "shortNames": [name]}}},
                "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}],
            },
        })
    }

    #[test]
    fn code_that_a_restore_has_undone_never_runs() {
        let cases: [(&[_], _); 7] = [
            (&[(1, "a"), (2, "bad"), (3, "bad2")], Some("a")),
            (&[(1, "a"), (2, "lost"), (1, "a")], Some("a")),
            (&[(1, "a"), (2, "b"), (3, "lost"), (1, "a")], Some("a")),
            (&[(1, "a"), (2, "lost"), (2, "b")], Some("b")),
            (&[(1, "a"), (2, "lost"), (2, "bad")], Some("a")),
            (&[(1, "a"), (2, "lost"), (1, "a"), (3, "bad")], Some("a")),
            (&[(3, "lost"), (2, "bad")], None),
        ];
        for (versions, expected) in cases {
            let (compiler, mut running) = (Compiler::new(Options::default()), None);
            let mut seen = Vec::new();
            for (generation, name) in versions {
                running = compiler.compile(&template(*generation, name)).running;
                seen.extend(running.clone().map(|code| (code, *name)));
            }
            let first = running.and_then(|it| seen.iter().find(|(code, _)| Arc::ptr_eq(code, &it)));
            assert_eq!(first.map(|(_, name)| *name), expected, "{versions:?}");
        }
    }

    #[test]
    fn a_reader_that_is_a_version_behind_causes_no_compilation() {
        let compiler = Compiler::new(Options::default());
        let [old, new, old_again, new_again] =
            [(1, "a"), (2, "b"), (1, "a"), (2, "b")].map(|(generation, name)| {
                compiler
                    .compile(&template(generation, name))
                    .running
                    .unwrap()
            });
        assert!(Arc::ptr_eq(&old, &old_again) && Arc::ptr_eq(&new, &new_again));
    }
}
