//! ServiceAccounts in the target cluster.

use std::collections::BTreeMap;

use ctrl_common::Key;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};

use crate::{keys, token::Digest};

pub type Labels = [(String, String)];

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub uid: String,
    labels: Vec<(String, String)>,
    /// The labels that sources have set: field manager and key.
    owned: Vec<(String, String)>,
}

const AUTOMOUNT: &str = "f:automountServiceAccountToken";

/// One for each source, so that sources that share an account keep each other's labels.
fn field_manager(source: &Key) -> String {
    format!("{}-{}", keys::PROGRAM, Digest::of(source.to_string()))
}

impl Account {
    pub fn read(metadata: ObjectMeta) -> Self {
        let mut owned = Vec::new();
        for entry in metadata.managed_fields.into_iter().flatten() {
            if let (Some(manager), Some(fields)) = (entry.manager, entry.fields_v1)
                && manager.starts_with(keys::PROGRAM)
                && let Some(labels) = fields.0["f:metadata"]["f:labels"].as_object()
            {
                let keys = labels.keys().filter_map(|key| key.strip_prefix("f:"));
                owned.extend(keys.map(|key| (manager.clone(), key.to_owned())));
            }
        }
        Self {
            uid: metadata.uid.unwrap_or_default(),
            labels: Vec::from_iter(metadata.labels.unwrap_or_default()),
            owned,
        }
    }

    /// Whether it has all of `labels`, and none that `source` set earlier and no longer lists.
    pub fn is_labelled(&self, source: &Key, labels: &Labels) -> bool {
        let is_dropped = |(manager, key): &(String, String)| {
            !labels.iter().any(|(listed, _)| listed == key) && *manager == field_manager(source)
        };
        labels.iter().all(|label| self.labels.contains(label)) && !self.owned.iter().any(is_dropped)
    }
}

pub fn api(client: &Client, account: &Key) -> Api<ServiceAccount> {
    Api::namespaced(client.clone(), account.namespace())
}

pub async fn get(client: &Client, account: &Key) -> kube::Result<Option<ObjectMeta>> {
    let found = api(client, account).get_metadata_opt(account.name()).await;
    Ok(found?.map(|account| account.metadata))
}

/// Creates it without automounting, marked as ours for clean-up. If it is there already, only reads it.
pub async fn create(client: &Client, account: &Key) -> kube::Result<ObjectMeta> {
    let object = ServiceAccount {
        metadata: ObjectMeta {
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
    let api = api(client, account);
    match api.create(&PostParams::default(), &object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            Ok(api.get_metadata(account.name()).await?.metadata)
        }
        result => Ok(result?.metadata),
    }
}

/// Sets this source's labels on the account that was `read`, and changes nothing else.
pub async fn label(
    client: &Client,
    account: &Key,
    read: ObjectMeta,
    source: &Key,
    labels: &Labels,
) -> kube::Result<()> {
    let manager = field_manager(source);
    // Stored accounts can have automounting turned off under this manager. An apply that left the
    // field out would turn it on.
    let owns_automount = read.managed_fields.iter().flatten().any(|entry| {
        entry.manager.as_ref() == Some(&manager)
            && (entry.fields_v1.as_ref()).is_some_and(|fields| fields.0.get(AUTOMOUNT).is_some())
    });
    let object = ServiceAccount {
        metadata: ObjectMeta {
            name: read.name.clone(),
            // With a UID, an apply cannot create the account.
            uid: read.uid.clone(),
            resource_version: read.resource_version.clone().filter(|_| owns_automount),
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
    api(client, account)
        .patch(account.name(), &params, &Patch::Apply(object))
        .await
        .map(drop)
}
