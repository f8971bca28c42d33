//! What a Scan may add to its pod. No pod runs here: the tests look at the Jobs.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::support::*;

const ANNOTATION: &str = "flotilla/scan-overrides";

async fn secret(lab: &Lab, name: &str, changes: Value) -> Result<Value> {
    let metadata = json!({"namespace": lab.name, "name": name});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    lab.cluster.apply(&merged(secret, changes)).await
}

fn token_of_admin() -> Value {
    let annotations = json!({"kubernetes.io/service-account.name": "admin"});
    json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}})
}

fn reading(variable: &str, secret: &str, optional: bool) -> Value {
    let reference = json!({"name": secret, "key": "token", "optional": optional});
    json!({"name": variable, "valueFrom": {"secretKeyRef": reference}})
}

async fn powerful_type(lab: &Lab, name: &str) -> Result<Value> {
    let pod = json!({"serviceAccountName": "powerful"});
    lab.scan_type(name, json!({"template": {"spec": pod}}))
        .await
}

async fn pod_of(lab: &Lab, scan: &str) -> Result<Value> {
    Ok(lab.job(&format!("scan-{scan}")).await?["spec"]["template"]["spec"].take())
}

/// Expects each Scan to be refused, with the entry that would allow it, and to get no Job.
async fn all_refused(lab: &Lab, cases: &[(Value, &str)]) -> Result<()> {
    for (index, (spec, entry)) in cases.iter().enumerate() {
        let name = format!("case-{index}");
        lab.scan(&name, spec.clone()).await?;
        let is_decided = |scan: &Value| !["", "Init"].contains(&text(&scan["status"]["state"]));
        let path = lab.path(&format!("scans/{name}"));
        let scan = lab.until(&path, is_decided).await?;
        assert_eq!(scan["status"]["state"], "Errored", "{spec}");
        lab.errored(&name, &format!("{ANNOTATION}: {entry}"))
            .await?;
    }
    assert!(lab.jobs().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_scan_runs_no_code_of_its_own_in_a_powerful_type() -> Result<()> {
    let lab = Lab::new("own-code").await?;
    let _operator = lab.start()?;
    powerful_type(&lab, "account").await?;
    secret(&lab, "token", token_of_admin()).await?;
    let volumes = json!([{"name": "token", "secret": {"secretName": "token"}}]);
    lab.scan_type("token", json!({"template": {"spec": {"volumes": volumes}}}))
        .await?;
    let scanner = json!({"name": "s", "image": "localhost/s", "command": ["scan"], "env": [reading("TOKEN", "token", false)]});
    lab.scan_type(
        "variable",
        json!({"template": {"spec": {"containers": [scanner]}}}),
    )
    .await?;
    let expanding = json!({"scanType": "variable", "parameters": ["https://own.test/$(TOKEN)"]});
    let env = |kind, name| json!({"scanType": kind, "env": [{"name": name, "value": "/own"}]});
    let init = json!({"scanType": "account", "initContainers": [{"name": "own", "image": "localhost/own"}]});
    let cases = [
        (env("account", "NODE_OPTIONS"), "env.NODE_OPTIONS"),
        (env("account", "LD_PRELOAD"), "env.LD_PRELOAD"),
        (env("token", "BASH_ENV"), "env.BASH_ENV"),
        (init, "initContainers"),
        (expanding, "secrets.token"),
    ];
    all_refused(&lab, &cases).await?;
    lab.scan(
        "plain",
        json!({"scanType": "account", "parameters": ["-p"]}),
    )
    .await?;
    lab.state("plain", "Scanning").await.map(drop)
}

#[tokio::test]
async fn a_scan_mounts_nothing_from_outside_its_pod() -> Result<()> {
    let lab = Lab::new("volumes").await?;
    let safe = lab.start()?;
    let volume = |source| json!({"volumes": [merged(json!({"name": "v"}), source)]});
    let iscsi = json!({"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.test.example:a", "lun": 0});
    let host = volume(json!({"hostPath": {"path": "/srv"}}));
    let cases = [
        (
            volume(json!({"nfs": {"server": "127.0.0.1", "path": "/"}})),
            "volumes.nfs",
        ),
        (volume(json!({"iscsi": iscsi})), "volumes.iscsi"),
        (
            volume(json!({"csi": {"driver": "example.test"}})),
            "volumes.csi",
        ),
        (host.clone(), "volumes.hostPath"),
    ];
    all_refused(&lab, &cases).await?;
    drop(safe);
    let _operator = lab.operator()?.arg("--scan-overrides=all").spawn()?;
    lab.scan("allowed", host).await?;
    lab.state("allowed", "Scanning").await.map(drop)
}

#[tokio::test]
async fn a_scan_reads_no_token_of_another_account() -> Result<()> {
    let lab = Lab::new("tokens").await?;
    let operator = lab.operator()?.arg("--log-level=debug").spawn()?;
    let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", lab.name);
    lab.cluster
        .post(&accounts, &json!({"metadata": {"name": "admin"}}))
        .await?;
    let request = json!({"spec": {}});
    let issued = lab
        .cluster
        .post(&format!("{accounts}/admin/token"), &request)
        .await?;
    let token = issued["status"]["token"].as_str().context("no token")?;
    secret(&lab, "typed", token_of_admin()).await?;
    secret(
        &lab,
        "copied",
        json!({"stringData": {"config": format!("token: {token}\n")}}),
    )
    .await?;
    let volume = json!({"volumes": [{"name": "v", "secret": {"secretName": "copied"}}]});
    let init =
        json!({"name": "i", "image": "localhost/i", "envFrom": [{"secretRef": {"name": "typed"}}]});
    let cases = [
        (
            json!({"env": [reading("A", "typed", false)]}),
            "secrets.typed",
        ),
        (json!({"initContainers": [init]}), "secrets.typed"),
        (volume, "secrets.copied"),
    ];
    all_refused(&lab, &cases).await?;

    // A Secret that appears after its Scan is checked all the same.
    for name in ["late-token", "late-password"] {
        let env = [reading("A", name, false), reading("B", "absent", true)];
        lab.scan(name, json!({"env": env})).await?;
        lab.event(name, "which does not exist").await?;
    }
    assert!(lab.jobs().await?.is_empty());
    secret(&lab, "late-token", token_of_admin()).await?;
    secret(
        &lab,
        "late-password",
        json!({"stringData": {"token": "hunter2"}}),
    )
    .await?;
    lab.errored("late-token", "holds a ServiceAccount's token")
        .await?;
    assert_eq!(
        pod_of(&lab, "late-password").await?["containers"][0]["env"],
        json!([reading("A", "late-password", false)])
    );
    assert!(!operator.logs().contains(token) && !operator.logs().contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn a_scans_init_container_does_not_run_as_root() -> Result<()> {
    let lab = Lab::new("root").await?;
    let _operator = lab.start()?;
    let init = |context| json!({"initContainers": [{"name": "clone", "image": "localhost/git", "securityContext": context}]});
    let root = init(json!({"runAsUser": 0}));
    all_refused(&lab, &[(root, "initContainers.securityContext.runAsUser")]).await?;
    lab.scan("silent", init(json!({}))).await?;
    assert_eq!(
        pod_of(&lab, "silent").await?["initContainers"][0]["securityContext"],
        json!({
            "runAsUser": 65532, "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        })
    );
    Ok(())
}

#[tokio::test]
async fn only_the_types_annotation_lets_auto_discovery_scan_a_private_image() -> Result<()> {
    const DOCUMENTED: &str = "initContainers, volumes.secret, env.TRIVY_USERNAME, env.TRIVY_PASSWORD, secrets.temporary-secret-*";
    let lab = Lab::new("widened").await?;
    let _operator = lab.start()?;
    powerful_type(&lab, "trivy").await?;
    let pull = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"}});
    secret(&lab, "pull", pull).await?;
    // The init container turns the pull secret into the Secret that the variables name.
    let env =
        ["TRIVY_USERNAME", "TRIVY_PASSWORD"].map(|it| reading(it, "temporary-secret-a", true));
    let mounts = json!([{"name": "pull", "mountPath": "/secrets/pull"}]);
    let spec = json!({
        "scanType": "trivy", "parameters": ["image"], "env": env,
        "volumes": [{"name": "pull", "secret": {"secretName": "pull"}}],
        "initContainers": [{"name": "extract", "image": "localhost/extract", "resources": {}, "volumeMounts": mounts}],
    });
    let annotated = json!({"metadata": {"annotations": {ANNOTATION: DOCUMENTED}}});
    let own = testbed::scan::object("Scan", lab.name, "own", spec.clone());
    lab.cluster.apply(&merged(own, annotated.clone())).await?;
    let needed = "env.TRIVY_PASSWORD, env.TRIVY_USERNAME, initContainers, secrets.temporary-secret-a, volumes.secret";
    lab.errored("own", &format!("{ANNOTATION}: {needed}"))
        .await?;

    lab.patch("scantypes/trivy", annotated).await?;
    let more = json!({"env": [{"name": "LD_PRELOAD", "value": "/own"}]});
    all_refused(&lab, &[(merged(spec.clone(), more), "env.LD_PRELOAD")]).await?;
    lab.scan("private", spec).await?;
    assert_eq!(
        pod_of(&lab, "private").await?["containers"][0]["env"],
        json!(env)
    );
    Ok(())
}
