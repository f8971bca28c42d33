//! Says in words why a policy has no verdict on an object.

use serde_json::Value;

use super::{code::Code, matching::Clause, policy::AdmissionPolicy};
use crate::{identity::Names, mismatch::Mismatch};

impl AdmissionPolicy {
    /// Why it has no verdict on an object.
    pub fn mismatch(&self, object: &Value, namespace: Option<&Value>) -> Mismatch {
        let names = Names::of(object);
        if self.is_outside(&names) {
            return Mismatch::new("metadata.namespace", "it applies only in its own namespace");
        }
        let explained = self.with_target(&names.gvk, |target| {
            Some(
                match (
                    Self::clause(target, &names, namespace),
                    &target.unjudgeable_reason,
                ) {
                    (Some((criteria, clause)), _) if clause != Clause::UnknownNamespace => {
                        criteria.explain(clause, &names, namespace)
                    }
                    (_, Some(_)) => {
                        Mismatch::new("resourceRules", format!("they do not name {}", names.gvk))
                    }
                    _ => self.why_skipped(&target.rule.code),
                },
            )
        });
        let reason = || format!("they do not match the creation of a {}", names.gvk);
        explained.unwrap_or_else(|| Mismatch::new("resourceRules", reason()))
    }

    fn why_skipped(&self, code: &Code) -> Mismatch {
        let (has_params, program) = (self.definition.params.is_some(), &code.program);
        let (field, reason) = match (
            program.has_conditions(),
            has_params,
            program.has_exceptions(),
        ) {
            (false, true, _) => ("spec.paramRef", "it finds no parameter, and allows that"),
            (false, _, true) => ("PolicyException", "one applies"),
            // Only discovery tells which version of a kind the policy is shown.
            (false, ..) => ("resourceRules", "they name another version of the kind"),
            (true, true, _) => (
                "spec.matchConditions",
                "one is false, or spec.paramRef finds no parameter",
            ),
            (true, _, true) => (
                "spec.matchConditions",
                "one is false, or a PolicyException applies",
            ),
            (true, ..) => ("spec.matchConditions", "one is false"),
        };
        Mismatch::new(field, reason)
    }
}
