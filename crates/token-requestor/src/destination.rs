//! The Secret that gets the token, and the version-checked writes to Secrets.

use ctrl_common::{Cluster, Failure, Key, Meta};
use flotilla_text::names;
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::ObjectMeta, core::PartialObjectMeta};
use serde_json::{Value, json};

use crate::{
    content::{Changes, Content},
    keys,
};

/// A destination as it was just read.
pub struct Destination {
    /// `None` for the source itself.
    pub target: Option<Key>,
    /// For a target Secret that does not exist yet, it has only the annotation of its shape.
    pub secret: Secret,
    pub content: Content,
    pub token: Option<String>,
    pub claimed: bool,
}

/// The summary of a target Secret.
#[derive(PartialEq)]
pub struct TargetSecret {
    pub content: Content,
    pub owner: Option<Key>,
}

/// The source that a target Secret says it belongs to.
pub fn owner(metadata: &ObjectMeta) -> Option<Key> {
    let (namespace, name) = keys::annotation(metadata, keys::SOURCE)?.split_once('/')?;
    (names::is_namespace(namespace) && names::is_name(name)).then(|| Key::new(namespace, name))
}

/// Whether a Secret exists, and we did not create it.
pub fn is_foreign(metadata: &ObjectMeta) -> bool {
    metadata.uid.is_some() && !keys::is_on(metadata, keys::CREATED)
}

/// Merges `metadata` and `data` into a Secret. It is a conflict unless the Secret is still as it was `read`.
pub async fn patch(
    cluster: &Cluster,
    read: &ObjectMeta,
    metadata: Value,
    data: &Changes,
) -> Result<(), Failure> {
    let mut patch = json!({"metadata": metadata});
    if !data.is_empty() {
        patch["data"] = json!(data);
    }
    let written = cluster.patch::<PartialObjectMeta<Secret>>(read, patch);
    written.await.map(drop)
}

impl Destination {
    pub fn new(target: Option<Key>, secret: Secret, source: &Key) -> Self {
        let (content, token) = Content::read(&secret);
        let metadata = &secret.metadata;
        let claimed = target.is_none()
            || (keys::label(metadata, keys::MANAGED) == Some("true")
                && owner(metadata).as_ref() == Some(source));
        Self {
            target,
            secret,
            content,
            token,
            claimed,
        }
    }

    pub fn is_foreign(&self) -> bool {
        is_foreign(&self.secret.metadata)
    }

    /// Writes `data` to the target Secret, and marks it as this source's.
    pub async fn write_target(
        &self,
        cluster: &Cluster,
        target: &Key,
        source: &Key,
        data: &Changes,
    ) -> Result<(), Failure> {
        if self.secret.metadata.uid.is_some() {
            let marks = json!({"labels": {keys::MANAGED: "true"}, "annotations": {keys::SOURCE: source.to_string()}});
            return patch(cluster, &self.secret.metadata, marks, data).await;
        }
        let data = data
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        let mut secret = Secret {
            type_: Some("Opaque".to_owned()),
            data: Some(data.collect()),
            ..self.secret.clone()
        };
        secret.metadata.namespace = Some(target.namespace().to_owned());
        secret.metadata.name = Some(target.name().to_owned());
        secret
            .labels_mut()
            .insert(keys::MANAGED.into(), "true".into());
        secret.annotate(keys::SOURCE, &source.to_string());
        secret.annotate(keys::CREATED, "true");
        cluster.create(&secret).await.map(drop)
    }
}
