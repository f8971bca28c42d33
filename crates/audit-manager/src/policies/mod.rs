//! From policy documents, wherever they were read, to the constraints that one audit runs.

mod compiler;
mod documents;
mod expansions;
mod role;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

pub use compiler::{Compiled, Compiler};
pub use documents::{Document, Documents, is_same_version};
use expansions::Expansions;
use policy_engine::{Constraint, EnforcementPoint, Settings};
pub use role::{Role, Source};
use serde::Serialize;

use crate::{
    coverage::{Coverage, Reason, Warning},
    providers::Registry,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ConstraintId {
    pub kind: String,
    pub name: String,
}

impl fmt::Display for ConstraintId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// One loaded snapshot of the policies. Elsewhere a constraint is known by its index here.
#[derive(Default)]
pub struct Policies {
    pub constraints: Vec<Arc<Constraint>>,
    pub ids: Vec<ConstraintId>,
    pub settings: Settings,
    pub time_limit: Duration,
    /// The constraints that did not load, and why.
    pub refused: BTreeMap<ConstraintId, String>,
    /// By `Kind/name`, why a Config, ExpansionTemplate, mutator or Provider is not in force.
    pub problems: BTreeMap<String, String>,
    pub templates_failed: usize,
    /// The exclusions, the inventory or the templates are unknown, so nothing was loaded.
    pub is_blocked: bool,
    /// The gaps and warnings of loading. Every audit's coverage starts from it.
    pub coverage: Coverage,
    /// It changes when an ExpansionTemplate or a mutator does.
    pub expansion_id: u64,
    /// `None` if external data is off.
    pub providers: Option<Arc<Registry>>,
    expansions: Expansions,
}

impl Policies {
    /// Loads what can be loaded. Whatever cannot becomes a gap.
    pub fn load(documents: &Documents, compiler: &Compiler, point: EnforcementPoint) -> Self {
        let mut policies = Self {
            time_limit: compiler.options.time_limit,
            providers: compiler.providers.clone(),
            ..Self::default()
        };
        policies.coverage.warnings.clone_from(&documents.warnings);
        policies.coverage.gaps.clone_from(&documents.missed);
        policies.load_settings(documents);
        if policies.is_blocked {
            return policies;
        }
        policies.load_providers(documents);
        let templates = policies.compile_templates(documents, compiler);
        for (id, document) in &documents.constraints {
            let loaded = match templates.get(&id.kind.to_lowercase()) {
                Some(Compiled {
                    running: Some(template),
                    ..
                }) => compiler
                    .bind(id, &document.value, template, point)
                    .map_err(|error| error.to_string()),
                Some(_) => {
                    policies
                        .refused
                        .insert(id.clone(), "its ConstraintTemplate is invalid".to_owned());
                    continue;
                }
                None => Err(format!(
                    "there is no ConstraintTemplate for the kind {}",
                    id.kind
                )),
            };
            match loaded {
                Ok(constraint) => {
                    policies.constraints.push(constraint);
                    policies.ids.push(id.clone());
                }
                Err(problem) => {
                    policies.coverage.gaps.push(
                        document
                            .gap(Reason::ConstraintInvalid, &problem)
                            .affecting([id]),
                    );
                    policies.refused.insert(id.clone(), problem);
                }
            }
        }
        policies.load_expansions(documents, point);
        policies.report_namesakes(documents);
        policies
    }

    fn report_namesakes(&mut self, documents: &Documents) {
        let is_any_used = !documents.expansions.is_empty()
            || (self.providers.is_some() && self.constraints.iter().any(|it| it.is_volatile()));
        for gap in &documents.namesakes {
            if is_any_used {
                self.coverage.gaps.push(gap.clone());
            } else {
                let warning = Warning::general(gap.to_string());
                self.coverage.warnings.push(warning);
            }
        }
    }

    /// The indexes of the constraints that pass a test.
    pub fn select(&self, test: impl Fn(&Constraint) -> bool) -> Vec<usize> {
        (0..self.constraints.len())
            .filter(|index| test(&self.constraints[*index]))
            .collect()
    }

    pub fn ids_of<'a>(&'a self, indexes: &'a [usize]) -> impl Iterator<Item = &'a ConstraintId> {
        indexes.iter().map(|index| &self.ids[*index])
    }

    fn load_settings(&mut self, documents: &Documents) {
        let mut gaps = documents.blockers.clone();
        let config = documents
            .config
            .iter()
            .map(|config| (config, self.settings.add_config(&config.value)))
            .collect::<Vec<_>>();
        let sync_sets = documents
            .sync_sets
            .values()
            .map(|sync_set| (sync_set, self.settings.add_sync_set(&sync_set.value)));
        for (document, outcome) in config.into_iter().chain(sync_sets) {
            if let Err(error) = outcome {
                self.problems.insert(document.id(), error.to_string());
                gaps.push(document.gap(Reason::PoliciesUnreadable, error));
            }
        }
        self.is_blocked = !gaps.is_empty();
        self.coverage.gaps.extend(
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
                self.coverage.warnings.extend(warnings);
            }
            self.templates_failed += usize::from(compiled.error.is_some());
            let gaps = problems
                .into_iter()
                .map(|(reason, problem)| document.gap(reason, problem).affecting(users()));
            self.coverage.gaps.extend(gaps);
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
