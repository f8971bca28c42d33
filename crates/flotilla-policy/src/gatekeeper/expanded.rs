//! A constraint that also judges the objects that ExpansionTemplates generate.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    constraint::Constraint,
    enforcement::EnforcementPoint,
    expansion::{Expander, Expansion, Lookup, Mutator},
};
use crate::{
    Projection,
    identity::Gvk,
    inventory::Inventory,
    policy::{Needs, Policy, PolicyId},
    reads::Reads,
    subject::{Child, Implied, Namespace, Subject},
    verdict::{Enforcement, Failure, FailureKind, Message, Verdict},
};

/// The ExpansionTemplates and mutators that are in force, with what they need of each parent.
pub struct Expansions {
    expander: Expander,
    providers: Arc<dyn Lookup + Send + Sync>,
    /// Objects in files have not passed admission yet, where they would be mutated themselves.
    mutates_parents: bool,
    parents: BTreeMap<Gvk, Parent>,
}

struct Parent {
    generated: BTreeSet<Gvk>,
    needs: Needs,
}

impl Expansions {
    /// `version` must change whenever an ExpansionTemplate or a mutator does.
    pub fn new(
        expander: Expander,
        providers: Arc<dyn Lookup + Send + Sync>,
        point: EnforcementPoint,
        version: u64,
    ) -> Self {
        let mutates_parents = point == EnforcementPoint::Offline;
        let parent = |gvk: Gvk| {
            let generated = expander.generated_kinds(&gvk);
            let mutated = generated.iter().chain(mutates_parents.then_some(&gvk));
            let mutators = Vec::from_iter(mutated.flat_map(|kind| expander.mutators_for(kind)));
            let any = |test: fn(&Mutator) -> bool| mutators.iter().copied().any(test);
            let needs = Needs {
                object: match mutates_parents {
                    true => Reads::whole(),
                    false => expander.reads(&gvk),
                },
                namespace: any(Mutator::reads_namespace).then(Reads::default),
                is_volatile: any(Mutator::uses_external_data),
                version,
            };
            (gvk, Parent { generated, needs })
        };
        let parents = expander.parent_kinds().into_iter().map(parent).collect();
        Self {
            expander,
            providers,
            mutates_parents,
            parents,
        }
    }

    /// The children of an object. It may wait for a provider.
    pub fn expand(&self, parent: &Value, namespace: Option<&Value>) -> Expansion {
        let providers = self.providers.as_ref();
        match self.mutates_parents {
            true => self.expander.expand_manifest(parent, namespace, providers),
            false => self.expander.expand(parent, namespace, providers),
        }
    }

    /// The kinds that have a child, or a further descendant, that the constraint can match.
    pub fn parents_for(&self, constraint: &Constraint) -> BTreeSet<Gvk> {
        let may_match = |parent: &Parent| {
            (parent.generated.iter()).any(|kind| constraint.may_match_generated(kind))
        };
        let parents = self.parents.iter().filter(|(_, parent)| may_match(parent));
        parents.map(|(gvk, _)| gvk.clone()).collect()
    }

    /// The kinds of an object's children, of theirs, and so on.
    pub fn generated_kinds(&self, parent: &Gvk) -> BTreeSet<Gvk> {
        self.expander.generated_kinds(parent)
    }

    fn implied(&self, parent: &Subject) -> Implied {
        if let Namespace::Unavailable(cause) = &parent.namespace
            && self.parents[&parent.names.gvk].needs.namespace.is_some()
        {
            return Implied {
                children: Vec::new(),
                failure: Some(Failure::new(FailureKind::Namespace, cause)),
            };
        }
        let expansion = self.expand(&parent.to_json(), parent.namespace.known());
        self.subjects(expansion, parent)
    }

    /// The Pod whose template is at `source` in a document, after `complete` and the mutators.
    pub(crate) fn pod_of(
        &self,
        parent: Value,
        source: &[&str],
        namespace: Option<&Value>,
        complete: &dyn Fn(&mut Value),
    ) -> Expansion {
        let providers = self.providers.as_ref();
        (self.expander).pod_of_manifest(parent, source, namespace, providers, complete)
    }

    /// What the mutators of a workload and of its Pod need of the workload.
    pub(crate) fn needs_for_pod(&self, parent: &Gvk) -> Needs {
        let pod = Gvk::new("v1", "Pod");
        let mutators = [parent, &pod].map(|kind| self.expander.mutators_for(kind));
        let mutators = Vec::from_iter(mutators.into_iter().flatten());
        let any = |test: fn(&Mutator) -> bool| mutators.iter().copied().any(test);
        Needs {
            object: match mutators.is_empty() {
                true => Reads::default(),
                false => Reads::whole(),
            },
            namespace: any(Mutator::reads_namespace).then(Reads::default),
            is_volatile: any(Mutator::uses_external_data),
            version: 0,
        }
    }

    /// Makes the children of `parent` ready to be evaluated.
    pub(crate) fn subjects(&self, expansion: Expansion, parent: &Subject) -> Implied {
        let children = expansion.children.into_iter().map(|child| {
            let projection = Projection::of(&child.object, &Reads::whole());
            let subject = Subject::new(&projection, parent.namespace.clone());
            Child {
                subject: subject.generated().locating(parent.locates),
                prefix: child.message(""),
                action: child.action,
                source: child.source,
                may_differ: self.expander.has_mutators(),
            }
        });
        let failures = expansion.failures.into_iter();
        Implied {
            children: children.collect(),
            failure: failures.max_by_key(|failure| failure.kind == FailureKind::Provider),
        }
    }
}

/// A constraint, and the expansions whose children it judges too.
pub struct ExpandedConstraint {
    constraint: Arc<Constraint>,
    expansions: Arc<Expansions>,
    parents: BTreeSet<Gvk>,
}

impl ExpandedConstraint {
    /// The constraint as a policy. It stays as it is if it can match no generated object.
    pub fn policy(constraint: Arc<Constraint>, expansions: &Arc<Expansions>) -> Arc<dyn Policy> {
        let parents = expansions.parents_for(&constraint);
        if parents.is_empty() {
            return constraint;
        }
        Arc::new(Self {
            constraint,
            expansions: expansions.clone(),
            parents,
        })
    }
}

impl Policy for ExpandedConstraint {
    fn id(&self) -> &Arc<PolicyId> {
        self.constraint.id()
    }

    fn may_match_group(&self, group: &str) -> bool {
        self.constraint.may_match_group(group) || self.parents.iter().any(|gvk| gvk.group == group)
    }

    fn needs(&self, gvk: &Gvk, namespaced: Option<bool>) -> Option<Needs> {
        let own = self.constraint.needs(gvk, namespaced);
        if !self.parents.contains(gvk) {
            return own;
        }
        let (parent, code) = (
            &self.expansions.parents[gvk].needs,
            self.constraint.any_needs(),
        );
        let mut object = parent.object.clone();
        own.inspect(|own| object.merge(&own.object));
        Some(Needs {
            object,
            namespace: code.namespace.or(parent.namespace.clone()),
            is_volatile: code.is_volatile || parent.is_volatile,
            version: code.version.wrapping_add(parent.version),
        })
    }

    fn reads_inventory(&self) -> bool {
        self.constraint.reads_inventory()
    }

    fn inventory_reads(&self, gvk: &Gvk) -> Reads {
        self.constraint.inventory_reads(gvk)
    }

    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        let mut verdict = self.constraint.evaluate(subject, inventory);
        if !self.parents.contains(&subject.names.gvk) {
            return verdict;
        }
        let mut expanding = Duration::ZERO;
        let implied = subject.implied.get_or_init(|| {
            let started = Instant::now();
            let implied = self.expansions.implied(subject);
            expanding = started.elapsed();
            implied
        });
        if let Some(failure) = &implied.failure {
            let own = &mut verdict.get_or_insert_default().failure;
            own.get_or_insert_with(|| failure.clone());
        }
        for child in &implied.children {
            if let Some(mut found) = self.constraint.evaluate(&child.subject, inventory) {
                child.move_fields(&mut found, subject);
                add(verdict.get_or_insert_default(), found, child);
            }
        }
        // A mutator may have waited for a provider, which makes the first policy to ask a slow one.
        verdict
            .iter_mut()
            .for_each(|verdict| verdict.work.time += expanding);
        verdict
    }
}

/// Adds the verdict on a child to that on its parent.
fn add(verdict: &mut Verdict, mut found: Verdict, child: &Child) {
    let relabel = |own: &Arc<Enforcement>| match &child.action {
        Some(action) => Arc::new(own.with_action(action)),
        None => own.clone(),
    };
    let messages = found.messages.iter().map(|message| Message {
        text: format!("{}{}", child.prefix, message.text),
        enforcement: relabel(&message.enforcement),
        ..message.clone()
    });
    found.messages = messages.collect();
    for line in &mut found.prints {
        line.insert_str(0, &child.prefix);
    }
    verdict.merge(found, |_| false);
}
