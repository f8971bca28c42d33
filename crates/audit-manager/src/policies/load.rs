//! Loads what can be loaded. Whatever cannot becomes a gap.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use audit_core::{Gap, Plan, Reason, Warning};
use flotilla_policy::{
    Catalog, Gvk, KnownKind, LoadError, PolicyId,
    gatekeeper::{Constraint, EnforcementPoint, Evaluator, ExpandedConstraint, Expansions, Firing},
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    compiler::{Compiled, Compiler},
    document::Document,
    documents::Documents,
    exceptions::EXCEPTIONS,
    expansions,
    kind::PolicyKind,
    loaded::LoadedPolicy,
    query::Query,
    role::{CONSTRAINT_VERSION, Role},
    source::{LoadedExceptions, Loading, PolicySource, Purpose, with_advice},
};
use crate::providers::Registry;

/// Policy documents, and what they came to.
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
        policies.load_settings(&documents);
        if !policies.is_blocked {
            policies.load_providers(&documents);
            policies.load_constraints(&documents, compiler);
            policies.load_expansions(&documents);
            policies.report_duplicates(&documents);
        }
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
        let mut given = BTreeMap::<Gvk, Vec<&Value>>::new();
        let queried = self.documents.queried.iter();
        let mut queried = Vec::from_iter(queried.filter(|(query, _)| query.is_for_files));
        // What only `--policies` may supply comes last, and so counts.
        queried.sort_by_key(|(query, _)| !query.searches_audited_files);
        for (_, found) in queried {
            for Document { value, .. } in found.documents.values() {
                let gvk = Gvk::of(value);
                if kinds.iter().all(|it| it.gvk != gvk) {
                    let namespaced = found.is_namespaced;
                    kinds.push(KnownKind {
                        namespaced,
                        ..KnownKind::unknown(gvk.clone())
                    });
                }
                given.entry(gvk).or_default().push(value);
            }
        }
        let documents = |gvk: &Gvk| {
            given
                .get(gvk)
                .into_iter()
                .flatten()
                .copied()
                .cloned()
                .collect()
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
        let all = self.exceptions.values().flatten().map(|it| it.reference());
        all.filter(|it| !it.is_expired)
            .filter_map(|it| it.expires)
            .min()
    }

    fn apply_exceptions(&mut self) {
        let exceptions = Vec::from_iter(self.exceptions.values().flatten().cloned());
        self.plan.except(&exceptions);
        // While changes to exceptions do not arrive, a deleted one may still hide violations.
        let is_named = |id: &&PolicyId| exceptions.iter().any(|it| it.names(id));
        let named = self.loaded.keys().filter(is_named).cloned();
        self.users.insert(EXCEPTIONS.query(), named.collect());
    }

    fn add(&mut self, mut loaded: LoadedPolicy) {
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
            // An audit of other policies needs no right to list the objects that labels may be on.
            let is_unused = query.label_prefix.is_some() && users.is_empty();
            let found = documents.found(&query);
            for gap in &found.gaps {
                let (gap, coverage) = (
                    with_advice(gap.clone(), source.policy_kind()),
                    &mut self.plan.coverage,
                );
                if purpose == Some(Purpose::Listing) {
                    coverage.warnings.push(Warning::general(gap.to_string()));
                } else if is_unused && found.is_forbidden {
                    coverage.warnings.push(Warning::general(gap.to_string()));
                    self.unread.extend(source.policy_kind());
                } else {
                    coverage.gaps.push(gap.affecting(users.iter().copied()));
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

    fn load_constraints(&mut self, documents: &Documents, compiler: &Compiler) {
        let templates = self.compile_templates(documents, compiler);
        for (id, document) in &documents.constraints {
            let kind = &id.kind;
            let loaded = match templates.get(&kind.to_lowercase()).map(|it| &it.running) {
                Some(Some(template)) => (compiler.bind(id, &document.value, template, self.point))
                    .map_err(|error| error.to_string()),
                Some(None) => {
                    let problem = "its ConstraintTemplate is invalid".to_owned();
                    self.refused.insert(id.clone(), problem);
                    continue;
                }
                None => Err(format!(
                    "there is no ConstraintTemplate for the kind {kind}"
                )),
            };
            match loaded {
                Ok(constraint) => {
                    let warning = firing_warning(&constraint).map(|it| Warning::about(id, it));
                    self.plan.coverage.warnings.extend(warning);
                    self.constraints.insert(id.clone(), constraint);
                }
                Err(problem) => {
                    let gap = document.gap(Reason::ConstraintInvalid, &problem);
                    self.plan.coverage.gaps.push(gap.affecting([id]));
                    self.refused.insert(id.clone(), problem);
                }
            }
        }
    }

    fn load_expansions(&mut self, documents: &Documents) {
        let loader = expansions::Loader {
            documents,
            constraints: &self.constraints,
            point: self.point,
            problems: &mut self.problems,
            coverage: &mut self.plan.coverage,
        };
        let expansions = Arc::new(loader.load(self.providers.clone()));
        for (id, constraint) in self.constraints.clone() {
            let enforcement = constraint.enforcement().clone();
            let policy = ExpandedConstraint::policy(constraint, &expansions);
            let mut loaded = LoadedPolicy::new(policy, enforcement, documents.constraints.get(&id));
            CONSTRAINT_VERSION.clone_into(&mut loaded.gvk.version);
            self.add(loaded);
        }
        self.expansions = Some(expansions);
    }

    fn report_duplicates(&mut self, documents: &Documents) {
        let asks_providers = |it: &Arc<Constraint>| it.any_needs().is_volatile;
        let is_any_used = !documents.expansions.is_empty()
            || (self.providers.is_some() && self.constraints.values().any(asks_providers));
        for gap in &documents.duplicates {
            if is_any_used {
                self.plan.coverage.gaps.push(gap.clone());
            } else {
                let warning = Warning::general(gap.to_string());
                self.plan.coverage.warnings.push(warning);
            }
        }
    }

    fn load_settings(&mut self, documents: &Documents) {
        let advised = |gap: &Gap| with_advice(gap.clone(), Some(PolicyKind::Constraint));
        let mut gaps = Vec::from_iter(documents.blockers.iter().map(advised));
        let mut note = |document: &Document, added: Result<(), LoadError>| {
            if let Err(error) = added {
                self.problems.insert(document.id(), error.to_string());
                gaps.push(document.gap(Reason::PoliciesUnreadable, error));
            }
        };
        if let Some(config) = &documents.config {
            note(config, self.plan.settings.add_config(&config.value));
        }
        for sync_set in documents.sync_sets.values() {
            note(sync_set, self.plan.settings.add_sync_set(&sync_set.value));
        }
        self.is_blocked = !gaps.is_empty();
        let affecting_all = |gap: Gap| gap.affecting(documents.constraints.keys());
        let gaps = gaps.into_iter().map(affecting_all);
        self.plan.coverage.gaps.extend(gaps);
    }

    fn compile_templates(
        &mut self,
        documents: &Documents,
        compiler: &Compiler,
    ) -> BTreeMap<String, Compiled> {
        compiler.retain(documents);
        let mut templates = BTreeMap::new();
        for (name, document) in &documents.templates {
            let compiled = compiler.compile(&document.value);
            let ids = documents.constraints.keys();
            let users = Vec::from_iter(ids.filter(|id| id.kind.eq_ignore_ascii_case(name)));
            let coverage = &mut self.plan.coverage;
            let mut note = |reason, problem: String| {
                let gap = document.gap(reason, problem);
                coverage.gaps.push(gap.affecting(users.iter().copied()));
            };
            match (&compiled.error, &compiled.running) {
                (Some(error), Some(_)) => note(
                    Reason::TemplateOutdated,
                    format!("{error}; its previous code is still running"),
                ),
                (Some(error), None) => note(Reason::TemplateInvalid, error.to_string()),
                (None, _) => {}
            }
            if let Some(template) = &compiled.running {
                self.evaluators.push(template.evaluator());
                for problem in template.broken_expressions() {
                    note(Reason::ExpressionInvalid, problem);
                }
                for id in &users {
                    let about = |warning: &String| Warning::about(id, warning.clone());
                    coverage
                        .warnings
                        .extend(template.warnings().iter().map(about));
                }
            }
            self.templates_failed += usize::from(compiled.error.is_some());
            templates.insert(name.clone(), compiled);
        }
        templates
    }

    fn load_providers(&mut self, documents: &Documents) {
        let Some(registry) = &self.providers else {
            return;
        };
        if let Some(gap) = documents.unreadable.get(&Role::Provider) {
            return registry.mark_unreadable(gap.to_string());
        }
        let providers = documents.providers.iter();
        registry.configure(providers.map(|(name, document)| (name, &document.value)));
        for (name, document) in &documents.providers {
            if let Some(problem) = registry.problem(name) {
                self.problems.insert(document.id(), problem);
            }
        }
    }
}

fn firing_warning(constraint: &Constraint) -> Option<String> {
    let fields = constraint.admission_only_reads().join(" or ");
    let request = format!("the request's {fields}, which only admission has");
    Some(match constraint.firing() {
        _ if !constraint.enforcement().applies() => return None,
        Firing::Possible => return None,
        Firing::Undecided => format!("its results in an audit may differ: it reads {request}"),
        Firing::PartlyAtAdmission => {
            format!("a part of it cannot fire in an audit: it needs {request}")
        }
        Firing::OnlyAtAdmission => format!("it cannot fire in an audit: it needs {request}"),
        Firing::Never => "it cannot fire with these parameters".to_owned(),
        Firing::UnknownField(field) => {
            format!("it reads the field {field:?} of the review, which has none")
        }
    })
}
