//! A policy that also judges workloads' Pods, and objects under their Namespaces' new labels.

use std::{
    collections::{BTreeMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use policy_reads::Projection;
use policy_rego::Topic;
use serde_json::Value;

use super::pods::{PodMaker, template_in};
use crate::{
    catalog::Catalog,
    identity::{Gvk, Names},
    inventory::Inventory,
    pod_security::{KINDS, is_in_group},
    policy::{Needs, Note, Policy, PolicyId, Resolved},
    reads::Reads,
    subject::{Namespace, Subject},
    verdict::{Message, Verdict},
};

/// By name, the cluster's Namespaces as the files would change them.
pub type ProposedNamespaces = BTreeMap<String, Arc<Value>>;

/// A policy, as it applies to the documents of files.
#[derive(Clone)]
pub struct ManifestPolicy {
    policy: Arc<dyn Policy>,
    pods: Option<Arc<PodMaker>>,
    /// The kinds whose Pods it is shown.
    workloads: Vec<&'static str>,
    proposed: Arc<ProposedNamespaces>,
}

impl ManifestPolicy {
    /// Without `pods`, no template is judged. `is_expanded` tells the kinds whose Pods the policy
    /// judges by itself. An object in a `proposed` Namespace has the violations that it has there
    /// and those that it has in its own, so new labels never excuse it.
    pub fn new(
        policy: Arc<dyn Policy>,
        pods: Option<Arc<PodMaker>>,
        is_expanded: impl Fn(&Gvk) -> bool,
        proposed: Arc<ProposedNamespaces>,
    ) -> Self {
        let pods = pods.filter(|_| policy.needs(&Gvk::new("v1", "Pod"), Some(true)).is_some());
        let workloads = KINDS.iter().filter_map(|(group, kind, source)| {
            let gvk = Gvk {
                group: (*group).to_owned(),
                ..Gvk::new("v1", kind)
            };
            (pods.is_some() && !source.is_empty() && !is_expanded(&gvk)).then_some(*kind)
        });
        Self {
            workloads: workloads.collect(),
            policy,
            pods,
            proposed,
        }
    }

    /// Whether it is shown the Pods of this kind of workload.
    pub fn judges_pods_of(&self, gvk: &Gvk) -> bool {
        self.workload(gvk).is_some()
    }

    fn workload(&self, gvk: &Gvk) -> Option<(&PodMaker, &'static [&'static str])> {
        self.workloads.iter().find(|kind| **kind == gvk.kind)?;
        Some((self.pods.as_deref()?, template_in(gvk)?))
    }

    /// The verdict on the subject, with that on its Pod. The Pod is judged even if the policy reads
    /// the template itself, as it may ask more of a Pod than of a workload.
    fn judge(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        let mut verdict = self.policy.evaluate(subject, inventory);
        let Some((pods, source)) = self.workload(&subject.names.gvk) else {
            return verdict;
        };
        let implied = subject.pod.get_or_init(|| pods.implied(subject, source));
        if let Some(failure) = &implied.failure {
            let own = &mut verdict.get_or_insert_default().failure;
            own.get_or_insert_with(|| failure.clone());
        }
        for pod in &implied.children {
            if let Some(mut found) = self.policy.evaluate(&pod.subject, inventory) {
                pod.move_fields(&mut found, subject);
                let general =
                    |it: &Message| general(it, &pod.subject.names, &subject.names, source);
                add(&mut verdict, found, general);
            }
        }
        verdict
    }
}

/// A message without what tells a workload from its Pod: the name, the kind, and the path of the
/// template. Two messages about one field may be about two faults, so the field is no guide.
fn general(message: &Message, pod: &Names, workload: &Names, source: &[&str]) -> String {
    let text = message.text.replace(&pod.name, &workload.name);
    let text = text.replace(&format!("{}.", source.join(".")), "");
    let words = [&*workload.gvk.kind.to_lowercase(), "workload"].map(str::to_owned);
    (words.iter()).fold(text.to_lowercase(), |text, word| text.replace(word, "pod"))
}

/// Adds the messages of `found`, but for those that the verdict has already, with the same action.
fn add<Key: Eq + Hash>(
    verdict: &mut Option<Verdict>,
    found: Verdict,
    key: impl Fn(&Message) -> Key,
) {
    let Some(verdict) = verdict else {
        *verdict = Some(found);
        return;
    };
    let key = |it: &Message| (key(it), it.enforcement.clone());
    let known = HashSet::<_>::from_iter(verdict.messages.iter().map(key));
    let repeats = Vec::from_iter(found.messages.iter().map(|it| known.contains(&key(it))));
    verdict.merge(found, |place| repeats[place]);
}

// A method that kept its default here would be lost for every policy on files.
#[warn(clippy::missing_trait_methods)]
impl Policy for ManifestPolicy {
    fn id(&self) -> &Arc<PolicyId> {
        self.policy.id()
    }

    fn may_match_group(&self, group: &str) -> bool {
        self.policy.may_match_group(group) || (!self.workloads.is_empty() && is_in_group(group))
    }

    fn needs(&self, gvk: &Gvk, namespaced: Option<bool>) -> Option<Needs> {
        let own = self.policy.needs(gvk, namespaced);
        let of_pod = self.workload(gvk).and_then(|(pods, source)| {
            let of_pod = self.policy.needs(&Gvk::new("v1", "Pod"), Some(true))?;
            Some((pods.needs(gvk, source), of_pod))
        });
        let Some((mut needs, of_pod)) = of_pod else {
            return own;
        };
        own.iter().for_each(|it| needs.object.merge(&it.object));
        for other in own.iter().chain([&of_pod]) {
            if let Some(reads) = &other.namespace {
                needs.namespace.get_or_insert_default().merge(reads);
            }
            needs.is_volatile |= other.is_volatile;
            needs.version = needs.version.wrapping_add(other.version);
        }
        Some(needs)
    }

    fn resolve(&self, catalog: &Catalog) -> Option<Resolved> {
        let mut resolved = self.policy.resolve(catalog)?;
        resolved.policy = Arc::new(Self {
            policy: resolved.policy,
            ..self.clone()
        });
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
        let mut verdict = self.judge(subject, inventory);
        if let Some(namespace) = self.proposed.get(&subject.names.namespace) {
            let object = Projection::of(&subject.to_json(), &Reads::whole());
            let moved = Subject::new(&object, Namespace::Known(namespace.clone()));
            if let Some(found) = self.judge(&moved.locating(subject.locates), inventory) {
                add(&mut verdict, found, |it| it.text.clone());
            }
        }
        verdict
    }

    fn note(&self, subject: &Subject) -> Option<Note> {
        self.policy.note(subject)
    }
}
