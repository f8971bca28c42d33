//! What tells one write from every other, in this history or a lost one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::Deserialize;

/// One version of one object. It holds none of the object's content.
#[derive(Clone, Debug, PartialEq)]
pub struct Witness {
    version: u64,
    uid: Option<String>,
    generation: Option<i64>,
    /// When each manager last wrote. After a restore, another write can get the same version.
    written: Vec<Option<Time>>,
}

/// The little of an object that is decoded.
#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    uid: Option<String>,
    generation: Option<i64>,
    managed_fields: Option<Vec<Manager>>,
}

#[derive(Deserialize)]
struct Manager {
    time: Option<Time>,
}

impl Witness {
    /// `None` if the resourceVersion is no revision, as that of an aggregated API need not be.
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        let managers = metadata.managed_fields.iter().flatten();
        Some(Self {
            version: revision(metadata.resource_version.as_ref()?)?,
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            written: managers.map(|manager| manager.time.clone()).collect(),
        })
    }

    /// Like [`Self::of`], for an object as JSON.
    pub fn of_json(object: &[u8]) -> Option<Self> {
        Self::decoded(serde_json::from_slice(object).ok()?)
    }

    /// `None` for an error. A bookmark has no UID, and so equals no object.
    pub(super) fn of_event(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Event {
            object: Object,
        }
        Self::decoded(serde_json::from_slice::<Event>(line).ok()?.object)
    }

    fn decoded(Object { metadata }: Object) -> Option<Self> {
        let managers = metadata.managed_fields.into_iter().flatten();
        Some(Self {
            version: revision(&metadata.resource_version)?,
            uid: metadata.uid,
            generation: metadata.generation,
            written: managers.map(|manager| manager.time).collect(),
        })
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }
}

/// A replay starts one revision earlier, and to the API server 0 means any.
fn revision(version: &str) -> Option<u64> {
    version.parse().ok().filter(|revision| *revision > 1)
}
