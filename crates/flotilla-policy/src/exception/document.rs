//! One AuditException, and what it covers.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use flotilla_text::names::is_name;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::{LoadError, read},
    gatekeeper::{crd::match_schema, schema},
    glob::Glob,
    identity::{Gvk, Names, text},
    object_match::{Match, UnknownNamespace, namespace_of},
    owner::Owner,
    pod_security,
    policy::PolicyId,
    verdict::{ExceptionRef, Message},
};

/// The `apiVersion` of an AuditException.
pub const EXCEPTION_API_VERSION: &str = "audit.flotilla.dev/v1alpha1";
/// The `kind` of an AuditException.
pub const EXCEPTION_KIND: &str = "AuditException";

/// The chart's CRD has the same rules. No list may be empty, as that would read as "everything".
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let word = json!({"type": "string", "minLength": 1});
    let name = json!({"type": "string", "minLength": 1, "pattern": r"^\*?[^*]*\*?$"});
    let list = |item: &Value| json!({"type": "array", "minItems": 1, "items": item});
    let mut criteria = match_schema();
    // A constraint cannot name an object that has a dot in its name.
    criteria["properties"]["name"] = name.clone();
    criteria["properties"]["scope"]["enum"] = json!(["*", "Cluster", "Namespaced"]);
    criteria["properties"]["namespaces"]["minItems"] = 1.into();
    criteria["properties"]["kinds"]["minItems"] = 1.into();
    for field in ["apiGroups", "kinds"] {
        criteria["properties"]["kinds"]["items"]["properties"][field]["minItems"] = 1.into();
    }
    let policy = json!({"type": "object", "required": ["kind", "name"], "properties": {"kind": word, "name": name, "namespace": name, "binding": name}});
    json!({"type": "object", "required": ["spec"], "properties": {
        "status": {"x-kubernetes-preserve-unknown-fields": true},
        "spec": {"type": "object", "required": ["policies", "reason"], "properties": {
            "policies": list(&policy),
            "match": criteria,
            "messages": list(&word),
            "controls": list(&word),
            "reason": {"type": "string", "maxLength": 1024},
            "expires": {"type": "string"},
        }},
    }})
});

/// An AuditException that is valid. It may have expired.
pub struct Exception {
    reference: Arc<ExceptionRef>,
    policies: Vec<PolicyPattern>,
    criteria: Match,
    messages: Vec<Glob>,
    controls: Vec<String>,
    /// Equal for two that say the same.
    pub(super) version: u64,
}

#[derive(Deserialize)]
struct PolicyPattern {
    kind: String,
    name: Glob,
    namespace: Option<Glob>,
    binding: Option<Glob>,
}

impl PolicyPattern {
    fn matches(&self, policy: &PolicyId) -> bool {
        self.kind == policy.kind
            && self.name.matches(&policy.name)
            && self
                .namespace
                .iter()
                .all(|it| it.matches(&policy.namespace))
            && self.binding.iter().all(|it| it.matches(&policy.binding))
    }
}

impl Exception {
    /// Validates the document. `now` decides whether it has expired.
    pub fn load(document: &Value, now: Timestamp) -> Result<Self, LoadError> {
        if document["apiVersion"] != EXCEPTION_API_VERSION {
            let problem = format!("it must be {EXCEPTION_API_VERSION}");
            return Err(LoadError::invalid("apiVersion", problem));
        }
        let name = text(&document["metadata"]["name"]);
        if !is_name(name) {
            let problem = format!("{name:?} is not a DNS subdomain");
            return Err(LoadError::invalid("metadata.name", problem));
        }
        // A clause that a template has left blank would otherwise read as "everything".
        let clauses = document["spec"].as_object().into_iter().flatten();
        let mut clauses = clauses.filter(|(key, _)| *key != "expires");
        if let Some(field) = clauses.find_map(|(key, it)| find_null(it, format!("spec.{key}"))) {
            let problem = "it is null; give it a value or leave it out";
            return Err(LoadError::invalid(field, problem));
        }
        let mut document = document.clone();
        schema::drop_nulls(&SCHEMA, &mut document);
        // A misspelt clause that was ignored would widen the exception.
        if let Some(field) = schema::find_unknown_field(&SCHEMA, &document, "") {
            return Err(LoadError::invalid(field, "an exception has no such field"));
        }
        schema::validate(&SCHEMA, &document, "")?;

        let spec = &document["spec"];
        let reason = text(&spec["reason"]).trim();
        if reason.is_empty() {
            return Err(LoadError::invalid("spec.reason", "it must not be blank"));
        }
        check_controls(&document)?;
        let mut policies = spec["policies"].as_array().into_iter().flatten();
        if let Some(place) = policies.position(|it| text(&it["name"]).contains('@')) {
            let problem = "what a table shows after `@` belongs in `binding`";
            return Err(LoadError::invalid(
                format!("spec.policies[{place}].name"),
                problem,
            ));
        }
        let expires = spec["expires"].as_str().map(parse_time).transpose()?;
        let is_expired = expires.is_some_and(|expires| expires <= now);
        let mut criteria = Match::load(&document)?;
        criteria.trust_name_label();
        let mut hasher = DefaultHasher::new();
        (name, spec.to_string(), is_expired).hash(&mut hasher);
        Ok(Self {
            reference: Arc::new(ExceptionRef {
                name: name.to_owned(),
                reason: reason.to_owned(),
                expires,
                is_expired,
            }),
            policies: read(&document, "spec.policies")?,
            criteria,
            messages: read(&document, "spec.messages")?,
            controls: read(&document, "spec.controls")?,
            version: hasher.finish(),
        })
    }

    /// What reports say of it.
    pub fn reference(&self) -> &Arc<ExceptionRef> {
        &self.reference
    }

    /// Whether `spec.policies` has this policy.
    pub fn names(&self, policy: &PolicyId) -> bool {
        self.policies.iter().any(|it| it.matches(policy))
    }

    /// Whether it could cover an object in one namespace, and not in another.
    pub fn picks_namespaces(&self) -> bool {
        self.wants_namespace() || !self.criteria.excluded_namespaces.is_empty()
    }

    fn wants_namespace(&self) -> bool {
        !self.criteria.namespaces.is_empty() || self.criteria.namespace_selector.is_some()
    }

    pub(super) fn may_cover(&self, gvk: &Gvk) -> bool {
        self.criteria.covers_kind(&gvk.group, &gvk.kind) || Owner::is_replica_kind(gvk)
    }

    /// Whether it can match a workload, and not match the workload's replicas by themselves.
    pub(super) fn reads_owners(&self) -> bool {
        !self.criteria.kinds.is_empty() || !self.criteria.name.is_empty()
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.criteria.selects_namespaces()
    }

    /// Whether it covers this message, given that it covers the object.
    pub(super) fn covers_message(&self, message: &Message) -> bool {
        let has_control = || {
            let details: Value = serde_json::from_str(&message.details).unwrap_or_default();
            self.controls.iter().any(|it| details["control"] == *it)
        };
        let has_source = match message.is_about_generated() {
            true => self.criteria.covers_generated(),
            false => self.criteria.covers_originals(),
        };
        !message.is_error
            && has_source
            && (self.messages.is_empty()
                || self.messages.iter().any(|it| it.matches(&message.text)))
            && (self.controls.is_empty() || has_control())
    }

    pub(super) fn covers_object(
        &self,
        object: &Names,
        namespace: Option<&Value>,
    ) -> Result<bool, UnknownNamespace> {
        // A constraint on some namespaces matches every cluster-scoped object too. That makes a
        // constraint stricter, but would make an exception excuse what its author never meant.
        let is_outside = self.wants_namespace() && namespace_of(object, namespace).is_empty();
        // An object of another name is ruled out without its Namespace.
        if is_outside || !self.criteria.matches_anywhere(object) {
            return Ok(false);
        }
        // Each message has its own source, so that clause is made to pass here.
        let is_generated = !self.criteria.covers_originals();
        let mismatch = self.criteria.mismatch(object, namespace, is_generated)?;
        Ok(mismatch.is_none())
    }
}

/// The path of the first null in the value at `path`.
fn find_null(value: &Value, path: String) -> Option<String> {
    match value {
        Value::Null => Some(path),
        Value::Object(fields) => {
            (fields.iter()).find_map(|(key, field)| find_null(field, format!("{path}.{key}")))
        }
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| find_null(item, format!("{path}[{index}]"))),
        _ => None,
    }
}

/// Only Pod Security's controls are known, as a Rego policy can make up its own.
fn check_controls(document: &Value) -> Result<(), LoadError> {
    let policies: Vec<PolicyPattern> = read(document, "spec.policies")?;
    let controls: Vec<String> = read(document, "spec.controls")?;
    let known = pod_security::control_names();
    match controls.iter().find(|it| !known.contains(&it.as_str())) {
        Some(unknown) if policies.iter().all(|it| it.kind == pod_security::KIND) => {
            let problem = format!("{unknown:?} is not one of {}", known.join(", "));
            Err(LoadError::invalid("spec.controls", problem))
        }
        _ => Ok(()),
    }
}

fn parse_time(text: &str) -> Result<Timestamp, LoadError> {
    text.parse().map_err(|_| {
        let problem = format!("{text:?} is not a time with a zone, such as 2027-03-01T00:00:00Z");
        LoadError::invalid("spec.expires", problem)
    })
}
