//! Pairs a policy's code with its match, and narrows both to one kind.

use std::sync::Arc;

use super::{
    code::Code,
    matching::{Asked, MatchResources},
};
use crate::{catalog::KnownKind, inputs::Inputs, memo::Memo};

/// Code, and the objects that it judges. Every policy has one rule. A Kyverno policy for Pods has up
/// to two more, which are generated for workloads.
pub(crate) struct Rule {
    /// The policy's, and then any binding's. An object must meet each.
    criteria: Vec<MatchResources>,
    pub code: Arc<Code>,
    pub memo: Memo,
}

/// A rule, as it applies to one kind.
pub(crate) struct Target {
    pub rule: Arc<Rule>,
    pub criteria: Vec<MatchResources>,
    pub inputs: Arc<Inputs>,
    pub plural: String,
    /// Why the objects that it seems to match cannot be judged.
    pub unjudgeable_reason: Option<String>,
}

impl Rule {
    pub fn new(criteria: Vec<MatchResources>, code: Arc<Code>) -> Arc<Self> {
        Arc::new(Self {
            criteria,
            code,
            memo: Memo::default(),
        })
    }

    pub fn criteria(&self) -> &[MatchResources] {
        &self.criteria
    }

    /// `served` has the versions in which the cluster serves the kind, the preferred first. The kind
    /// is matched in the first that the policy names, as the API server would convert it to that.
    pub fn target(
        self: &Arc<Self>,
        kind: &KnownKind,
        served: &[&str],
        operation: &str,
    ) -> Option<Target> {
        let (own, likely) = (self.criteria.first()?, kind.likely_plural());
        let asked = Asked {
            operation,
            group: &kind.gvk.group,
            version: &kind.gvk.version,
            equivalents: kind.is_served.then_some(served),
            plural: &likely,
            namespaced: kind.namespaced,
        };
        let names_version = |asked: Asked, version: &str| {
            let equivalents = Some(&[][..]);
            own.narrowed(Asked {
                version,
                equivalents,
                ..asked
            })
            .is_some()
        };
        let target = |asked: Asked, unjudgeable_reason: Option<String>| {
            let criteria = self.criteria.iter().map(|it| it.narrowed(asked));
            Some(Target {
                criteria: criteria.collect::<Option<_>>()?,
                rule: self.clone(),
                inputs: self.code.inputs(&kind.gvk),
                plural: asked.plural.to_owned(),
                unjudgeable_reason,
            })
        };
        if kind.is_served {
            let chosen = served
                .iter()
                .find(|version| names_version(asked, version))?;
            return (*chosen == asked.version).then(|| target(asked, None))?;
        }
        if own.narrowed(asked).is_some() {
            let unjudgeable_reason = (!names_version(asked, asked.version)).then(|| {
                format!(
                    "it is written for another version than {}, and only an API server can convert the object",
                    kind.gvk
                )
            });
            return target(asked, unjudgeable_reason);
        }
        let plurals = own.resource_rules.iter().flat_map(|rule| rule.plurals());
        let mut plurals = plurals.filter(|it| kind.may_have_plural(it) && *it != likely);
        plurals.find_map(|plural| {
            let unjudgeable_reason = format!(
                "{plural} may be the plural of {}; add its CRD to the policies",
                kind.gvk.kind
            );
            target(Asked { plural, ..asked }, Some(unjudgeable_reason))
        })
    }
}
