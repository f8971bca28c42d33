//! Kyverno's ValidatingPolicies, with their PolicyExceptions.

use std::sync::Arc;

use audit_core::Reason;
use flotilla_policy::{
    LoadError, ObjectRef,
    admission::{KYVERNO_GROUP, Options, ValidatingPolicy},
};
use serde_json::json;

use super::{
    admission::{Cache, in_files, loaded, reject},
    document::Document,
    documents::Documents,
    kind::PolicyKind,
    query::Query,
    source::{DocumentKind, Loading, PolicySource, Purpose},
};

const fn kind(kind: &'static str, is_namespaced: bool, purpose: Purpose) -> DocumentKind {
    DocumentKind {
        group: KYVERNO_GROUP,
        kind,
        is_namespaced,
        purpose,
    }
}

static KINDS: [DocumentKind; 3] = [
    kind(ValidatingPolicy::KIND, false, Purpose::Policy),
    kind("NamespacedValidatingPolicy", true, Purpose::Policy),
    kind("PolicyException", true, Purpose::Exception),
];

type Compiled = Result<Arc<ValidatingPolicy>, LoadError>;

pub struct KyvernoPolicies {
    options: Options,
    /// The one namespace whose PolicyExceptions count, or `*`.
    exception_namespace: String,
    compiled: Cache<Compiled>,
}

impl KyvernoPolicies {
    pub fn new(options: Options, exception_namespace: &str) -> Self {
        Self {
            options,
            exception_namespace: exception_namespace.to_owned(),
            compiled: Cache::default(),
        }
    }

    /// Each policy's document, the exceptions that name it, and what they come to.
    fn compile<'a>(&self, all: &'a Documents) -> Vec<(&'a Document, Vec<&'a Document>, Compiled)> {
        let counts = |it: &&Document| {
            ["*", &ObjectRef::of(&it.value).namespace].contains(&&*self.exception_namespace)
        };
        let exceptions = Vec::from_iter(KINDS[2].documents(all).filter(counts));
        let compile = |policy: &'a Document| {
            let is_own = |it: &&Document| ValidatingPolicy::is_named_by(&policy.value, &it.value);
            let own = Vec::from_iter(exceptions.iter().copied().filter(is_own));
            let values = Vec::from_iter(own.iter().map(|it| &it.value));
            let specs = Vec::from_iter(values.iter().map(|it| &it["spec"]));
            let key = json!([
                ValidatingPolicy::id_of(&policy.value),
                policy.value["spec"],
                specs
            ]);
            let load =
                || ValidatingPolicy::load(&policy.value, &values, self.options).map(Arc::new);
            let compiled = self.compiled.get(&key, load);
            (policy, own, compiled)
        };
        KINDS[..2]
            .iter()
            .flat_map(|kind| kind.documents(all))
            .map(compile)
            .collect()
    }
}

impl PolicySource for KyvernoPolicies {
    fn policy_kind(&self) -> Option<PolicyKind> {
        Some(PolicyKind::ValidatingPolicy)
    }

    fn kinds(&self) -> &'static [DocumentKind] {
        &KINDS
    }

    fn references(&self, documents: &Documents) -> Vec<Query> {
        let compiled = self
            .compile(documents)
            .into_iter()
            .filter_map(|(.., it)| it.ok());
        let kinds = compiled.flat_map(|it| it.policy.resources());
        kinds.map(|gvk| in_files(gvk, false)).collect()
    }

    fn load(&self, documents: &Documents, loading: &mut Loading<'_>) {
        for (document, exceptions, compiled) in self.compile(documents) {
            let id = ValidatingPolicy::id_of(&document.value);
            match compiled.as_deref() {
                Err(error)
                | Ok(ValidatingPolicy {
                    unaudited: Some(error),
                    ..
                }) => {
                    reject(loading, id, document, error);
                }
                Ok(ValidatingPolicy {
                    policy,
                    bad_exceptions,
                    ..
                }) => {
                    for (place, error) in bad_exceptions {
                        let gap = exceptions[*place].gap(Reason::PolicyInvalid, error);
                        loading.plan.coverage.gaps.push(gap.affecting([&id]));
                    }
                    loading.add(loaded(policy, document, documents));
                }
            }
        }
        self.compiled.sweep();
    }
}
