use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, ListParams, PostParams, WatchEvent, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;
use testbed::{ControlPlane, Process, Proxy, Verdict, programs};

const OBJECTS: &str = "
apiVersion: example.com/v1
kind: Buoy
metadata: {name: north, namespace: harbour}
---
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: buoys.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Buoy, plural: buoys}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: harbour}
";

const ACCOUNT: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: pilot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pilot}
rules: [{apiGroups: [''], resources: [configmaps], verbs: [list, watch, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: pilot}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pilot}
subjects: [{kind: ServiceAccount, name: pilot, namespace: default}]
";

#[tokio::test]
async fn objects_of_any_kind_are_applied_and_kubectl_sees_them() -> Result<()> {
    let cluster = ControlPlane::start().await?;
    cluster.apply_yaml(OBJECTS).await?;

    let listed = Process::command(programs::find(programs::KUBECTL)?)
        .env("KUBECONFIG", cluster.kubeconfig())
        .args([
            "get",
            "--raw",
            "/apis/example.com/v1/namespaces/harbour/buoys",
        ])
        .output()
        .await?;
    assert!(listed.stdout.contains(r#""name":"north""#), "{listed:?}");

    assert!(
        !cluster
            .get("/api/v1")
            .await?
            .to_string()
            .contains("componentstatuses")
    );

    let astray = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "namespace": "sea"}});
    let error = format!("{:#}", cluster.apply(&astray).await.unwrap_err());
    assert!(
        error.starts_with("PATCH /api/v1/namespaces/sea/secrets/a"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn an_api_server_that_refuses_its_flags_is_reported_with_its_log() {
    let started = ControlPlane::builder()
        .api_server_flag("--no-such-flag")
        .start()
        .await;
    let error = format!("{:#}", started.err().unwrap());
    assert!(error.contains("unknown flag: --no-such-flag"), "{error}");
}

#[tokio::test]
async fn the_proxy_keeps_the_identity_streams_watches_and_injects_faults() -> Result<()> {
    let cluster = ControlPlane::start().await?;
    cluster.apply_yaml(ACCOUNT).await?;
    let proxy = Proxy::start(
        cluster
            .service_account_kubeconfig("default", "pilot")
            .await?,
    )
    .await?;
    let kubeconfig = Kubeconfig::read_from(proxy.kubeconfig())?;
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.default_retry = false;
    let client = kube::Client::try_from(config)?;
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    let all = ListParams::default();
    let create = async |name: &str| {
        let map = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        maps.create(&PostParams::default(), &map).await
    };

    testbed::eventually("the role is in force", async || Ok(maps.list(&all).await?)).await?;
    let denied = Api::<Secret>::default_namespaced(client)
        .list(&all)
        .await
        .unwrap_err();
    assert!(
        denied
            .to_string()
            .contains("system:serviceaccount:default:pilot"),
        "{denied}"
    );

    let mut watch = maps
        .watch(&WatchParams::default().disable_bookmarks(), "0")
        .await?
        .boxed();
    create("forwarded").await?;
    let event = watch.try_next().await?;
    assert!(matches!(event, Some(WatchEvent::Added(_))), "{event:?}");
    let watched = proxy
        .requests()
        .into_iter()
        .find(|request| request.is_watch());
    assert_eq!(
        watched.context("no watch")?.path(),
        "/api/v1/namespaces/default/configmaps"
    );

    proxy.set_rule(|_| Verdict::Status(409));
    assert!(
        matches!(create("refused").await, Err(kube::Error::Api(status)) if status.is_conflict())
    );
    for (name, verdict) in [("cut", Verdict::Cut), ("lost", Verdict::LoseAnswer)] {
        proxy.set_rule(move |_| verdict.clone());
        assert!(
            matches!(create(name).await, Err(kube::Error::Service(_))),
            "{name}"
        );
    }
    proxy.clear_rule();
    let stored: Vec<_> = maps
        .list(&all)
        .await?
        .into_iter()
        .filter_map(|map| map.metadata.name)
        .collect();
    assert_eq!(stored, ["forwarded", "lost"]);
    assert_eq!(
        proxy
            .requests()
            .iter()
            .filter(|request| request.is_write())
            .count(),
        4
    );

    proxy.cut_connections();
    let drain = async { while let Ok(Some(_)) = watch.try_next().await {} };
    tokio::time::timeout(testbed::PATIENCE, drain)
        .await
        .context("the watch is still open")
}
