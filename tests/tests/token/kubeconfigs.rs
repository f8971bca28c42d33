//! A delivered kubeconfig signs in as the account under kubectl, or its request stalls.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Process, Scratch, eventually, programs};

use crate::{rig::*, values::*, *};

/// Whom kubectl signs in as, or an empty text if it fails.
async fn kubectl_user(config: &Value) -> Result<String> {
    let folder = Scratch::new()?;
    let output = Process::command(programs::find(programs::KUBECTL)?)
        .flag(
            "--kubeconfig",
            folder.write("kubeconfig", config.to_string())?,
        )
        .flag("--cache-dir", folder.path())
        .args(["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"])
        .stdin("")
        .quiet()
        .output()
        .await?;
    Ok(if output.status.success() {
        output.stdout
    } else {
        String::new()
    })
}

fn with(mut config: Value, kind: &str, fields: &Value) -> Value {
    for (field, value) in fields.as_object().into_iter().flatten() {
        config[format!("{kind}s")][0][kind][field] = value.clone();
    }
    config
}

#[tokio::test]
async fn a_kubeconfig_signs_in_as_the_account_or_stalls_with_the_fields_name() -> Result<()> {
    let (rig, folder) = (Rig::new("identities").await?, Scratch::new()?);
    let admin = read_kubeconfig(rig.target.cluster.kubeconfig())?;
    let admins_token = folder.write("token", text(&admin["users"][0]["user"]["token"]))?;
    let ca_file = folder.write("ca.crt", ca_of(&admin)?)?;
    let server = text(&admin["clusters"][0]["cluster"]["server"]);
    let skip = "insecure-skip-tls-verify";
    let no_ca = json!({skip: true, "certificate-authority-data": null});
    // Each has the part that changes, its new fields, whether the CA is injected, and the field at fault.
    let cases = [
        (
            "user",
            json!({"tokenFile": admins_token}),
            false,
            "tokenFile",
        ),
        (
            "user",
            json!({"username": "a", "password": "hunter2"}),
            false,
            "username",
        ),
        (
            "user",
            json!({"client-certificate": ca_file}),
            false,
            "client-certificate",
        ),
        (
            "user",
            json!({"auth-provider": {"name": "none"}}),
            false,
            "auth-provider",
        ),
        ("user", json!({"as": "admin"}), false, "as"),
        ("cluster", no_ca.clone(), true, skip),
        ("cluster", json!({skip: true}), false, skip),
        (
            "cluster",
            json!({"certificate-authority": ca_file}),
            false,
            "certificate-authority",
        ),
        (
            "cluster",
            json!({"certificate-authority-data": "AAAA"}),
            false,
            "certificate-authority-data",
        ),
        (
            "cluster",
            json!({"server": server.replace("https://", "")}),
            false,
            "server",
        ),
        (
            "cluster",
            json!({"server": server.replace("//", "//a:hunter2@")}),
            false,
            "server",
        ),
        (
            "user",
            json!({"tokenFile": "", "as-user-extra": {}}),
            false,
            "",
        ),
        ("cluster", no_ca, false, ""),
        (
            "cluster",
            json!({"certificate-authority": ca_file}),
            true,
            "",
        ),
    ];
    rig.target
        .create("serviceaccounts", "robot", json!({}))
        .await?;
    let token = json!({"token": rig.target.mint("robot", json!({})).await?});
    let account = "system:serviceaccount:identities:robot";
    let cluster = rig.target.cluster;
    let credentials = cluster.service_account_kubeconfig("flotilla-system", "token-requestor");
    let _controller = rig.start_with(credentials.await?, &[])?;
    for (index, (kind, fields, injects, field)) in cases.into_iter().enumerate() {
        let (name, config) = (
            format!("case-{index}"),
            with(template(cluster)?, kind, &fields),
        );
        let annotations = json!({NAME: "robot", INJECT_CA: injects.to_string()});
        let created = rig
            .request_with(&name, annotations, holding("kubeconfig", &config))
            .await?;
        if field.is_empty() {
            rig.source.token(&name).await?;
            let delivered = kubeconfig(&rig.source.secret(&name).await?)?;
            assert_eq!(kubectl_user(&delivered).await?, account, "{fields}");
            continue;
        }
        let problem = rig.problem(&name).await?;
        let expected = format!("data.kubeconfig: {kind}s[0].{kind}.{field} ");
        assert!(problem.starts_with(&expected), "{field}: {problem}");
        assert_eq!(
            rig.warnings(&name).await?,
            [format!("InvalidKubeconfig: {problem}")]
        );
        assert!(rig.source.secret(&name).await? == created, "{field}");

        // The stall is needed: kubectl does not take this one for the account.
        let mut filled = with(config, "user", &token);
        if injects {
            let ca = &admin["clusters"][0]["cluster"]["certificate-authority-data"];
            filled = with(
                filled,
                "cluster",
                &json!({"certificate-authority-data": ca}),
            );
        }
        assert_ne!(kubectl_user(&filled).await?, account, "{field}");
    }
    Ok(())
}

#[tokio::test]
async fn status_shows_a_flaw_that_a_target_secret_gains_until_it_is_mended() -> Result<()> {
    let rig = Rig::new("flawed-target").await?;
    let target = rig.accepting(
        "robot",
        holding("kubeconfig", template(rig.target.cluster)?),
    );
    rig.target.create("secrets", "out", target).await?;
    rig.request("robot", rig.to("out")).await?;
    let controller = rig.start(&[])?;
    rig.target.token("out").await?;
    controller.settles(1).await?;
    let delivered = kubeconfig(&rig.target.secret("out").await?)?;
    let flawed = with(delivered.clone(), "user", &json!({"tokenFile": "/token"}));
    for (config, expected) in [
        (
            flawed,
            "data.kubeconfig of the target Secret: users[0].user.tokenFile",
        ),
        (delivered, ""),
    ] {
        rig.target
            .edit("out", holding("kubeconfig", config))
            .await?;
        eventually("status follows the target Secret", async || {
            let problem = rig.problem("robot").await?;
            ensure!(
                problem.split(" is set").next() == Some(expected),
                "it says {problem:?}"
            );
            Ok(())
        })
        .await?;
    }
    assert_eq!(rig.target.token_requests(), ["robot"]);
    Ok(())
}
