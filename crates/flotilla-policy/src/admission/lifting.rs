//! Tells which PolicyException takes an object out of one of Kyverno's policies.

use serde_json::{Value, json};

use super::{code::Options, kyverno::ValidatingPolicy, request::Request};
use crate::{
    catalog::{Catalog, KnownKind},
    identity::Gvk,
    policy::with_large_stack,
};

/// Whether `exception` has `policy` skip the object. It runs the policy's match with a validation
/// that always fails, so that nothing but the exception can let the object through.
pub fn is_lifted_by(
    policy: &Value,
    exception: &Value,
    object: &Value,
    namespace: Option<&Value>,
    options: Options,
) -> bool {
    let (spec, mut probe) = (&policy["spec"], policy.clone());
    probe["spec"] = json!({"matchConstraints": spec["matchConstraints"], "validations": [{"expression": "false"}]});
    let is_lifted = with_large_stack("spec", || {
        let probe = ValidatingPolicy::load(&probe, &[exception], options)?.policy;
        let catalog = Catalog {
            kinds: vec![KnownKind::unknown(Gvk::of(object))],
            is_cluster: false,
            documents: &|_, _| Vec::new(),
        };
        let request = Request {
            operation: "CREATE",
            object,
            namespace,
            user: &Value::Null,
        };
        let verdict = probe.review(&request, &catalog);
        Ok(verdict.is_some_and(|it| it.messages.is_empty() && it.failure.is_none()))
    });
    is_lifted.unwrap_or(false)
}
