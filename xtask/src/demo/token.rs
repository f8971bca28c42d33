//! token-requestor issues a token, which is used, revoked and replaced.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Config, config::Kubeconfig};
use serde_json::Value;
use testbed::{ControlPlane, Process, eventually, workspace_root};

use crate::audit::text;
use crate::{table, token};

const EXAMPLES: &str = "examples/token/requests.yaml";

pub async fn show(cluster: &ControlPlane, program: &Path) -> Result<Process> {
    println!();
    table::heading(&format!("token-requestor: the requests in {EXAMPLES}"));
    let kubeconfig = token::install(cluster).await?;
    let admin = Config::try_from(Kubeconfig::read_from(cluster.kubeconfig())?)?;
    let command = || {
        token::command(program, &kubeconfig)
            .flag("--target-server-url", admin.cluster_url.to_string())
    };
    let controller = command().spawn()?;
    cluster.apply_path(workspace_root().join(EXAMPLES)).await?;
    controller.wait_for_nth_log("issued a token", 2).await?;

    let status = command().arg("status").output().await?;
    ensure!(status.status.success(), "{}", status.stderr);
    ensure!(
        status.stdout.contains("no --allow rule lets namespace ci"),
        "the default rules do not refuse ci/overreach:\n{}",
        status.stdout
    );
    println!();
    status.stdout.lines().for_each(|line| println!("  {line}"));
    println!();

    let generated =
        Kubeconfig::from_yaml(&read(cluster, "gitops-kubeconfig", "kubeconfig").await?)?;
    println!(
        "The kubeconfig in ci/gitops-kubeconfig signs in as {}.",
        whoami(generated.try_into()?).await?
    );
    let with_token = |token: &str| {
        let mut config = admin.clone();
        config.auth_info.token = Some(token.to_owned().into());
        whoami(config)
    };
    let first = read(cluster, "deployer-token", "token").await?;
    println!(
        "The token in ci/deployer-token signs in as {}.",
        with_token(&first).await?
    );

    cluster
        .delete("/api/v1/namespaces/ci/serviceaccounts/deployer")
        .await?;
    let user = eventually("the token is replaced", async || {
        let second = read(cluster, "deployer-token", "token").await?;
        ensure!(second != first, "it is the old one");
        with_token(&second).await
    })
    .await?;
    println!("Deleted that account. It is back, and its new token signs in as {user}.");
    Ok(controller)
}

async fn read(cluster: &ControlPlane, secret: &str, key: &str) -> Result<String> {
    let secret = Api::<Secret>::namespaced(cluster.client(), "ci")
        .get(secret)
        .await?;
    let value = secret.data.unwrap_or_default().remove(key);
    Ok(String::from_utf8(
        value.with_context(|| format!("there is no {key}"))?.0,
    )?)
}

async fn whoami(config: Config) -> Result<String> {
    let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
        .body(b"{}".to_vec())?;
    let review: Value = Client::try_from(config)?.request(request).await?;
    Ok(text(&review["status"]["userInfo"]["username"]).to_owned())
}
