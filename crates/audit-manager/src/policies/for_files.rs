//! Fits the loaded policies to the documents of files.

use std::sync::Arc;

use flotilla_policy::{
    Gvk, Handling, ManifestPolicy, PodMaker, PolicyId, ProposedNamespaces,
    gatekeeper::{
        EnforcementPoint, Expansions,
        expansion::{Expander, NoProviders},
    },
    pod_security,
};
use serde_json::Value;

use super::load::Policies;

impl Policies {
    /// Has the policies on Pods judge pod templates, unless `complete` is `None`. That gives a Pod
    /// its defaults. All policies also judge objects under the `proposed` Namespaces.
    pub fn fit_to_files(
        &mut self,
        complete: Option<impl Fn(&mut Value) + Send + Sync + 'static>,
        proposed: ProposedNamespaces,
    ) {
        let expansions = self.expansions.clone().unwrap_or_else(|| {
            let (expander, point) = (Expander::default(), EnforcementPoint::Offline);
            Arc::new(Expansions::new(expander, Arc::new(NoProviders), point, 0))
        });
        self.pods = complete.map(|it| Arc::new(PodMaker::new(expansions, it)));
        let proposed = Arc::new(proposed);
        for place in 0..self.plan.policies.len() {
            let policy = self.plan.policies[place].clone();
            let id = PolicyId::clone(policy.id());
            let handling = |gvk: &Gvk, template: &[&str]| self.handling(&id, gvk, template);
            let fitted = ManifestPolicy::new(policy, self.pods.clone(), handling, proposed.clone());
            let fitted = Arc::new(fitted);
            self.plan.policies[place] = fitted.clone();
            self.for_files.insert(id, fitted);
        }
    }

    /// Whether a policy is shown the Pods of this kind of workload, without an ExpansionTemplate.
    pub fn judges_pods_of(&self, id: &PolicyId, gvk: &Gvk) -> bool {
        (self.for_files.get(id)).is_some_and(|it| it.judges_pods_of(gvk))
    }

    /// `template` is the path of the pod template in the objects of that kind.
    fn handling(&self, id: &PolicyId, gvk: &Gvk, template: &[&str]) -> Handling {
        let is_read = match (self.constraints.get(id), &self.expansions) {
            (None, _) if id.kind == pod_security::KIND => return Handling::Expanded,
            (Some(constraint), Some(expansions))
                if expansions.parents_for(constraint).contains(gvk)
                    && (expansions.generated_kinds(gvk)).contains(&Gvk::new("v1", "Pod")) =>
            {
                return Handling::Expanded;
            }
            // Code that hands the whole object on seems to read all of it, so its words tell more.
            (Some(constraint), _) => template.iter().all(|key| constraint.names(key)),
            (None, _) => {
                let reads_of = self.loaded[id].defaulted_reads.as_ref();
                let reads = reads_of.and_then(|reads_of| reads_of(gvk));
                reads.is_some_and(|it| it.at(template).is_some())
            }
        };
        match is_read {
            true => Handling::Read,
            false => Handling::Unread,
        }
    }
}
