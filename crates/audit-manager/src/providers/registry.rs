//! The Providers of the latest policies.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use audit_report::text::cut;
use flotilla_policy::gatekeeper::{
    Answer, Providers,
    expansion::{Items, Lookup},
};
use parking_lot::RwLock;
use serde_json::Value;

use super::{
    client::Settings,
    provider::Provider,
    wire::{self, Reply},
};

const CAUSE_BYTES: usize = 512;

struct Configured {
    spec: Value,
    provider: Result<Arc<Provider>, String>,
}

/// The Providers of the latest policies. Templates hold on to it, so it outlives each load.
pub struct Registry {
    settings: Arc<Settings>,
    /// The error is why the Providers could not be read.
    by_name: RwLock<Result<HashMap<String, Configured>, String>>,
    failures: AtomicU64,
}

/// A question that got no reply, with the status code that Rego sees.
struct Unanswered(u16, String);

impl Registry {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            by_name: RwLock::new(Ok(HashMap::new())),
            failures: AtomicU64::new(0),
        }
    }

    /// Replaces the Providers. One whose spec is unchanged keeps its cache and its connections.
    pub fn configure<'a>(&self, documents: impl Iterator<Item = (&'a String, &'a Value)>) {
        let mut by_name = self.by_name.write();
        let mut old = by_name.as_mut().map(std::mem::take).unwrap_or_default();
        let configure = |(name, document): (&String, &Value)| {
            let spec = &document["spec"];
            let kept = old.remove(name).filter(|old| old.spec == *spec);
            let configured = kept.unwrap_or_else(|| Configured {
                spec: spec.clone(),
                provider: Provider::load(spec, self.settings.clone()).map(Arc::new),
            });
            (name.clone(), configured)
        };
        *by_name = Ok(documents.map(configure).collect());
    }

    pub fn mark_unreadable(&self, cause: String) {
        *self.by_name.write() = Err(cause);
    }

    /// Why this Provider did not load.
    pub fn problem(&self, name: &str) -> Option<String> {
        let by_name = self.by_name.read();
        let configured = by_name.as_ref().ok()?.get(name)?;
        configured.provider.as_ref().err().cloned()
    }

    /// How many questions have failed so far.
    pub fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    fn reply(&self, name: &str, keys: &[String]) -> Result<Reply, Unanswered> {
        let provider = match self.by_name.read().as_ref().map(|all| all.get(name)) {
            Ok(Some(configured)) => configured.provider.clone(),
            Ok(None) => Err("there is no Provider of that name".to_owned()),
            Err(cause) => Err(cause.clone()),
        };
        let provider = provider.map_err(|cause| Unanswered(400, cause))?;
        provider.ask(keys).map_err(|cause| Unanswered(500, cause))
    }

    fn failed(&self, name: &str, cause: &str) -> String {
        self.failures.fetch_add(1, Relaxed);
        format!("the provider {name} failed: {}", cut(cause, CAUSE_BYTES))
    }
}

impl Providers for Registry {
    fn ask(&self, name: &str, keys: &[String]) -> Answer {
        let (value, cause) = match self.reply(name, keys) {
            Ok(reply) => (reply.to_rego(), reply.problem()),
            Err(Unanswered(code, cause)) => (wire::rego_failure(code, &cause), Some(cause)),
        };
        Answer {
            value,
            failure: cause.map(|cause| self.failed(name, &cause)),
        }
    }
}

impl Lookup for Registry {
    fn look_up(&self, name: &str, keys: &[String]) -> Result<Items, String> {
        self.reply(name, keys)
            .map_err(|Unanswered(_, cause)| cause)
            .and_then(Reply::into_items)
            .map_err(|cause| self.failed(name, &cause))
    }
}
