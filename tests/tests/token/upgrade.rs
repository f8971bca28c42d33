//! Takes over what version 0.1.0 stored.
//!
//! `first_release.json` holds the objects as that binary left them, with their managed fields. Data
//! is decoded, and placeholders stand for what belongs to one cluster: `TOKEN-<account>`, `CA-PEM`
//! and `CA-BASE64`. `lifetimes` has the seconds for which each account's token was issued.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{rig::*, values::*, *};

const EXPIRES_AT: &str = "flotilla/token-expiration-timestamp";

fn objects(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

/// A creation would make the test the manager of every field, so the managers follow in a patch.
async fn store(side: &Side, resource: &str, object: Value) -> Result<()> {
    let name = text(&object["metadata"]["name"]);
    let managers = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
    side.create(resource, &name, object).await?;
    side.cluster
        .patch(&side.path(resource, &name), &managers)
        .await
        .map(drop)
}

/// Stores the fixture as if its tokens had just been issued, and returns those by account.
async fn restore(rig: &Rig) -> Result<BTreeMap<String, String>> {
    let ca = ca_of(&read_kubeconfig(rig.target.proxy.kubeconfig())?)?;
    let mut stored = include_str!("first_release.json")
        .replace("CA-PEM", &ca.escape_default().to_string())
        .replace("CA-BASE64", &BASE64_STANDARD.encode(&ca));
    let fixture: Value = serde_json::from_str(&stored)?;
    let mut tokens = BTreeMap::new();
    for account in objects(&fixture["accounts"]) {
        let name = text(&account["metadata"]["name"]);
        store(&rig.target, "serviceaccounts", account).await?;
        let spec = json!({"expirationSeconds": fixture["lifetimes"][&name]});
        let token = rig.target.mint(&name, spec).await?;
        stored = stored.replace(&format!("TOKEN-{name}"), &token);
        tokens.insert(name, token);
    }
    let fixture: Value = serde_json::from_str(&stored)?;
    for target in objects(&fixture["targets"]) {
        store(&rig.target, "secrets", target).await?;
    }
    for mut source in objects(&fixture["sources"]) {
        let annotations = &mut source["metadata"]["annotations"];
        let expires = claims(&tokens[&text(&annotations[NAME])])?["exp"].as_i64();
        let expires = Timestamp::from_second(expires.context("no expiry")?)?;
        let shift = expires.duration_since(text(&annotations[EXPIRES_AT]).parse()?);
        for key in [EXPIRES_AT, RENEW_AT] {
            let time: Timestamp = text(&annotations[key]).parse()?;
            annotations[key] = json!((time + shift).to_string());
        }
        store(&rig.source, "secrets", source).await?;
    }
    Ok(tokens)
}

#[tokio::test]
async fn what_the_first_release_stored_is_taken_over() -> Result<()> {
    let rig = Rig::new("upgrade").await?;
    let tokens = restore(&rig).await?;
    let server = "--target-server-url=https://api.example.com";
    // Before the upgrade, `status` names the token that is valid until 2141.
    let advice = "delete the ServiceAccount upgrade/forever and re-apply its manifest";
    assert!(rig.problem("forever").await?.contains(advice));
    let refusing = rig.command()?.args(["status", "--allow=other=*/*"]).quiet();
    let table = refusing.output().await?.stdout;
    let flagged = Vec::from_iter(table.lines().filter(|line| line.contains("beyond")));
    assert!(
        matches!(flagged[..], [line] if line.contains(advice) && line.contains("--allow")),
        "{table}"
    );

    let controller = rig.start(&[server])?;
    controller.settles(9).await?;

    // Only the token that is valid until 2141 is replaced, and only the source whose target Secret
    // its owner has taken back is refused. Nothing else is written.
    assert_eq!(rig.target.writes(), ["POST serviceaccounts/forever/token"]);
    let mut writes = rig.source.writes();
    writes.retain(|write| write != "POST events");
    writes.sort();
    assert_eq!(writes, ["PATCH secrets/forever", "PATCH secrets/intruder"]);
    assert!(rig.warnings("intruder").await?[0].starts_with("ForeignTarget"));

    // Each of the others is renewed where it was.
    for (name, side, destination) in [
        ("in-place", &rig.source, "in-place"),
        ("kubeconfig", &rig.source, "kubeconfig"),
        ("generated", &rig.source, "generated"),
        ("borrowed", &rig.source, "borrowed"),
        ("new-target", &rig.target, "new-target-out"),
        ("old-target", &rig.target, "old-target-out"),
        ("cleanup", &rig.target, "cleanup-out"),
    ] {
        let before = side.secret(destination).await?;
        assert!(side.token(destination).await? == tokens[name], "{name}");
        rig.source.annotate(name, json!({RENEW_AT: null})).await?;
        let token = side.token_after(destination, &tokens[name]).await?;
        assert_eq!(rig.target.whoami(&token).await?, name);
        let after = side.secret(destination).await?;
        assert_eq!(data_keys(&after), data_keys(&before), "{name}");
        for key in data_keys(&before) {
            let expected = data(&before, key)?.replace(&tokens[name], &token);
            assert!(data(&after, key)? == expected, "{key} of {name}");
        }
    }

    // The labels are still this source's to remove, and automounting stays as it was stored.
    let token = rig.source.token("borrowed").await?;
    rig.source
        .annotate("borrowed", json!({LABELS: null, RENEW_AT: null}))
        .await?;
    rig.source.token_after("borrowed", &token).await?;
    let account = rig.target.account("borrowed").await?;
    assert_eq!(account["metadata"]["labels"], json!({"owner": "them"}));
    assert_eq!(account["automountServiceAccountToken"], false);

    rig.source.delete("secrets", "cleanup").await?;
    controller.settles(8).await?;
    assert!(
        !rig.target
            .list("serviceaccounts")
            .await?
            .contains(&"cleanup".to_owned())
    );
    assert_eq!(
        rig.target.list("secrets").await?,
        ["new-target-out", "old-target-out", "victim"]
    );

    // `status` tells of the replaced token until the deletion of its account ends it.
    let capped = rig.source.token("forever").await?;
    assert_eq!(lifetime(&capped)?, 90 * 86_400);
    assert!(rig.problem("forever").await?.contains(advice));
    rig.target.delete("serviceaccounts", "forever").await?;
    rig.source.token_after("forever", &capped).await?;
    assert_eq!(rig.problem("forever").await?, "");
    testbed::eventually("the old token is refused", async || {
        anyhow::ensure!(rig.target.sign_in(&tokens["forever"]).await.is_err());
        Ok(())
    })
    .await
}
