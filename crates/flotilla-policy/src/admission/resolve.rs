//! Fits a policy to the kinds of one cluster, or of some files.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use policy_cel::{Params, Resource};

use super::{
    lookups::Lookup,
    policy::{AdmissionPolicy, CREATE},
};
use crate::{
    catalog::{Catalog, KnownKind, Usage},
    identity::Gvk,
    policy::{Reach, Resolved},
    reads::Reads,
};

impl AdmissionPolicy {
    pub(super) fn resolved(&self, catalog: &Catalog) -> Resolved {
        let mut policy = self.with_kinds(catalog);
        let (missing, warnings) = policy.lookup_problems();
        policy.lacks_kind = catalog.is_cluster && !missing.is_empty();
        let definition = &self.definition;
        let reach = |lookup: &Lookup| match (&definition.namespace, &definition.params) {
            _ if lookup.kind.namespaced != Some(true) => Reach::All,
            (Some(own), _) => Reach::Only(own.clone()),
            (_, Some(params)) if params.namespace.is_empty() => Reach::Own,
            (_, Some(params)) => Reach::Only(params.namespace.clone()),
            (None, None) => Reach::All,
        };
        let served = policy.lookups().filter(|it| it.is_in_cluster());
        let lookups =
            Vec::from_iter(served.map(|it| (it.kind.gvk.clone(), it.reads.clone(), reach(it))));
        let is_matched = |it: &&KnownKind| it.is_served && policy.targets[&it.gvk].is_some();
        let matched = catalog.kinds.iter().filter(is_matched);
        Resolved {
            versions: matched.map(|it| it.gvk.clone()).collect(),
            lookups,
            missing,
            warnings,
            policy: Arc::new(policy),
        }
    }

    /// The same policy, with its rule for each of these kinds and with the objects that it looks up.
    pub(super) fn with_kinds(&self, catalog: &Catalog) -> Self {
        let mut policy = Self::unresolved(self.definition.clone(), self.serial);
        let mut versions = BTreeMap::<_, Vec<&str>>::new();
        for KnownKind { gvk, .. } in catalog.kinds.iter().filter(|it| it.is_served) {
            let served = versions.entry((&gvk.group, &gvk.kind)).or_default();
            served.push(&gvk.version);
        }
        for kind in &catalog.kinds {
            let served = versions.get(&(&kind.gvk.group, &kind.gvk.kind));
            let target = self.find_target(kind, served.map_or(&[], Vec::as_slice), CREATE);
            policy.targets.insert(kind.gvk.clone(), target);
        }

        let lookup = |key: &str, usage, is_it: &dyn Fn(&KnownKind) -> bool| {
            let mut reads = Reads::default();
            for code in self.codes() {
                reads.merge(&code.reads_of_other(key));
            }
            let kind = catalog.kinds.iter().find(|kind| is_it(kind)).cloned();
            let kind = kind.unwrap_or_else(|| KnownKind::unknown(Gvk::default()));
            Lookup::new(kind, reads, usage, catalog)
        };
        if let Some(reference) = &self.definition.params {
            let found = lookup(Params::KEY, Usage::Parameter, &|it| {
                it.gvk == reference.kind
            });
            policy.shared_topics = reference.shared_topics(&found);
            policy.params = Some(found);
        }
        for resource in BTreeSet::from_iter(self.resources_read()) {
            let Resource {
                api_version,
                plural,
            } = resource;
            let is_it = |it: &KnownKind| {
                it.gvk.api_version() == *api_version && it.likely_plural() == *plural
            };
            let mut found = lookup(&resource.to_string(), Usage::Lookup, &is_it);
            // The audit's role reaches further than that of a tenant who wrote the policy.
            if self.definition.namespace.is_some() && found.kind.namespaced == Some(false) {
                found.refusal = Some("a namespaced policy cannot read a cluster-scoped kind");
            }
            policy.resources.push((resource.clone(), found));
        }
        policy
    }

    /// The kinds that the policy itself lacks, and a warning for each exception that is left out.
    fn lookup_problems(&self) -> (Vec<String>, Vec<String>) {
        let (mut missing, mut warnings) = (Vec::new(), Vec::new());
        if let (Some(reference), Some(lookup)) = (&self.definition.params, &self.params)
            && !lookup.is_supplied
        {
            missing.push(format!("{}, its spec.paramKind", reference.kind));
        }
        let uses = BTreeSet::from_iter(self.codes().flat_map(|it| it.program.resources()));
        for (resource, lookup) in &self.resources {
            for (_, exception) in uses.iter().filter(|(used, _)| *used == resource) {
                match (exception, lookup.refusal) {
                    (Some(name), Some(cause)) => warnings.push(format!(
                        "{name} is left out, as it cannot look up {resource}: {cause}"
                    )),
                    _ if lookup.is_supplied => {}
                    (name, _) => missing.push(format!(
                        "{resource}, which {} looks up",
                        name.unwrap_or("it")
                    )),
                }
            }
        }
        (missing, warnings)
    }
}
