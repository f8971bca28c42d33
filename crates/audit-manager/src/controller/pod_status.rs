//! PodStatus objects: how each Gatekeeper pod, and this one, reports on a policy document.
//!
//! They also show whether a Gatekeeper is there to create CRDs and to fill `status.byPod`.

use audit_report::text::cut;
use serde_json::{Value, json};

use crate::{
    cluster::{Api, ApiError, Pager, Resource},
    policies::Document,
};

pub const TEMPLATE_LABEL: &str = "internal.gatekeeper.sh/constrainttemplate-name";
const OURS_LABEL: &str = "flotilla/managed";
const ERROR_BYTES: usize = 2048;

/// The operations of Gatekeeper that this controller can take on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Duties {
    pub audit: bool,
    pub generate: bool,
    pub status: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Template,
    Constraint,
    Expansion,
    Mutator,
    Config,
    Provider,
    Connection,
}

impl Subject {
    pub fn resource(self) -> Resource {
        let kind = format!("{}PodStatus", self.names().0);
        let api_version = match self {
            Self::Connection => "status.gatekeeper.sh/v1alpha1",
            _ => "status.gatekeeper.sh/v1beta1",
        };
        Resource::known(api_version, &kind, &format!("{}es", kind.to_lowercase()))
    }

    fn uid_field(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Template => ("ConstraintTemplate", "templateUID"),
            Self::Constraint => ("Constraint", "constraintUID"),
            Self::Expansion => ("ExpansionTemplate", "templateUID"),
            Self::Mutator => ("Mutator", "mutatorUID"),
            Self::Config => ("Config", "configUID"),
            Self::Provider => ("Provider", "providerUID"),
            Self::Connection => ("Connection", "connectionUID"),
        }
    }

    /// Such as `internal.gatekeeper.sh/mutator-kind`.
    fn label(self, suffix: &str) -> String {
        format!(
            "internal.gatekeeper.sh/{}-{suffix}",
            self.names().0.to_lowercase()
        )
    }

    fn error(self, about: &Value, code: &str, message: &str) -> Value {
        let message = cut(message, ERROR_BYTES);
        match self {
            Self::Template | Self::Constraint => json!({"code": code, "message": message}),
            Self::Provider => {
                json!({"type": code, "message": message, "retryable": false, "errorTimestamp": last_edit(about)})
            }
            _ => json!({"type": code, "message": message}),
        }
    }
}

/// What this pod has to say about one policy document.
pub struct PodStatus {
    subject: Subject,
    duties: Duties,
    object: Value,
}

pub struct Reporter {
    pod: String,
    namespace: String,
    /// Empty outside a pod.
    owners: Vec<Value>,
    offered: Duties,
    /// False when `--operation` has settled the duties.
    yields: bool,
}

impl Reporter {
    pub async fn new(api: &Api, pod: &str, namespace: &str, offered: Duties, yields: bool) -> Self {
        // Outside a pod this is a host's name, which need not fit a label.
        let pod: String = pod
            .to_ascii_lowercase()
            .replace(|character: char| !character.is_ascii_alphanumeric(), "-")
            .chars()
            .take(63)
            .collect();
        let pod = pod.trim_matches('-').to_owned();
        let found = api
            .get::<Value>(&format!("/api/v1/namespaces/{namespace}/pods/{pod}"))
            .await;
        let owners = found.iter().map(|found| json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": found["metadata"]["uid"]})).collect();
        Self {
            pod,
            namespace: namespace.to_owned(),
            owners,
            offered,
            yields,
        }
    }

    /// `None` if the cluster lacks the CRD.
    pub async fn list(&self, api: &Api, subject: Subject) -> Result<Option<Vec<Value>>, ApiError> {
        match Pager::new(api, &subject.resource(), &self.namespace, 500)
            .collect()
            .await
        {
            Ok(objects) => Ok(Some(
                objects
                    .into_iter()
                    .collect::<Result<_, _>>()
                    .map_err(<serde_json::Error as serde::de::Error>::custom)?,
            )),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// What is left to us, given the PodStatus objects of one kind.
    pub fn duties<'a>(&self, listed: impl Iterator<Item = &'a Value> + Clone) -> Duties {
        let operations = listed
            .filter(|status| !is_ours(status))
            .filter_map(|status| status["status"]["operations"].as_array())
            .flatten();
        let is_taken =
            |operation: &str| self.yields && operations.clone().any(|taken| taken == operation);
        Duties {
            audit: self.offered.audit,
            generate: self.offered.generate && !is_taken("generate"),
            status: self.offered.status && !is_taken("status"),
        }
    }

    /// `error` is a code and a message.
    pub fn describe(
        &self,
        subject: Subject,
        about: &Value,
        error: Option<(&str, String)>,
        duties: Duties,
    ) -> PodStatus {
        let (kind, name) = (
            about["kind"].as_str().unwrap_or_default(),
            about["metadata"]["name"].as_str().unwrap_or_default(),
        );
        let operations = [
            ("audit", duties.audit),
            ("generate", duties.generate),
            ("status", duties.status),
        ];
        let mut status = json!({
            "id": self.pod,
            subject.uid_field(): about["metadata"]["uid"],
            "observedGeneration": about["metadata"]["generation"],
            "operations": operations.iter().filter(|(_, done)| *done).map(|(name, _)| *name).collect::<Vec<_>>(),
        });
        let mut labels = json!({OURS_LABEL: "true", "internal.gatekeeper.sh/pod": self.pod, subject.label("name"): name});
        let mut name_parts = vec![self.pod.clone(), name.to_owned()];
        if let Subject::Constraint | Subject::Mutator = subject {
            status["enforced"] = error.is_none().into();
            labels[subject.label("kind")] = kind.into();
            name_parts.insert(1, kind.to_lowercase());
        }
        if let Subject::Constraint = subject {
            labels[TEMPLATE_LABEL] = kind.to_lowercase().into();
        }
        if let Subject::Config | Subject::Connection = subject {
            name_parts.insert(1, self.namespace.clone());
        }
        if let Subject::Provider | Subject::Connection = subject {
            status["active"] = error.is_none().into();
        }
        if let Some((code, message)) = error {
            status["errors"] = json!([subject.error(about, code, &message)]);
        }
        let name = name_parts
            .iter()
            .map(|part| part.replace('-', "--"))
            .collect::<Vec<_>>()
            .join("-");
        let gvk = subject.resource().gvk;
        let metadata = json!({"name": name, "namespace": self.namespace, "labels": labels, "ownerReferences": self.owners});
        PodStatus {
            subject,
            duties,
            object: json!({"apiVersion": gvk.api_version(), "kind": gvk.kind, "metadata": metadata, "status": status}),
        }
    }

    /// The subject's `status.byPod`: Gatekeeper's pods and this one. `None` if it is not ours to fill.
    pub fn by_pod<'a>(
        &self,
        own: &PodStatus,
        listed: impl Iterator<Item = &'a Value>,
    ) -> Option<Value> {
        let (own_status, uid_field) = (&own.object["status"], own.subject.uid_field());
        let others = listed
            .filter(|other| !is_ours(other))
            .map(|other| &other["status"]);
        let mut entries: Vec<_> = others
            .filter(|other| {
                other[uid_field] == own_status[uid_field] && other["id"] != own_status["id"]
            })
            .collect();
        entries.push(own_status);
        entries.sort_by_key(|entry| entry["id"].as_str());
        own.duties.status.then(|| json!(entries))
    }

    /// Writes the object unless `listed` shows that it is up to date.
    pub async fn publish<'a>(
        &self,
        api: &Api,
        own: &PodStatus,
        mut listed: impl Iterator<Item = &'a Value>,
    ) -> Result<(), ApiError> {
        let (collection, name) = (
            own.subject.resource().collection(&self.namespace),
            &own.object["metadata"]["name"],
        );
        match listed.find(|existing| existing["metadata"]["name"] == *name) {
            None => api.create(&collection, &own.object).await,
            Some(existing) if existing["status"] == own.object["status"] => Ok(()),
            Some(existing) => {
                let mut object = own.object.clone();
                object["metadata"]["resourceVersion"] =
                    existing["metadata"]["resourceVersion"].clone();
                api.replace(
                    &format!("{collection}/{}", name.as_str().unwrap_or_default()),
                    &object,
                )
                .await
            }
        }
    }

    /// Deletes those of ours that a former leader wrote, or whose subject is gone.
    pub async fn tidy<'a>(
        &self,
        api: &Api,
        subject: Subject,
        listed: &[Value],
        existing: impl Iterator<Item = &'a Document>,
    ) -> Result<(), ApiError> {
        let existing: Vec<_> = existing
            .map(|document| {
                self.describe(subject, &document.value, None, self.offered)
                    .object["metadata"]["name"]
                    .take()
            })
            .collect();
        let collection = subject.resource().collection(&self.namespace);
        for metadata in listed
            .iter()
            .filter(|status| is_ours(status))
            .map(|status| &status["metadata"])
        {
            if !existing.contains(&metadata["name"]) {
                api.delete(
                    &format!(
                        "{collection}/{}",
                        metadata["name"].as_str().unwrap_or_default()
                    ),
                    &metadata["uid"],
                )
                .await?;
            }
        }
        Ok(())
    }
}

/// When an invalid document became so. Unlike the clock, it gives the same status each time.
fn last_edit(document: &Value) -> Option<&str> {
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
