//! Target Secrets and accounts that the controller did not create.

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use testbed::{Verdict, eventually};

use crate::{rig::*, values::*, *};

/// `token` with other claims, and so with a wrong signature.
fn altered(token: &str, change: impl FnOnce(&mut Value)) -> Result<String> {
    let mut claims = claims(token)?;
    change(&mut claims);
    let mut parts: Vec<_> = token.split('.').map(str::to_owned).collect();
    parts[1] = BASE64_URL_SAFE_NO_PAD.encode(claims.to_string());
    Ok(parts.join("."))
}

#[tokio::test]
async fn nothing_that_a_request_says_opens_somebody_elses_secret() -> Result<()> {
    let rig = Rig::new("victims").await?;
    for side in [&rig.source, &rig.target] {
        side.create("serviceaccounts", "robot", json!({})).await?;
    }
    rig.target
        .create("serviceaccounts", "other", json!({}))
        .await?;
    let genuine = rig.target.mint("robot", json!({})).await?;
    let victims = [
        (
            "unrelated",
            json!({"stringData": {"token": "hunter2", "bundle.crt": "theirs"}}),
        ),
        ("tokenless", holding("password", "hunter2")),
        (
            "kubeconfig",
            holding("kubeconfig", template(rig.target.cluster)?),
        ),
        (
            "other-account",
            holding("token", rig.target.mint("other", json!({})).await?),
        ),
        (
            "other-cluster",
            holding("token", rig.source.mint("robot", json!({})).await?),
        ),
        (
            "other-audience",
            holding(
                "token",
                rig.target
                    .mint("robot", json!({"audiences": ["vault"]}))
                    .await?,
            ),
        ),
        (
            "unsigned",
            holding(
                "token",
                altered(&genuine, |claims| claims["jti"] = json!("x"))?,
            ),
        ),
        ("other-opt-in", rig.accepting("other", json!({}))),
    ];
    let mut stored = Vec::new();
    for (name, victim) in victims {
        stored.push((name, rig.target.create("secrets", name, victim).await?));
        // The request has all that would count on the target Secret.
        let annotations = json!({
            NAME: "robot", TARGET_NAME: name, TARGET_NAMESPACE: rig.namespace,
            ACCEPT: "victims/robot", "flotilla/created": "true",
            "flotilla/source": format!("victims/for-{name}"), RENEW_AT: in_seconds(1000),
        });
        rig.request_with(
            &format!("for-{name}"),
            annotations,
            holding("token", &genuine),
        )
        .await?;
    }
    // A literal rule counts only for the namespace that it is for.
    let controller = rig.start(&["--allow-target=elsewhere=victims/unrelated"])?;
    controller.settles(8).await?;
    assert_eq!(rig.target.writes(), [""; 0]);
    for (name, before) in stored {
        let warnings = rig.warnings(&format!("for-{name}")).await?;
        let expected = format!("ForeignTarget: {TARGET_NAME}: the Secret victims/{name} exists");
        assert!(warnings[0].starts_with(&expected), "{warnings:?}");
        assert_eq!(rig.target.secret(name).await?, before);
    }
    assert!(
        rig.problem("for-unrelated")
            .await?
            .ends_with(&format!("{ACCEPT}=victims/robot"))
    );

    // Its owner does as the message says.
    rig.target
        .annotate("unrelated", json!({ACCEPT: "victims/robot"}))
        .await?;
    let token = rig.target.token("unrelated").await?;
    assert_eq!(rig.target.whoami(&token).await?, "robot");
    assert_eq!(
        data(&rig.target.secret("unrelated").await?, "bundle.crt")?,
        "theirs"
    );
    controller
        .reaches("token_requestor_failing_secrets", 7)
        .await?;
    assert_eq!(rig.problem("for-unrelated").await?, "");
    Ok(())
}

#[tokio::test]
async fn a_secret_that_holds_the_accounts_token_or_that_a_rule_names_is_served() -> Result<()> {
    let rig = Rig::new("consent").await?;
    rig.target
        .create("serviceaccounts", "robot", json!({}))
        .await?;
    let valid = rig.target.mint("robot", json!({})).await?;
    // No server issues a token that has expired already.
    let expired = altered(&valid, |claims| {
        (claims["iat"], claims["exp"]) = (json!(0), json!(600))
    })?;
    let targets = [
        ("valid", &*valid),
        ("expired", &expired),
        ("named", "hunter2"),
    ];
    let controller = rig.start(&["--allow-target=consent=consent/named"])?;
    let mut tokens = Vec::new();
    for (name, token) in targets {
        rig.target
            .create("secrets", name, holding("token", token))
            .await?;
        let mut annotations = rig.to(name);
        annotations[NAME] = json!("robot");
        rig.request(name, annotations).await?;
        tokens.push((name, rig.target.token_after(name, token).await?));
    }

    // Revoking the token, or removing it, does not end the service.
    controller.settles(3).await?;
    rig.target.delete("serviceaccounts", "robot").await?;
    for (name, old) in tokens {
        let token = rig.target.token_after(name, &old).await?;
        assert_eq!(rig.target.whoami(&token).await?, "robot");
    }
    controller.settles(3).await?;
    rig.target.edit("valid", json!({"data": null})).await?;
    rig.target.token("valid").await?;

    // An owner who puts a token of their own there has taken the Secret back.
    controller.settles(3).await?;
    let taken_back = rig
        .target
        .edit("valid", holding("token", "hunter2"))
        .await?;
    eventually("the controller reacts", async || {
        let is_overwritten = rig.target.secret("valid").await? != taken_back;
        ensure!(is_overwritten || rig.problem("valid").await?.contains(ACCEPT));
        Ok(())
    })
    .await?;
    assert!(rig.target.secret("valid").await? == taken_back);
    Ok(())
}

#[tokio::test]
async fn only_an_account_that_we_create_has_automounting_turned_off() -> Result<()> {
    const AUTOMOUNT: &str = "automountServiceAccountToken";
    let rig = Rig::new("automount").await?;
    let controller = rig.start(&[])?;
    let cases = [
        ("on", Some(json!({AUTOMOUNT: true})), json!(true)),
        ("unset", Some(json!({})), Value::Null),
        ("off", Some(json!({AUTOMOUNT: false})), json!(false)),
        ("created", None, json!(false)),
    ];
    for (name, account, expected) in cases {
        if let Some(account) = account {
            rig.target.create("serviceaccounts", name, account).await?;
        }
        rig.request(name, json!({})).await?;
        let mut token = rig.source.token(name).await?;
        for labels in [json!({"a": "b"}), Value::Null] {
            let change = json!({LABELS: labels.to_string(), RENEW_AT: null});
            rig.source.annotate(name, change).await?;
            token = rig.source.token_after(name, &token).await?;
            let account = rig.target.account(name).await?;
            assert_eq!(
                (&account[AUTOMOUNT], &account["metadata"]["labels"]),
                (&expected, &labels),
                "{name}"
            );
        }
    }
    controller.settles(4).await
}

#[tokio::test]
async fn a_review_that_fails_opens_no_secret_and_is_repeated() -> Result<()> {
    let rig = Rig::new("unreviewed").await?;
    rig.target
        .create("serviceaccounts", "robot", json!({}))
        .await?;
    let token = rig.target.mint("robot", json!({})).await?;
    rig.target
        .create("secrets", "out", holding("token", &token))
        .await?;
    let mut codes = [403, 500].into_iter().cycle();
    rig.target.proxy.set_rule(move |request| {
        if request.path().ends_with("/tokenreviews") {
            codes.next().map_or(Verdict::Cut, Verdict::Status)
        } else {
            Verdict::Forward
        }
    });
    let _controller = rig.start(&[])?;
    rig.request("robot", rig.to("out")).await?;
    rig.target.reviews(3).await?;
    assert_eq!(rig.target.writes(), [""; 0]);

    rig.target.proxy.clear_rule();
    rig.target.token_after("out", &token).await.map(drop)
}

#[tokio::test]
async fn an_account_that_we_did_not_create_keeps_its_owners_labels() -> Result<()> {
    let rig = Rig::new("owners-labels").await?;
    let labelled = |labels: Value| json!({"metadata": {"labels": labels}});
    let owners = labelled(json!({"team": "theirs", "tier": "1"}));
    rig.target
        .create("serviceaccounts", "robot", owners)
        .await?;
    let as_gardener = rig.target.path(
        "serviceaccounts",
        "robot?fieldManager=gardener-resource-manager",
    );
    rig.target
        .cluster
        .patch(&as_gardener, &labelled(json!({"asked": "old"})))
        .await?;

    let controller = rig.start(&[])?;
    let asked = json!({"team": "ours", "tier": "1", "asked": "new"});
    rig.request("robot", json!({LABELS: asked.to_string()}))
        .await?;
    let token = rig.source.token("robot").await?;
    assert_eq!(
        rig.warnings("robot").await?,
        [format!(
            "LabelConflict: {LABELS}: team is left as the ServiceAccount's owner set it"
        )]
    );
    controller.settles(1).await?;
    assert_eq!(
        rig.target.account("robot").await?["metadata"]["labels"],
        json!({"team": "theirs", "tier": "1", "asked": "new"})
    );

    rig.source
        .annotate("robot", json!({LABELS: null, RENEW_AT: null}))
        .await?;
    rig.source.token_after("robot", &token).await?;
    assert_eq!(
        rig.target.account("robot").await?["metadata"]["labels"],
        json!({"team": "theirs", "tier": "1"})
    );
    Ok(())
}
