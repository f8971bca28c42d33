//! One violation, as a result of a report.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
    num::Wrapping,
};

use audit_core::{Object, Violation};
use audit_report::text::cut;
use flotilla_policy::{ExceptionRef, Gvk};
use report_formats::open_reports::json_bytes;
use serde::{Deserialize, Serialize};

const MESSAGE_BYTES: usize = 16 << 10;
const DETAILS_BYTES: usize = 4 << 10;
/// The keys, the timestamp, and the fields that never change.
const FIXED_BYTES: usize = 400;

/// A digest of results in any order. Those of a report's parts add up to that of the whole.
pub type Digest = Wrapping<u64>;

/// The same in every run of one build. Another build may have to write the reports once more.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The fields of a result that differ within one report. Its timestamp is kept apart, so that it
/// is no reason for a write.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportResult<'a> {
    pub resources: [Resource<'a>; 1],
    pub message: Cow<'a, str>,
    pub result: ResultKind,
    properties: Properties<'a>,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum ResultKind {
    /// The message is that of an error in the policy.
    Error,
    /// An exception excuses the violation.
    Skip,
    #[default]
    #[serde(other)]
    Fail,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource<'a> {
    api_version: String,
    kind: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    uid: Cow<'a, str>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Properties<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    binding: String,
    enforcement_action: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    enforcement_actions: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    details: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    exception: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: Cow<'a, str>,
}

/// What tells an object from the others in its namespace.
pub fn object_key(object: &Object) -> u64 {
    hash((object.gvk.api_version(), &object.gvk.kind, object.name()))
}

impl<'a> ReportResult<'a> {
    /// `exception` is the one that excuses the violation, if any does.
    pub fn of(violation: &'a Violation, exception: Option<&'a ExceptionRef>) -> Self {
        let (object, enforcement) = (&violation.object, &violation.enforcement);
        let details = match violation.details.as_str() {
            "null" | "{}" => "",
            details => details,
        };
        Self {
            resources: [Resource {
                api_version: object.gvk.api_version(),
                kind: object.gvk.kind.as_str().into(),
                namespace: object.namespace().into(),
                name: object.name().into(),
                uid: object.uid().into(),
            }],
            message: cut(&violation.message, MESSAGE_BYTES),
            result: match violation.is_error {
                true => ResultKind::Error,
                false if exception.is_some() => ResultKind::Skip,
                false => ResultKind::Fail,
            },
            properties: Properties {
                binding: violation.policy.binding.clone(),
                enforcement_action: enforcement.action.as_str().into(),
                enforcement_actions: enforcement.scoped_actions.join(","),
                details: cut(details, DETAILS_BYTES),
                exception: exception.map_or("", |it| &it.name).into(),
                reason: exception.map_or("", |it| &it.reason).into(),
            },
        }
    }

    pub fn into_owned(self) -> ReportResult<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        let ([resource], properties) = (self.resources, self.properties);
        ReportResult {
            resources: [Resource {
                api_version: resource.api_version,
                kind: own(resource.kind),
                namespace: own(resource.namespace),
                name: own(resource.name),
                uid: own(resource.uid),
            }],
            message: own(self.message),
            result: self.result,
            properties: Properties {
                binding: properties.binding,
                enforcement_action: own(properties.enforcement_action),
                enforcement_actions: properties.enforcement_actions,
                details: own(properties.details),
                exception: own(properties.exception),
                reason: own(properties.reason),
            },
        }
    }

    /// The type of the object that the result is about.
    pub fn gvk(&self) -> Gvk {
        Gvk::new(&self.resources[0].api_version, &self.resources[0].kind)
    }

    /// The [`object_key`] of the object that the result is about.
    pub fn object_key(&self) -> u64 {
        let [resource] = &self.resources;
        hash((&resource.api_version, &resource.kind, &resource.name))
    }

    /// At least its size, without its report's heading.
    pub fn bytes(&self) -> usize {
        let ([resource], properties) = (&self.resources, &self.properties);
        let texts: [&str; 12] = [
            &resource.api_version,
            &resource.kind,
            &resource.namespace,
            &resource.name,
            &resource.uid,
            &self.message,
            &properties.binding,
            &properties.enforcement_action,
            &properties.enforcement_actions,
            &properties.details,
            &properties.exception,
            &properties.reason,
        ];
        FIXED_BYTES + texts.into_iter().map(json_bytes).sum::<usize>()
    }
}
