//! Makes the Pod that a built-in workload would create.

use std::sync::Arc;

use policy_reads::Node;
use serde_json::Value;

use crate::{
    gatekeeper::{Expansions, expansion::Child},
    identity::Gvk,
    pod_security::path_in,
    policy::Needs,
    subject::{Implied, Namespace, Subject},
    verdict::{Failure, FailureKind},
};

/// Makes Pods from the templates of Deployments, CronJobs and the other built-in workloads.
pub struct PodMaker {
    expansions: Arc<Expansions>,
    complete: Box<dyn Fn(&mut Value) + Send + Sync>,
}

/// The path of the Pod's template in the objects of a kind.
pub(super) fn template_in(gvk: &Gvk) -> Option<&'static [&'static str]> {
    path_in(gvk).filter(|path| !path.is_empty())
}

impl PodMaker {
    /// Each Pod gets the API server's defaults from `complete`, and then passes the mutators.
    pub fn new(
        expansions: Arc<Expansions>,
        complete: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        Self {
            expansions,
            complete: Box::new(complete),
        }
    }

    /// The Pod of a workload, if it has a template from which one can be made.
    pub fn pod_of(&self, workload: &Value, namespace: Option<&Value>) -> Option<Child> {
        let source = template_in(&Gvk::of(workload))?;
        let made = (self.expansions).pod_of(workload.clone(), source, namespace, &self.complete);
        made.children.into_iter().next()
    }

    /// What making the Pod needs of a workload.
    pub(super) fn needs(&self, gvk: &Gvk, source: &[&str]) -> Needs {
        let mut needs = self.expansions.needs_for_pod(gvk);
        needs.object.add(source);
        needs
    }

    /// A workload without a template has no Pod.
    pub(super) fn implied(&self, parent: &Subject, source: &[&str]) -> Implied {
        let gvk = &parent.names.gvk;
        if !matches!(parent.object.at(source), Some(Node::Object(_))) {
            return Implied::default();
        }
        if let Namespace::Unavailable(cause) = &parent.namespace
            && self.expansions.needs_for_pod(gvk).namespace.is_some()
        {
            return Implied {
                children: Vec::new(),
                failure: Some(Failure::new(FailureKind::Namespace, cause)),
            };
        }
        let namespace = parent.namespace.known();
        let made = (self.expansions).pod_of(parent.to_json(), source, namespace, &self.complete);
        self.expansions.subjects(made, parent)
    }
}
