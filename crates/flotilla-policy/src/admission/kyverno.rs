//! Kyverno's ValidatingPolicy and its PolicyExceptions.

use std::sync::Arc;

use jiff::Timestamp;
use policy_cel::Program;
use serde_json::{Value, json};

use super::{
    code::{Code, Options, check_fields, denial, enforcement, in_spec},
    matching::{Asked, MatchPolicy, MatchResources},
    policy::{AdmissionPolicy, CREATE, Definition},
    rule::Rule,
    workloads::{WORKLOADS, for_workloads, moved_to},
};
use crate::{
    error::{LoadError, read},
    identity::{ObjectRef, text},
    policy::PolicyId,
};

/// The API group of ValidatingPolicies and their PolicyExceptions.
pub const KYVERNO_GROUP: &str = "policies.kyverno.io";

const FIELDS: [&str; 10] = [
    "auditAnnotations",
    "autogen",
    "evaluation",
    "failurePolicy",
    "matchConditions",
    "matchConstraints",
    "validationActions",
    "validations",
    "variables",
    "webhookConfiguration",
];
const EXCEPTION_FIELDS: [&str; 8] = [
    "allowedValues",
    "evaluationMode",
    "expiresAt",
    "images",
    "matchConditions",
    "policyRefs",
    "properties",
    "reportResult",
];

/// A ValidatingPolicy or a NamespacedValidatingPolicy that has loaded.
pub struct ValidatingPolicy {
    /// The policy, with its rules for workloads and its exceptions.
    pub policy: Arc<AdmissionPolicy>,
    /// Why only a test can run it, if so.
    pub unaudited: Option<LoadError>,
    /// The exceptions that were left out, by their place among those given.
    pub bad_exceptions: Vec<(usize, LoadError)>,
}

impl ValidatingPolicy {
    /// The kind of its [`PolicyId`], whether it is namespaced or not.
    pub const KIND: &str = "ValidatingPolicy";

    /// The name that reports give it.
    pub fn id_of(document: &Value) -> PolicyId {
        PolicyId {
            namespace: namespace_of(document).unwrap_or_default().to_owned(),
            ..PolicyId::new(Self::KIND, text(&document["metadata"]["name"]))
        }
    }

    /// Whether a PolicyException names this policy.
    pub fn is_named_by(document: &Value, exception: &Value) -> bool {
        let ObjectRef { gvk, name, .. } = ObjectRef::of(document);
        let mut references = exception["spec"]["policyRefs"]
            .as_array()
            .into_iter()
            .flatten();
        references.any(|it| it["kind"] == gvk.kind && it["name"] == name)
    }

    /// When a PolicyException ends, if ever.
    pub fn expiry_of(exception: &Value) -> Result<Option<Timestamp>, LoadError> {
        const FIELD: &str = "spec.expiresAt";
        let wrong = |_| LoadError::invalid(FIELD, "must be a time such as 2030-01-31T00:00:00Z");
        let time: Option<String> = read(exception, FIELD)?;
        time.map(|it| it.parse().map_err(wrong)).transpose()
    }

    /// Whether a PolicyException has ended. A policy reads no clock, so its caller leaves those out.
    pub fn has_expired(exception: &Value, now: Timestamp) -> bool {
        matches!(Self::expiry_of(exception), Ok(Some(expiry)) if expiry <= now)
    }

    /// Checks and compiles a policy for an audit, with the `exceptions` that name it.
    pub fn load(
        document: &Value,
        exceptions: &[&Value],
        options: Options,
    ) -> Result<Self, LoadError> {
        Self::new(document, exceptions, options, false)
    }

    /// The same for a test, which also keeps the exceptions that no audit can judge.
    pub fn load_for_test(
        document: &Value,
        exceptions: &[&Value],
        options: Options,
    ) -> Result<Self, LoadError> {
        Self::new(document, exceptions, options, true)
    }

    fn new(
        document: &Value,
        exceptions: &[&Value],
        options: Options,
        is_test: bool,
    ) -> Result<Self, LoadError> {
        check_fields(document, &FIELDS)?;
        let mode: Option<String> = read(document, "spec.evaluation.mode")?;
        if let Some(mode) = mode.filter(|mode| !["", "Kubernetes"].contains(&&**mode)) {
            let problem = format!("it is for {mode} payloads, and not for objects");
            return Err(LoadError::unsupported("spec.evaluation.mode", problem));
        }
        let mut criteria = MatchResources::of_policy(document)?;
        // Kyverno's own matching converts nothing.
        criteria.match_policy = MatchPolicy::Exact;
        let (spec, namespace) = (&document["spec"], namespace_of(document));
        let (mut usable, mut bad_exceptions) = (Vec::new(), Vec::new());
        for (index, exception) in exceptions.iter().copied().enumerate() {
            // Each is tried alone, so that what is wrong with it cannot stop the policy.
            let alone = json!({"validations": [{"expression": "true"}]});
            let checked = check_fields(exception, &EXCEPTION_FIELDS)
                .and_then(|()| Self::expiry_of(exception))
                .and_then(|_| compile(&alone, namespace, &[exception], options))
                .and_then(|code| match is_test {
                    true => Ok(()),
                    false => ensure_auditable(&code, namespace),
                });
            match checked {
                Ok(()) => usable.push(exception),
                Err(error) => bad_exceptions.push((index, error)),
            }
        }
        let code = compile(spec, namespace, &usable, options)?;
        if spec["validations"][0].is_null() {
            return Err(LoadError::invalid("spec.validations", "it is required"));
        }
        let in_background = match read(document, "spec.evaluation.background.enabled")? {
            Some(false) => Err(LoadError::unsupported(
                "spec.evaluation.background.enabled",
                "it is false",
            )),
            _ => Ok(()),
        };
        let is_audited = in_background
            .and(ensure_auditable(&code, namespace))
            .and(namespace.map_or(Ok(()), |_| ensure_shown_no_secret(&criteria, &code)))
            .and(criteria.ensure_covers_creation());

        let mut rules = vec![Rule::new(vec![criteria.clone()], code)];
        let chosen: Option<Vec<String>> =
            read(document, "spec.autogen.podControllers.controllers")?;
        for (template, kinds) in WORKLOADS {
            if let Some(criteria) = for_workloads(&criteria, kinds, chosen.as_deref()) {
                let code = compile(&moved_to(template, spec), namespace, &usable, options)?;
                rules.push(Rule::new(vec![criteria], code));
            }
        }
        let policy = AdmissionPolicy::new(Definition {
            id: Arc::new(Self::id_of(document)),
            enforcement: enforcement(document)?.unwrap_or_else(denial),
            rules,
            params: None,
            namespace: namespace.map(str::to_owned),
            is_exempt: |_| false,
        });
        Ok(Self {
            policy: Arc::new(policy),
            unaudited: is_audited.err(),
            bad_exceptions,
        })
    }
}

fn compile(
    spec: &Value,
    namespace: Option<&str>,
    exceptions: &[&Value],
    options: Options,
) -> Result<Arc<Code>, LoadError> {
    let code = Code::new(options, || {
        let mut program =
            Program::of_kyverno(spec, namespace, options.time_limit).map_err(in_spec)?;
        for exception in exceptions {
            let name = ObjectRef::of(exception).to_string();
            program
                .add_exception(&name, &exception["spec"])
                .map_err(in_spec)?;
        }
        Ok(program)
    });
    code.map(Arc::new)
}

/// Refuses code that needs a user, and code of a `namespace` that looks up Secrets. A tenant may
/// have no right to those, and could read them in the policy's messages.
fn ensure_auditable(code: &Code, namespace: Option<&str>) -> Result<(), LoadError> {
    code.ensure_needs_no_user()?;
    let mut resources = code.program.resources().into_iter();
    if namespace.is_some()
        && resources.any(|(it, _)| it.api_version == "v1" && it.plural == "secrets")
    {
        let problem = "it looks up Secrets, whose values a namespaced policy must not see";
        return Err(LoadError::unsupported("spec", problem));
    }
    Ok(())
}

/// Refuses code that matches Secrets and reads their values, for the same reason.
fn ensure_shown_no_secret(criteria: &MatchResources, code: &Code) -> Result<(), LoadError> {
    let secrets = Asked {
        operation: CREATE,
        group: "",
        version: "v1",
        equivalents: None,
        plural: "secrets",
        namespaced: Some(true),
    };
    let copy = [
        "metadata",
        "annotations",
        "kubectl.kubernetes.io/last-applied-configuration",
    ];
    let reads = code.reads_of_object();
    if criteria.narrowed(secrets).is_some() && reads.field("data").or(reads.at(&copy)).is_some() {
        let problem =
            "it matches Secrets and can read their values, which a namespaced policy must not see";
        return Err(LoadError::unsupported("spec", problem));
    }
    Ok(())
}

fn namespace_of(document: &Value) -> Option<&str> {
    let namespace = document["metadata"]["namespace"].as_str();
    (document["kind"] != ValidatingPolicy::KIND).then(|| namespace.unwrap_or("default"))
}
