//! One document that a policy is made from.

use audit_core::{Gap, Reason, Warning};
use flotilla_policy::ObjectRef;
use manifests::Origin;
use serde_json::{Map, Value};

#[derive(Debug, Clone)]
pub struct Document {
    pub value: Value,
    /// `None` for one from the cluster.
    pub origin: Option<Origin>,
}

impl Document {
    /// `Kind/name`.
    pub fn id(&self) -> String {
        let ObjectRef { gvk, name, .. } = ObjectRef::of(&self.value);
        format!("{}/{name}", gvk.kind)
    }

    /// Without kubectl's copy of the whole document.
    pub fn annotations(&self) -> Map<String, Value> {
        let annotations = self.value["metadata"]["annotations"].as_object();
        let mut annotations = annotations.cloned().unwrap_or_default();
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        annotations
    }

    /// The gap of this document, if `later` has its name and differs from it. Replacing the cluster's
    /// documents is what files are for, but two files that disagree are a mistake.
    pub fn conflict_with(&self, later: &Self) -> Option<Gap> {
        let (_, origin) = self.origin.as_ref().zip(later.origin.as_ref())?;
        let problem = format!("it is not used, as a different one at {origin} has the same name");
        (self.value["spec"] != later.value["spec"])
            .then(|| self.gap(Reason::DuplicatePolicy, problem))
    }

    /// The warning that `later` takes its place, if that is a file's and this is the cluster's.
    pub fn replacement_by(&self, later: &Self) -> Option<Warning> {
        let origin = later.origin.as_ref().filter(|_| self.origin.is_none())?;
        let message = format!("{} ({origin}) replaces the cluster's", later.id());
        Some(Warning::general(message))
    }

    /// Whether it lacks a `spec`. Tests keep such files, with a policy's name and its expected status.
    pub fn is_stub(&self) -> bool {
        self.value["spec"].is_null()
    }

    pub fn gap(&self, reason: Reason, message: impl ToString) -> Gap {
        Gap {
            source: self.origin.as_ref().map(ToString::to_string),
            ..Gap::new(reason, self.id(), message)
        }
    }
}

/// `metadata.name`, or `""`.
pub fn name_of(document: &Value) -> &str {
    document["metadata"]["name"].as_str().unwrap_or_default()
}

/// `metadata.uid`, or `""`.
pub fn uid_of(document: &Value) -> &str {
    document["metadata"]["uid"].as_str().unwrap_or_default()
}

/// Tells whether neither document is an edit or a replacement of the other. The generation alone
/// cannot tell: after a restore of etcd it can come again with another spec.
pub fn is_same_version(one: &Value, other: &Value) -> bool {
    let is_same = |field| one["metadata"][field] == other["metadata"][field];
    is_same("uid") && is_same("generation") && one["spec"] == other["spec"]
}
