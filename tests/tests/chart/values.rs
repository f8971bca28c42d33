//! What the chart renders, without a cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{helm, parse_yaml, rbac, read_manifests, workspace_root};

use crate::{find, items, name, pod, text};

const IN_POD: &str = "--values=examples/clusters/driver-in-pod.yaml";
const REMOTE: &str = "--values=examples/clusters/remote-driver.yaml";

async fn render(args: &[&str]) -> Result<Vec<Value>> {
    parse_yaml(&helm::template(args).await?)
}

/// The objects of `left` that `right` lacks or has in another form.
fn differing(left: &[Value], right: &[Value]) -> Vec<String> {
    let differing = left.iter().filter(|object| !right.contains(object));
    differing
        .map(|it| format!("{} {}", text(&it["kind"]), name(it)))
        .collect()
}

#[tokio::test]
async fn each_controller_has_its_own_switch_and_replicas() -> Result<()> {
    let all = render(&[IN_POD]).await?;
    for (key, binary) in [
        ("auditManager", "audit-manager"),
        ("tokenRequestor", "token-requestor"),
        ("cosiController", "cosi-controller"),
        ("cosiSidecar", "cosi-sidecar"),
        ("scanOperator", "scan-operator"),
    ] {
        let (own, others): (Vec<_>, Vec<_>) = all
            .iter()
            .cloned()
            .partition(|it| it["metadata"]["labels"]["app.kubernetes.io/name"] == binary);
        for kind in ["Deployment", "ServiceAccount", "PodDisruptionBudget"] {
            find(&own, kind, binary)?;
        }
        find(&own, "Service", &format!("flotilla-{binary}"))?;
        assert_eq!(
            render(&[IN_POD, &format!("--set={key}.enabled=false")]).await?,
            others
        );

        let mut expected = all.clone();
        let is_own = |it: &&mut Value| it["kind"] == "Deployment" && name(it) == binary;
        expected
            .iter_mut()
            .filter(is_own)
            .for_each(|it| it["spec"]["replicas"] = json!(3));
        assert_eq!(
            render(&[IN_POD, &format!("--set={key}.replicas=3")]).await?,
            expected
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_example_clusters_differ_only_in_the_driver() -> Result<()> {
    let without_driver = |file: &str| {
        let mut values = read_manifests(workspace_root().join("examples/clusters").join(file))?;
        values[0]["cosiSidecar"]["drivers"]["default"].take();
        anyhow::Ok(values)
    };
    assert_eq!(
        without_driver("driver-in-pod.yaml")?,
        without_driver("remote-driver.yaml")?
    );

    let (in_pod, remote) = (render(&[IN_POD]).await?, render(&[REMOTE]).await?);
    assert_eq!(differing(&in_pod, &remote), ["Deployment cosi-sidecar"]);

    let in_pod = pod(find(&in_pod, "Deployment", "cosi-sidecar")?);
    assert_eq!(in_pod["automountServiceAccountToken"], false);
    let only_the_socket = json!([{"name": "socket", "mountPath": "/var/lib/cosi"}]);
    assert_eq!(in_pod["containers"][1]["volumeMounts"], only_the_socket);

    let containers = items(&pod(find(&remote, "Deployment", "cosi-sidecar")?)["containers"]);
    assert_eq!(containers.len(), 1);
    let address = json!("--driver-addr=tls://cosi-driver.storage.svc:9000");
    assert!(items(&containers[0]["args"]).contains(&address));
    Ok(())
}

#[tokio::test]
async fn a_second_driver_gets_objects_of_its_own() -> Result<()> {
    let second = "--set=cosiSidecar.drivers.b.endpoint=tcp://b:1,cosiSidecar.drivers.b.shards=2";
    let (one, two) = (render(&[IN_POD]).await?, render(&[IN_POD, second]).await?);
    assert_eq!(differing(&one, &two), [""; 0]);
    let distinct = BTreeSet::from_iter(two.iter().map(|it| (text(&it["kind"]), name(it))));
    assert_eq!(distinct.len(), two.len());
    let pod = pod(find(&two, "Deployment", "cosi-sidecar-b")?);
    assert_eq!(pod["serviceAccountName"], "cosi-sidecar-b");
    assert!(items(&pod["containers"][0]["args"]).contains(&json!("--shards=2")));
    Ok(())
}

#[tokio::test]
async fn a_drivers_security_context_adds_to_the_restricted_one() -> Result<()> {
    let own = r#"--set-json=cosiSidecar.drivers.default.container.securityContext={"runAsUser":1000,"readOnlyRootFilesystem":false}"#;
    let objects = render(&[IN_POD, own]).await?;
    let containers = &pod(find(&objects, "Deployment", "cosi-sidecar")?)["containers"];
    let mut expected = containers[0]["securityContext"].clone();
    assert_eq!(expected["readOnlyRootFilesystem"], true);
    expected["readOnlyRootFilesystem"] = json!(false);
    expected["runAsUser"] = json!(1000);
    assert_eq!(containers[1]["securityContext"], expected);
    Ok(())
}

#[tokio::test]
async fn only_scan_operators_own_env_from_can_name_its_store() -> Result<()> {
    let shared = render(&["--set=common.envFrom[0].configMapRef.name=proxy"]).await?;
    assert_eq!(
        find(&shared, "Deployment", "scan-operator")?["spec"]["replicas"],
        0
    );

    let own = render(&[
        "--set=scanOperator.envFrom[0].secretRef.name=store",
        "--set=scanOperator.s3.bucket=b,scanOperator.s3.port=9000,scanOperator.s3.tls=false",
    ])
    .await?;
    let deployment = find(&own, "Deployment", "scan-operator")?;
    assert_eq!(deployment["spec"]["replicas"], 1);
    let variables = items(&pod(deployment)["containers"][0]["env"]);
    for (name, value) in [
        ("S3_BUCKET", "b"),
        ("S3_PORT", "9000"),
        ("S3_USE_SSL", "false"),
    ] {
        assert!(
            variables.contains(&json!({"name": name, "value": value})),
            "{name}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn discovery_and_reports_get_their_roles_only_when_they_are_on() -> Result<()> {
    let discovery = "--set-json=scanOperator.config.discovery.templates=[]";
    for (option, role) in [
        (discovery, "discovery"),
        (
            "--set=scanOperator.openReports.enabled=true",
            "open-reports",
        ),
    ] {
        let role = format!("flotilla-scan-operator-{role}");
        assert!(find(&render(&[]).await?, "ClusterRole", &role).is_err());
        find(&render(&[option]).await?, "ClusterRole", &role)?;
    }
    Ok(())
}

#[tokio::test]
async fn tokens_stay_within_their_namespace_and_their_cluster() -> Result<()> {
    let may_make_tokens = |objects: &[Value]| {
        let grants = rbac::grants(objects)?;
        anyhow::Ok(
            grants
                .iter()
                .any(|it| it.to_string().ends_with("create serviceaccounts/token")),
        )
    };
    let rules = |objects: &[Value]| {
        let args = &pod(find(objects, "Deployment", "token-requestor")?)["containers"][0]["args"];
        let rules = items(args)
            .iter()
            .map(text)
            .filter(|it| it.starts_with("--allow"));
        anyhow::Ok(Vec::from_iter(rules).join(" "))
    };
    // The defaults are the binary's, which knows of a target cluster however it is given.
    let objects = render(&[]).await?;
    assert_eq!(rules(&objects)?, "");
    assert!(may_make_tokens(&objects)?);
    let no_targets = render(&["--set-json=tokenRequestor.allowTarget=[]"]).await?;
    assert_eq!(rules(&no_targets)?, "--allow-target=none");

    let target = "--set=tokenRequestor.targetKubeconfigSecret=shoot";
    let refusal = render(&[target]).await.expect_err("there is no rule");
    assert!(
        refusal.to_string().contains(r#"allow: ["team-a=apps/*"]"#),
        "{refusal}"
    );
    let elsewhere = render(&[target, r#"--set-json=tokenRequestor.allow=["a=b/*"]"#]).await?;
    assert_eq!(rules(&elsewhere)?, "--allow=a=b/*");
    assert!(!may_make_tokens(&elsewhere)?);
    Ok(())
}

#[tokio::test]
async fn monitoring_follows_the_controllers_that_run() -> Result<()> {
    let objects = render(&[
        "--namespace=ours",
        "--set=monitoring.serviceMonitor=true,monitoring.prometheusRule=true,monitoring.dashboard=true",
        "--set=auditManager.namespace=theirs,tokenRequestor.enabled=false",
    ])
    .await?;
    let monitor = &find(&objects, "ServiceMonitor", "flotilla")?["spec"];
    assert_eq!(
        monitor["namespaceSelector"]["matchNames"],
        json!(["ours", "theirs"])
    );
    let service = find(&objects, "Service", "flotilla-audit-manager")?;
    assert_eq!(
        monitor["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
    for label in ["app.kubernetes.io/part-of", "app.kubernetes.io/instance"] {
        assert_eq!(
            monitor["selector"]["matchLabels"][label],
            service["metadata"]["labels"][label]
        );
    }

    let groups = items(&find(&objects, "PrometheusRule", "flotilla")?["spec"]["groups"]);
    let names = Vec::from_iter(groups.iter().map(|group| text(&group["name"])));
    assert_eq!(names, ["flotilla", "audit-manager", "cosi-controller"]);

    let dashboard = &find(&objects, "ConfigMap", "flotilla-dashboard")?["data"]["flotilla.json"];
    assert_eq!(
        text(dashboard),
        std::fs::read_to_string(helm::chart().join("files/dashboard.json"))?
    );
    Ok(())
}

#[tokio::test]
async fn a_bad_value_is_refused_by_name() {
    for (values, named) in [
        (r#"{"auditmanager": {}}"#, "auditmanager"),
        (r#"{"auditManager": {"replica": 2}}"#, "replica"),
        (r#"{"auditManager": {"shards": 2}}"#, "shards"),
        (r#"{"scanOperator": {"replicas": -1}}"#, "replicas"),
        (
            r#"{"scanOperator": {"s3": {"endpoint": "https://s3"}}}"#,
            "endpoint",
        ),
        (r#"{"scanOperator": {"s3": {"endpoint": "s3"}}}"#, "bucket"),
        (
            r#"{"scanOperator": {"s3": {"endpoint": "s3", "bucket": "b"}}}"#,
            "keySecret",
        ),
        (r#"{"tokenRequestor": {"allow": []}}"#, "allow"),
        (
            r#"{"cosiSidecar": {"drivers": {"a": {"replicas": 1}}}}"#,
            "endpoint",
        ),
        (
            r#"{"cosiSidecar": {"drivers": {"both": {"endpoint": "tcp://a:1", "container": {}}}}}"#,
            "both",
        ),
        (
            r#"{"cosiSidecar": {"drivers": {"a": {"endpoint": "tcp://a:1", "caSecret": "ca"}}}}"#,
            "tls://",
        ),
    ] {
        let folder = testbed::Scratch::new().unwrap();
        let file = folder.write("values.json", values).unwrap();
        let outcome = helm::template(&["--values", &file.to_string_lossy()]).await;
        let error = outcome.expect_err(values).to_string();
        let (_, message) = error.split_once("Error:").unwrap_or_default();
        assert!(message.contains(named), "{values}: {error}");
    }
}
