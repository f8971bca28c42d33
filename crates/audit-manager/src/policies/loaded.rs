//! A policy of any source, with what reports, logs and `explain` say about it.

use std::sync::Arc;

use audit_report::About;
use flotilla_policy::{Enforcement, FixedLookup, Gvk, Policy, Reads};
use serde_json::{Map, Value};

use super::{
    document::{Document, uid_of},
    query::Query,
};

/// From an object and its Namespace, the policy's field that excludes the object, and why.
pub type Mismatch = Box<dyn Fn(&Value, Option<&Value>) -> Option<(String, String)> + Send + Sync>;

/// Tells whether an object could pass in its namespace, and be flagged in another.
pub type DependsOnNamespace = Box<dyn Fn(&Value) -> bool + Send + Sync>;

/// From a Namespace, the standards that the policy holds it to, each with its action.
pub type Standards = Box<dyn Fn(Option<&Value>) -> Vec<(String, String)> + Send + Sync>;

/// What the policy reads of the objects of a kind, if it matches any.
pub type ReadsOf = Box<dyn Fn(&Gvk) -> Option<Reads> + Send + Sync>;

pub struct LoadedPolicy {
    pub policy: Arc<dyn Policy>,
    /// What its violations are labelled with, unless they say otherwise.
    pub enforcement: Enforcement,
    /// The type of its document. Empty if it has none.
    pub gvk: Gvk,
    /// The UID of its document, which owns its reports, or empty.
    pub uid: String,
    pub annotations: Option<Map<String, Value>>,
    pub about: About,
    /// What is wrong with its rating.
    pub(super) rating_warning: Option<String>,
    /// The [references](super::PolicySource::references) that its verdicts rest on.
    pub references: Vec<Query>,
    /// The fields that must have the API server's defaults in files.
    pub defaulted_reads: Option<ReadsOf>,
    /// The `resourceRules` of an admission policy and of its binding, as they are written.
    pub resource_rules: Vec<Value>,
    /// What finds its parameters in files.
    pub parameter_query: Option<Query>,
    /// What it looks up by a constant, and so uses as it would parameters.
    pub fixed_lookups: Vec<FixedLookup>,
    /// For `explain`, or null.
    pub parameters: Value,
    /// For `explain`, which asks only about an object that the policy did not match.
    pub mismatch: Option<Mismatch>,
    /// For documents that name no namespace.
    pub depends_on_namespace: Option<DependsOnNamespace>,
    /// For `explain`, if what it asks differs from one namespace to another.
    pub standards: Option<Standards>,
}

impl LoadedPolicy {
    /// `document` is `None` for a policy that is built in.
    pub fn new(
        policy: Arc<dyn Policy>,
        enforcement: Enforcement,
        document: Option<&Document>,
    ) -> Self {
        let value = document.map_or(&Value::Null, |it| &it.value);
        let annotated = document.filter(|_| value["metadata"]["annotations"].is_object());
        let (about, rating_warning) = About::of(&[value]);
        Self {
            policy,
            enforcement,
            gvk: Gvk::of(value),
            uid: uid_of(value).to_owned(),
            annotations: annotated.map(Document::annotations),
            about,
            rating_warning,
            references: Vec::new(),
            defaulted_reads: None,
            resource_rules: rules_in(&value["spec"]["matchConstraints"]),
            parameter_query: None,
            fixed_lookups: Vec::new(),
            parameters: Value::Null,
            mismatch: None,
            depends_on_namespace: None,
            standards: None,
        }
    }
}

pub(super) fn rules_in(criteria: &Value) -> Vec<Value> {
    criteria["resourceRules"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}
