//! Loads what can be loaded. Whatever cannot becomes a gap.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use audit_core::{Gap, Plan, Reason, Warning};
use flotilla_policy::{
    Catalog, Gvk, KnownKind, ManifestPolicy, PodMaker, PolicyId, Usage,
    gatekeeper::{Constraint, EnforcementPoint, Evaluator, Expansions},
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    compiler::Compiler,
    document::Document,
    documents::Documents,
    exceptions::EXCEPTIONS,
    kind::PolicyKind,
    loaded::LoadedPolicy,
    query::Query,
    source::{LoadedExceptions, Loading, PolicySource, Purpose, bears_on, with_advice},
};
use crate::providers::Registry;

/// Policy documents, and the policies that were loaded from them.
#[derive(Default)]
pub struct Policies {
    pub documents: Documents,
    pub point: EnforcementPoint,
    pub time_limit: Duration,
    /// The policies that loaded, of every source.
    pub loaded: BTreeMap<PolicyId, LoadedPolicy>,
    /// Those of them that are Gatekeeper's constraints.
    pub constraints: BTreeMap<PolicyId, Arc<Constraint>>,
    /// A plan without kinds: the loaded policies, in the same order, and the gaps and warnings of loading.
    pub plan: Plan,
    /// The policies that did not load, and why.
    pub refused: BTreeMap<PolicyId, String>,
    pub exceptions: LoadedExceptions,
    /// When the exceptions of any kind that are in force end.
    expiries: Vec<Timestamp>,
    /// The policies that rest on each query.
    pub users: BTreeMap<Query, BTreeSet<PolicyId>>,
    /// The kinds of which some policy may exist that could not be read.
    unread: BTreeSet<PolicyKind>,
    /// By `Kind/name`, why a Config, ExpansionTemplate, mutator or Provider is not in force.
    pub problems: BTreeMap<String, String>,
    pub templates_failed: usize,
    /// What runs each template that has code.
    pub evaluators: Vec<Evaluator>,
    /// The exclusions, the inventory or the templates are unknown, so no constraint was loaded.
    pub is_blocked: bool,
    /// `None` if external data is off.
    pub providers: Option<Arc<Registry>>,
    /// `None` if nothing was loaded.
    pub expansions: Option<Arc<Expansions>>,
    /// `None` unless policies on Pods judge pod templates.
    pub pods: Option<Arc<PodMaker>>,
    /// The plan's policies, once they are [fitted to files](Self::fit_to_files).
    pub(super) for_files: BTreeMap<PolicyId, Arc<ManifestPolicy>>,
}

impl Policies {
    pub fn load(documents: Documents, compiler: &Compiler, point: EnforcementPoint) -> Self {
        let mut plan = Plan::default();
        plan.coverage.warnings.clone_from(&documents.warnings);
        plan.coverage.gaps.clone_from(&documents.missed);
        let mut policies = Self {
            plan,
            point,
            time_limit: compiler.options.time_limit,
            providers: compiler.providers.clone(),
            ..Self::default()
        };
        policies.load_gatekeeper(&documents, compiler);
        if policies.is_blocked || !documents.missed.is_empty() {
            policies.unread.insert(PolicyKind::Constraint);
        }
        for source in compiler.sources.on() {
            policies.load_source(source, &documents);
        }
        policies.plan.policies = policies
            .loaded
            .values()
            .map(|it| it.policy.clone())
            .collect();
        policies.apply_exceptions();
        Self {
            documents,
            ..policies
        }
    }

    /// The plan, with its policies told of these kinds and of the files' objects that they look up.
    pub fn plan_for(&self, mut kinds: Vec<KnownKind>, is_cluster: bool) -> Plan {
        let pod = Gvk::new("v1", "Pod");
        if self.pods.is_some() && kinds.iter().all(|it| it.gvk != pod) {
            kinds.push(KnownKind::unknown(pod));
        }
        let mut given = BTreeMap::<(Gvk, Usage), Vec<&Value>>::new();
        let queried = self.documents.queried.iter();
        for (query, found) in queried.filter(|(query, _)| query.is_for_files) {
            let usage = match query.searches_audited_files {
                true => Usage::Lookup,
                false => Usage::Parameter,
            };
            for Document { value, .. } in found.documents.values() {
                let gvk = Gvk::of(value);
                if kinds.iter().all(|it| it.gvk != gvk) {
                    let namespaced = found.is_namespaced;
                    kinds.push(KnownKind {
                        namespaced,
                        ..KnownKind::unknown(gvk.clone())
                    });
                }
                // A query that has found a kind by another name than its own has its plural.
                if let Some(kind) = kinds
                    .iter_mut()
                    .find(|it| it.gvk == gvk && it.gvk.kind != query.gvk.kind)
                {
                    kind.plural.get_or_insert_with(|| query.gvk.kind.clone());
                }
                given.entry((gvk, usage)).or_default().push(value);
            }
        }
        let documents = |gvk: &Gvk, usage| {
            let values = given.get(&(gvk.clone(), usage)).into_iter().flatten();
            values.copied().cloned().collect()
        };
        let mut plan = self.plan.clone();
        plan.resolve(&Catalog {
            kinds,
            is_cluster,
            documents: &documents,
        });
        plan
    }

    /// Whether a policy that did not run may still exist, so that its old results should stay.
    pub fn may_exist(&self, id: &PolicyId) -> bool {
        self.refused.contains_key(id) || self.unread.contains(&PolicyKind::of(id))
    }

    /// When an exception next expires. The policies must then be loaded again.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.iter().copied().min()
    }

    fn apply_exceptions(&mut self) {
        let exceptions = Vec::from_iter(self.exceptions.values().flatten().cloned());
        self.plan.except(&exceptions);
        // While changes to exceptions do not arrive, a deleted one may still hide violations.
        let is_named = |id: &&PolicyId| exceptions.iter().any(|it| it.names(id));
        let named = self.loaded.keys().filter(is_named).cloned();
        self.users.insert(EXCEPTIONS.query(), named.collect());
    }

    pub(super) fn add(&mut self, mut loaded: LoadedPolicy) {
        let (id, coverage) = (PolicyId::clone(loaded.policy.id()), &mut self.plan.coverage);
        if self.loaded.contains_key(&id) {
            let problem = "it is not used, as a constraint has the same kind and name";
            return coverage
                .gaps
                .push(Gap::new(Reason::DuplicatePolicy, id, problem));
        }
        let warning = loaded.rating_warning.take();
        coverage
            .warnings
            .extend(warning.map(|it| Warning::about(&id, it)));
        self.loaded.insert(id, loaded);
    }

    fn load_source(&mut self, source: &dyn PolicySource, documents: &Documents) {
        let mut loading = Loading {
            plan: &mut self.plan,
            earlier: &self.loaded,
            policies: Vec::new(),
            refused: &mut self.refused,
            exceptions: &mut self.exceptions,
            expiries: &mut self.expiries,
        };
        source.load(documents, &mut loading);
        let policies = loading.policies;
        let own = source
            .kinds()
            .iter()
            .map(|it| (it.query(), Some(it.purpose)));
        let references = BTreeSet::from_iter(source.references(documents));
        for (query, purpose) in own.chain(references.into_iter().map(|it| (it, None))) {
            let users = policies
                .iter()
                .filter(|it| purpose.is_some() || it.references.contains(&query));
            let users = Vec::from_iter(users.map(|it| &**it.policy.id()));
            // Pod Security lists the Namespaces only to look for its labels. If it has found none,
            // a refusal is just a warning to the controller, which gates nothing.
            let is_unused = query.label_prefix.is_some() && users.is_empty();
            let found = documents.found(&query);
            (self.plan.coverage.warnings).extend_from_slice(&found.warnings);
            for gap in &found.gaps {
                let mut gap = gap.clone();
                if found.is_forbidden && gap.reason == Reason::PoliciesUnreadable {
                    gap.message += &format!("; {}", query.needed_rule());
                }
                let (gap, coverage) = (
                    with_advice(gap, source.policy_kind()),
                    &mut self.plan.coverage,
                );
                if purpose == Some(Purpose::Listing) {
                    coverage.warnings.push(Warning::general(gap.to_string()));
                } else if is_unused && found.is_forbidden {
                    coverage.warnings.push(Warning::general(gap.to_string()));
                    self.unread.extend(source.policy_kind());
                } else {
                    let affected = users
                        .iter()
                        .copied()
                        .filter(|id| bears_on(&gap, purpose, id));
                    coverage.gaps.push(gap.clone().affecting(affected));
                    self.unread.extend(source.policy_kind());
                }
            }
            if purpose != Some(Purpose::Listing) && !is_unused {
                self.users
                    .entry(query)
                    .or_default()
                    .extend(users.into_iter().cloned());
            }
        }
        policies.into_iter().for_each(|policy| self.add(policy));
    }
}
