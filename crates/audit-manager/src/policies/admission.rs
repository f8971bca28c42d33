//! What the sources of ValidatingAdmissionPolicies and of Kyverno's policies share.

use std::{collections::HashMap, mem, sync::Arc};

use flotilla_policy::{Gvk, LoadError, LoadErrorKind, PolicyId, Usage, admission::AdmissionPolicy};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    document::Document, documents::Documents, loaded::LoadedPolicy, query::Query, source::Loading,
};

/// Compiled documents, by their text. A policy that is found here keeps its memo and its verdicts.
pub struct Cache<T>(Mutex<[HashMap<String, T>; 2]>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    pub fn get(&self, key: &Value, make: impl FnOnce() -> T) -> T {
        let (key, [used, earlier]) = (key.to_string(), &mut *self.0.lock());
        let known = earlier.remove(&key);
        let entry = used.entry(key);
        entry.or_insert_with(|| known.unwrap_or_else(make)).clone()
    }

    /// Forgets what has not been asked for since the last call.
    pub fn sweep(&self) {
        let [used, earlier] = &mut *self.0.lock();
        *earlier = mem::take(used);
    }
}

/// The query for the files' objects of a kind that a policy looks up. The audit itself follows the
/// cluster's, as it keeps only what is read of them, and knows which verdict rests on which.
pub fn in_files(gvk: Gvk, usage: Usage) -> Query {
    Query {
        searches_audited_files: usage == Usage::Lookup,
        is_for_files: true,
        ..Query::all(gvk)
    }
}

/// Notes a policy that cannot run: as not audited if it may be right, and otherwise as a gap.
pub fn reject(loading: &mut Loading, id: PolicyId, document: &Document, error: &LoadError) {
    match error.kind {
        LoadErrorKind::Unsupported => loading.not_audited(id, error),
        _ => loading.refuse(id, document, error),
    }
}

/// `document` is the policy's own, and not its binding's.
pub fn loaded(policy: &Arc<AdmissionPolicy>, document: &Document, all: &Documents) -> LoadedPolicy {
    let params = policy
        .param_kind()
        .map(|gvk| all.found(&in_files(gvk.clone(), Usage::Parameter)));
    let has_namespaced_params = params.is_some_and(|it| it.is_namespaced == Some(true));
    let (explained, placed) = (policy.clone(), policy.clone());
    let mut loaded =
        LoadedPolicy::new(policy.clone(), policy.enforcement().clone(), Some(document));
    loaded.fixed_lookups = policy.fixed_lookups();
    let reader = policy.clone();
    loaded.defaulted_reads = Some(Box::new(move |gvk| reader.reads_of(gvk)));
    loaded.mismatch = Some(Box::new(move |object, namespace| {
        let mismatch = explained.mismatch(object, namespace);
        Some((mismatch.field, mismatch.reason))
    }));
    loaded.depends_on_namespace = Some(Box::new(move |object| {
        placed.depends_on_namespace(object, has_namespaced_params)
    }));
    loaded
}
