//! token-requestor on one request.

use anyhow::{Result, ensure};
use serde_json::json;

use super::site::Site;

const NAMESPACE: &str = "default";

/// Asks for the token of the account `name` in the Secret `name`, and tries it.
pub async fn request(site: &Site, name: &str) -> Result<()> {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "namespace": NAMESPACE,
            "name": name,
            "labels": {"resources.gardener.cloud/purpose": "token-requestor"},
            "annotations": {
                "serviceaccount.resources.gardener.cloud/name": name,
                "serviceaccount.resources.gardener.cloud/namespace": NAMESPACE,
            },
        },
    });
    site.cluster().apply(&secret).await?;
    signs_in(site, name).await
}

pub async fn signs_in(site: &Site, name: &str) -> Result<()> {
    let review = json!({"spec": {"token": site.secret_entry(NAMESPACE, name, "token").await?}});
    let path = "/apis/authentication.k8s.io/v1/tokenreviews";
    let status = site.cluster().post(path, &review).await?["status"].take();
    ensure!(
        status["user"]["username"] == format!("system:serviceaccount:{NAMESPACE}:{name}"),
        "the review of its token says {status}"
    );
    Ok(())
}
