//! The ExpansionTemplates and mutators of one snapshot, and the constraints that they concern.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use policy_engine::{
    Enforcement, EnforcementPoint, Gvk, LoadError, Reads,
    expansion::{Expander, Expansion, ExpansionTemplate, Lookup, Mutator, NoProviders},
};
use serde_json::Value;

use super::{Document, Documents, Policies, Role};
use crate::coverage::{Reason, Warning};

/// What auditing the children of one kind takes.
#[derive(Clone, PartialEq)]
pub struct Implied {
    /// Those that may match a child.
    pub constraints: Arc<[usize]>,
    /// Of the parent.
    pub reads: Reads,
    pub reads_namespace: bool,
    /// The results may change while the parent does not.
    pub is_volatile: bool,
}

#[derive(Default)]
pub(super) struct Expansions {
    expander: Expander,
    by_parent: BTreeMap<Gvk, Implied>,
    /// Objects in files have not passed admission yet.
    mutates_parents: bool,
}

impl Policies {
    /// `None` if no constraint can match a child of this kind.
    pub fn implied(&self, parent: &Gvk) -> Option<&Implied> {
        self.expansions.by_parent.get(parent)
    }

    /// Whether a constraint can match an object of this kind, or one of its children.
    pub fn may_match(&self, constraint: usize, gvk: &Gvk, namespaced: bool) -> bool {
        self.constraints[constraint].may_match(gvk, namespaced)
            || self
                .implied(gvk)
                .is_some_and(|implied| implied.constraints.contains(&constraint))
    }

    /// [`Self::may_match`] for some kind of this API group.
    pub fn may_match_group(&self, constraint: usize, group: &str) -> bool {
        self.constraints[constraint].may_match_group(group)
            || (self.expansions.by_parent.iter()).any(|(gvk, implied)| {
                gvk.group == group && implied.constraints.contains(&constraint)
            })
    }

    /// It may wait for a provider.
    pub fn expand(&self, parent: &Value, namespace: Option<&Value>) -> Expansion {
        let providers: &dyn Lookup = match &self.providers {
            Some(registry) => registry.as_ref(),
            None => &NoProviders,
        };
        let expander = &self.expansions.expander;
        match self.expansions.mutates_parents {
            true => expander.expand_manifest(parent, namespace, providers),
            false => expander.expand(parent, namespace, providers),
        }
    }

    /// How a violation is labelled. `action` is that of the ExpansionTemplate behind it.
    pub fn enforcement(&self, constraint: usize, action: Option<&str>) -> Cow<'_, Enforcement> {
        let mut enforcement = Cow::Borrowed(self.constraints[constraint].enforcement());
        if let Some(action) = action {
            enforcement.to_mut().action = action.to_owned();
        }
        enforcement
    }

    pub(super) fn load_expansions(&mut self, documents: &Documents, point: EnforcementPoint) {
        let templates = self.load_each(documents.expansions.values(), ExpansionTemplate::load);
        let mutators = self.load_each(documents.mutators.values(), Mutator::load);
        let (expander, disabled) = Expander::new(templates, mutators);
        self.problems.extend(
            disabled
                .into_iter()
                .map(|disabled| (disabled.id, disabled.problem)),
        );
        self.expansions = Expansions {
            expander,
            by_parent: BTreeMap::new(),
            mutates_parents: point == EnforcementPoint::Offline,
        };
        for parent in self.expansions.expander.parent_kinds() {
            let implied = self.plan_children(&parent);
            if !implied.constraints.is_empty() {
                self.expansions.by_parent.insert(parent, implied);
            }
        }
        let mut hasher = DefaultHasher::new();
        for (name, document) in documents.expansions.iter().chain(&documents.mutators) {
            (name, &document.value["spec"]).hash(&mut hasher);
        }
        self.expansion_id = hasher.finish();
        self.note_expansion_problems(documents);
        self.warn_of_idle_expansion(documents);
    }

    /// Mistakes that would otherwise just let everything pass.
    fn warn_of_idle_expansion(&mut self, documents: &Documents) {
        let mut warnings = Vec::new();
        for document in documents.expansions.values() {
            let slips = slips(&document.value["spec"]).into_iter();
            warnings
                .extend(slips.map(|slip| Warning::general(format!("{}: {slip}", document.id()))));
            let action = document.value["spec"]["enforcementAction"].as_str();
            if let Some(action) =
                action.filter(|action| !["", "deny", "dryrun", "warn"].contains(action))
            {
                warnings.push(Warning::general(format!(
                    "{}: spec.enforcementAction: {action:?} is not deny, dryrun or warn, and does not deny",
                    document.id()
                )));
            }
        }
        for (index, id) in self.ids.iter().enumerate() {
            let mut implied = self.expansions.by_parent.values();
            if documents.constraints[id].value["spec"]["match"]["source"] == "Generated"
                && self.constraints[index].enforcement().applies()
                && !implied.any(|implied| implied.constraints.contains(&index))
            {
                let message = "its source is Generated, and no ExpansionTemplate generates a kind that it matches";
                warnings.push(Warning::about(id, message.to_owned()));
            }
        }
        self.coverage.warnings.extend(warnings);
    }

    fn load_each<'a, T>(
        &mut self,
        documents: impl Iterator<Item = &'a Document>,
        load: fn(&Value) -> Result<T, LoadError>,
    ) -> Vec<T> {
        let loaded = documents.filter_map(|document| {
            load(&document.value)
                .map_err(|error| self.problems.insert(document.id(), error.to_string()))
                .ok()
        });
        loaded.collect()
    }

    fn plan_children(&self, parent: &Gvk) -> Implied {
        let Expansions {
            expander,
            mutates_parents,
            ..
        } = &self.expansions;
        let mut kinds = expander.generated_kinds(parent);
        let indexes = self.matching_generated(&kinds);
        kinds.extend(mutates_parents.then(|| parent.clone()));
        let mutators = || kinds.iter().flat_map(|kind| expander.mutators_for(kind));
        let constraints = || indexes.iter().map(|index| &self.constraints[*index]);
        Implied {
            reads: match mutates_parents {
                true => Reads::whole(),
                false => expander.reads(parent),
            },
            reads_namespace: mutators().any(Mutator::reads_namespace)
                || constraints().any(|constraint| constraint.reads_namespace()),
            is_volatile: mutators().any(Mutator::uses_external_data)
                || constraints().any(|constraint| constraint.is_volatile()),
            constraints: indexes.into(),
        }
    }

    fn matching_generated(&self, kinds: &BTreeSet<Gvk>) -> Vec<usize> {
        self.select(|constraint| {
            kinds
                .iter()
                .any(|kind| constraint.may_match_generated(kind))
        })
    }

    /// One that is not in force is a gap for the constraints whose results it might have changed.
    fn note_expansion_problems(&mut self, documents: &Documents) {
        let expander = &self.expansions.expander;
        let with_descendants = |kinds: Vec<Gvk>| {
            let below = kinds.iter().flat_map(|kind| expander.generated_kinds(kind));
            self.matching_generated(&below.chain(kinds.iter().cloned()).collect())
        };
        let generated: BTreeSet<_> = (self.expansions.by_parent.keys())
            .flat_map(|parent| expander.generated_kinds(parent))
            .collect();
        let mut found = Vec::new();
        for document in documents.expansions.values() {
            let Some(problem) = self.problems.get(&document.id()) else {
                continue;
            };
            let affected =
                match serde_json::from_value::<Gvk>(document.value["spec"]["generatedGVK"].clone())
                {
                    Ok(kind) if !kind.kind.is_empty() => with_descendants(vec![kind]),
                    _ => (0..self.constraints.len()).collect(),
                };
            found.push((document.gap(Reason::ExpansionInvalid, problem), affected));
        }
        for document in documents.mutators.values() {
            let Some(problem) = self.problems.get(&document.id()) else {
                continue;
            };
            let parents = self.expansions.by_parent.keys();
            let targets = (generated.iter())
                .chain(parents.filter(|_| self.expansions.mutates_parents))
                .filter(|kind| may_name(&document.value, kind));
            let affected = with_descendants(targets.cloned().collect());
            found.push((document.gap(Reason::MutatorInvalid, problem), affected));
        }
        if let Some(gap) = documents.unreadable.get(&Role::Mutator)
            && !generated.is_empty()
        {
            found.push((gap.clone(), self.matching_generated(&generated)));
        }
        for (gap, affected) in found {
            if affected.is_empty() {
                self.coverage
                    .warnings
                    .push(Warning::general(gap.to_string()));
            } else {
                let gap = gap.affecting(self.ids_of(&affected));
                self.coverage.gaps.push(gap);
            }
        }
    }
}

/// Whether a mutator that did not load may have been meant for this kind.
fn may_name(mutator: &Value, gvk: &Gvk) -> bool {
    let entries = mutator["spec"]["applyTo"].as_array().into_iter().flatten();
    let named: Vec<_> = entries
        .filter_map(|entry| entry["kinds"].as_array())
        .flatten()
        .collect();
    named.is_empty() || named.iter().any(|kind| **kind == *gvk.kind)
}

/// What is valid in an ExpansionTemplate, and yet leaves policies nothing to find.
fn slips(spec: &Value) -> Vec<String> {
    let mut slips = Vec::new();
    for entry in spec["applyTo"].as_array().into_iter().flatten() {
        for field in ["groups", "versions", "kinds"] {
            let names = entry[field].as_array().into_iter().flatten();
            for name in names.filter_map(Value::as_str) {
                if name.contains('*') || (field == "kinds" && name.starts_with(char::is_lowercase))
                {
                    slips.push(format!(
                        "spec.applyTo.{field}: {name:?} applies to nothing, as names must be exact"
                    ));
                }
            }
        }
    }
    if let Some(source) = spec["templateSource"].as_str()
        && source.ends_with("template.spec")
        && spec["generatedGVK"]["kind"] == "Pod"
    {
        slips.push(format!(
            "spec.templateSource: {source:?} is a Pod's spec; name the template that holds it"
        ));
    }
    slips
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_that_can_find_nothing_is_pointed_out() {
        let cases = [
            ("apps", "Deployment", "spec.template", None),
            (
                "*",
                "Deployment",
                "spec.template",
                Some("spec.applyTo.groups"),
            ),
            (
                "apps",
                "deployment",
                "spec.template",
                Some("spec.applyTo.kinds"),
            ),
            (
                "apps",
                "Deployment",
                "spec.template.spec",
                Some("spec.templateSource"),
            ),
        ];
        for (group, kind, source, field) in cases {
            let found = slips(&json!({
                "applyTo": [{"groups": [group], "versions": ["v1"], "kinds": [kind]}],
                "templateSource": source, "generatedGVK": {"version": "v1", "kind": "Pod"},
            }));
            let fields = found.iter().filter_map(|slip| slip.split(':').next());
            assert_eq!(Vec::from_iter(fields), Vec::from_iter(field));
        }
    }
}
