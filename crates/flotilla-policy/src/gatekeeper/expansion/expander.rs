//! Generates an object's children, and runs the mutators on them.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    conflicts::{self, Disabled},
    lookup::Lookup,
    mutation::Mutation,
    mutator::Mutator,
    template::{self, ExpansionTemplate},
};
use crate::{field_path::Step, identity::Gvk, reads::Reads, verdict::Failure};

const MAX_DEPTH: usize = 30;
/// Templates that share a source multiply at each level.
const MAX_CHILDREN: usize = 1000;

/// The ExpansionTemplates and the mutators that are in force.
#[derive(Default)]
pub struct Expander {
    templates: Vec<ExpansionTemplate>,
    /// In the order in which they run.
    mutators: Vec<Mutator>,
}

/// What one object implies.
#[derive(Debug, Default)]
pub struct Expansion {
    /// Its children, theirs, and so on. Each comes before those that it implies.
    pub children: Vec<Child>,
    /// Why a child may be missing or wrong.
    pub failures: Vec<Failure>,
}

/// A generated object.
#[derive(Debug, Clone)]
pub struct Child {
    /// As the mutators left it.
    pub object: Value,
    /// The name of the ExpansionTemplate that made it.
    pub template: Arc<str>,
    /// The template's `enforcementAction`, which overrides a constraint's.
    pub action: Option<Arc<str>>,
    /// The mutators that changed it, as `Kind/name`.
    pub mutators: Vec<Arc<str>>,
    /// The path of its template in the topmost parent.
    pub source: Vec<Step>,
}

impl Child {
    /// A violation's message, as it is reported against the top parent.
    pub fn message(&self, message: &str) -> String {
        format!("[Implied by {}] {message}", self.template)
    }
}

impl Expander {
    /// Leaves out the templates that form a cycle, and the mutators that disagree on an object's shape.
    pub fn new(
        mut templates: Vec<ExpansionTemplate>,
        mut mutators: Vec<Mutator>,
    ) -> (Self, Vec<Disabled>) {
        let mut disabled = conflicts::cycles(&templates);
        disabled.extend(conflicts::disagreements(&mutators));
        let is_enabled = |id: &str| disabled.iter().all(|disabled| disabled.id != id);
        templates.retain(|template| is_enabled(&template.id()));
        mutators.retain(|mutator| is_enabled(&mutator.id));
        // `/` sorts before every letter, so this is by kind and then by name.
        mutators.sort_by(|a, b| a.id.cmp(&b.id));
        let expander = Self {
            templates,
            mutators,
        };
        (expander, disabled)
    }

    /// The kinds that have children.
    pub fn parent_kinds(&self) -> BTreeSet<Gvk> {
        let parents = self.templates.iter().map(|template| &template.parents);
        parents.flatten().cloned().collect()
    }

    /// The kinds of an object's children, of theirs, and so on.
    pub fn generated_kinds(&self, parent: &Gvk) -> BTreeSet<Gvk> {
        template::descendants(&self.templates, parent)
    }

    /// The parts of a parent that [`Self::expand`] reads.
    pub fn reads(&self, parent: &Gvk) -> Reads {
        let mut reads = Reads::default();
        for template in self.templates_for(parent) {
            reads.add(&template.source.split('.').collect::<Vec<_>>());
        }
        reads
    }

    /// The mutators that may apply to an object of this kind.
    pub fn mutators_for<'a>(&'a self, gvk: &'a Gvk) -> impl Iterator<Item = &'a Mutator> {
        self.mutators
            .iter()
            .filter(|mutator| mutator.may_apply(gvk))
    }

    /// The children of a stored object. `namespace` is the Namespace that it is in.
    pub fn expand(
        &self,
        parent: &Value,
        namespace: Option<&Value>,
        providers: &dyn Lookup,
    ) -> Expansion {
        let mut expansion = Expansion::default();
        let mutation = Mutation {
            mutators: &self.mutators,
            namespace,
            providers,
        };
        self.descend(parent, &[], &mutation, 1, &mut expansion);
        expansion
    }

    /// The children of an object that has yet to pass admission, where it is mutated itself.
    pub fn expand_manifest(
        &self,
        parent: &Value,
        namespace: Option<&Value>,
        providers: &dyn Lookup,
    ) -> Expansion {
        let (mut expansion, mut parent) = (Expansion::default(), parent.clone());
        let mutation = Mutation {
            mutators: &self.mutators,
            namespace,
            providers,
        };
        if self.templates_for(&Gvk::of(&parent)).next().is_some() {
            match mutation.apply(&mut parent, false, &mut expansion.failures) {
                Ok(_) => self.descend(&parent, &[], &mutation, 1, &mut expansion),
                Err(failure) => expansion.failures.push(failure),
            }
        }
        expansion
    }

    /// The Pod whose template is at `source` in an object that has yet to pass admission.
    /// `complete` gives it the API server's defaults, which mutators see.
    pub fn pod_of_manifest(
        &self,
        mut parent: Value,
        source: &[&str],
        namespace: Option<&Value>,
        providers: &dyn Lookup,
        complete: &dyn Fn(&mut Value),
    ) -> Expansion {
        let (mut expansion, template) = (Expansion::default(), ExpansionTemplate::of_pod(source));
        let mutation = Mutation {
            mutators: &self.mutators,
            namespace,
            providers,
        };
        let doubts = &mut expansion.failures;
        let made = mutation.apply(&mut parent, false, doubts).and_then(|_| {
            keep_what_pods_get(&mut parent, source);
            let mut object = template.child_of(&parent)?;
            complete(&mut object);
            Ok(Child {
                mutators: mutation.apply(&mut object, true, doubts)?,
                object,
                template: template.name.clone(),
                action: None,
                source: template.steps().collect(),
            })
        });
        match made {
            Ok(child) => expansion.children.push(child),
            Err(failure) => expansion.failures.push(failure),
        }
        expansion
    }

    pub(crate) fn has_mutators(&self) -> bool {
        !self.mutators.is_empty()
    }

    fn templates_for<'a>(&'a self, gvk: &'a Gvk) -> impl Iterator<Item = &'a ExpansionTemplate> {
        self.templates
            .iter()
            .filter(|template| template.parents.contains(gvk))
    }

    fn descend(
        &self,
        parent: &Value,
        above: &[Step],
        mutation: &Mutation,
        depth: usize,
        into: &mut Expansion,
    ) {
        for template in self.templates_for(&Gvk::of(parent)) {
            if depth >= MAX_DEPTH || into.children.len() + into.failures.len() >= MAX_CHILDREN {
                let problem = format!(
                    "an object may imply {MAX_CHILDREN} others, on fewer than {MAX_DEPTH} levels"
                );
                return into
                    .failures
                    .push(Failure::of_expansion(&template.id(), problem));
            }
            let made = template.child_of(parent).and_then(|mut object| {
                let mutators = mutation.apply(&mut object, true, &mut into.failures)?;
                Ok((object, mutators))
            });
            match made {
                Ok((object, mutators)) => {
                    let place = into.children.len();
                    let source = Vec::from_iter(above.iter().cloned().chain(template.steps()));
                    self.descend(&object, &source, mutation, depth + 1, into);
                    into.children.insert(
                        place,
                        Child {
                            object,
                            template: template.name.clone(),
                            action: template.action.clone(),
                            mutators,
                            source,
                        },
                    );
                }
                Err(failure) => into.failures.push(failure),
            }
        }
    }
}

/// Drops what a controller does not copy from a template to its Pods. A template could otherwise
/// claim another owner, and with that the owner's exceptions.
fn keep_what_pods_get(workload: &mut Value, source: &[&str]) {
    let template = source.iter().try_fold(workload, |at, key| at.get_mut(key));
    let Some(template) = template.and_then(Value::as_object_mut) else {
        return;
    };
    template.retain(|key, _| ["metadata", "spec"].contains(&key.as_str()));
    if let Some(Value::Object(metadata)) = template.get_mut("metadata") {
        metadata.retain(|key, _| ["labels", "annotations", "finalizers"].contains(&key.as_str()));
    }
}
