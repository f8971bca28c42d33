//! Kubernetes' ValidatingAdmissionPolicy and its bindings.

use std::sync::Arc;

use policy_cel::Program;
use serde::Deserialize;
use serde_json::Value;

use super::{
    code::{Code, Options, check_fields, enforcement, in_spec},
    matching::MatchResources,
    params::ParamRef,
    policy::{AdmissionPolicy, Definition},
    rule::Rule,
};
use crate::{
    error::{LoadError, read},
    identity::{Gvk, text},
    policy::PolicyId,
};

/// The API group of ValidatingAdmissionPolicies and their bindings.
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

const POLICY_FIELDS: [&str; 7] = [
    "auditAnnotations",
    "failurePolicy",
    "matchConditions",
    "matchConstraints",
    "paramKind",
    "validations",
    "variables",
];
const BINDING_FIELDS: [&str; 4] = [
    "matchResources",
    "paramRef",
    "policyName",
    "validationActions",
];

/// A compiled policy, which has an effect only through its bindings.
pub struct ValidatingAdmissionPolicy {
    criteria: MatchResources,
    code: Arc<Code>,
    param_kind: Option<Gvk>,
    ignores_errors: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ParamKind {
    api_version: String,
    kind: String,
}

impl ValidatingAdmissionPolicy {
    /// The kind of its documents and of its [`PolicyId`]s.
    pub const KIND: &str = "ValidatingAdmissionPolicy";

    /// Checks and compiles a policy. One that needs a user, or matches no creation, is
    /// [unsupported](crate::LoadErrorKind::Unsupported).
    pub fn load(document: &Value, options: Options) -> Result<Self, LoadError> {
        check_fields(document, &POLICY_FIELDS)?;
        let (spec, criteria) = (&document["spec"], MatchResources::of_policy(document)?);
        let param_kind: Option<ParamKind> = read(document, "spec.paramKind")?;
        let compile = || Program::of_admission(spec, options.time_limit).map_err(in_spec);
        let code = Code::new(options, compile)?;
        if spec["validations"][0].is_null() && spec["auditAnnotations"][0].is_null() {
            return Err(LoadError::invalid(
                "spec.validations",
                "it needs a validation or an audit annotation",
            ));
        }
        code.ensure_needs_no_user()?;
        criteria.ensure_covers_creation()?;
        Ok(Self {
            criteria,
            code: Arc::new(code),
            param_kind: param_kind.map(|it| Gvk::new(&it.api_version, &it.kind)),
            ignores_errors: spec["failurePolicy"] == "Ignore",
        })
    }

    /// The name that reports give a policy under this binding.
    pub fn id_of(binding: &Value) -> PolicyId {
        PolicyId {
            binding: text(&binding["metadata"]["name"]).to_owned(),
            ..PolicyId::new(Self::KIND, text(&binding["spec"]["policyName"]))
        }
    }

    /// Checks a binding of this policy.
    pub fn bind(&self, binding: &Value) -> Result<AdmissionPolicy, LoadError> {
        check_fields(binding, &BINDING_FIELDS)?;
        let required = || LoadError::invalid("spec.validationActions", "it is required");
        let enforcement = enforcement(binding)?.ok_or_else(required)?;
        check_actions(binding)?;
        let criteria = MatchResources::load(binding, "spec.matchResources")?;
        let params = ParamRef::load(binding)?.zip(self.param_kind.clone());
        criteria.ensure_covers_creation()?;
        Ok(AdmissionPolicy::new(Definition {
            id: Arc::new(Self::id_of(binding)),
            enforcement,
            rules: vec![Rule::new(
                vec![self.criteria.clone(), criteria],
                self.code.clone(),
            )],
            params: params.map(|(mut reference, kind)| {
                (reference.kind, reference.ignores_errors) = (kind, self.ignores_errors);
                reference
            }),
            namespace: None,
            // The API server shows no policy the policies and bindings, so that none can lock them.
            is_exempt: |gvk| gvk.group == ADMISSION_GROUP && gvk.kind.contains("AdmissionPolicy"),
        }))
    }
}

/// Refuses the lists of actions that the API server refuses.
fn check_actions(binding: &Value) -> Result<(), LoadError> {
    const FIELD: &str = "spec.validationActions";
    let actions: Vec<String> = read(binding, FIELD)?;
    let count = |action: &str| actions.iter().filter(|it| *it == action).count();
    match actions.iter().find(|it| count(it) > 1) {
        Some(twice) => Err(LoadError::invalid(FIELD, format!("it has {twice} twice"))),
        None if count("Deny") + count("Warn") > 1 => Err(LoadError::invalid(
            FIELD,
            "it must not have both Deny and Warn",
        )),
        None => Ok(()),
    }
}
