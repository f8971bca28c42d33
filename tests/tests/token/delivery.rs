//! Where tokens go, and in what form.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::{rig::*, values::*, *};

async fn user_of_kubeconfig(secret: &Value) -> Result<String> {
    whoami(Kubeconfig::from_yaml(&data(secret, "kubeconfig")?)?.try_into()?).await
}

#[tokio::test]
async fn a_token_authenticates_at_the_target_and_is_renewed_on_time() -> Result<()> {
    let rig = Rig::new("plain").await?;
    let controller = rig.start(&[
        "--leader-elect",
        "--leader-elect-lease-duration=2h",
        "--leader-elect-renew-deadline=1h",
    ])?;
    rig.request_with("robot", json!({}), holding("other", "kept"))
        .await?;
    let first = rig.source.token("robot").await?;
    assert_eq!(rig.target.whoami(&first).await?, "robot");
    assert!(rig.source.sign_in(&first).await.is_err());
    assert_eq!(lifetime(&first)?, 43_200);
    assert!((34_560..37_000).contains(&rig.renews_after("robot", &first).await?));
    assert_eq!(
        rig.target.account("robot").await?["automountServiceAccountToken"],
        false
    );
    assert_eq!(
        data_keys(&rig.source.secret("robot").await?),
        ["other", "token"]
    );
    controller.settles(1).await?;
    assert_eq!(
        rig.target.writes(),
        ["POST serviceaccounts", "POST serviceaccounts/robot/token"]
    );

    let due = in_seconds(3);
    rig.source.annotate("robot", json!({RENEW_AT: due})).await?;
    let second = rig.source.token_after("robot", &first).await?;
    assert!(claims(&second)?["iat"].as_i64() >= Some(due.parse::<jiff::Timestamp>()?.as_second()));
    assert_eq!(rig.target.whoami(&second).await?, "robot");
    controller
        .reaches(r#"token_requestor_tokens_issued_total{cause="due"}"#, 1)
        .await?;
    assert!(
        (42_000.0..=43_200.0).contains(
            &controller
                .metric("token_requestor_soonest_expiry_seconds")
                .await?
        )
    );

    rig.source.delete("secrets", "robot").await?;
    controller.settles(0).await?;
    assert_eq!(rig.target.list("serviceaccounts").await?, ["robot"]);
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_keeps_unknown_fields_and_an_edit_made_meanwhile() -> Result<()> {
    let rig = Rig::new("kubeconfig").await?;
    let mut config = template(rig.target.cluster)?;
    config["clusters"][0]["cluster"]["from-the-future"] = json!({"list": [1, "no", null]});
    rig.request_with("robot", json!({}), holding("kubeconfig", &config))
        .await?;
    // The edit comes after the controller has read the Secret, and before it can write.
    let mut first = true;
    rig.source.proxy.set_rule(move |request| {
        if request.method == "PATCH" && std::mem::take(&mut first) {
            Verdict::Delay(Duration::from_secs(2))
        } else {
            Verdict::Forward
        }
    });
    let _controller = rig.start(&[])?;
    eventually("the write is on its way", async || {
        ensure!(!rig.source.writes().is_empty());
        Ok(())
    })
    .await?;
    config["contexts"][0]["context"]["namespace"] = json!("edited");
    rig.source
        .edit("robot", holding("kubeconfig", &config))
        .await?;

    config["users"][0]["user"]["token"] = json!(rig.source.token("robot").await?);
    let secret = rig.source.secret("robot").await?;
    assert_eq!(
        (kubeconfig(&secret)?, data_keys(&secret)),
        (config, vec!["kubeconfig"])
    );
    assert_eq!(
        user_of_kubeconfig(&secret).await?,
        "system:serviceaccount:kubeconfig:robot"
    );
    // On a slow machine the edit comes too late to show this.
    let requests = rig.source.proxy.requests();
    let patch = requests
        .iter()
        .find(|request| request.method == "PATCH")
        .context("no patch")?;
    assert!(
        serde_json::from_slice::<Value>(&patch.body)?["metadata"]["resourceVersion"].is_string()
    );
    Ok(())
}

#[tokio::test]
async fn a_generated_kubeconfig_works_as_it_is() -> Result<()> {
    let rig = Rig::new("generated").await?;
    let direct = template(rig.target.cluster)?;
    let server = text(&direct["clusters"][0]["cluster"]["server"]);
    let credentials = rig
        .target
        .cluster
        .service_account_kubeconfig("flotilla-system", "token-requestor")
        .await?;
    let _controller = rig.start_with(credentials, &["--target-server-url", &server])?;
    rig.request("robot", json!({})).await?;
    let plain = rig.source.token("robot").await?;
    rig.source
        .annotate("robot", json!({"flotilla/generate-kubeconfig": "true"}))
        .await?;
    rig.source.token_after("robot", &plain).await?;
    let secret = rig.source.secret("robot").await?;
    assert_eq!(data_keys(&secret), ["kubeconfig"]);
    assert_eq!(
        user_of_kubeconfig(&secret).await?,
        "system:serviceaccount:generated:robot"
    );
    Ok(())
}

#[tokio::test]
async fn a_target_secret_gets_the_token_in_its_own_form_and_the_source_loses_only_its_token()
-> Result<()> {
    let rig = Rig::new("targets").await?;
    let config = template(rig.target.cluster)?.to_string();
    rig.target
        .create(
            "secrets",
            "existing",
            rig.accepting(
                "existing",
                json!({"stringData": {"kubeconfig": config, "other": "kept"}}),
            ),
        )
        .await?;
    let mut tokenless = template(rig.target.cluster)?;
    tokenless["users"][0]["user"] = json!({});
    let leftovers = json!({"stringData": {"token": "a", "kubeconfig": config, "bundle.crt": "c", "other": "kept"}});
    // In another cluster, the same name is another Secret.
    for name in ["new", "existing"] {
        rig.request_with(
            name,
            json!({TARGET_NAME: name, TARGET_NAMESPACE: rig.namespace}),
            leftovers.clone(),
        )
        .await?;
    }
    let controller = rig.start(&[])?;
    for (name, keys) in [
        ("new", vec!["token"]),
        ("existing", vec!["kubeconfig", "other"]),
    ] {
        let token = rig.target.token(name).await?;
        assert_eq!(rig.target.whoami(&token).await?, name);
        rig.renews_after(name, &token).await?;
        let source = rig.source.secret(name).await?;
        assert_eq!(data_keys(&source), ["kubeconfig", "other"]);
        assert_eq!(kubeconfig(&source)?, tokenless);
        let target = rig.target.secret(name).await?;
        assert_eq!(data_keys(&target), keys);
        assert_eq!(
            (&target["type"], &target["metadata"]["ownerReferences"]),
            (&json!("Opaque"), &Value::Null)
        );
    }
    controller.settles(2).await?;
    assert_eq!(rig.target.token_requests().len(), 2);
    Ok(())
}

#[tokio::test]
async fn half_a_target_delivers_to_the_source_and_warns_once() -> Result<()> {
    let rig = Rig::new("half").await?;
    let controller = rig.start(&[])?;
    rig.request("robot", json!({TARGET_NAME: "somewhere"}))
        .await?;
    let first = rig.source.token("robot").await?;
    rig.source
        .annotate("robot", json!({RENEW_AT: null}))
        .await?;
    rig.source.token_after("robot", &first).await?;
    controller.settles(1).await?;
    let expected = format!(
        "IncompleteTarget: {TARGET_NAMESPACE}: is missing, so the token goes into this Secret"
    );
    assert_eq!(rig.warnings("robot").await?, [expected]);
    Ok(())
}

#[tokio::test]
async fn a_target_that_is_the_source_is_no_target() -> Result<()> {
    let rig = Rig::new("itself").await?;
    // With one kubeconfig, and with two that lead to one cluster.
    for (name, target) in [("one", "".as_ref()), ("two", rig.source.proxy.kubeconfig())] {
        let controller = rig.start_with(target, &[])?;
        rig.request(
            name,
            json!({TARGET_NAME: name, TARGET_NAMESPACE: rig.namespace, DURATION: "1h"}),
        )
        .await?;
        let token = rig.source.token(name).await?;
        controller.settles(1).await?;
        assert_eq!(data(&rig.source.secret(name).await?, "token")?, token);
        assert_eq!(rig.source.whoami(&token).await?, name);
        rig.source.delete("secrets", name).await?;
    }
    assert_eq!(rig.source.token_requests(), ["one", "two"]);
    Ok(())
}

#[tokio::test]
async fn a_second_source_waits_for_the_target_until_the_first_gives_it_up() -> Result<()> {
    let rig = Rig::new("rivals").await?;
    let _controller = rig.start(&[])?;
    let shared = json!({TARGET_NAME: "shared", TARGET_NAMESPACE: rig.namespace});
    rig.request("first", shared.clone()).await?;
    let first = rig.target.token("shared").await?;
    rig.request("second", shared).await?;
    let expected =
        "Waiting: waiting for the Secret rivals/first to give up the target Secret rivals/shared";
    assert_eq!(rig.warnings("second").await?, [expected]);
    assert_eq!(rig.target.token_requests(), ["first"]);
    rig.source.delete("secrets", "first").await?;
    assert_eq!(
        rig.target
            .whoami(&rig.target.token_after("shared", &first).await?)
            .await?,
        "second"
    );
    Ok(())
}

#[tokio::test]
async fn class_audience_and_fixed_namespace_work_as_in_gardener() -> Result<()> {
    let rig = Rig::new("gardener").await?;
    let class = |class| json!({"metadata": {"labels": {CLASS: class}}});
    rig.request_with("other-class", json!({}), class("garden"))
        .await?;
    rig.request("no-class", json!({})).await?;
    rig.request_with("ours", json!({NAMESPACE: "kube-system"}), class("shoot"))
        .await?;
    let controller = rig.start(&[
        "--class=shoot",
        "--audience=gardener",
        "--target-namespace=gardener",
    ])?;
    let token = rig.source.token("ours").await?;
    assert_eq!(claims(&token)?["aud"], json!(["gardener"]));
    assert_eq!(rig.target.whoami(&token).await?, "ours");
    controller.settles(1).await?;
    assert_eq!(rig.source.writes(), ["PATCH secrets/ours"]);
    let requests = rig.source.proxy.requests();
    let lists: Vec<_> = requests
        .iter()
        .filter(|request| request.path().ends_with("/secrets"))
        .collect();
    assert!(
        !lists.is_empty()
            && lists
                .iter()
                .all(|list| list.query("labelSelector").is_some())
    );
    Ok(())
}

#[tokio::test]
async fn no_token_lasts_longer_than_90_days_by_default() -> Result<()> {
    let rig = Rig::new("capped").await?;
    let _controller = rig.start(&[])?;
    rig.request("robot", json!({DURATION: "1000000h"})).await?;
    assert_eq!(lifetime(&rig.source.token("robot").await?)?, 90 * 86_400);
    let warnings = rig.warnings("robot").await?;
    assert!(warnings[0].ends_with("--max-token-duration shortens 1000000h0m0s to 2160h0m0s"));
    Ok(())
}

#[tokio::test]
async fn renewal_follows_the_lifetime_that_was_granted() -> Result<()> {
    let rig = Rig::new("shortened").await?;
    let _controller = rig.start_with("", &["--max-token-duration=3h"])?;
    rig.request("robot", json!({DURATION: "720h"})).await?;
    let token = rig.source.token("robot").await?;
    assert_eq!(lifetime(&token)?, 7200);
    assert!((5760..6600).contains(&rig.renews_after("robot", &token).await?));
    let expected =
        format!("LifetimeShortened: {DURATION}: the API server shortens 720h0m0s to 2h0m0s");
    assert_eq!(rig.warnings("robot").await?, [expected]);
    Ok(())
}
