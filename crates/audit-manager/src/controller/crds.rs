//! The CRD that each template's constraints need.

use std::time::Duration;

use audit_core::{Header, Update};
use ctrl_common::{Key, WorkQueue};
use flotilla_policy::gatekeeper::CONSTRAINT_GROUP;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    cluster::{Api, ApiError, Delivery, Depth, Feeds, crds_resource},
    policies::{name_of, uid_of},
};

/// On a CRD: which template, release of this program and schema it was made from.
const SOURCE_ANNOTATION: &str = "flotilla/generated-from";
/// Where CRDs cannot be watched, this is how long a deleted one stays away.
const RECHECK: Duration = Duration::from_secs(60);

/// Creates or updates the CRD of the template `document`.
pub async fn ensure_crd(api: &Api, document: &Value, spec: Value) -> Result<(), ApiError> {
    let metadata = &document["metadata"];
    let name = format!("{}.{CONSTRAINT_GROUP}", name_of(document));
    // After a restore of etcd a generation can come again with another schema.
    let hash = Sha256::digest(json!([spec["names"]["shortNames"], spec["versions"]]).to_string());
    let source = format!(
        "{}/{}/{}/{:08x}",
        uid_of(document),
        metadata["generation"],
        env!("CARGO_PKG_VERSION"),
        u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
    );
    let mut labels = metadata["labels"].as_object().cloned().unwrap_or_default();
    labels.insert("gatekeeper.sh/constraint".to_owned(), "yes".into());
    let owner = json!({"apiVersion": document["apiVersion"], "kind": document["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "labels": labels, "annotations": {SOURCE_ANNOTATION: source}, "ownerReferences": [owner]},
        "spec": spec,
    });
    let crds = crds_resource().collection("");
    let path = format!("{crds}/{name}");
    let Some(existing) = api.find::<Value>(&path).await? else {
        return api.create(&crds, &crd).await.map(drop);
    };
    let existing = &existing["metadata"];
    let has_label = |(key, value): (&String, &Value)| existing["labels"][key] == *value;
    if existing["annotations"][SOURCE_ANNOTATION] == source && labels.iter().all(has_label) {
        return Ok(());
    }
    crd["metadata"]["resourceVersion"] = existing["resourceVersion"].clone();
    // Under OwnerReferencesPermissionEnforcement, only who may delete a CRD may change its owners.
    let owners = &existing["ownerReferences"];
    let mut listed = owners.as_array().into_iter().flatten();
    if !listed.any(|owner| owner["uid"] == metadata["uid"]) {
        match api.merge(&path, &crd).await {
            Err(error) if error.code() == Some(403) => {
                tracing::warn!("the CRD {name} will not be deleted with its template: {error}");
            }
            result => return result,
        }
    }
    crd["metadata"]["ownerReferences"] = owners.clone();
    api.merge(&path, &crd).await
}

/// Wakes the template of each constraint CRD that changes, or may have. `listed` is dropped once
/// there is a watch to come, or a failure.
pub async fn follow_crds(
    api: &Api,
    templates: WorkQueue,
    listed: tokio::sync::oneshot::Sender<()>,
) {
    let (sender, mut deliveries) = tokio::sync::mpsc::unbounded_channel::<Delivery>();
    let _feed = Feeds::new(api, 1, RECHECK, sender).start(&crds_resource(), "", Depth::Signals);
    let (suffix, mut listed) = (format!(".{CONSTRAINT_GROUP}"), Some(listed));
    while let Some(delivery) = deliveries.recv().await {
        match delivery.update {
            Update::Changed(change) | Update::Deleted(change) => {
                let crd = Header::of(&change.json).unwrap_or_default();
                let template = crd.name.strip_suffix(&suffix);
                templates.wake(template.map(Key::global));
            }
            Update::ListFinished | Update::Health(_) => {
                drop(listed.take());
                if let Update::ListFinished = delivery.update {
                    templates.wake_all();
                }
            }
            _ => {}
        }
    }
}
