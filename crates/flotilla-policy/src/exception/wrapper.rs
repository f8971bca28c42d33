//! A policy, and the exceptions that name it.

use std::{
    cell::LazyCell,
    cmp::Reverse,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use jiff::Timestamp;
use policy_reads::Node;
use policy_rego::Topic;

use super::document::{EXCEPTION_KIND, Exception};
use crate::{
    catalog::Catalog,
    identity::{Gvk, Names},
    inventory::Inventory,
    owner::Owner,
    policy::{Needs, Note, Policy, PolicyId, Resolved},
    reads::Reads,
    subject::{Namespace, Subject},
    verdict::{Failure, FailureKind, Verdict},
};

const OWNERS: [&str; 2] = ["metadata", "ownerReferences"];

/// A policy whose verdicts say which exceptions cover each message.
pub struct ExceptedPolicy {
    policy: Arc<dyn Policy>,
    /// The one that lasts longest comes first, so those that have expired come last.
    exceptions: Vec<Arc<Exception>>,
}

impl ExceptedPolicy {
    /// The policy under these exceptions. It stays as it is if none of them names it.
    pub fn wrap(policy: Arc<dyn Policy>, exceptions: &[Arc<Exception>]) -> Arc<dyn Policy> {
        let own = exceptions.iter().filter(|it| it.names(policy.id()));
        let mut exceptions = Vec::from_iter(own.cloned());
        if exceptions.is_empty() {
            return policy;
        }
        exceptions.sort_by_cached_key(|it| {
            let expires = it.reference().expires.unwrap_or(Timestamp::MAX);
            (Reverse(expires), it.reference().name.clone())
        });
        Arc::new(Self { policy, exceptions })
    }

    fn note_exceptions(&self, subject: &Subject, verdict: &mut Verdict) {
        let owners = LazyCell::new(|| owners_of(subject));
        let namespace = subject.namespace.known();
        for exception in &self.exceptions {
            let reference = exception.reference();
            let covers_object = LazyCell::new(|| {
                let mut covers = exception.covers_object(&subject.names, namespace);
                if exception.reads_owners() {
                    for owner in owners.iter() {
                        if let Ok(false) = covers {
                            covers = exception.covers_object(owner, namespace);
                        }
                    }
                }
                covers
            });
            for (index, message) in verdict.messages.iter().enumerate() {
                let first = verdict.exceptions.get(index).and_then(|it| it.first());
                let is_excepted = first.is_some_and(|it| !it.is_expired);
                if (is_excepted && reference.is_expired) || !exception.covers_message(message) {
                    continue;
                }
                match *covers_object {
                    Ok(true) => {
                        let count = verdict.messages.len();
                        verdict.exceptions.resize_with(count, Vec::new);
                        verdict.exceptions[index].push(reference.clone());
                    }
                    Err(_) if !reference.is_expired => {
                        let failure = || unknown_namespace(&reference.name, subject);
                        verdict.failure.get_or_insert_with(failure);
                    }
                    _ => break,
                }
            }
        }
    }
}

// A method that kept its default here would be lost for every policy that has an exception.
#[warn(clippy::missing_trait_methods)]
impl Policy for ExceptedPolicy {
    fn id(&self) -> &Arc<PolicyId> {
        self.policy.id()
    }

    fn may_match_group(&self, group: &str) -> bool {
        self.policy.may_match_group(group)
    }

    fn needs(&self, gvk: &Gvk, namespaced: Option<bool>) -> Option<Needs> {
        let mut needs = self.policy.needs(gvk, namespaced)?;
        for exception in self.exceptions.iter().filter(|it| it.may_cover(gvk)) {
            let mut hasher = DefaultHasher::new();
            (needs.version, exception.version).hash(&mut hasher);
            needs.version = hasher.finish();
            if exception.reads_owners() && Owner::is_replica_kind(gvk) {
                needs.object.add(&OWNERS);
            }
            if exception.reads_namespace() {
                let labels = Reads::default();
                needs.namespace.get_or_insert_default().merge(&labels);
            }
        }
        Some(needs)
    }

    fn resolve(&self, catalog: &Catalog) -> Option<Resolved> {
        let mut resolved = self.policy.resolve(catalog)?;
        resolved.policy = Self::wrap(resolved.policy, &self.exceptions);
        Some(resolved)
    }

    fn looks_up(&self) -> bool {
        self.policy.looks_up()
    }

    fn shared_topics(&self) -> &[Topic] {
        self.policy.shared_topics()
    }

    fn reads_inventory(&self) -> bool {
        self.policy.reads_inventory()
    }

    fn inventory_reads(&self, gvk: &Gvk) -> Reads {
        self.policy.inventory_reads(gvk)
    }

    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        let mut verdict = self.policy.evaluate(subject, inventory)?;
        if !verdict.messages.is_empty() {
            self.note_exceptions(subject, &mut verdict);
        }
        Some(verdict)
    }

    fn note(&self, subject: &Subject) -> Option<Note> {
        self.policy.note(subject)
    }
}

/// The workloads above a replica. Each has the replica's labels, as its own were not read.
fn owners_of(subject: &Subject) -> Vec<Names> {
    let references = subject.object.at(&OWNERS).map(Node::into_json);
    let references = references.filter(|_| Owner::is_replica_kind(&subject.names.gvk));
    let references = references.and_then(|it| serde_json::from_value(it).ok());
    let owner = references.and_then(Owner::controller);
    let labels = || (*subject.names.labels).clone();
    let parent = owner.as_ref().and_then(|owner| owner.parent(labels));
    let names = |owner: Owner| Names {
        gvk: Gvk::new(&owner.api_version, &owner.kind),
        name: owner.name,
        generate_name: String::new(),
        ..Names::of_projection(&subject.object)
    };
    owner.into_iter().chain(parent).map(names).collect()
}

fn unknown_namespace(exception: &str, subject: &Subject) -> Failure {
    let cause: &str = match &subject.namespace {
        Namespace::Unavailable(cause) => cause,
        _ => "it needs the object's Namespace",
    };
    let message = format!("{EXCEPTION_KIND}/{exception} may cover it, but {cause}");
    Failure::new(FailureKind::Namespace, message)
}
