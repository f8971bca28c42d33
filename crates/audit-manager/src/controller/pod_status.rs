//! PodStatus objects: how each Gatekeeper pod, and this one, reports on a policy document.
//!
//! They also show whether a Gatekeeper is there to create CRDs and to fill `status.byPod`.

use std::sync::Arc;

use audit_report::text::cut;
use flotilla_policy::Gvk;
use serde_json::{Value, json};

use crate::{
    cluster::{Api, ApiError, Pager, Resource},
    policies::{Document, name_of},
};

pub const TEMPLATE_LABEL: &str = "internal.gatekeeper.sh/constrainttemplate-name";
const OURS_LABEL: &str = "flotilla/managed";
const PAGE_SIZE: u32 = 500;
const ERROR_BYTES: usize = 2048;

/// The operations of Gatekeeper that this controller can take on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Duties {
    pub audit: bool,
    pub generate: bool,
    pub status: bool,
}

/// A kind of PodStatus, named after the documents that it reports on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatusKind {
    Template,
    Constraint,
    Expansion,
    Mutator,
    Config,
    Provider,
    Connection,
}

impl StatusKind {
    pub fn resource(self) -> Resource {
        let kind = format!("{}PodStatus", self.prefix());
        let api_version = match self {
            Self::Connection => "status.gatekeeper.sh/v1alpha1",
            _ => "status.gatekeeper.sh/v1beta1",
        };
        let plural = format!("{}es", kind.to_lowercase());
        Resource {
            namespaced: true,
            ..Resource::known(api_version, &kind, &plural)
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Template => "ConstraintTemplate",
            Self::Constraint => "Constraint",
            Self::Expansion => "ExpansionTemplate",
            Self::Mutator => "Mutator",
            Self::Config => "Config",
            Self::Provider => "Provider",
            Self::Connection => "Connection",
        }
    }

    fn uid_field(self) -> String {
        match self {
            Self::Template | Self::Expansion => "templateUID".to_owned(),
            _ => format!("{}UID", self.prefix().to_lowercase()),
        }
    }

    /// Such as `internal.gatekeeper.sh/mutator-kind`.
    fn label(self, suffix: &str) -> String {
        let prefix = self.prefix().to_lowercase();
        format!("internal.gatekeeper.sh/{prefix}-{suffix}")
    }

    fn error(self, document: &Value, code: &str, message: &str) -> Value {
        let message = cut(message, ERROR_BYTES);
        match self {
            Self::Template | Self::Constraint => json!({"code": code, "message": message}),
            Self::Provider => {
                json!({"type": code, "message": message, "retryable": false, "errorTimestamp": last_edit(document)})
            }
            _ => json!({"type": code, "message": message}),
        }
    }
}

/// The code and the message of what is wrong with a policy document.
pub type StatusError = (&'static str, String);

/// The cluster's PodStatus objects of one kind.
#[derive(Default)]
pub enum Listing {
    Listed(Vec<Arc<Value>>),
    /// The cluster lacks their CRD.
    NotServed,
    /// They could not be listed, so what stands is left alone.
    #[default]
    Unknown,
}

impl Listing {
    pub fn objects(&self) -> &[Arc<Value>] {
        match self {
            Self::Listed(objects) => objects,
            Self::NotServed | Self::Unknown => &[],
        }
    }
}

/// What this pod has to say about one policy document.
pub struct PodStatus {
    kind: StatusKind,
    duties: Duties,
    object: Value,
}

impl PodStatus {
    /// The document's `status.byPod`: Gatekeeper's pods and this one. `None` if it is not ours to fill.
    pub fn by_pod(&self, listed: &[Arc<Value>]) -> Option<Value> {
        let (own, uid_field) = (&self.object["status"], self.kind.uid_field());
        let mut statuses: Vec<_> = listed
            .iter()
            .filter(|other| !is_ours(other))
            .map(|other| &other["status"])
            .filter(|other| other[&uid_field] == own[&uid_field] && other["id"] != own["id"])
            .chain([own])
            .collect();
        statuses.sort_by_key(|status| status["id"].as_str());
        self.duties.status.then(|| json!(statuses))
    }
}

/// Lists the PodStatus objects, and writes and deletes this pod's.
pub struct PodStatusWriter {
    api: Api,
    pod: String,
    namespace: String,
    /// Empty outside a pod.
    owners: Vec<Value>,
    offered: Duties,
    /// False when `--operation` has settled the duties.
    yields: bool,
}

impl PodStatusWriter {
    pub async fn new(api: &Api, pod: &str, namespace: &str, offered: Duties, yields: bool) -> Self {
        // Outside a pod this is a host's name, which need not fit a label.
        let pod: String = pod
            .to_ascii_lowercase()
            .replace(|character: char| !character.is_ascii_alphanumeric(), "-")
            .chars()
            .take(63)
            .collect();
        let pod = pod.trim_matches('-').to_owned();
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}");
        let found = api.get::<Value>(&path).await;
        let owners = found.iter().map(|found| json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": found["metadata"]["uid"]})).collect();
        Self {
            api: api.clone(),
            pod,
            namespace: namespace.to_owned(),
            owners,
            offered,
            yields,
        }
    }

    pub async fn list(&self, kind: StatusKind) -> Result<Listing, ApiError> {
        let resource = kind.resource();
        let pager = Pager::new(&self.api, &resource, &self.namespace, PAGE_SIZE);
        let objects = match pager.collect().await {
            Err(error) if error.is_not_found() => return Ok(Listing::NotServed),
            objects => objects?,
        };
        let objects: Result<_, _> = objects.into_iter().map(|it| it.map(Arc::new)).collect();
        let garbled = <serde_json::Error as serde::de::Error>::custom::<String>;
        Ok(Listing::Listed(objects.map_err(garbled)?))
    }

    /// The duties that are left to us, given what Gatekeeper's pods say that they do.
    pub fn duties<'a>(&self, listed: impl IntoIterator<Item = &'a Arc<Value>>) -> Duties {
        let others = listed.into_iter().filter(|status| !is_ours(status));
        let operations = others.filter_map(|status| status["status"]["operations"].as_array());
        let taken = Vec::from_iter(operations.flatten().filter_map(Value::as_str));
        let is_taken = |operation| self.yields && taken.contains(&operation);
        Duties {
            audit: self.offered.audit,
            generate: self.offered.generate && !is_taken("generate"),
            status: self.offered.status && !is_taken("status"),
        }
    }

    pub fn describe(
        &self,
        kind: StatusKind,
        document: &Value,
        error: Option<StatusError>,
        duties: Duties,
    ) -> PodStatus {
        let operations = [
            ("audit", duties.audit),
            ("generate", duties.generate),
            ("status", duties.status),
        ];
        let mut status = json!({
            "id": self.pod,
            kind.uid_field(): document["metadata"]["uid"],
            "observedGeneration": document["metadata"]["generation"],
            "operations": operations.iter().filter(|(_, done)| *done).map(|(name, _)| *name).collect::<Vec<_>>(),
        });
        let mut labels = json!({OURS_LABEL: "true", "internal.gatekeeper.sh/pod": self.pod, kind.label("name"): name_of(document)});
        let document_kind = Gvk::of(document).kind;
        if let StatusKind::Constraint = kind {
            labels[TEMPLATE_LABEL] = document_kind.to_lowercase().into();
        }
        if let StatusKind::Constraint | StatusKind::Mutator = kind {
            status["enforced"] = error.is_none().into();
            labels[kind.label("kind")] = document_kind.into();
        }
        if let StatusKind::Provider | StatusKind::Connection = kind {
            status["active"] = error.is_none().into();
        }
        if let Some((code, message)) = error {
            status["errors"] = json!([kind.error(document, code, &message)]);
        }
        let (gvk, name) = (kind.resource().gvk, self.name(kind, document));
        let metadata = json!({"name": name, "namespace": self.namespace, "labels": labels, "ownerReferences": self.owners});
        PodStatus {
            kind,
            duties,
            object: json!({"apiVersion": gvk.api_version(), "kind": gvk.kind, "metadata": metadata, "status": status}),
        }
    }

    /// The name of this pod's PodStatus for `document`, as Gatekeeper forms it.
    fn name(&self, kind: StatusKind, document: &Value) -> String {
        let (pod, name) = (self.pod.as_str(), name_of(document));
        let document_kind = Gvk::of(document).kind.to_lowercase();
        let parts = match kind {
            StatusKind::Constraint | StatusKind::Mutator => vec![pod, &document_kind, name],
            StatusKind::Config | StatusKind::Connection => vec![pod, &self.namespace, name],
            _ => vec![pod, name],
        };
        Vec::from_iter(parts.iter().map(|part| part.replace('-', "--"))).join("-")
    }

    /// Writes the object, unless its kind is not served or `listing` shows that it is up to date.
    pub async fn publish(&self, own: PodStatus, listing: &Listing) -> Result<(), ApiError> {
        let Listing::Listed(listed) = listing else {
            return Ok(());
        };
        let (resource, mut object) = (own.kind.resource(), own.object);
        let Some(existing) = listed.iter().find(|it| name_of(it) == name_of(&object)) else {
            let collection = resource.collection(&self.namespace);
            return self.api.create(&collection, &object).await.map(drop);
        };
        if existing["status"] != object["status"] {
            object["metadata"]["resourceVersion"] = existing["metadata"]["resourceVersion"].clone();
            let path = resource.path(&self.namespace, name_of(&object));
            self.api.replace(&path, &object).await?;
        }
        Ok(())
    }

    /// Deletes those of ours that a former leader wrote, or that report on none of `documents`.
    pub async fn tidy<'a>(
        &self,
        kind: StatusKind,
        listing: &Listing,
        documents: impl Iterator<Item = &'a Document>,
    ) -> Result<(), ApiError> {
        let wanted = Vec::from_iter(documents.map(|document| self.name(kind, &document.value)));
        for status in listing.objects() {
            if is_ours(status) && !wanted.iter().any(|name| name == name_of(status)) {
                let path = kind.resource().path(&self.namespace, name_of(status));
                self.api.delete(&path, &status["metadata"]["uid"]).await?;
            }
        }
        Ok(())
    }
}

/// When a document was last written, apart from its status. Unlike the clock, it stays the same.
pub fn last_edit(document: &Value) -> Option<&str> {
    let metadata = &document["metadata"];
    let edits = metadata["managedFields"].as_array().into_iter().flatten();
    let times = edits
        .filter(|edit| edit["subresource"].is_null())
        .map(|edit| &edit["time"]);
    times
        .chain([&metadata["creationTimestamp"]])
        .filter_map(Value::as_str)
        .max()
}

pub fn is_ours(pod_status: &Value) -> bool {
    pod_status["metadata"]["labels"][OURS_LABEL] == "true"
}
