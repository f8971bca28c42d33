//! ServiceAccounts in the target cluster.

use std::collections::BTreeMap;

use ctrl_common::{Cluster, Failure, Key};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams},
    core::PartialObjectMeta,
};

use crate::{keys, token::Digest};

pub type Labels = [(String, String)];

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub uid: String,
    labels: Vec<(String, String)>,
    /// The labels that sources have set: field manager and key.
    owned: Vec<(String, String)>,
    /// On an account that we did not create, the keys of the labels that somebody else has set.
    foreign: Vec<String>,
}

const AUTOMOUNT: &str = "f:automountServiceAccountToken";
/// The field managers of the programs that run Gardener's token requestor.
const GARDENER: [&str; 2] = ["gardener-resource-manager", "gardenlet"];

/// Whether a field manager sets labels for requests, so that a request may change them.
fn is_requestor(manager: &str) -> bool {
    manager.starts_with(keys::PROGRAM) || GARDENER.contains(&manager)
}

fn is_ours(account: &ObjectMeta) -> bool {
    keys::annotation(account, keys::CREATED) == Some("true")
}

/// One for each source, so that sources that share an account keep each other's labels.
fn field_manager(source: &Key) -> String {
    format!("{}-{}", keys::PROGRAM, Digest::of(source.to_string()))
}

impl Account {
    pub fn read(metadata: ObjectMeta) -> Self {
        let is_ours = is_ours(&metadata);
        let mut owned = Vec::new();
        for entry in metadata.managed_fields.into_iter().flatten() {
            if let (Some(manager), Some(fields)) = (entry.manager, entry.fields_v1)
                && let Some(labels) = fields.0["f:metadata"]["f:labels"].as_object()
            {
                let keys = labels.keys().filter_map(|key| key.strip_prefix("f:"));
                owned.extend(keys.map(|key| (manager.clone(), key.to_owned())));
            }
        }
        let labels = metadata.labels.unwrap_or_default();
        let is_foreign = |key: &&String| {
            let mut managers = owned.iter().filter(|it| it.1 == **key).peekable();
            managers.peek().is_none() || !managers.all(|it| is_requestor(&it.0))
        };
        let foreign = labels.keys().filter(|_| !is_ours).filter(is_foreign);
        let foreign = foreign.cloned().collect();
        owned.retain(|(manager, _)| manager.starts_with(keys::PROGRAM));
        Self {
            uid: metadata.uid.unwrap_or_default(),
            labels: Vec::from_iter(labels),
            owned,
            foreign,
        }
    }

    pub fn has_label(&self, label: &(String, String)) -> bool {
        self.labels.contains(label)
    }

    pub fn is_foreign_label(&self, key: &str) -> bool {
        self.foreign.iter().any(|foreign| foreign == key)
    }

    /// Whether it has all of `labels`, and none that `source` set earlier and no longer lists.
    pub fn is_labelled(&self, source: &Key, labels: &Labels) -> bool {
        let is_dropped = |(manager, key): &(String, String)| {
            !labels.iter().any(|(listed, _)| listed == key) && *manager == field_manager(source)
        };
        labels.iter().all(|label| self.has_label(label)) && !self.owned.iter().any(is_dropped)
    }
}

pub fn api(cluster: &Cluster, account: &Key) -> Api<ServiceAccount> {
    Api::namespaced(cluster.client().clone(), account.namespace())
}

pub async fn get(cluster: &Cluster, account: &Key) -> Result<Option<ObjectMeta>, Failure> {
    let found = cluster.get::<PartialObjectMeta<ServiceAccount>>(account);
    Ok(found.await?.map(|account| account.metadata))
}

/// Creates it without automounting, marked as ours for clean-up. If it is there already, only reads it.
pub async fn create(cluster: &Cluster, account: &Key) -> Result<ObjectMeta, Failure> {
    let object = ServiceAccount {
        metadata: ObjectMeta {
            namespace: Some(account.namespace().to_owned()),
            name: Some(account.name().to_owned()),
            annotations: Some(BTreeMap::from([(
                keys::CREATED.to_owned(),
                "true".to_owned(),
            )])),
            ..ObjectMeta::default()
        },
        automount_service_account_token: Some(false),
        ..ServiceAccount::default()
    };
    Ok(cluster.create_or_get(&object).await?.metadata)
}

/// Sets this source's labels on the account that was `read`, and changes nothing else.
pub async fn label(
    cluster: &Cluster,
    account: &Key,
    read: ObjectMeta,
    source: &Key,
    labels: &Labels,
) -> Result<(), Failure> {
    let manager = field_manager(source);
    // Stored accounts can have automounting turned off under this manager. An apply that left the
    // field out would turn it on.
    let owns_automount = read.managed_fields.iter().flatten().any(|entry| {
        entry.manager.as_ref() == Some(&manager)
            && (entry.fields_v1.as_ref()).is_some_and(|fields| fields.0.get(AUTOMOUNT).is_some())
    });
    // The version keeps the apply from undoing what the account's owner has set since it was read.
    let needs_version = owns_automount || !is_ours(&read);
    let object = ServiceAccount {
        metadata: ObjectMeta {
            name: read.name.clone(),
            // With a UID, an apply cannot create the account.
            uid: read.uid.clone(),
            resource_version: read.resource_version.clone().filter(|_| needs_version),
            labels: (!labels.is_empty()).then(|| labels.iter().cloned().collect()),
            ..ObjectMeta::default()
        },
        automount_service_account_token: owns_automount.then_some(false),
        ..ServiceAccount::default()
    };
    if labels.is_empty() && Account::read(read).is_labelled(source, labels) {
        return Ok(());
    }
    let params = PatchParams::apply(&manager).force();
    api(cluster, account)
        .patch(account.name(), &params, &Patch::Apply(object))
        .await
        .map(drop)
        .map_err(Failure::during("update the ServiceAccount"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_is_foreign_if_another_has_set_it_on_an_account_that_we_did_not_create() {
        let ours = &*field_manager(&Key::new("team", "source"));
        for (created, managers, expected) in [
            ("", vec!["helm"], true),
            ("", vec![ours, "helm"], true),
            ("", vec![], true),
            ("", vec![ours], false),
            ("", vec!["gardener-resource-manager"], false),
            ("", vec!["gardenlet", ours], false),
            ("true", vec!["helm"], false),
        ] {
            let fields = json!({"f:metadata": {"f:labels": {"f:team": {}}}});
            let entries = managers
                .iter()
                .map(|it| json!({"manager": it, "fieldsV1": fields}));
            let metadata = json!({
                "annotations": {keys::CREATED: created},
                "labels": {"team": "a"},
                "managedFields": Vec::from_iter(entries),
            });
            let account = Account::read(serde_json::from_value(metadata).unwrap());
            assert_eq!(account.is_foreign_label("team"), expected, "{managers:?}");
            assert!(!account.is_foreign_label("unset"));
        }
    }
}
