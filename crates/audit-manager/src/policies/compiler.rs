//! Compiles each generation of a template once, and remembers the last one that worked.
//! An unchanged constraint stays loaded too, as its memo lives in it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use policy_engine::{Constraint, EnforcementPoint, LoadError, Options, Template};
use serde_json::Value;

use super::{ConstraintId, Documents};
use crate::providers::Registry;

#[derive(Clone)]
pub struct Compiled {
    /// The newest code that compiled. As in Gatekeeper, it outlives a bad update.
    pub running: Option<Arc<Template>>,
    /// Why the newest generation did not compile.
    pub error: Option<LoadError>,
}

struct Entry {
    uid: Value,
    generation: Option<i64>,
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
    pub(super) providers: Option<Arc<Registry>>,
    by_name: Mutex<HashMap<String, Entry>>,
    bound: Mutex<HashMap<ConstraintId, Bound>>,
    observer: Option<Observer>,
}

impl Compiler {
    pub fn new(options: Options) -> Self {
        Self {
            options,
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
        self,
        observer: impl Fn(&Compiled, Duration) + Send + Sync + 'static,
    ) -> Self {
        Self {
            observer: Some(Box::new(observer)),
            ..self
        }
    }

    pub fn compile(&self, document: &Value) -> Compiled {
        let metadata = &document["metadata"];
        let (name, generation) = (
            metadata["name"].as_str().unwrap_or_default(),
            metadata["generation"].as_i64(),
        );
        // Held throughout, so that the audit and the template watch never both compile.
        let mut by_name = self.by_name.lock();
        let known = by_name
            .get(name)
            .filter(|entry| entry.uid == metadata["uid"]);
        if let Some(entry) =
            known.filter(|entry| generation.is_some() && entry.generation >= generation)
        {
            return entry.compiled.clone();
        }
        let started = Instant::now();
        let compiled = match Template::load(document, &self.options) {
            Ok(template) => Compiled {
                running: Some(Arc::new(template)),
                error: None,
            },
            Err(error) => Compiled {
                running: known.and_then(|entry| entry.compiled.running.clone()),
                error: Some(error),
            },
        };
        if let Some(observer) = &self.observer {
            observer(&compiled, started.elapsed());
        }
        by_name.insert(
            name.to_owned(),
            Entry {
                uid: metadata["uid"].clone(),
                generation,
                compiled: compiled.clone(),
            },
        );
        compiled
    }

    pub(super) fn bind(
        &self,
        id: &ConstraintId,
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
        bound.insert(
            id.clone(),
            Bound {
                parts: parts.map(Value::clone),
                constraint: constraint.clone(),
            },
        );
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
