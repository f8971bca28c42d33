//! Loads the ExpansionTemplates and mutators, and says which constraints a bad one concerns.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use audit_core::{Coverage, Gap, Reason, Warning};
use flotilla_policy::{
    Gvk, LoadError, PolicyId,
    gatekeeper::{
        Constraint, EnforcementPoint, Expansions,
        expansion::{Expander, ExpansionTemplate, Lookup, Mutator, NoProviders},
    },
};
use serde_json::Value;

use super::{document::Document, documents::Documents, role::Role};
use crate::providers::Registry;

pub struct Loader<'a> {
    pub documents: &'a Documents,
    pub constraints: &'a BTreeMap<PolicyId, Arc<Constraint>>,
    pub point: EnforcementPoint,
    /// By `Kind/name`, why a document is not in force.
    pub problems: &'a mut BTreeMap<String, String>,
    pub coverage: &'a mut Coverage,
}

impl Loader<'_> {
    pub fn load(mut self, providers: Option<Arc<Registry>>) -> Expansions {
        let documents = self.documents;
        let templates = self.load_each(&documents.expansions, ExpansionTemplate::load);
        let mutators = self.load_each(&documents.mutators, Mutator::load);
        let (expander, disabled) = Expander::new(templates, mutators);
        self.problems
            .extend(disabled.into_iter().map(|it| (it.id, it.problem)));
        let mut hasher = DefaultHasher::new();
        for (name, document) in documents.expansions.iter().chain(&documents.mutators) {
            (name, &document.value["spec"]).hash(&mut hasher);
        }
        let providers: Arc<dyn Lookup + Send + Sync> = match providers {
            Some(registry) => registry,
            None => Arc::new(NoProviders),
        };
        let expansions = Expansions::new(expander, providers, self.point, hasher.finish());
        self.note_problems(&expansions);
        self.warn_of_idle(&expansions);
        expansions
    }

    fn load_each<T>(
        &mut self,
        documents: &BTreeMap<String, Document>,
        load: fn(&Value) -> Result<T, LoadError>,
    ) -> Vec<T> {
        let loaded = documents.values().filter_map(|document| {
            let note = |error: LoadError| self.problems.insert(document.id(), error.to_string());
            load(&document.value).map_err(note).ok()
        });
        loaded.collect()
    }

    /// Mistakes that would otherwise just let everything pass.
    fn warn_of_idle(&mut self, expansions: &Expansions) {
        for document in self.documents.expansions.values() {
            let warning = |mistake| Warning::general(format!("{}: {mistake}", document.id()));
            let warnings = mistakes(&document.value["spec"]).into_iter().map(warning);
            self.coverage.warnings.extend(warnings);
        }
        for (id, constraint) in self.constraints {
            if self.documents.constraints[id].value["spec"]["match"]["source"] == "Generated"
                && constraint.enforcement().applies()
                && expansions.parents_for(constraint).is_empty()
            {
                let message = "its source is Generated, and no ExpansionTemplate generates a kind that it matches";
                let warning = Warning::about(id, message.to_owned());
                self.coverage.warnings.push(warning);
            }
        }
    }

    /// A document that is not in force is a gap for the constraints whose results it might have changed.
    fn note_problems(&mut self, expansions: &Expansions) {
        let (documents, constraints) = (self.documents, self.constraints);
        let parents = constraints.values().map(|it| expansions.parents_for(it));
        let parents = BTreeSet::from_iter(parents.flatten());
        let coverage = &mut *self.coverage;
        let generated =
            BTreeSet::from_iter(parents.iter().flat_map(|it| expansions.generated_kinds(it)));
        // `None` stands for any kind.
        let mut note = |gap: Gap, kinds: Option<Vec<Gvk>>| {
            let kinds = kinds.map(|kinds| {
                let below = kinds.iter().flat_map(|it| expansions.generated_kinds(it));
                Vec::from_iter(below.chain(kinds.iter().cloned()))
            });
            let affected = constraints.iter().filter(|(_, constraint)| {
                (kinds.as_ref())
                    .is_none_or(|kinds| kinds.iter().any(|it| constraint.may_match_generated(it)))
            });
            let gap = gap.affecting(affected.map(|(id, _)| id));
            match gap.constraints.is_empty() {
                true => coverage.warnings.push(Warning::general(gap.to_string())),
                false => coverage.gaps.push(gap),
            }
        };
        let broken = |document| Some((document, self.problems.get(&Document::id(document))?));
        for (document, problem) in documents.expansions.values().filter_map(broken) {
            let kind =
                serde_json::from_value::<Gvk>(document.value["spec"]["generatedGVK"].clone());
            let kind = kind.ok().filter(|it| !it.kind.is_empty());
            let gap = document.gap(Reason::ExpansionInvalid, problem);
            note(gap, kind.map(|kind| vec![kind]));
        }
        // Only in files are the parents mutated too.
        let is_offline = self.point == EnforcementPoint::Offline;
        for (document, problem) in documents.mutators.values().filter_map(broken) {
            let mutated = generated
                .iter()
                .chain(parents.iter().filter(|_| is_offline));
            let targets = mutated.filter(|kind| may_name(&document.value, kind));
            let gap = document.gap(Reason::MutatorInvalid, problem);
            note(gap, Some(targets.cloned().collect()));
        }
        if let Some(gap) = documents.unreadable.get(&Role::Mutator)
            && !generated.is_empty()
        {
            note(gap.clone(), Some(Vec::from_iter(generated)));
        }
    }
}

/// Tells whether a mutator that did not load may have been meant for this kind.
fn may_name(mutator: &Value, gvk: &Gvk) -> bool {
    let entries = mutator["spec"]["applyTo"].as_array().into_iter().flatten();
    let lists = entries.filter_map(|entry| entry["kinds"].as_array());
    let named = Vec::from_iter(lists.flatten());
    named.is_empty() || named.iter().any(|kind| **kind == *gvk.kind)
}

/// What is valid in an ExpansionTemplate, and yet leaves policies nothing to find.
fn mistakes(spec: &Value) -> Vec<String> {
    let mut mistakes = Vec::new();
    if let Some(source) = spec["templateSource"].as_str()
        && source.ends_with("template.spec")
        && spec["generatedGVK"]["kind"] == "Pod"
    {
        mistakes.push(format!(
            "spec.templateSource: {source:?} is a Pod's spec; name the template that holds it"
        ));
    }
    let action = spec["enforcementAction"].as_str();
    if let Some(action) = action.filter(|action| !["", "deny", "dryrun", "warn"].contains(action)) {
        mistakes.push(format!(
            "spec.enforcementAction: {action:?} is not deny, dryrun or warn, and does not deny"
        ));
    }
    mistakes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_that_can_find_nothing_is_pointed_out() {
        let cases = [
            ("spec.template", None),
            ("spec.template.spec", Some("spec.templateSource")),
        ];
        for (source, field) in cases {
            let found = mistakes(&json!({
                "applyTo": [{"groups": ["apps"], "versions": ["v1"], "kinds": ["Deployment"]}],
                "templateSource": source, "generatedGVK": {"version": "v1", "kind": "Pod"},
            }));
            let fields = found.iter().filter_map(|mistake| mistake.split(':').next());
            assert_eq!(Vec::from_iter(fields), Vec::from_iter(field));
        }
    }
}
