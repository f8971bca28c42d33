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

fn object(account: &Key, metadata: ObjectMeta) -> ServiceAccount {
    ServiceAccount {
        metadata: ObjectMeta {
            name: Some(account.name().to_owned()),
            ..metadata
        },
        automount_service_account_token: Some(false),
        ..ServiceAccount::default()
    }
}

/// Creates it, marked as ours for clean-up. Returns false if it was there already.
pub async fn create(client: &Client, account: &Key) -> kube::Result<bool> {
    let annotations = Some(BTreeMap::from([(
        keys::CREATED.to_owned(),
        "true".to_owned(),
    )]));
    let object = object(
        account,
        ObjectMeta {
            annotations,
            ..ObjectMeta::default()
        },
    );
    match api(client, account)
        .create(&PostParams::default(), &object)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
        result => result.map(|_| true),
    }
}

/// Turns automounting off and sets this source's labels, leaving all else.
pub async fn apply(
    client: &Client,
    account: &Key,
    source: &Key,
    labels: &Labels,
) -> kube::Result<()> {
    let labels = (!labels.is_empty()).then(|| labels.iter().cloned().collect());
    let patch = Patch::Apply(object(
        account,
        ObjectMeta {
            labels,
            ..ObjectMeta::default()
        },
    ));
    api(client, account)
        .patch(
            account.name(),
            &PatchParams::apply(&field_manager(source)).force(),
            &patch,
        )
        .await
        .map(drop)
}
