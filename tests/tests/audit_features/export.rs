//! Export of violations, to disk and to a stand-in for the Dapr sidecar.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Scratch, eventually, free_port};

use crate::{pod_status_follows, retire, server::Server, support::*};

const CONNECTION: &str = "/apis/connection.gatekeeper.sh/v1alpha1/namespaces/gatekeeper-system/connections/audit-connection";

fn connection(driver: &str, config: Value) -> Value {
    json!({"apiVersion": "connection.gatekeeper.sh/v1alpha1", "kind": "Connection",
        "metadata": {"name": "audit-connection", "namespace": "gatekeeper-system"}, "spec": {"driver": driver, "config": config}})
}

/// The name and the lines of the newest finished file, once they pass `test`.
async fn newest(folder: &Path, test: impl Fn(&[Value]) -> bool) -> Result<(String, Vec<Value>)> {
    eventually("an audit is exported", async || {
        let names = fs::read_dir(folder)?
            .flatten()
            .flat_map(|entry| entry.file_name().into_string());
        let name = names
            .filter(|name| name.ends_with("Z.log"))
            .max()
            .context("there is no file")?;
        let lines = fs::read_to_string(folder.join(&name))?
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<Vec<_>, _>>()?;
        ensure!(test(&lines), "it has {lines:?}");
        Ok((name, lines))
    })
    .await
}

pub async fn every_violation_is_exported(cluster: &Cluster) -> Result<()> {
    let (api, scratch) = (&cluster.api, Scratch::new()?);
    let sidecar = Server::start(None, |_| Some((204, String::new()))).await?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let controller = audit_manager()?
        .args([
            "--audit-interval=1",
            "--leader-elect=false",
            "--enable-violation-export",
            "--constraint-violations-limit=1",
        ])
        .flag("--health-addr", &address)
        .flag("--metrics-bind-address", &address)
        .env("POD_NAME", "exporter")
        .env("DAPR_HTTP_PORT", sidecar.port.to_string())
        .env("KUBECONFIG", &cluster.account)
        .spawn()?;
    controller
        .wait_for_log("Connection audit-connection: there is none")
        .await?;

    let disk = |kept| {
        connection(
            "disk",
            json!({"path": scratch.path(), "maxAuditResults": kept}),
        )
    };
    api.apply(&disk(9)).await?;
    let error_is = |kind: &'static str, part: &'static str| {
        move |status: &Value| {
            let error = &status["byPod"][0]["errors"][0];
            error["type"] == kind && text(&error["message"]).contains(part)
        }
    };
    cluster
        .status(
            CONNECTION,
            error_is("UpsertConnection", "spec.config.maxAuditResults"),
        )
        .await?;

    let long = "x".repeat(300);
    let rego = FLAG_BAD.replace("bad: %v", &format!("{long} %v"));
    api.apply_all(&[
        disk(2),
        template("Exported", &rego),
        bad("ConfigMap", "default", "a"),
        bad("ConfigMap", "default", "b"),
    ])
    .await?;
    api.apply(&with(
        constraint("Exported", "maps", &["/ConfigMap"]),
        "metadata.annotations.team",
        json!("web"),
    ))
    .await?;
    let folder = scratch.path().join("audit-channel");
    let (name, lines) = newest(&folder, |lines| {
        lines.len() == 4 && lines[3]["message"] == "audit is completed"
    })
    .await?;
    let id = name.trim_end_matches(".log").replace('_', ":");
    assert_eq!(lines[0], json!({"id": id, "message": "audit is started"}));
    assert_eq!(
        lines[1],
        json!({
            "id": id, "eventType": "violation_audited", "message": format!("{long} yes"), "details": {"label": "yes"},
            "group": "constraints.gatekeeper.sh", "version": "v1beta1", "kind": "Exported", "name": "maps",
            "enforcementAction": "deny", "constraintAnnotations": {"team": "web"},
            "resourceAPIVersion": "v1", "resourceKind": "ConfigMap", "resourceNamespace": "default", "resourceName": "a",
            "resourceLabels": {"bad": "yes"},
        })
    );
    cluster
        .status(CONNECTION, |status| status["byPod"][0]["active"] == true)
        .await?;

    api.apply(&template("Exported", "package broken\nviolation["))
        .await?;
    let (_, lines) = newest(&folder, |lines| {
        lines
            .last()
            .is_some_and(|end| end["message"] == "audit is incomplete")
    })
    .await?;
    assert_eq!(lines[3]["details"]["gaps"][0]["reason"], "TemplateOutdated");

    api.apply(&connection("dapr", json!({"component": "bus"})))
        .await?;
    let published = eventually("an audit is published", async || {
        sidecar
            .requests()
            .get(..4)
            .map(<[_]>::to_vec)
            .context("too few messages")
    })
    .await?;
    assert_eq!(published[2].uri().path(), "/v1.0/publish/bus/audit-channel");
    assert_eq!(published[2].body()["resourceName"], "b");
    assert_eq!(
        fs::read_dir(&folder)?.count(),
        2,
        "the newest files stay when the Connection changes"
    );
    sidecar.set(|_| Some((404, "no such component".to_owned())));
    cluster
        .status(CONNECTION, error_is("Publish", "no such component"))
        .await?;

    let pod_status = "v1alpha1/namespaces/gatekeeper-system/connectionpodstatuses/exporter-gatekeeper--system-audit--connection";
    pod_status_follows(
        cluster,
        CONNECTION,
        pod_status,
        json!({"config": {"component": "other"}}),
    )
    .await?;
    retire(cluster, "exported/maps").await
}
