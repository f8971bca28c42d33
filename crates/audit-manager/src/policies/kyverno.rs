//! Kyverno's ValidatingPolicies, with their PolicyExceptions.

use std::sync::Arc;

use audit_core::{Reason, Warning};
use audit_report::text::count;
use flotilla_policy::{
    LoadError, LoadErrorKind, ObjectRef, Usage,
    admission::{KYVERNO_GROUP, Options, ValidatingPolicy},
};
use jiff::Timestamp;
use serde_json::json;

use super::{
    admission::{Cache, in_files, loaded, reject},
    document::Document,
    documents::Documents,
    kind::PolicyKind,
    policy_exceptions::{dangling, naming},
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
    /// The one namespace whose PolicyExceptions count, or `*`. With `None`, only those of files do.
    exception_namespace: Option<String>,
    compiled: Cache<Compiled>,
}

impl KyvernoPolicies {
    pub fn new(options: Options, exception_namespace: Option<String>) -> Self {
        Self {
            options,
            exception_namespace,
            compiled: Cache::default(),
        }
    }

    fn counts(&self, exception: &Document) -> bool {
        match self.exception_namespace.as_deref() {
            Some(chosen) => ["*", &ObjectRef::of(&exception.value).namespace].contains(&chosen),
            None => exception.origin.is_some(),
        }
    }

    /// The exceptions that count and have not expired.
    fn exceptions<'a>(&self, all: &'a Documents) -> Vec<&'a Document> {
        let now = Timestamp::now();
        let counted = KINDS[2].documents(all).filter(|it| self.counts(it));
        counted
            .filter(|it| !ValidatingPolicy::has_expired(&it.value, now))
            .collect()
    }

    /// Each policy's document, those of `exceptions` that name it, and the two compiled.
    fn compile<'a>(
        &self,
        all: &'a Documents,
        exceptions: &[&'a Document],
    ) -> Vec<(&'a Document, Vec<&'a Document>, Compiled)> {
        let compile = |policy: &'a Document| {
            let is_own = |it: &&Document| ValidatingPolicy::is_named_by(&policy.value, &it.value);
            let own = Vec::from_iter(exceptions.iter().copied().filter(is_own));
            let values = Vec::from_iter(own.iter().map(|it| &it.value));
            let specs = Vec::from_iter(values.iter().map(|it| (ObjectRef::of(it), &it["spec"])));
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
            .compile(documents, &self.exceptions(documents))
            .into_iter()
            .filter_map(|(.., it)| it.ok());
        let kinds = compiled.flat_map(|it| it.policy.resources());
        kinds.map(|gvk| in_files(gvk, Usage::Lookup)).collect()
    }

    fn load(&self, documents: &Documents, loading: &mut Loading<'_>) {
        let ignored = KINDS[2]
            .documents(documents)
            .filter(|it| !self.counts(it))
            .count();
        if ignored > 0 && self.exception_namespace.is_none() {
            let ignored = count(ignored, "PolicyException");
            loading.plan.coverage.warnings.push(Warning::general(format!(
                "the audit ignores {ignored} in the cluster; name the namespace to trust with --kyverno-exception-namespace"
            )));
        }
        let active = self.exceptions(documents);
        let expiries = active
            .iter()
            .map(|it| ValidatingPolicy::expiry_of(&it.value));
        loading.expiries.extend(expiries.flatten().flatten());
        for (document, exceptions, compiled) in self.compile(documents, &active) {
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
                        let exception = exceptions[*place];
                        if error.kind == LoadErrorKind::Unsupported {
                            let name = ObjectRef::of(&exception.value);
                            loading.warn(&id, format!("{name} is left out: {error}"));
                        } else {
                            let gap = exception.gap(Reason::PolicyInvalid, error);
                            loading.plan.coverage.gaps.push(gap.affecting([&id]));
                        }
                    }
                    let loaded = loaded(policy, document, documents);
                    loading.add(naming(loaded, document, &exceptions, self.options));
                }
            }
        }
        let policies = Vec::from_iter(KINDS[..2].iter().flat_map(|it| it.documents(documents)));
        let warnings = KINDS[2]
            .documents(documents)
            .flat_map(|it| dangling(it, &policies));
        loading.plan.coverage.warnings.extend(warnings);
        self.compiled.sweep();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::policies::{Compiler, Found, Policies, PolicySources};

    #[test]
    fn the_policies_are_loaded_again_when_the_next_exception_expires() {
        let (query, mut found) = (KINDS[2].query(), Found::NOTHING);
        for year in ["2001", "2999", "2998"] {
            let spec = json!({"expiresAt": format!("{year}-01-01T00:00:00Z")});
            found.add_listed(
                &query,
                Ok(json!({"metadata": {"name": year}, "spec": spec})),
            );
        }
        let mut documents = Documents::default();
        documents.queried.insert(query, found);
        let options = Options {
            time_limit: Duration::from_secs(1),
            plain: false,
        };
        let source = KyvernoPolicies::new(options, Some("*".to_owned()));
        let mut compiler = Compiler::new(Default::default());
        compiler.sources = PolicySources::new(vec![Box::new(source)], &[]);
        let policies = Policies::load(documents, &compiler, Default::default());
        assert_eq!(policies.next_expiry(), "2998-01-01T00:00:00Z".parse().ok());
    }
}
