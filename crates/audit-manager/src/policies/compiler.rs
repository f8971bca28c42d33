//! Compiles each generation of a template once, and remembers the last one that worked.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use policy_engine::{LoadError, Options, Template};
use serde_json::Value;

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

type Observer = Box<dyn Fn(&Compiled, Duration) + Send + Sync>;

pub struct Compiler {
    pub options: Options,
    by_name: Mutex<HashMap<String, Entry>>,
    observer: Option<Observer>,
}

impl Compiler {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            by_name: Mutex::default(),
            observer: None,
        }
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

    /// Forgets deleted templates.
    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.by_name.lock().retain(|name, _| exists(name));
    }
}
