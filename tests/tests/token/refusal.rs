//! Requests that cannot work, or may not.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::eventually;

use crate::{rig::*, values::*, *};

#[tokio::test]
async fn a_request_that_cannot_work_gets_one_warning_and_no_call() -> Result<()> {
    let rig = Rig::new("stalls").await?;
    let mut userless = template(rig.target.cluster)?;
    userless["users"][0]["name"] = json!("somebody-else");
    let mut contextless = template(rig.target.cluster)?;
    contextless["current-context"] = json!("");
    let old = || holding("token", "hunter2");
    let cases = [
        (
            "duration",
            json!({DURATION: "1d"}),
            old(),
            format!("InvalidRequest: {DURATION}: expected a duration"),
        ),
        (
            "short",
            json!({DURATION: "9m"}),
            old(),
            format!("InvalidRequest: {DURATION}: a token must last at least 10m"),
        ),
        (
            "labels",
            json!({LABELS: "a=b"}),
            old(),
            format!("InvalidRequest: {LABELS}: is not a JSON object"),
        ),
        (
            "name",
            json!({NAME: ""}),
            old(),
            format!("InvalidRequest: {NAME}: is missing"),
        ),
        (
            "immutable",
            json!({}),
            json!({"immutable": true}),
            "ImmutableSecret: immutable: is true".into(),
        ),
        (
            "user",
            json!({}),
            holding("kubeconfig", userless),
            "InvalidKubeconfig: data.kubeconfig: has no entry in users".into(),
        ),
        (
            "context",
            json!({}),
            holding("kubeconfig", contextless),
            "InvalidKubeconfig: data.kubeconfig: has no current-context".into(),
        ),
        (
            "yaml",
            json!({}),
            holding("kubeconfig", "token: [hunter2"),
            "InvalidKubeconfig: data.kubeconfig: is not one YAML".into(),
        ),
    ];
    let controller = rig.start(&[])?;
    for (name, annotations, secret, _) in &cases {
        rig.request_with(name, annotations.clone(), secret.clone())
            .await?;
        rig.warnings(name).await?;
        rig.source
            .annotate(name, json!({"unrelated": "change"}))
            .await?;
    }
    eventually("each has stalled twice", async || {
        ensure!(
            controller
                .metric("controller_runtime_terminal_reconcile_errors_total")
                .await?
                >= 16.0
        );
        Ok(())
    })
    .await?;
    controller.settles(8).await?;
    controller
        .reaches("token_requestor_failing_secrets", 8)
        .await?;
    for (name, _, _, expected) in &cases {
        let warnings = rig.warnings(name).await?;
        assert!(
            warnings.len() == 1 && warnings[0].starts_with(expected),
            "{warnings:?}"
        );
    }
    assert_eq!(rig.target.writes(), [""; 0]);
    assert_eq!(rig.source.writes(), ["POST events"; 8]);

    rig.source
        .annotate("duration", json!({DURATION: "24h"}))
        .await?;
    assert_eq!(lifetime(&rig.source.token("duration").await?)?, 86_400);
    controller
        .reaches("token_requestor_failing_secrets", 7)
        .await
}

#[tokio::test]
async fn a_target_secret_that_cannot_be_filled_stalls_until_it_changes() -> Result<()> {
    let rig = Rig::new("bad-targets").await?;
    let controller = rig.start(&[])?;
    let cases = [
        (
            "immutable",
            json!({"immutable": true}),
            "immutable of the target Secret",
        ),
        (
            "broken",
            holding("kubeconfig", "hunter2"),
            "data.kubeconfig of the target Secret",
        ),
        (
            "request",
            json!({"metadata": {"labels": {PURPOSE: "token-requestor"}}}),
            "asks for a token itself",
        ),
    ];
    for (name, secret, expected) in cases {
        let secret = rig.accepting(name, secret);
        rig.target.create("secrets", name, secret).await?;
        rig.request(
            name,
            json!({TARGET_NAME: name, TARGET_NAMESPACE: rig.namespace}),
        )
        .await?;
        let warnings = rig.warnings(name).await?;
        assert!(warnings[0].contains(expected), "{warnings:?}");
    }
    controller.settles(3).await?;
    assert_eq!(rig.target.writes(), [""; 0]);
    rig.target.delete("secrets", "immutable").await?;
    rig.target
        .edit(
            "broken",
            holding("kubeconfig", template(rig.target.cluster)?),
        )
        .await?;
    for name in ["immutable", "broken"] {
        assert_eq!(
            rig.target.whoami(&rig.target.token(name).await?).await?,
            name
        );
    }
    Ok(())
}

#[tokio::test]
async fn rules_keep_a_namespace_to_its_own_accounts_and_secrets() -> Result<()> {
    let rig = Rig::new("rules").await?;
    let _controller = rig.start(&[
        "--allow=*=@/*",
        "--allow-target=*=@/*",
        "--max-token-duration=1h",
    ])?;
    let refused = [
        ("account", json!({NAMESPACE: "kube-system"}), NAME),
        (
            "target",
            json!({TARGET_NAME: "x", TARGET_NAMESPACE: "kube-system"}),
            TARGET_NAME,
        ),
        (
            "audience",
            json!({"flotilla/audiences": "vault"}),
            "flotilla/audiences",
        ),
    ];
    for (name, annotations, field) in refused {
        rig.request(name, annotations).await?;
        let warnings = rig.warnings(name).await?;
        assert!(
            warnings[0].starts_with(&format!("NotAllowed: {field}: ")),
            "{warnings:?}"
        );
    }
    assert_eq!(rig.target.writes(), [""; 0]);

    rig.request(
        "own",
        json!({TARGET_NAME: "x", TARGET_NAMESPACE: rig.namespace}),
    )
    .await?;
    assert_eq!(lifetime(&rig.target.token("x").await?)?, 3600);
    assert!(
        rig.warnings("own").await?[0].ends_with("--max-token-duration shortens 12h0m0s to 1h0m0s")
    );
    Ok(())
}

#[tokio::test]
async fn with_no_rules_a_secret_reaches_only_its_own_namespace() -> Result<()> {
    let rig = Rig::new("no-rules").await?;
    let elsewhere = json!({TARGET_NAME: "x", TARGET_NAMESPACE: "kube-system"});
    rig.request("account", json!({NAMESPACE: "kube-system"}))
        .await?;
    rig.request("target", elsewhere).await?;
    rig.request("own", rig.to("out")).await?;
    let controller = rig.start_with("", &[])?;
    assert_eq!(
        rig.source.whoami(&rig.source.token("out").await?).await?,
        "own"
    );
    controller.settles(3).await?;
    assert_eq!(rig.source.token_requests(), ["own"]);
    for (name, field) in [("account", NAME), ("target", TARGET_NAME)] {
        let problem = rig.problem(name).await?;
        assert!(
            problem.starts_with(&format!("{field}: no --allow")),
            "{problem}"
        );
        assert_eq!(
            rig.warnings(name).await?,
            [format!("NotAllowed: {problem}")]
        );
        assert_eq!(data_keys(&rig.source.secret(name).await?), [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_target_cluster_has_no_default_rules() -> Result<()> {
    let rig = Rig::new("no-default").await?;
    let target = rig.target.proxy.kubeconfig();
    for command in [
        rig.command()?.flag("--target-kubeconfig", target),
        rig.command()?
            .env("TARGET_KUBECONFIG", target)
            .arg("--allow-target=*=@/*"),
    ] {
        let ports = ["--metrics-bind-address=0", "--health-probe-bind-address=0"];
        let process = command.args(ports).arg("--leader-elect=false").spawn()?;
        eventually("it ends or starts to work", async || {
            ensure!(process.exit_status()?.is_some() || !rig.target.proxy.requests().is_empty());
            Ok(())
        })
        .await?;
        assert_eq!(
            process.exit_status()?.and_then(|status| status.code()),
            Some(2)
        );
        process.wait_for_log("--allow 'team-a=apps/*'").await?;
    }

    let _controller = rig.start(&["--allow=*=@/*"])?;
    rig.request("robot", rig.to("out")).await?;
    assert!(rig.warnings("robot").await?[0].contains("no --allow-target rule"));
    Ok(())
}

#[tokio::test]
async fn a_missing_namespace_is_reported_and_not_created() -> Result<()> {
    let rig = Rig::new("early").await?;
    let _controller = rig.start(&[])?;
    rig.request("robot", json!({NAMESPACE: "later"})).await?;
    assert_eq!(
        rig.warnings("robot").await?,
        [r#"Retrying: could not create the ServiceAccount: namespaces "later" not found"#]
    );
    rig.target
        .cluster
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "later"}}),
        )
        .await?;
    rig.source.token("robot").await.map(drop)
}

#[tokio::test]
async fn malformed_flags_fail_at_the_start() -> Result<()> {
    let rig = Rig::new("flags").await?;
    let flags = [
        "--allow=a=b",
        "--allow-target=*a=b/c",
        "--class=a,b",
        "--namespace=A",
        "--workers=0",
        "--max-token-duration=1m",
        "--verify-interval=0",
        "--target-server-url=host",
    ];
    for flag in flags {
        let output = rig.command()?.arg(flag).output().await?;
        assert_eq!(output.status.code(), Some(2), "{flag}");
        assert!(
            output
                .stderr
                .contains(flag.split('=').next().unwrap_or_default()),
            "{}",
            output.stderr
        );
    }
    Ok(())
}
