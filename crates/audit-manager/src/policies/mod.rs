//! From policy documents, wherever they were read, to the constraints that one audit runs.

mod compiler;
mod documents;

use std::{collections::BTreeMap, fmt, time::Duration};

pub use compiler::{Compiled, Compiler};
pub use documents::{Document, Documents, Role};
use policy_engine::{Constraint, EnforcementPoint, Gvk, Settings};
use serde::Serialize;

use crate::coverage::{Coverage, Reason, Warning};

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
    pub constraints: Vec<Constraint>,
    pub ids: Vec<ConstraintId>,
    pub settings: Settings,
    pub time_limit: Duration,
    /// The constraints that did not load, and why.
    pub refused: BTreeMap<ConstraintId, String>,
    pub templates_failed: usize,
    /// The exclusions, the inventory or the templates are unknown, so nothing was loaded.
    pub is_blocked: bool,
    /// The gaps and warnings of loading. Every audit's coverage starts from it.
    pub coverage: Coverage,
}

impl Policies {
    /// Loads what can be loaded. Whatever cannot becomes a gap.
    pub fn load(documents: &Documents, compiler: &Compiler, point: EnforcementPoint) -> Self {
        let mut policies = Self {
            time_limit: compiler.options.time_limit,
            ..Self::default()
        };
        policies.coverage.warnings.clone_from(&documents.warnings);
        policies.coverage.gaps.clone_from(&documents.missed);
        policies.load_settings(documents);
        if policies.is_blocked {
            return policies;
        }
        let templates = policies.compile_templates(documents, compiler);
        for (id, document) in &documents.constraints {
            let loaded = match templates.get(&id.kind.to_lowercase()) {
                Some(Compiled {
                    running: Some(template),
                    ..
                }) => Constraint::load(&document.value, template.clone(), point)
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
        policies.note_expansions(documents);
        policies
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
            gaps.extend(
                outcome
                    .err()
                    .map(|error| document.gap(Reason::PoliciesUnreadable, error)),
            );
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
        compiler.retain(|name| documents.templates.contains_key(name));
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

    fn note_expansions(&mut self, documents: &Documents) {
        for document in documents.expansions.values() {
            let generated: Gvk =
                serde_json::from_value(document.value["spec"]["generatedGVK"].clone())
                    .unwrap_or_default();
            let affected = self.select(|constraint| constraint.may_match_generated(&generated));
            if !affected.is_empty() {
                let message = format!(
                    "expansion is not supported, so the {} objects that it implies were not audited; \
                     --enable-generator-resource-expansion=false accepts that",
                    generated.kind
                );
                let gap = document
                    .gap(Reason::ExpansionUnsupported, message)
                    .affecting(self.ids_of(&affected));
                self.coverage.gaps.push(gap);
            }
        }
    }
}
