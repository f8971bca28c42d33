//! Kyverno's ValidatingPolicy, its rules for workloads, and its PolicyExceptions.

use std::sync::Arc;

use policy_cel::Program;
use serde_json::Value;

use super::{
    code::{Code, Options, check_fields, denial, enforcement, in_spec},
    matching::{MatchPolicy, MatchResources, ResourceRule},
    policy::{AdmissionPolicy, Definition},
    rule::Rule,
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

/// The path of a Pod's template, and the groups and resources that have it there.
const WORKLOADS: [(&str, &[(&str, &str)]); 2] = [
    (
        "spec.template",
        &[
            ("apps", "daemonsets"),
            ("apps", "deployments"),
            ("apps", "replicasets"),
            ("apps", "statefulsets"),
            ("batch", "jobs"),
        ],
    ),
    ("spec.jobTemplate.spec.template", &[("batch", "cronjobs")]),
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

    /// Checks and compiles a policy with the `exceptions` that name it.
    pub fn load(
        document: &Value,
        exceptions: &[&Value],
        options: Options,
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
        let compile = |spec: &Value, bad_exceptions: &mut Vec<_>| {
            let code = Code::new(options, || {
                let mut program =
                    Program::of_kyverno(spec, namespace, options.time_limit).map_err(in_spec)?;
                for (index, exception) in exceptions.iter().enumerate() {
                    let added = check_fields(exception, &EXCEPTION_FIELDS)
                        .and_then(|()| program.add_exception(&exception["spec"]).map_err(in_spec));
                    bad_exceptions.extend(added.err().map(|error| (index, error)));
                }
                Ok(program)
            });
            code.map(Arc::new)
        };
        let mut bad_exceptions = Vec::new();
        let code = compile(spec, &mut bad_exceptions)?;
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
            .and(code.ensure_needs_no_user())
            .and(criteria.ensure_covers_creation());

        let mut rules = vec![Rule::new(vec![criteria.clone()], code)];
        let chosen: Option<Vec<String>> =
            read(document, "spec.autogen.podControllers.controllers")?;
        for (template, kinds) in WORKLOADS {
            if let Some(criteria) = for_workloads(&criteria, kinds, chosen.as_deref()) {
                let code = compile(&moved_to(template, spec), &mut Vec::new())?;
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

fn namespace_of(document: &Value) -> Option<&str> {
    let namespace = document["metadata"]["namespace"].as_str();
    (document["kind"] != ValidatingPolicy::KIND).then(|| namespace.unwrap_or("default"))
}

/// The match of the rule for these workloads. Only a policy that matches all Pods and nothing else has one.
fn for_workloads(
    criteria: &MatchResources,
    kinds: &[(&str, &str)],
    chosen: Option<&[String]>,
) -> Option<MatchResources> {
    let [pods] = &criteria.resource_rules[..] else {
        return None;
    };
    let is_for_pods = criteria.object_selector.is_empty()
        && criteria.exclude_resource_rules.is_empty()
        && pods.resource_names.is_empty()
        && pods.api_groups == [""]
        && pods.api_versions == ["v1"]
        && pods.resources == ["pods"];
    let is_chosen =
        |(_, plural): &&(_, &str)| chosen.is_none_or(|all| all.iter().any(|it| it == plural));
    let rules = kinds
        .iter()
        .filter(is_chosen)
        .map(|(group, plural)| ResourceRule {
            api_groups: vec![(*group).to_owned()],
            resources: vec![(*plural).to_owned()],
            scope: Default::default(),
            ..pods.clone()
        });
    let resource_rules = Vec::from_iter(rules);
    (is_for_pods && !resource_rules.is_empty()).then(|| MatchResources {
        resource_rules,
        ..criteria.clone()
    })
}

/// The `spec` with a Pod's fields moved to its `template`. Kyverno replaces text, in messages too,
/// and leaves only the namespace where it is.
fn moved_to(template: &str, spec: &Value) -> Value {
    let is_namespace = |rest: &str| {
        let after = rest.strip_prefix(".namespace");
        after.is_some_and(|after| {
            !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        })
    };
    let replace = |text: String, (root, field): (&str, &str)| {
        let (from, to) = (
            format!("{root}.{field}"),
            format!("{root}.{template}.{field}"),
        );
        let mut parts = text.split(&from);
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |text, rest| {
            text + if is_namespace(rest) { &from } else { &to } + rest
        })
    };
    match spec {
        Value::String(text) => {
            let paths = ["spec", "metadata"].map(|field| [("object", field), ("oldObject", field)]);
            paths
                .into_iter()
                .flatten()
                .fold(text.clone(), replace)
                .into()
        }
        Value::Array(items) => items.iter().map(|item| moved_to(template, item)).collect(),
        Value::Object(fields) => {
            let fields = fields.iter();
            fields
                .map(|(key, field)| (key.clone(), moved_to(template, field)))
                .collect()
        }
        other => other.clone(),
    }
}
