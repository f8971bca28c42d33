//! What is mended at once, long before the next renewal or review.

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::{rig::*, values::*, *};

#[tokio::test]
async fn a_damaged_or_changed_source_gets_a_new_token() -> Result<()> {
    let rig = Rig::new("changes").await?;
    let controller = rig.start(&[])?;
    rig.request("robot", json!({})).await?;
    let mut token = rig.source.token("robot").await?;
    let annotations = |annotations| json!({"metadata": {"annotations": annotations}});
    let edits = [
        (annotations(json!({RENEW_AT: "soon"})), "robot", 43_200),
        (annotations(json!({RENEW_AT: null})), "robot", 43_200),
        (json!({"data": {"token": ""}}), "robot", 43_200),
        (holding("token", "hunter2"), "robot", 43_200),
        (annotations(json!({DURATION: "1.5h"})), "robot", 5400),
        (annotations(json!({NAME: "other"})), "other", 5400),
        (
            annotations(json!({NAMESPACE: "default"})),
            "system:serviceaccount:default:other",
            5400,
        ),
    ];
    for (edit, account, seconds) in edits {
        rig.source.edit("robot", edit.clone()).await?;
        token = rig.source.token_after("robot", &token).await?;
        assert_eq!(
            (rig.target.whoami(&token).await?.as_str(), lifetime(&token)?),
            (account, seconds),
            "{edit}"
        );
        assert!(rig.renews_after("robot", &token).await? >= seconds * 8 / 10);
    }
    controller.settles(1).await?;
    controller
        .reaches("token_requestor_tokens_issued_total", 8)
        .await
}

#[tokio::test]
async fn a_timestamp_past_the_expiry_is_not_believed() -> Result<()> {
    let rig = Rig::new("late").await?;
    let controller = rig.start(&[])?;
    rig.request("robot", json!({})).await?;
    // No server issues a token that is already old, so this one's claims are moved back to 85%.
    let mut aged = claims(&rig.source.token("robot").await?)?;
    let now = jiff::Timestamp::now().as_second();
    (aged["iat"], aged["exp"]) = (json!(now - 8500), json!(now + 1500));
    let aged = format!("eyJ.{}.x", BASE64_URL_SAFE_NO_PAD.encode(aged.to_string()));
    let edit = json!({"metadata": {"annotations": {RENEW_AT: "2999-01-01T00:00:00Z"}}, "stringData": {"token": aged}});
    rig.source.edit("robot", edit).await?;
    rig.source.token_after("robot", &aged).await?;
    controller
        .reaches(r#"token_requestor_tokens_issued_total{cause="due"}"#, 1)
        .await
}

#[tokio::test]
async fn a_deleted_or_recreated_account_gets_a_new_token() -> Result<()> {
    let rig = Rig::new("accounts").await?;
    let controller = rig.start(&[])?;
    rig.request("robot", json!({})).await?;
    let first = rig.source.token("robot").await?;
    controller.settles(1).await?;
    rig.target.delete("serviceaccounts", "robot").await?;
    let second = rig.source.token_after("robot", &first).await?;
    assert_eq!(rig.target.whoami(&second).await?, "robot");

    // This time the controller sees only the result.
    controller.settles(1).await?;
    rig.target.proxy.set_rule(|_| Verdict::Cut);
    rig.target.proxy.cut_connections();
    rig.target.delete("serviceaccounts", "robot").await?;
    let recreated = rig
        .target
        .create(
            "serviceaccounts",
            "robot",
            json!({"automountServiceAccountToken": true}),
        )
        .await?;
    rig.target.proxy.clear_rule();
    let third = rig.source.token_after("robot", &second).await?;
    assert_eq!(
        claims(&third)?["kubernetes.io"]["serviceaccount"]["uid"],
        recreated["metadata"]["uid"]
    );
    assert_eq!(
        rig.target.account("robot").await?["automountServiceAccountToken"],
        true
    );
    Ok(())
}

#[tokio::test]
async fn a_deleted_or_emptied_target_secret_is_filled_again() -> Result<()> {
    let rig = Rig::new("refill").await?;
    let controller = rig.start(&[])?;
    rig.request(
        "robot",
        json!({TARGET_NAME: "out", TARGET_NAMESPACE: rig.namespace}),
    )
    .await?;
    let first = rig.target.token("out").await?;
    controller.settles(1).await?;
    rig.target.delete("secrets", "out").await?;
    let second = rig.target.token_after("out", &first).await?;
    rig.target.edit("out", json!({"data": null})).await?;
    let third = rig.target.token_after("out", &second).await?;
    assert_eq!(rig.target.whoami(&third).await?, "robot");
    Ok(())
}

#[tokio::test]
async fn where_watches_are_refused_the_periodic_check_repairs() -> Result<()> {
    let rig = Rig::new("unwatched").await?;
    rig.target.proxy.set_rule(|request| {
        let lists = request.method == "GET"
            && ["/serviceaccounts", "/secrets"]
                .iter()
                .any(|end| request.path().ends_with(end));
        if lists {
            Verdict::Status(403)
        } else {
            Verdict::Forward
        }
    });
    let _controller = rig.start(&["--verify-interval=1s"])?;
    rig.request(
        "robot",
        json!({TARGET_NAME: "out", TARGET_NAMESPACE: rig.namespace}),
    )
    .await?;
    let mut token = rig.target.token("out").await?;
    for (resource, name) in [("serviceaccounts", "robot"), ("secrets", "out")] {
        rig.target.delete(resource, name).await?;
        token = rig.target.token_after("out", &token).await?;
    }
    assert_eq!(rig.target.whoami(&token).await?, "robot");
    Ok(())
}

#[tokio::test]
async fn repairs_go_on_after_a_watch_was_refused_for_a_while() -> Result<()> {
    let rig = Rig::new("refused-once").await?;
    let controller = rig.start(&[])?;
    rig.request(
        "robot",
        json!({TARGET_NAME: "out", TARGET_NAMESPACE: rig.namespace}),
    )
    .await?;
    let mut token = rig.target.token("out").await?;
    for (resource, name) in [("serviceaccounts", "robot"), ("secrets", "out")] {
        controller.settles(1).await?;
        // As an API server does while it starts, before it has read its roles.
        rig.target.proxy.set_rule(move |request| {
            if request.is_watch() && request.path().ends_with(resource) {
                Verdict::Status(403)
            } else {
                Verdict::Forward
            }
        });
        rig.target.proxy.cut_connections();
        controller
            .process
            .wait_for_log(&format!("cannot watch {resource}: 403"))
            .await?;
        rig.target.proxy.clear_rule();
        rig.target.delete(resource, name).await?;
        token = rig.target.token_after("out", &token).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_working_token_of_somebody_else_is_replaced() -> Result<()> {
    let rig = Rig::new("stranger").await?;
    let _controller = rig.start(&[])?;
    rig.request("robot", json!({})).await?;
    let first = rig.source.token("robot").await?;
    // The administrator's is no JWT, so it does not say whose it is.
    let admin = read_kubeconfig(rig.target.cluster.kubeconfig())?;
    let admin = text(&admin["users"][0]["user"]["token"]);
    rig.source.edit("robot", holding("token", &admin)).await?;
    let second = rig.source.token_after("robot", &admin).await?;
    assert_ne!(second, first);
    assert_eq!(rig.target.whoami(&second).await?, "robot");
    Ok(())
}

async fn has_labels(rig: &Rig, expected: Value) -> Result<()> {
    eventually(
        &format!("the account's labels are {expected}"),
        async || {
            let account = rig.target.account("shared").await?;
            ensure!(
                account["metadata"]["labels"] == expected,
                "they are {}",
                account["metadata"]["labels"]
            );
            Ok(())
        },
    )
    .await
}

#[tokio::test]
async fn each_source_owns_only_its_labels_and_changes_them_without_a_new_token() -> Result<()> {
    let rig = Rig::new("labels").await?;
    rig.target
        .create(
            "serviceaccounts",
            "shared",
            json!({"metadata": {"labels": {"foreign": "x"}}}),
        )
        .await?;
    let controller = rig.start(&[])?;
    for (name, labels) in [("a", r#"{"a":"1"}"#), ("b", r#"{"b":"1"}"#), ("c", "")] {
        rig.request(name, json!({NAME: "shared", LABELS: labels}))
            .await?;
        rig.source.token(name).await?;
    }
    has_labels(&rig, json!({"foreign": "x", "a": "1", "b": "1"})).await?;
    rig.source
        .annotate("a", json!({LABELS: r#"{"z":"2"}"#}))
        .await?;
    has_labels(&rig, json!({"foreign": "x", "z": "2", "b": "1"})).await?;

    // In a clash the older source wins, until it lets go.
    rig.source
        .annotate("b", json!({LABELS: r#"{"z":"3"}"#}))
        .await?;
    assert_eq!(
        rig.warnings("b").await?,
        [format!(
            "LabelConflict: {LABELS}: z is left as the Secret labels/a sets it"
        )]
    );
    controller.settles(3).await?;
    has_labels(&rig, json!({"foreign": "x", "z": "2"})).await?;
    rig.source.annotate("a", json!({LABELS: null})).await?;
    has_labels(&rig, json!({"foreign": "x", "z": "3"})).await?;
    assert_eq!(rig.target.token_requests().len(), 3);
    Ok(())
}

#[tokio::test]
async fn reviews_name_the_audience_and_their_errors_block_nothing() -> Result<()> {
    let rig = Rig::new("reviews").await?;
    let _controller = rig.start(&["--verify-interval=1s", "--allow-audience=vault"])?;
    rig.request("robot", json!({"flotilla/audiences": "vault"}))
        .await?;
    let first = rig.source.token("robot").await?;
    assert_eq!(
        rig.target.reviews(2).await?[0]["spec"]["audiences"],
        json!(["vault"])
    );
    assert_eq!(rig.target.token_requests(), ["robot"]);

    // Only a review can tell that the signature is wrong, as after a rotation of the server's key.
    let badly_signed = format!("{}.AAAA", first.rsplit_once('.').unwrap_or_default().0);
    rig.source
        .edit("robot", holding("token", &badly_signed))
        .await?;
    let second = rig.source.token_after("robot", &badly_signed).await?;

    rig.target.proxy.set_rule(|request| {
        if request.path().ends_with("/tokenreviews") {
            Verdict::Status(500)
        } else {
            Verdict::Forward
        }
    });
    rig.target
        .reviews(rig.target.reviews(0).await?.len() + 2)
        .await?;
    assert_eq!(rig.target.token_requests().len(), 2);
    rig.source
        .annotate("robot", json!({RENEW_AT: in_seconds(2)}))
        .await?;
    rig.source.token_after("robot", &second).await.map(drop)
}

/// Sends `patch` to `path` again and again, until the controller says that it cannot take `step`.
async fn fight(rig: &Rig, side: &Side, path: &str, patch: Value, step: &str) -> Result<()> {
    let events = format!("/apis/events.k8s.io/v1/namespaces/{}/events", rig.namespace);
    // On a slow machine the allowance refills a little meanwhile.
    eventually("the fight is reported", async || {
        side.cluster.patch(path, &patch).await?;
        let events = rig.source.cluster.get(&events).await?.to_string();
        ensure!(events.contains(&format!("could not {step}: it was needed too often")));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_fight_with_another_writer_is_slowed_and_reported() -> Result<()> {
    let rig = Rig::new("fight").await?;
    let _controller = rig.start(&[])?;
    rig.request("robot", json!({LABELS: r#"{"a":"ours"}"#}))
        .await?;
    let first = rig.source.token("robot").await?;

    let account = rig.target.path("serviceaccounts", "robot");
    let relabel = json!({"metadata": {"labels": {"a": "theirs"}}});
    fight(
        &rig,
        &rig.target,
        &account,
        relabel,
        "restore a label or annotation",
    )
    .await?;
    rig.source
        .annotate("robot", json!({RENEW_AT: null}))
        .await?;
    rig.source.token_after("robot", &first).await?;

    let secret = rig.source.path("secrets", "robot");
    fight(
        &rig,
        &rig.source,
        &secret,
        json!({"data": null}),
        "issue another token",
    )
    .await
}
