//! Live lists, a page at a time, so that only one page is in memory.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, api::ListParams};
use serde::de::DeserializeOwned;

/// Shows each object of one namespace, or of all, that `params` selects.
pub async fn for_each<K>(
    client: &Client,
    namespace: Option<&str>,
    params: ListParams,
    mut visit: impl FnMut(K),
) -> kube::Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + DeserializeOwned
        + Debug,
{
    let api: Api<K> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let mut params = params.limit(500);
    loop {
        let page = api.list(&params).await?;
        page.items.into_iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
