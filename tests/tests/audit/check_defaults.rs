//! `check -f` audits objects as they would be stored.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::ControlPlane;

use crate::{
    support::*,
    vap::{binding, policy, rule},
};

/// Prints each field of `fields`, with its path.
const PRINT: &str = r#"package p
violation[{"msg": sprintf("%v = %v", [path, value])}] {
    walk(input.review.object, [path, found])
    path[count(path) - 1] == fields[_]
    not ignored[path[0]]
    value := [shown | shown := found; not is_object(found)]
}
ignored := {"status", "metadata"}"#;

const FIELDS: &str = "dnsPolicy restartPolicy schedulerName securityContext serviceAccountName serviceAccount \
    terminationGracePeriodSeconds imagePullPolicy resources terminationMessagePolicy protocol timeoutSeconds \
    periodSeconds successThreshold failureThreshold scheme emptyDir defaultMode enableServiceLinks hostPort replicas \
    revisionHistoryLimit progressDeadlineSeconds strategy type rollingUpdate maxSurge updateStrategy \
    podManagementPolicy backoffLimit parallelism suspend concurrencyPolicy successfulJobsHistoryLimit \
    failedJobsHistoryLimit sessionAffinity externalTrafficPolicy allocateLoadBalancerNodePorts targetPort \
    policyTypes minReplicas persistentVolumeReclaimPolicy volumeMode reclaimPolicy volumeBindingMode apiGroup \
    failurePolicy metrics data password cpu memory sizeLimit completions hostPID hostIPC tty stdin value readOnly \
    subPath args privileged initialDelaySeconds nodeSelector medium limits requests add hostIP prefix";

fn objects() -> Vec<Value> {
    let images = [
        "a",
        "a:latest",
        "host:5000/a",
        "a:1",
        &format!("a@sha256:{}", "0".repeat(64)),
    ]
    .map(str::to_owned);
    let containers = images.iter().zip(1..).map(|(image, number)| {
        json!({
            "name": format!("c{number}"), "image": image, "securityContext": null,
            "ports": [{"containerPort": number}], "livenessProbe": {"httpGet": {"port": 1}},
        })
    });
    let quantities = json!([
        1, 0.5, "1000m", "1.5Gi", "1024Mi", "1000Ki", "0.5Ki", "12e6", "2000", "100u", 0, "1.10"
    ]);
    let zeros = list(&quantities).iter().zip(1..).map(|(quantity, number)| {
        json!({
            "name": format!("z{number}"), "image": "a", "tty": false, "stdin": false, "args": [],
            "env": [{"name": "A", "value": ""}], "ports": [{"containerPort": 100 + number, "hostPort": 0, "hostIP": ""}],
            "envFrom": [{"prefix": "", "configMapRef": {"name": "a"}}],
            "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": false, "subPath": ""}],
            "securityContext": {"privileged": false, "capabilities": {"add": []}},
            "readinessProbe": {"tcpSocket": {"port": 1}, "initialDelaySeconds": 0, "periodSeconds": 0},
            "resources": {"limits": {"cpu": quantity, "memory": "2048Mi"}, "requests": {"memory": quantity.as_u64().unwrap_or(1)}},
        })
    });
    let containers = containers.chain(zeros);
    let pod = json!({
        "hostPID": false, "hostIPC": false, "nodeSelector": {},
        "hostNetwork": true, "serviceAccount": "default", "automountServiceAccountToken": false,
        "containers": Vec::from_iter(containers),
        "initContainers": [{"name": "i", "image": "a", "imagePullPolicy": ""}],
        "volumes": [{"name": "a"}, {"name": "c", "emptyDir": {"medium": "", "sizeLimit": "1024Ki"}}, {"name": "b", "secret": {"secretName": "s"}}],
    });
    let workload = json!({"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}});
    let job = json!({"template": {"spec": with(pod.clone(), "restartPolicy", json!("Never"))}});
    let (ports, storage) = (json!([{"port": 80}]), json!({"storage": "1Gi"}));
    let hook = json!({"name": "a.b.c", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1, "clientConfig": {"url": "https://127.0.0.1"}});
    let bodies = [
        ("v1", "Pod", json!({"spec": pod})),
        ("apps/v1", "Deployment", json!({"spec": workload})),
        ("apps/v1", "ReplicaSet", json!({"spec": workload})),
        (
            "apps/v1",
            "StatefulSet",
            json!({"spec": with(workload.clone(), "updateStrategy.type", json!("OnDelete"))}),
        ),
        (
            "apps/v1",
            "DaemonSet",
            json!({"spec": with(workload, "updateStrategy.type", json!("OnDelete"))}),
        ),
        ("batch/v1", "Job", json!({"spec": job})),
        (
            "batch/v1",
            "CronJob",
            json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": job}}}),
        ),
        ("v1", "Service", json!({"spec": {"ports": ports}})),
        (
            "v1",
            "Service",
            json!({"spec": {"ports": ports, "type": "LoadBalancer"}}),
        ),
        (
            "v1",
            "Secret",
            json!({"stringData": {"password": "hunter2"}}),
        ),
        (
            "networking.k8s.io/v1",
            "NetworkPolicy",
            json!({"spec": {"egress": [{"ports": ports}]}}),
        ),
        (
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            json!({"spec": {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}}}),
        ),
        (
            "v1",
            "PersistentVolume",
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "capacity": storage, "nfs": {"server": "a", "path": "/"}}}),
        ),
        (
            "storage.k8s.io/v1",
            "StorageClass",
            json!({"provisioner": "a"}),
        ),
        (
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": [{"kind": "User", "name": "a"}, {"kind": "ServiceAccount", "name": "a"}]}),
        ),
        (
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            json!({"webhooks": [hook]}),
        ),
    ];
    let objects = bodies
        .into_iter()
        .enumerate()
        .map(|(index, (version, kind, body))| {
            let typed = with(
                with(body, "apiVersion", json!(version)),
                "kind",
                json!(kind),
            );
            with(
                typed,
                "metadata",
                json!({"name": format!("o{index}"), "namespace": "default"}),
            )
        });
    objects.collect()
}

#[tokio::test]
async fn a_file_has_the_defaults_that_a_real_api_server_gives() -> Result<()> {
    let api = ControlPlane::start().await?;
    api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "default"}})).await?;
    let written = objects();
    api.apply_all(&written).await?;
    let fields = json!(Vec::from_iter(FIELDS.split_whitespace()));
    // Only what an admission policy reads is rewritten, and this one reads all of a workload.
    let rules = json!([
        rule("", "v1", "pods"),
        rule("apps", "v1", "*"),
        rule("batch", "v1", "*")
    ]);
    let reader = policy("reader", "pods", "object.spec != object.metadata");
    let policies = [
        template("Print", &format!("{PRINT}\nfields := {fields}")),
        constraint("Print", "all", &[]),
        with(reader, "spec.matchConstraints.resourceRules", rules),
        binding("reader", "reader", "Warn"),
    ];
    let printed = |checked: &Checked| {
        let violations = list(&checked.report["violations"]).iter();
        let lines =
            violations.map(|it| format!("{} {}", it["object"]["name"], text(&it["message"])));
        Vec::from_iter(lines.filter(|line| line.starts_with("\"o") && !line.contains("stringData")))
    };
    let from_file = printed(&check(&[&policies, &written], &["--pod-templates=false"]).await?);
    // `check --cluster` fills nothing in.
    let from_cluster = printed(&Checked::of(
        check_cluster(api.kubeconfig(), &policies)?.output().await?,
    )?);
    let lacking = |these: &[String], those: &[String]| {
        Vec::from_iter(these.iter().filter(|it| !those.contains(it)).cloned())
    };
    assert_eq!(
        (
            lacking(&from_file, &from_cluster),
            lacking(&from_cluster, &from_file)
        ),
        (vec![], vec![])
    );
    assert!(from_file.len() > 10 * written.len());
    Ok(())
}

#[tokio::test]
async fn a_field_that_no_constraint_names_is_left_as_it_is() -> Result<()> {
    let rego = "package p\nviolation[{\"msg\": sprintf(\"%v\", [c])}] { c := input.review.object.spec.containers[_] }";
    let pod = with(
        bad("Pod", "shop", "web"),
        "spec.containers",
        json!([{"image": "a"}]),
    );
    let checked = check(
        &[&[
            template("Print", rego),
            constraint("Print", "all", &[]),
            pod,
        ]],
        &[],
    )
    .await?;
    assert_eq!(
        checked.report["violations"][0]["message"],
        r#"{"image": "a"}"#
    );
    Ok(())
}

#[tokio::test]
async fn a_kustomization_that_changes_the_objects_is_a_gap() -> Result<()> {
    let policies = [template("Flag", FLAG_BAD), constraint("Flag", "all", &[])];
    let plain = json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": ["pod.yaml"]});
    let cases = [
        (plain.clone(), 0),
        (
            with(
                plain.clone(),
                "images",
                json!([{"name": "a", "newTag": "latest"}]),
            ),
            2,
        ),
        (with(plain, "resources", json!(["../base"])), 2),
    ];
    for (kustomization, code) in cases {
        let checked = check(&[&policies, &[kustomization]], &[]).await?;
        assert_eq!(checked.code, Some(code), "{}", checked.report);
    }
    Ok(())
}
