//! Loads Gatekeeper's documents, which depend on each other.

use std::{collections::BTreeMap, sync::Arc};

use audit_core::{Gap, Reason, Warning};
use audit_report::About;
use flotilla_policy::{
    LoadError,
    gatekeeper::{Constraint, EnforcementPoint, ExpandedConstraint, Firing},
};

use super::{
    compiler::{Compiled, Compiler},
    document::Document,
    documents::Documents,
    expansions,
    kind::PolicyKind,
    load::Policies,
    loaded::LoadedPolicy,
    role::{CONSTRAINT_VERSION, Role},
    source::with_advice,
};

impl Policies {
    pub(super) fn load_gatekeeper(&mut self, documents: &Documents, compiler: &Compiler) {
        self.load_settings(documents);
        if !self.is_blocked {
            self.load_providers(documents);
            self.load_constraints(documents, compiler);
            self.load_expansions(documents, compiler);
            self.report_duplicates(documents);
        }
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

    fn load_expansions(&mut self, documents: &Documents, compiler: &Compiler) {
        let loader = expansions::Loader {
            documents,
            constraints: &self.constraints,
            point: match compiler.is_for_files {
                true => EnforcementPoint::Offline,
                false => self.point,
            },
            problems: &mut self.problems,
            coverage: &mut self.plan.coverage,
        };
        let expansions = Arc::new(loader.load(self.providers.clone()));
        for (id, constraint) in self.constraints.clone() {
            let enforcement = constraint.enforcement().clone();
            let policy = ExpandedConstraint::policy(constraint, &expansions);
            let mut loaded = LoadedPolicy::new(policy, enforcement, documents.constraints.get(&id));
            let template = documents.templates.get(&id.kind.to_lowercase());
            let described = documents.constraints.get(&id).into_iter().chain(template);
            (loaded.about, loaded.rating_warning) =
                About::of(&Vec::from_iter(described.map(|it| &it.value)));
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
