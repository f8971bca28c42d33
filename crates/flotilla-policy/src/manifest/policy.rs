//! A policy that also judges workloads' Pods, and objects under their Namespaces' new labels.

use std::{collections::BTreeMap, sync::Arc};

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

/// What a policy does by itself about the pod template of one kind of workload.
#[derive(Clone, Copy, PartialEq)]
pub enum Handling {
    /// It judges the template wherever it would judge the Pod, as with an ExpansionTemplate.
    Expanded,
    /// Its code reads the template of a workload that it matches.
    Read,
    /// It may match the workload, but it does not look at the template.
    Unread,
}

/// A policy, as it applies to the documents of files.
#[derive(Clone)]
pub struct ManifestPolicy {
    policy: Arc<dyn Policy>,
    pods: Option<Arc<PodMaker>>,
    /// The kinds whose Pods it is shown.
    workloads: Vec<(&'static str, Handling)>,
    proposed: Arc<ProposedNamespaces>,
}

impl ManifestPolicy {
    /// Without `pods`, no template is judged. An object in a `proposed` Namespace has the violations
    /// that it has there and those that it has in its own, so new labels never excuse it.
    pub fn new(
        policy: Arc<dyn Policy>,
        pods: Option<Arc<PodMaker>>,
        handling: impl Fn(&Gvk, &[&str]) -> Handling,
        proposed: Arc<ProposedNamespaces>,
    ) -> Self {
        let pods = pods.filter(|_| policy.needs(&Gvk::new("v1", "Pod"), Some(true)).is_some());
        let workloads = KINDS.iter().filter_map(|(group, kind, source)| {
            let gvk = Gvk {
                group: (*group).to_owned(),
                ..Gvk::new("v1", kind)
            };
            let handling =
                (pods.is_some() && !source.is_empty()).then(|| handling(&gvk, source))?;
            (handling != Handling::Expanded).then_some((*kind, handling))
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

    fn workload(&self, gvk: &Gvk) -> Option<(&PodMaker, &'static [&'static str], Handling)> {
        let (_, handling) = self.workloads.iter().find(|(kind, _)| *kind == gvk.kind)?;
        Some((self.pods.as_deref()?, template_in(gvk)?, *handling))
    }

    /// The verdict on the subject, with that on its Pod.
    fn judge(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        let mut verdict = self.policy.evaluate(subject, inventory);
        let (pods, source) = match self.workload(&subject.names.gvk) {
            Some((.., Handling::Read)) if verdict.is_some() => return verdict,
            Some((pods, source, _)) => (pods, source),
            None => return verdict,
        };
        let implied = subject.pod.get_or_init(|| pods.implied(subject, source));
        if let Some(failure) = &implied.failure {
            let own = &mut verdict.get_or_insert_default().failure;
            own.get_or_insert_with(|| failure.clone());
        }
        for pod in &implied.children {
            if let Some(mut found) = self.policy.evaluate(&pod.subject, inventory) {
                pod.move_fields(&mut found, subject);
                let general = |it: &Message| as_of_workload(it, &pod.subject.names, &subject.names);
                let is_same = |own: &Message, of_pod: &Message| general(own) == general(of_pod);
                add(&mut verdict, found, is_same);
            }
        }
        verdict
    }
}

/// A message in lower case, with the workload's name and kind in place of its Pod's.
fn as_of_workload(message: &Message, pod: &Names, workload: &Names) -> String {
    let text = message.text.replace(&pod.name, &workload.name);
    (text.to_lowercase()).replace("pod", &workload.gvk.kind.to_lowercase())
}

/// Adds the messages of `found` that the verdict does not have yet.
fn add(
    verdict: &mut Option<Verdict>,
    found: Verdict,
    is_same: impl Fn(&Message, &Message) -> bool,
) {
    match verdict {
        Some(verdict) => {
            let own = verdict.messages.clone();
            verdict.merge(found, |new| own.iter().any(|it| is_same(it, new)));
        }
        None => *verdict = Some(found),
    }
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
        let of_pod = self.workload(gvk).and_then(|(pods, source, _)| {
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
                let is_same =
                    |a: &Message, b: &Message| a.text == b.text && a.enforcement == b.enforcement;
                add(&mut verdict, found, is_same);
            }
        }
        verdict
    }

    fn note(&self, subject: &Subject) -> Option<Note> {
        self.policy.note(subject)
    }
}
