//! Fits the loaded policies to the documents of files.

use std::sync::Arc;

use flotilla_policy::{
    Gvk, ManifestPolicy, PodMaker, PolicyId, ProposedNamespaces,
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
            let is_expanded = |gvk: &Gvk| self.is_expanded(&id, gvk);
            let fitted =
                ManifestPolicy::new(policy, self.pods.clone(), is_expanded, proposed.clone());
            let fitted = Arc::new(fitted);
            self.plan.policies[place] = fitted.clone();
            self.for_files.insert(id, fitted);
        }
    }

    /// Whether a policy is shown the Pods of this kind of workload, without an ExpansionTemplate.
    pub fn judges_pods_of(&self, id: &PolicyId, gvk: &Gvk) -> bool {
        (self.for_files.get(id)).is_some_and(|it| it.judges_pods_of(gvk))
    }

    /// Whether a policy by itself judges the template of this kind wherever it would judge the Pod.
    fn is_expanded(&self, id: &PolicyId, gvk: &Gvk) -> bool {
        let Some(constraint) = self.constraints.get(id) else {
            return id.kind == pod_security::KIND;
        };
        self.expansions.as_ref().is_some_and(|it| {
            it.parents_for(constraint).contains(gvk)
                && it.generated_kinds(gvk).contains(&Gvk::new("v1", "Pod"))
        })
    }
}
