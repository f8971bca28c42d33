//! The Secrets that Argo CD, Flux and Cluster API read.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::eventually;

use crate::{rig::*, values::*, *};

const ARGOCD: &str = "flotilla/argocd-cluster";
const ARGOCD_TYPE: &str = "argocd.argoproj.io/secret-type";
const ISSUED: &str = "token_requestor_tokens_issued_total";
const KEY: &str = "flotilla/kubeconfig-key";

fn server_flag(rig: &Rig) -> Result<String> {
    let admin = read_kubeconfig(rig.target.cluster.kubeconfig())?;
    let server = text(&admin["clusters"][0]["cluster"]["server"]);
    Ok(format!("--target-server-url={server}"))
}

/// The controller, with the target cluster's real address and CA.
async fn start(rig: &Rig) -> Result<Controller> {
    let cluster = rig.target.cluster;
    let credentials = cluster.service_account_kubeconfig("flotilla-system", "token-requestor");
    rig.start_with(credentials.await?, &[&server_flag(rig)?])
}

/// The fields from which Argo CD builds its client, as a kubeconfig.
fn as_argocd_reads(secret: &Value) -> Result<String> {
    let config: Value = serde_json::from_str(&data(secret, "config")?)?;
    let cluster = json!({
        "server": data(secret, "server")?,
        "certificate-authority-data": config["tlsClientConfig"]["caData"],
    });
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": {"token": config["bearerToken"]}}],
    });
    Ok(kubeconfig.to_string())
}

fn as_flux_reads(secret: &Value) -> Result<String> {
    data(secret, "value")
}

/// Waits until what `read` finds in a Secret differs from `old` and signs in as `account`, and returns it.
async fn signs_in(
    side: &Side,
    secret: &str,
    read: fn(&Value) -> Result<String>,
    old: &str,
    account: &str,
) -> Result<String> {
    eventually(&format!("{secret} signs in"), async || {
        let kubeconfig = read(&side.secret(secret).await?)?;
        ensure!(kubeconfig != old, "it has the old token");
        let user = whoami(kube::config::Kubeconfig::from_yaml(&kubeconfig)?.try_into()?).await?;
        assert_eq!(user, format!("system:serviceaccount:{account}"));
        Ok(kubeconfig)
    })
    .await
}

#[tokio::test]
async fn clients_built_from_each_shape_sign_in_before_and_after_a_renewal() -> Result<()> {
    let rig = Rig::new("shapes").await?;
    let argocd = json!({
        "metadata": {"labels": {ARGOCD_TYPE: "cluster"}},
        "stringData": {"name": "prod", "config": r#"{"disableCompression": true}"#},
    });
    rig.request_with("argocd", json!({ARGOCD: "true"}), argocd)
        .await?;
    let cluster_api = json!({"type": "cluster.x-k8s.io/secret"});
    rig.request_with("prod-kubeconfig", json!({KEY: "value"}), cluster_api)
        .await?;
    let controller = start(&rig).await?;
    for (name, read, keys) in [
        (
            "argocd",
            as_argocd_reads as fn(&Value) -> _,
            &["config", "name", "server"][..],
        ),
        ("prod-kubeconfig", as_flux_reads, &["value"]),
    ] {
        let account = format!("shapes:{name}");
        let first = signs_in(&rig.source, name, read, "", &account).await?;
        rig.source.annotate(name, json!({RENEW_AT: null})).await?;
        signs_in(&rig.source, name, read, &first, &account).await?;
        assert_eq!(data_keys(&rig.source.secret(name).await?), keys);
        assert_eq!(rig.problem_with(name, &[&server_flag(&rig)?]).await?, "");
    }
    let config = data(&rig.source.secret("argocd").await?, "config")?;
    assert!(config.contains(r#""disableCompression":true"#));
    controller.settles(2).await?;
    assert_eq!(controller.metric(ISSUED).await?, 4.0);
    Ok(())
}

#[tokio::test]
async fn a_request_neither_registers_a_cluster_nor_chooses_a_key_of_anothers_secret() -> Result<()>
{
    let rig = Rig::new("registered").await?;
    let request = async |name: &str, shape: &str, value: &str| {
        let mut annotations = rig.to(name);
        annotations[shape] = json!(value);
        // The label is allowed only beside Argo CD's own shape.
        let kind = if shape == ARGOCD { "cluster" } else { "" };
        let labelled = json!({"metadata": {"labels": {ARGOCD_TYPE: kind}}});
        rig.request_with(name, annotations, labelled).await
    };
    let registered = json!({
        "metadata": {"labels": {ARGOCD_TYPE: "cluster"}, "annotations": {ARGOCD: "true"}},
        "stringData": {"name": "prod", "project": "team"},
    });
    let mut untouched = Vec::new();
    for (name, secret) in [
        ("foreign", registered.clone()),
        ("other-key", rig.accepting("other-key", registered.clone())),
    ] {
        untouched.push((name, rig.target.create("secrets", name, secret).await?));
    }
    rig.target
        .create("secrets", "agreed", rig.accepting("agreed", registered))
        .await?;
    request("foreign", ARGOCD, "true").await?;
    request("other-key", KEY, "namespaces").await?;
    request("created", ARGOCD, "true").await?;
    rig.request("agreed", rig.to("agreed")).await?;
    let controller = start(&rig).await?;

    for name in ["agreed", "created"] {
        let account = format!("registered:{name}");
        signs_in(&rig.target, name, as_argocd_reads, "", &account).await?;
    }
    let labels = &rig.target.secret("created").await?["metadata"]["labels"];
    assert_eq!(*labels, json!({"flotilla/managed": "true"}));
    assert_eq!(
        data_keys(&rig.target.secret("agreed").await?),
        ["config", "name", "project", "server"]
    );
    let expected = ["ForeignTarget: ", "InvalidRequest: flotilla/kubeconfig-key"];
    for ((name, secret), expected) in untouched.into_iter().zip(expected) {
        let warnings = rig.warnings(name).await?;
        assert!(warnings[0].starts_with(expected), "{warnings:?}");
        assert_eq!(rig.target.secret(name).await?, secret);
    }
    controller.settles(4).await?;
    assert_eq!(controller.metric(ISSUED).await?, 2.0);
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_a_user_of_argo_cd_registers_gets_no_token() -> Result<()> {
    let rig = Rig::new("members").await?;
    let proxy = r#"{"proxyUrl": "http://proxy.invalid", "tlsClientConfig": {"insecure": true}}"#;
    let cases = [
        (
            "project",
            json!({ARGOCD: "true"}),
            json!({"project": "team"}),
            "data.project",
        ),
        (
            "indirect",
            rig.to("indirect"),
            json!({"project": "team"}),
            "data.project",
        ),
        (
            "server",
            json!({ARGOCD: "true"}),
            json!({"server": "https://other.invalid"}),
            "data.server",
        ),
        (
            "proxy",
            json!({ARGOCD: "true"}),
            json!({"config": proxy}),
            "data.config",
        ),
    ];
    for (name, annotations, data, _) in cases.clone() {
        let cluster = json!({"metadata": {"labels": {ARGOCD_TYPE: "cluster"}}, "stringData": data});
        rig.request_with(name, annotations, cluster).await?;
    }
    let controller = start(&rig).await?;
    for (name, _, _, field) in cases {
        let (warnings, expected) = (rig.warnings(name).await?, format!("NotAllowed: {field}"));
        assert!(warnings[0].starts_with(&expected), "{warnings:?}");
    }
    assert_eq!(controller.metric(ISSUED).await?, 0.0);
    Ok(())
}
