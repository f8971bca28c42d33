//! Gathers the readiness table of `check`.

use audit_core::{Reason, Warning};
use audit_report::Readiness;
use flotilla_policy::{
    Gvk,
    pod_security::{Grade, KIND, Labels},
};
use serde_json::Value;

use crate::{
    cluster::{self, Form, Pager, Resource},
    once::Outcome,
    policies::{Policies, name_of},
    sources::Sources,
};

const PAGE_SIZE: u32 = 500;

/// A table that has a row for each Namespace, but no workloads yet.
pub struct Draft {
    readiness: Readiness,
    warning: Option<Warning>,
}

impl Draft {
    /// `None` unless Pod Security is audited.
    pub async fn start(sources: &Sources) -> Option<Self> {
        sources.policies.loaded.keys().find(|id| id.kind == KIND)?;
        let (namespaces, warning) = match namespaces(sources).await {
            Ok(namespaces) => (namespaces, None),
            Err(warning) => (Vec::new(), Some(warning)),
        };
        let mut readiness = Readiness::default();
        for namespace in &namespaces {
            let name = name_of(namespace);
            if !is_excluded(&sources.policies, name) {
                readiness.add_namespace(name, Labels::of(namespace).enforce.level);
            }
        }
        for unjudged in &sources.unjudged {
            readiness.add_unjudged(&unjudged.name);
        }
        Some(Self { readiness, warning })
    }

    /// Adds the grades, and marks the namespaces in which something was not graded.
    pub fn finish(self, outcome: &mut Outcome) -> Readiness {
        let (mut readiness, coverage) = (self.readiness, &mut outcome.summary.coverage);
        coverage.warnings.extend(self.warning);
        for (object, note) in &outcome.notes {
            if let Some(grade) = note.downcast_ref::<Grade>() {
                readiness.add(object, grade);
            }
        }
        let misses = outcome.misses.iter().filter(|(id, ..)| id.kind == KIND);
        misses.for_each(|(_, object, _)| readiness.doubt(object.namespace()));
        let may_hide_any = coverage.gaps.iter().any(|gap| {
            let is_own = gap.constraints.iter().any(|id| id.kind == KIND);
            gap.reason == Reason::InputUnreadable || (is_own && gap.reason.voids_count())
        });
        if may_hide_any {
            readiness.doubt_all();
        }
        readiness
    }
}

fn is_excluded(policies: &Policies, namespace: &str) -> bool {
    (policies.plan.settings).excludes_from_audit(&Gvk::default(), namespace, "")
}

async fn namespaces(sources: &Sources) -> Result<Vec<Value>, Warning> {
    let Some(api) = &sources.api else {
        let namespaces = sources
            .objects
            .iter()
            .filter(|it| it.name.gvk.is_namespace());
        return Ok(namespaces.flat_map(|it| it.parse()).collect());
    };
    if let Some(name) = &sources.only_namespace {
        // Where it cannot be read, the policies that need it say so.
        let found = cluster::find_namespace(api, name).await;
        return Ok(found.into_iter().flatten().collect());
    }
    let resource = Resource::known("v1", "Namespace", "namespaces");
    let pager = Pager::new(api, &resource, "", PAGE_SIZE).in_form(Form::Metadata);
    match pager.collect().await {
        Ok(namespaces) => Ok(namespaces.into_iter().flatten().collect()),
        Err(error) => Err(Warning::general(format!(
            "the readiness table has only the namespaces with workloads, as Namespaces cannot be listed: {error}"
        ))),
    }
}
