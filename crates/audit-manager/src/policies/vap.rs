//! Kubernetes' ValidatingAdmissionPolicies. Each binding counts as a policy.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_policy::{
    Gvk, LoadError, PolicyId, Usage,
    admission::{ADMISSION_GROUP, AdmissionPolicy, Options, ValidatingAdmissionPolicy},
};
use serde_json::{Value, json};

use super::{
    admission::{Cache, in_files, loaded, reject},
    document::{Document, name_of},
    documents::Documents,
    kind::PolicyKind,
    loaded::rules_in,
    query::Query,
    source::{DocumentKind, Loading, PolicySource, Purpose},
};

const fn kind(kind: &'static str) -> DocumentKind {
    DocumentKind {
        group: ADMISSION_GROUP,
        kind,
        is_namespaced: false,
        purpose: Purpose::Policy,
    }
}

static KINDS: [DocumentKind; 2] = [
    kind(ValidatingAdmissionPolicy::KIND),
    kind("ValidatingAdmissionPolicyBinding"),
];

pub struct AdmissionPolicies {
    options: Options,
    compiled: Cache<Result<Arc<ValidatingAdmissionPolicy>, LoadError>>,
    bound: Cache<Result<Arc<AdmissionPolicy>, LoadError>>,
}

impl AdmissionPolicies {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            compiled: Cache::default(),
            bound: Cache::default(),
        }
    }

    fn load_policy(
        &self,
        policy: &Document,
        bindings: &[&Document],
        all: &Documents,
        loading: &mut Loading,
    ) {
        let spec = &policy.value["spec"];
        let compile = || ValidatingAdmissionPolicy::load(&policy.value, self.options).map(Arc::new);
        if bindings.is_empty() && !is_generated(policy, all, loading) {
            let id = PolicyId::of(&policy.value);
            loading.warn(&id, "it has no binding, so it applies to nothing");
            if let Err(error) = self.compiled.get(spec, compile) {
                reject(loading, id, policy, &error);
            }
        }
        for binding in bindings {
            if is_generated(binding, all, loading) {
                continue;
            }
            let id = ValidatingAdmissionPolicy::id_of(&binding.value);
            let key = json!([spec, id, binding.value["spec"]]);
            let bound = self
                .compiled
                .get(spec, compile)
                .map_err(|error| (policy, error));
            let bound = bound.and_then(|compiled| {
                let bound = self
                    .bound
                    .get(&key, || compiled.bind(&binding.value).map(Arc::new));
                bound.map_err(|error| (*binding, error))
            });
            match bound {
                Ok(bound) => {
                    let mut loaded = loaded(&bound, policy, all);
                    loaded.parameters = binding.value["spec"]["paramRef"].clone();
                    loaded.parameter_query = bound
                        .param_kind()
                        .map(|it| in_files(it.clone(), Usage::Parameter));
                    (loaded.resource_rules)
                        .extend(rules_in(&binding.value["spec"]["matchResources"]));
                    loading.add(loaded);
                }
                Err((document, error)) => reject(loading, id, document, &error),
            }
        }
    }
}

/// Whether Gatekeeper or Kyverno made this document from a policy that the audit runs itself.
fn is_generated(document: &Document, all: &Documents, loading: &Loading) -> bool {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut owners = document.value["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten();
    owners.any(|owner| {
        let (gvk, name) = (Gvk::of(owner), text(&owner["name"]));
        let loaded = loading.earlier.get(&PolicyId::new(&gvk.kind, &name));
        loaded.is_some_and(|it| it.gvk.group == gvk.group && it.enforcement.applies())
            || (gvk.kind == "ConstraintTemplate" && all.templates.contains_key(&name))
    })
}

impl PolicySource for AdmissionPolicies {
    fn policy_kind(&self) -> Option<PolicyKind> {
        Some(PolicyKind::ValidatingAdmissionPolicy)
    }

    fn kinds(&self) -> &'static [DocumentKind] {
        &KINDS
    }

    fn references(&self, documents: &Documents) -> Vec<Query> {
        let kinds = KINDS[0]
            .documents(documents)
            .map(|it| Gvk::of(&it.value["spec"]["paramKind"]));
        kinds
            .filter(|gvk| !gvk.version.is_empty())
            .map(|gvk| in_files(gvk, Usage::Parameter))
            .collect()
    }

    fn load(&self, documents: &Documents, loading: &mut Loading<'_>) {
        let mut bindings = BTreeMap::<_, Vec<_>>::new();
        for binding in KINDS[1].documents(documents) {
            let name = binding.value["spec"]["policyName"]
                .as_str()
                .unwrap_or_default();
            bindings.entry(name).or_default().push(binding);
        }
        for policy in KINDS[0].documents(documents) {
            let own = bindings.remove(name_of(&policy.value)).unwrap_or_default();
            self.load_policy(policy, &own, documents, loading);
        }
        for binding in bindings.into_values().flatten() {
            let id = ValidatingAdmissionPolicy::id_of(&binding.value);
            let problem = format!(
                "spec.policyName: there is no ValidatingAdmissionPolicy {:?}",
                id.name
            );
            // The API server ignores such a binding, while files may just lack the policy.
            match binding.origin {
                Some(_) => loading.refuse(id, binding, problem),
                None => loading.warn(&id, problem),
            }
        }
        self.compiled.sweep();
        self.bound.sweep();
    }
}
