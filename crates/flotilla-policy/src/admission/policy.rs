//! An admission policy as an audit runs it.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use policy_cel::{FixedLookup, Resource};
use policy_rego::Topic;
use serde_json::Value;

use super::{
    code::Code,
    lookups::Lookup,
    matching::{Clause, MatchResources},
    params::ParamRef,
    rule::{Rule, Target},
};
use crate::{
    catalog::{Catalog, KnownKind},
    identity::{Gvk, Names},
    inventory::Inventory,
    locate::{Context, locate},
    policy::{Needs, Policy, PolicyId, Resolved},
    reads::Reads,
    serial::next_serial,
    subject::Subject,
    verdict::{Enforcement, Verdict},
};

pub(super) const CREATE: &str = "CREATE";

/// What the documents say, whatever the cluster serves.
pub(super) struct Definition {
    pub id: Arc<PolicyId>,
    pub enforcement: Arc<Enforcement>,
    pub rules: Vec<Arc<Rule>>,
    pub params: Option<ParamRef>,
    /// The one namespace that it is confined to.
    pub namespace: Option<String>,
    /// Tells the kinds that are never shown to it.
    pub is_exempt: fn(&Gvk) -> bool,
}

/// A ValidatingAdmissionPolicy under one binding, or one of Kyverno's ValidatingPolicies.
///
/// It finds parameters and other objects only once it is [resolved](Policy::resolve).
pub struct AdmissionPolicy {
    pub(super) definition: Arc<Definition>,
    /// Unique among all that have been loaded.
    pub(super) serial: u64,
    pub(super) targets: HashMap<Gvk, Option<Arc<Target>>, foldhash::fast::RandomState>,
    pub(super) params: Option<Lookup>,
    pub(super) resources: Vec<(Resource, Lookup)>,
    /// See [`Policy::shared_topics`].
    pub(super) shared_topics: Vec<Topic>,
    /// A kind that it looks up does not exist, so it judges nothing.
    pub(super) lacks_kind: bool,
}

impl AdmissionPolicy {
    pub(super) fn new(definition: Definition) -> Self {
        Self::unresolved(Arc::new(definition), next_serial())
    }

    pub(super) fn unresolved(definition: Arc<Definition>, serial: u64) -> Self {
        Self {
            definition,
            serial,
            targets: HashMap::default(),
            params: None,
            resources: Vec::new(),
            shared_topics: Vec::new(),
            lacks_kind: false,
        }
    }

    pub(super) fn codes(&self) -> impl Iterator<Item = &Code> {
        self.definition.rules.iter().map(|rule| &*rule.code)
    }

    pub(super) fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.params
            .iter()
            .chain(self.resources.iter().map(|(_, it)| it))
    }

    pub(super) fn find_target(
        &self,
        kind: &KnownKind,
        served: &[&str],
        operation: &str,
    ) -> Option<Arc<Target>> {
        let definition = &self.definition;
        let is_outside = definition.namespace.is_some() && kind.namespaced == Some(false);
        if is_outside || !kind.is_creatable || (definition.is_exempt)(&kind.gvk) {
            return None;
        }
        let mut rules = definition.rules.iter();
        rules
            .find_map(|rule| rule.target(kind, served, operation))
            .map(Arc::new)
    }

    /// Applies `then` to the rule for a kind, if the policy can match such an object.
    pub(super) fn with_target<T>(
        &self,
        gvk: &Gvk,
        then: impl FnOnce(&Target) -> Option<T>,
    ) -> Option<T> {
        match self.targets.get(gvk) {
            Some(known) => then(known.as_ref()?),
            None => then(&*self.find_target(&KnownKind::unknown(gvk.clone()), &[], CREATE)?),
        }
    }

    pub(super) fn resources_read(&self) -> impl Iterator<Item = &Resource> {
        let all = self.codes().flat_map(|code| code.program.resources());
        all.map(|(resource, _)| resource)
    }

    /// The first clause that excludes an object. An unknown Namespace counts only if no other does.
    pub(super) fn clause<'a>(
        target: &'a Target,
        object: &Names,
        namespace: Option<&Value>,
    ) -> Option<(&'a MatchResources, Clause)> {
        let criteria = target.criteria.iter();
        let clauses = criteria.filter_map(|it| Some((it, it.mismatch(object, namespace)?)));
        clauses.min_by_key(|(_, clause)| *clause == Clause::UnknownNamespace)
    }

    pub(super) fn is_outside(&self, object: &Names) -> bool {
        (self.definition.namespace.as_ref()).is_some_and(|own| *own != object.namespace)
    }

    /// The strongest of its actions.
    pub fn enforcement(&self) -> &Enforcement {
        &self.definition.enforcement
    }

    /// The kind of its parameters, if it has any.
    pub fn param_kind(&self) -> Option<&Gvk> {
        self.definition.params.as_ref().map(|it| &it.kind)
    }

    /// The kinds that its expressions look up, each with its plural in place of its name.
    pub fn resources(&self) -> Vec<Gvk> {
        let resources = self.resources_read();
        resources
            .map(|it| Gvk::new(&it.api_version, &it.plural))
            .collect()
    }

    /// The lookups that name their namespace or their object.
    pub fn fixed_lookups(&self) -> Vec<FixedLookup> {
        let all = self.codes().flat_map(|code| code.program.fixed_lookups());
        all.cloned().collect()
    }

    /// What it reads of the objects of a kind. `None` if it matches none of them.
    pub fn reads_of(&self, gvk: &Gvk) -> Option<Reads> {
        self.with_target(gvk, |target| Some(target.rule.code.reads_of_object()))
    }

    /// Whether the object could pass in the namespace that it is said to be in, and be flagged in another.
    pub fn depends_on_namespace(&self, object: &Value, has_namespaced_params: bool) -> bool {
        let (names, definition) = (Names::of(object), &self.definition);
        let has_own_params = definition
            .params
            .as_ref()
            .is_some_and(|it| it.namespace.is_empty())
            && has_namespaced_params;
        let depends = self.with_target(&names.gvk, |target| {
            let selects_namespaces = |it: &MatchResources| {
                it.reads_namespace() || it.mismatch(&names, None) == Some(Clause::NamespaceSelector)
            };
            let is_selected = |it: &MatchResources| it.object_selector.matches(&names.labels);
            let picks = target.criteria.iter().any(selects_namespaces)
                || target.rule.code.reads_namespace();
            let picks = picks || has_own_params || self.is_outside(&names);
            Some(picks && target.criteria.iter().all(is_selected))
        });
        depends == Some(true)
    }
}

impl Policy for AdmissionPolicy {
    fn id(&self) -> &Arc<PolicyId> {
        &self.definition.id
    }

    fn may_match_group(&self, group: &str) -> bool {
        let policies = self
            .definition
            .rules
            .iter()
            .filter_map(|it| it.criteria().first());
        let mut rules = policies.flat_map(|it| &it.resource_rules);
        rules.any(|rule| rule.covers_creation() && rule.covers_group(group))
            || self
                .definition
                .params
                .iter()
                .any(|it| it.kind.group == group)
            || (self.resources_read()).any(|it| Gvk::new(&it.api_version, "").group == group)
    }

    fn resolve(&self, catalog: &Catalog) -> Option<Resolved> {
        Some(self.resolved(catalog))
    }

    fn needs(&self, gvk: &Gvk, _: Option<bool>) -> Option<Needs> {
        let lookups = self.lookups().map(|it| {
            (
                &it.kind.gvk,
                it.kind.namespaced,
                it.kind.is_served,
                it.refusal,
            )
        });
        let lookups = Vec::from_iter(lookups);
        self.with_target(gvk, |target| {
            let code = &target.rule.code;
            let read = target
                .inputs
                .namespace
                .as_ref()
                .filter(|_| code.reads_namespace());
            let is_selected = target.criteria.iter().any(MatchResources::reads_namespace);
            let rules = target
                .criteria
                .iter()
                .map(|it| (it.resource_rules.len(), it.exclude_resource_rules.len()));
            let version = (self.serial, &target.plural, &lookups, Vec::from_iter(rules));
            (!self.lacks_kind).then(|| Needs {
                object: target.inputs.object.clone(),
                namespace: read
                    .map(Reads::with)
                    .or_else(|| is_selected.then(Reads::default)),
                is_volatile: code.is_volatile,
                version: BuildHasherDefault::<DefaultHasher>::default().hash_one(version),
            })
        })
    }

    fn reads_inventory(&self) -> bool {
        false
    }

    fn inventory_reads(&self, _: &Gvk) -> Reads {
        Reads::default()
    }

    fn looks_up(&self) -> bool {
        self.lookups().any(Lookup::is_in_cluster)
    }

    fn shared_topics(&self) -> &[Topic] {
        &self.shared_topics
    }

    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        self.with_target(&subject.names.gvk, |target| {
            let run = |subject: &Subject| self.judge(target, subject, &inventory.looked_up);
            let mut verdict = run(subject)?;
            let context = match &self.definition.params {
                _ if !self.resources.is_empty() => Context::Objects,
                Some(params) if params.namespace.is_empty() => Context::OfNamespace,
                _ => Context::Fixed,
            };
            locate(&mut verdict, subject, &target.inputs, context, run);
            Some(verdict)
        })
    }
}
