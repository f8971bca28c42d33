//! Changeover, restarts, rotation, outages and `status`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Scratch, Verdict, eventually};

use crate::{rig::*, values::*, *};

#[tokio::test]
async fn gardeners_tokens_are_adopted_after_a_dry_run_and_a_restart_writes_nothing() -> Result<()> {
    let rig = Rig::new("changeover").await?;
    rig.target
        .create(
            "serviceaccounts",
            "robot",
            json!({"automountServiceAccountToken": false}),
        )
        .await?;
    let spec = json!({"expirationSeconds": 43_200});
    let (token, renew_at) = (rig.target.mint("robot", spec).await?, in_seconds(34_000));
    rig.request_with(
        "robot",
        json!({RENEW_AT: renew_at}),
        holding("token", &token),
    )
    .await?;
    rig.target
        .create("secrets", "out", holding("token", &token))
        .await?;
    rig.request("remote", json!({NAME: "robot", RENEW_AT: renew_at, TARGET_NAME: "out", TARGET_NAMESPACE: rig.namespace})).await?;
    rig.request_with(
        "renamed",
        json!({RENEW_AT: renew_at, "flotilla/cleanup": "true"}),
        holding("token", &token),
    )
    .await?;
    rig.request("invalid", json!({DURATION: "1d"})).await?;

    let dry = rig.start(&["--dry-run", "--leader-elect"])?;
    dry.process
        .wait_for_nth_log("dry run: would keep the token", 2)
        .await?;
    assert!(
        dry.process
            .wait_for_log("dry run: would issue a token")
            .await?
            .contains("changeover/renamed")
    );
    dry.settles(4).await?;
    drop(dry);
    assert_eq!([rig.source.writes(), rig.target.writes()].concat(), [""; 0]);
    rig.source.delete("secrets", "invalid").await?;

    let controller = rig.start(&[])?;
    controller
        .process
        .wait_for_nth_log("adopted a token", 2)
        .await?;
    rig.source.token_after("renamed", &token).await?;
    controller.settles(3).await?;
    drop(controller);
    assert_eq!(rig.target.token_requests(), ["renamed"]);
    // What Gardener reads is as it left it, so it can take over again.
    let secret = rig.source.secret("robot").await?;
    assert_eq!(
        (
            data(&secret, "token")?,
            text(&secret["metadata"]["annotations"][RENEW_AT])
        ),
        (token.clone(), renew_at)
    );

    let (before, reviews) = (
        [rig.source.writes(), rig.target.writes()],
        rig.target.reviews(0).await?.len(),
    );
    let controller = rig.start(&[])?;
    rig.target.reviews(reviews + 3).await?;
    controller.settles(3).await?;
    assert_eq!([rig.source.writes(), rig.target.writes()], before);

    // Adoption noted the request and labelled the target, so changes to either now show.
    rig.source
        .annotate("robot", json!({DURATION: "1h"}))
        .await?;
    rig.source.token_after("robot", &token).await?;
    rig.target.delete("secrets", "out").await?;
    rig.target.token("out").await.map(drop)
}

#[tokio::test]
async fn a_rotated_ca_file_and_token_file_are_picked_up() -> Result<()> {
    let (rig, folder) = (Rig::new("rotation").await?, Scratch::new()?);
    let mut config = read_kubeconfig(rig.target.proxy.kubeconfig())?;
    let (ca, credential) = (ca_of(&config)?, text(&config["users"][0]["user"]["token"]));
    let server = config["clusters"][0]["cluster"]["server"].take();
    folder.write("ca.crt", &ca)?;
    folder.write("token", "revoked")?;
    config["clusters"][0]["cluster"] = json!({"server": server, "certificate-authority": "ca.crt"});
    config["users"][0]["user"] = json!({"tokenFile": "token"});
    let controller = rig.start_with(folder.write("kubeconfig", config.to_string())?, &[])?;

    let own = template(rig.target.cluster)?;
    rig.request("plain", json!({INJECT_CA: "True"})).await?;
    rig.request_with(
        "config",
        json!({INJECT_CA: "1"}),
        holding("kubeconfig", &own),
    )
    .await?;
    assert!(rig.warnings("plain").await?[0].contains("Unauthorized"));
    folder.write("token", credential)?;

    for bundle in [ca.clone(), ca + &ca_of(&own)?] {
        folder.write("ca.crt", &bundle)?;
        eventually("both have the CA", async || {
            ensure!(data(&rig.source.secret("plain").await?, "bundle.crt")? == bundle);
            ensure!(ca_of(&kubeconfig(&rig.source.secret("config").await?)?)? == bundle);
            Ok(())
        })
        .await?;
    }
    controller.settles(2).await?;
    assert_eq!(rig.target.token_requests().len(), 4);

    let token = rig.source.token("plain").await?;
    rig.source
        .annotate("plain", json!({INJECT_CA: "yes", RENEW_AT: null}))
        .await?;
    rig.source.token_after("plain", &token).await?;
    assert_eq!(data_keys(&rig.source.secret("plain").await?), ["token"]);
    Ok(())
}

#[tokio::test]
async fn with_no_ca_the_token_still_comes() -> Result<()> {
    let (rig, folder) = (Rig::new("no-ca").await?, Scratch::new()?);
    let mut config = read_kubeconfig(rig.target.proxy.kubeconfig())?;
    let server = config["clusters"][0]["cluster"]["server"].take();
    config["clusters"][0]["cluster"] = json!({"server": server, "insecure-skip-tls-verify": true});
    let controller = rig.start_with(folder.write("kubeconfig", config.to_string())?, &[])?;
    rig.request("robot", json!({INJECT_CA: "true"})).await?;
    rig.source.token("robot").await?;
    assert!(rig.warnings("robot").await?[0].starts_with(&format!("NoCA: {INJECT_CA}")));
    controller.settles(1).await?;
    assert_eq!(rig.target.token_requests(), ["robot"]);
    Ok(())
}

#[tokio::test]
async fn an_outage_keeps_the_old_tokens_and_the_closest_to_expiry_goes_first_afterwards()
-> Result<()> {
    let rig = Rig::new("outage").await?;
    let controller = rig.start(&["--workers=1"])?;
    let mut tokens = Vec::new();
    for name in ["4h", "1h", "5h", "3h", "2h"] {
        rig.request(name, json!({DURATION: name})).await?;
        tokens.push((name, rig.source.token(name).await?));
    }
    rig.target.proxy.set_rule(|_| Verdict::Cut);
    rig.target.proxy.cut_connections();
    controller
        .process
        .wait_for_log("the target cluster is unreachable; existing")
        .await?;
    for (name, _) in &tokens {
        rig.source
            .annotate(name, json!({RENEW_AT: in_seconds(-100)}))
            .await?;
    }
    controller
        .reaches("token_requestor_failing_secrets", 5)
        .await?;
    controller
        .reaches("token_requestor_overdue_secrets", 5)
        .await?;
    eventually("status gives the cause for each", async || {
        // It comes from Events, which the controller's own account may not read.
        let status = rig
            .command()?
            .arg("status")
            .flag("--kubeconfig", rig.source.cluster.kubeconfig());
        let status = status.quiet().output().await?.stdout;
        let explained = status.lines().filter(|line| {
            line.contains("the renewal is overdue: could not ")
                && line.contains("the target cluster is unreachable")
        });
        ensure!(explained.count() == 5, "{status}");
        Ok(())
    })
    .await?;
    for (name, token) in &tokens {
        assert_eq!(&rig.source.token(name).await?, token);
    }

    rig.target.proxy.clear_rule();
    controller
        .reaches("token_requestor_overdue_secrets", 0)
        .await?;
    // The one worker may be in the middle of any retry when the cluster returns.
    let order = &rig.target.token_requests()[5..];
    assert!(order.len() == 5 && order[1..].is_sorted(), "{order:?}");
    Ok(())
}

#[tokio::test]
async fn the_end_is_the_same_whichever_write_loses_its_answer() -> Result<()> {
    let rig = Rig::new("lost").await?;
    let controller = rig.start(&[])?;
    // In the source: finalizer, record. In the target: account, its labels, token, Secret.
    let points = [
        (&rig.source, 1),
        (&rig.source, 2),
        (&rig.target, 1),
        (&rig.target, 2),
        (&rig.target, 3),
        (&rig.target, 4),
    ];
    for (index, (side, mut countdown)) in points.into_iter().enumerate() {
        let (lost, has_lost) = std::sync::mpsc::channel();
        side.proxy.set_rule(move |request| {
            let counts = request.is_write() && !request.path().ends_with("reviews");
            countdown -= i32::from(counts);
            if counts && countdown == 0 && lost.send(()).is_ok() {
                Verdict::LoseAnswer
            } else {
                Verdict::Forward
            }
        });
        let name = format!("point-{index}");
        let annotations = json!({"flotilla/cleanup": "true", LABELS: r#"{"a":"b"}"#, TARGET_NAME: name, TARGET_NAMESPACE: rig.namespace});
        rig.request(&name, annotations).await?;
        rig.renews_after(&name, &rig.target.token(&name).await?)
            .await?;
        controller
            .reaches("token_requestor_failing_secrets", 0)
            .await?;
        assert!(has_lost.try_recv().is_ok(), "{name}");
        assert_eq!(
            rig.target.whoami(&rig.target.token(&name).await?).await?,
            name
        );
        assert_eq!(
            rig.target.account(&name).await?["metadata"]["labels"],
            json!({"a": "b"})
        );
        rig.source.delete("secrets", &name).await?;
        controller.settles(0).await?;
        assert_eq!(
            [
                rig.target.list("secrets").await?,
                rig.target.list("serviceaccounts").await?
            ]
            .concat(),
            [""; 0]
        );
    }
    Ok(())
}

#[tokio::test]
async fn status_lists_each_request_and_no_token() -> Result<()> {
    let rig = Rig::new("status").await?;
    let controller = rig.start(&[])?;
    rig.request("bad", json!({DURATION: "1d"})).await?;
    rig.request(
        "good",
        json!({TARGET_NAME: "out", TARGET_NAMESPACE: rig.namespace}),
    )
    .await?;
    rig.request("here", json!({})).await?;
    rig.source.token("here").await?;
    let token = rig.target.token("out").await?;
    rig.renews_after("good", &token).await?;
    drop(controller);
    rig.request("new", json!({})).await?;

    let json = rig
        .command()?
        .args(["status", "-o", "json"])
        .output()
        .await?
        .stdout;
    let rows: Value = serde_json::from_str(&json)?;
    let expires =
        jiff::Timestamp::from_second(claims(&token)?["exp"].as_i64().unwrap_or_default())?
            .to_string();
    let renew_at = text(&rig.source.secret("good").await?["metadata"]["annotations"][RENEW_AT]);
    let good = json!({
        "secret": "status/good", "serviceAccount": "status/good", "targetSecret": "status/out",
        "expiresAt": expires, "renewAt": renew_at, "problem": null,
    });
    assert_eq!(rows[1], good);
    assert!(text(&rows[0]["problem"]).starts_with(DURATION));
    assert_eq!(
        [&rows[2]["problem"], &rows[3]["problem"]],
        [&json!(null), &json!("no token yet")]
    );

    let table = rig.command()?.arg("status").output().await?.stdout;
    let line: Vec<_> = table
        .lines()
        .nth(2)
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    assert_eq!(
        line,
        ["status/good", "status/good", &expires, &renew_at, "-"]
    );
    assert!(!(table + &json).contains("eyJ"));
    Ok(())
}
