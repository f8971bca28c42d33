//! token-requestor's part.

use anyhow::Result;
use serde_json::json;
use testbed::{ControlPlane, Process};

use crate::{install, launch, until};

pub struct Tokens<'a> {
    cluster: &'a ControlPlane,
    pub process: Process,
}

impl<'a> Tokens<'a> {
    pub async fn start(cluster: &'a ControlPlane) -> Result<Self> {
        let account = install(cluster, "flotilla-system", "token-requestor").await?;
        let launch = launch("token-requestor", &account)?;
        let process = launch.env("TARGET_KUBECONFIG", "").spawn()?;
        let this = Self { cluster, process };
        this.request("before").await?;
        this.issued("before").await?;
        Ok(this)
    }

    pub async fn lost(&self) -> Result<()> {
        self.request("again").await?;
        self.issued("again").await
    }

    /// The account that was made for this request is gone with it.
    pub async fn edit(&self) -> Result<()> {
        self.request("again").await
    }

    pub async fn recovered(&self) -> Result<()> {
        self.issued("again").await?;
        let account = "/api/v1/namespaces/default/serviceaccounts/again";
        self.cluster.get(account).await.map(drop)
    }

    async fn request(&self, name: &str) -> Result<()> {
        let metadata = json!({
            "name": name,
            "labels": {"resources.gardener.cloud/purpose": "token-requestor"},
            "annotations": {
                "serviceaccount.resources.gardener.cloud/name": name,
                "serviceaccount.resources.gardener.cloud/namespace": "default",
            },
        });
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        self.cluster.apply(&secret).await.map(drop)
    }

    async fn issued(&self, name: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/default/secrets/{name}");
        until(self.cluster, &path, |it| it["data"]["token"].is_string())
            .await
            .map(drop)
    }
}
