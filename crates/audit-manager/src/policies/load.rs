//! Loads what can be loaded. Whatever cannot becomes a gap.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use audit_core::{Plan, Reason, Warning};
use policy_engine::{
    Policy, PolicyId,
    gatekeeper::{Constraint, EnforcementPoint, Evaluator, ExpandedConstraint, Expansions},
};

use super::{
    compiler::{Compiled, Compiler},
    documents::Documents,
    expansions,
    role::Role,
};
use crate::providers::Registry;

/// Policy documents, and what they came to.
#[derive(Default)]
pub struct Policies {
    pub documents: Documents,
    pub point: EnforcementPoint,
    pub time_limit: Duration,
    /// The constraints that loaded.
    pub constraints: BTreeMap<PolicyId, Arc<Constraint>>,
    /// Those as policies, in the same order, and the gaps and warnings of loading. It has no kind yet.
    pub plan: Plan,
    /// The constraints that did not load, and why.
    pub refused: BTreeMap<PolicyId, String>,
    /// By `Kind/name`, why a Config, ExpansionTemplate, mutator or Provider is not in force.
    pub problems: BTreeMap<String, String>,
    pub templates_failed: usize,
    /// What runs each template that has code.
    pub evaluators: Vec<Evaluator>,
    /// The exclusions, the inventory or the templates are unknown, so nothing was loaded.
    pub is_blocked: bool,
    /// `None` if external data is off.
    pub providers: Option<Arc<Registry>>,
    /// `None` if nothing was loaded.
    pub expansions: Option<Arc<Expansions>>,
}

impl Policies {
    pub fn load(documents: Documents, compiler: &Compiler, point: EnforcementPoint) -> Self {
        let mut policies = Self {
            point,
            time_limit: compiler.options.time_limit,
            providers: compiler.providers.clone(),
            ..Self::default()
        };
        policies
            .plan
            .coverage
            .warnings
            .clone_from(&documents.warnings);
        policies.plan.coverage.gaps.clone_from(&documents.missed);
        policies.load_settings(&documents);
        if !policies.is_blocked {
            policies.load_providers(&documents);
            policies.load_constraints(&documents, compiler);
            policies.load_expansions(&documents);
            policies.report_namesakes(&documents);
        }
        Self {
            documents,
            ..policies
        }
    }

    fn load_constraints(&mut self, documents: &Documents, compiler: &Compiler) {
        let templates = self.compile_templates(documents, compiler);
        for (id, document) in &documents.constraints {
            let loaded = match templates.get(&id.kind.to_lowercase()).map(|it| &it.running) {
                Some(Some(template)) => (compiler.bind(id, &document.value, template, self.point))
                    .map_err(|error| error.to_string()),
                Some(None) => {
                    let problem = "its ConstraintTemplate is invalid".to_owned();
                    self.refused.insert(id.clone(), problem);
                    continue;
                }
                None => Err(format!(
                    "there is no ConstraintTemplate for the kind {}",
                    id.kind
                )),
            };
            match loaded {
                Ok(constraint) => drop(self.constraints.insert(id.clone(), constraint)),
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
        let policy = |it: &Arc<Constraint>| -> Arc<dyn Policy> {
            ExpandedConstraint::policy(it.clone(), &expansions)
        };
        self.plan.policies = self.constraints.values().map(policy).collect();
        self.expansions = Some(expansions);
    }

    fn report_namesakes(&mut self, documents: &Documents) {
        let is_any_used = !documents.expansions.is_empty()
            || (self.providers.is_some()
                && self
                    .constraints
                    .values()
                    .any(|it| it.any_needs().is_volatile));
        for gap in &documents.namesakes {
            if is_any_used {
                self.plan.coverage.gaps.push(gap.clone());
            } else {
                let warning = Warning::general(gap.to_string());
                self.plan.coverage.warnings.push(warning);
            }
        }
    }

    fn load_settings(&mut self, documents: &Documents) {
        let mut gaps = documents.blockers.clone();
        let config = documents
            .config
            .iter()
            .map(|config| (config, self.plan.settings.add_config(&config.value)))
            .collect::<Vec<_>>();
        let sync_sets = documents
            .sync_sets
            .values()
            .map(|sync_set| (sync_set, self.plan.settings.add_sync_set(&sync_set.value)));
        for (document, outcome) in config.into_iter().chain(sync_sets) {
            if let Err(error) = outcome {
                self.problems.insert(document.id(), error.to_string());
                gaps.push(document.gap(Reason::PoliciesUnreadable, error));
            }
        }
        self.is_blocked = !gaps.is_empty();
        self.plan.coverage.gaps.extend(
            gaps.into_iter()
                .map(|gap| gap.affecting(documents.constraints.keys())),
        );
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
            let users = || {
                documents
                    .constraints
                    .keys()
                    .filter(|id| id.kind.eq_ignore_ascii_case(name))
            };
            let mut problems = match (&compiled.error, &compiled.running) {
                (Some(error), Some(_)) => vec![(
                    Reason::TemplateOutdated,
                    format!("{error}; its previous code is still running"),
                )],
                (Some(error), None) => vec![(Reason::TemplateInvalid, error.to_string())],
                (None, _) => Vec::new(),
            };
            if let Some(template) = &compiled.running {
                self.evaluators.push(template.evaluator());
                problems.extend(
                    template
                        .broken_expressions()
                        .into_iter()
                        .map(|problem| (Reason::ExpressionInvalid, problem)),
                );
                let warnings = users().flat_map(|id| {
                    template
                        .warnings()
                        .iter()
                        .map(|warning| Warning::about(id, warning.clone()))
                });
                self.plan.coverage.warnings.extend(warnings);
            }
            self.templates_failed += usize::from(compiled.error.is_some());
            let gaps = problems
                .into_iter()
                .map(|(reason, problem)| document.gap(reason, problem).affecting(users()));
            self.plan.coverage.gaps.extend(gaps);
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
        registry.configure(
            providers
                .clone()
                .map(|(name, document)| (name, &document.value)),
        );
        self.problems.extend(
            providers.filter_map(|(name, document)| Some((document.id(), registry.problem(name)?))),
        );
    }
}
