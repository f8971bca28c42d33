//! The yardstick of `cargo xtask bench token`: the controller's API calls for each labelled Secret,
//! with no watch, no plan and no checks. Its arguments are a kubeconfig and the number of workers.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ctrl_common::ClusterArgs;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    ByteString,
    api::core::v1::{Secret, ServiceAccount},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch},
};
use serde_json::{from_value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let argument = |index| {
        std::env::args()
            .nth(index)
            .context("usage: bare-client KUBECONFIG WORKERS")
    };
    let client = ClusterArgs::from(Some(PathBuf::from(argument(1)?))).client("bare-client")?;
    let labelled = ListParams::default().labels("resources.gardener.cloud/purpose=token-requestor");
    let secrets = Api::<Secret>::all(client.clone())
        .list_metadata(&labelled)
        .await?;
    let count = secrets.items.len();
    stream::iter(secrets)
        .map(Ok)
        .try_for_each_concurrent(argument(2)?.parse::<usize>()?, |secret| {
            fill(
                &client,
                secret.namespace().unwrap_or_default(),
                secret.name_any(),
            )
        })
        .await?;
    println!("{count}");
    Ok(())
}

async fn fill(client: &Client, namespace: String, name: String) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(client.clone(), &namespace);
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &namespace);
    let secret = secrets.get(&name).await?;

    let metadata = json!({"name": name, "annotations": {"flotilla/created": "true"}});
    let account = from_value(json!({"metadata": metadata, "automountServiceAccountToken": false}))?;
    accounts.create(&Default::default(), &account).await?;
    let request = from_value(json!({"spec": {"audiences": [], "expirationSeconds": 43_200}}))?;
    let answer = accounts
        .create_token_request(&name, &Default::default(), &request)
        .await?;
    let granted = answer.status.context("no token")?;

    let annotations = json!({
        "serviceaccount.resources.gardener.cloud/token-renew-timestamp": granted.expiration_timestamp,
        "flotilla/token-expiration-timestamp": granted.expiration_timestamp,
        "flotilla/request-hash": "0".repeat(32),
    });
    let patch = json!({
        "metadata": {"resourceVersion": secret.resource_version(), "annotations": annotations},
        "data": {"token": ByteString(granted.token.into_bytes())},
    });
    secrets
        .patch_metadata(&name, &Default::default(), &Patch::Merge(patch))
        .await?;
    Ok(())
}
