//! Pod Security: the flag, the labels, the readiness table and `explain`.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, Proxy, Scratch, Verdict};

use crate::support::*;

/// A Namespace with labels such as `enforce=baseline warn-version=v1.30`. Of two the later counts.
pub fn labelled(name: &str, labels: &str) -> Value {
    let pairs = labels.split(' ').filter_map(|it| it.split_once('='));
    let labels = pairs.map(|(key, value)| (format!("pod-security.kubernetes.io/{key}"), value));
    with(namespace(name), "metadata.labels", labels.collect())
}

pub fn restricted_container() -> Value {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({"name": "app", "image": "app", "securityContext": context})
}

pub fn restricted_pod(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [restricted_container()],
        },
    })
}

/// A workload of a kind such as `apps/v1 Deployment`, with the Pod's name and the Pod as its template.
pub fn workload(kind: &str, pod: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap_or_default();
    let (metadata, labels) = (&pod["metadata"], json!({"app": "a"}));
    let template = json!({"metadata": {"labels": labels, "annotations": metadata["annotations"]}, "spec": pod["spec"]});
    let job = json!({"template": with(template.clone(), "spec.restartPolicy", json!("Never"))});
    let (field, value) = match kind {
        "PodTemplate" => ("template", template),
        "ReplicationController" => ("spec", json!({"template": template})),
        "Job" => ("spec", job),
        "CronJob" => (
            "spec",
            json!({"schedule": "@daily", "jobTemplate": {"spec": job}}),
        ),
        _ => (
            "spec",
            json!({"selector": {"matchLabels": labels}, "template": template}),
        ),
    };
    let metadata = json!({"name": metadata["name"], "namespace": metadata["namespace"]});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, field: value})
}

/// It fails `hostNamespaces`, of baseline.
fn host_pod(namespace: &str, name: &str) -> Value {
    with(restricted_pod(namespace, name), "spec.hostPID", json!(true))
}

/// It fails `runAsUser`, which restricted has since v1.23.
fn root_pod(namespace: &str, name: &str) -> Value {
    let pod = restricted_pod(namespace, name);
    with(pod, "spec.securityContext.runAsUser", json!(0))
}

/// `action level name control` for each violation.
fn found(checked: &Checked) -> Vec<String> {
    let describe = |it: &Value| {
        let parts = [
            &it["enforcementAction"],
            &it["constraint"]["name"],
            &it["object"]["name"],
            &it["details"]["control"],
        ];
        parts.map(text).join(" ")
    };
    list(&checked.report["violations"])
        .iter()
        .map(describe)
        .collect()
}

fn messages<'a>(checked: &'a Checked, list_name: &str) -> Vec<&'a str> {
    let items = list(&checked.report["coverage"][list_name]).iter();
    items.map(|it| text(&it["message"])).collect()
}

#[tokio::test]
async fn a_failed_control_is_one_violation_with_its_containers_and_fields() -> Result<()> {
    let container = |name| json!([{"name": name, "securityContext": {"privileged": true}}]);
    let pod = with(
        restricted_pod("shop", "web"),
        "spec.containers",
        container("app"),
    );
    let pod = with(pod, "spec.ephemeralContainers", container("debug"));
    let objects = [
        workload("batch/v1 CronJob", pod),
        labelled("shop", "warn=restricted"),
    ];
    let checked = check(&[&objects], &["--pod-security=baseline:v1.30"]).await?;
    assert_eq!(found(&checked), ["deny baseline web privileged"]);
    let violation = &checked.report["violations"][0];
    assert_eq!(
        violation["constraint"],
        json!({"kind": "PodSecurity", "name": "baseline"})
    );
    assert_eq!(
        violation["message"],
        "privileged: securityContext.privileged is true for containers app, debug"
    );
    let fields = ["containers", "ephemeralContainers"].map(|it| {
        format!("spec.jobTemplate.spec.template.spec.{it}[0].securityContext.privileged")
    });
    assert_eq!(
        violation["details"],
        json!({"control": "privileged", "version": "v1.30", "containers": ["app", "debug"], "fields": fields})
    );
    assert_eq!(checked.code, Some(1));
    Ok(())
}

#[tokio::test]
async fn labels_give_each_namespace_its_levels_and_actions() -> Result<()> {
    let objects = [
        labelled("a", "enforce=baseline warn=baseline audit=restricted"),
        host_pod("a", "a"),
        labelled(
            "b",
            "enforce=restricted enforce-version=v1.22 audit=restricted",
        ),
        root_pod("b", "b"),
        namespace("c"),
        host_pod("c", "c"),
        host_pod("absent", "d"),
    ];
    let checked = check(&[&objects], &[]).await?;
    let expected = [
        "deny baseline a hostNamespaces",
        "audit restricted a hostNamespaces",
        "audit restricted b runAsUser",
    ];
    assert_eq!(found(&checked), expected);
    assert_eq!(
        messages(&checked, "warnings"),
        [
            "Pod Security is not audited in absent: add each Namespace to the files, or use --pod-security"
        ]
    );
    assert_eq!(check(&[&objects[2..]], &[]).await?.code, Some(0));
    let unplaced = [labelled("a", "enforce=baseline"), host_pod("", "a")];
    let checked = check(&[&unplaced], &[]).await?;
    assert_eq!(
        checked.gaps(),
        ["NamespaceUnavailable PodSecurity/baseline"]
    );
    assert_eq!(check(&[&unplaced], &["-n=a"]).await?.code, Some(1));
    for (objects, flags) in [
        (&objects[4..], &[][..]),
        (&objects, &["--policy-kinds=Constraint"]),
    ] {
        let checked = check(&[objects], flags).await?;
        assert_eq!(checked.gaps(), ["NoConstraints the files"]);
        assert_eq!(checked.report.get("readiness"), None);
    }
    Ok(())
}

#[tokio::test]
async fn bad_input_is_named_and_the_rest_goes_on() -> Result<()> {
    let objects = [labelled("a", "enforce=strict"), root_pod("a", "a")];
    let checked = check(&[&objects], &[]).await?;
    assert_eq!(found(&checked), ["deny restricted a runAsUser"]);
    assert_eq!(checked.gaps(), ["PolicyInvalid Namespace/a"]);
    assert_eq!(
        messages(&checked, "gaps"),
        [
            r#"metadata.labels[pod-security.kubernetes.io/enforce]: "strict" is not privileged, baseline or restricted, so it counts as restricted"#
        ]
    );
    let quoted = json!([{"name": "app", "securityContext": {"privileged": "true"}}]);
    for (field, value, problem) in [
        (
            "spec.containers",
            quoted,
            r#"containers[0].securityContext.privileged: invalid type: string "true", expected a boolean"#,
        ),
        (
            "spec.securityContext",
            json!([]),
            "securityContext: invalid type: sequence, expected a map",
        ),
        (
            "spec.volumes",
            json!([1]),
            "volumes[0]: invalid type: integer `1`, expected a map",
        ),
        (
            "spec.containers",
            json!(null),
            "containers: there is no container",
        ),
    ] {
        let odd = workload(
            "apps/v1 Deployment",
            with(restricted_pod("a", "odd"), field, value),
        );
        let checked = check(&[&[odd, host_pod("b", "b")]], &["--pod-security=baseline"]).await?;
        assert_eq!(
            messages(&checked, "gaps"),
            [format!(
                "not evaluated on Deployment a/odd: spec.template.spec.{problem}"
            )]
        );
        assert_eq!((checked.code, found(&checked).len()), (Some(2), 1));
        let rows = list(&checked.report["readiness"]).iter();
        assert_eq!(
            Vec::from_iter(rows.map(|it| &it["complete"])),
            [false, true]
        );
    }
    for (flag, problem) in [
        ("strict", "is not privileged, baseline or restricted"),
        ("baseline:1.33", "is not latest or a version such as v1.33"),
        ("privileged", "privileged allows everything"),
    ] {
        let launch = audit_manager()?.args(["check", "-f=-", "--pod-security", flag]);
        let output = launch.output().await?;
        assert!(
            output.status.code() == Some(2) && output.stderr.contains(problem),
            "{output:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn readiness_names_the_workloads_that_block_the_next_level() -> Result<()> {
    let owned = |object, kind: &str, name: &str| {
        let owners = json!([{"kind": kind, "name": name, "controller": true}]);
        with(object, "metadata.ownerReferences", owners)
    };
    let old = workload("apps/v1 ReplicaSet", host_pod("shop", "web-old"));
    let objects = [
        labelled("shop", "enforce=baseline"),
        workload("apps/v1 StatefulSet", root_pod("shop", "db")),
        owned(root_pod("shop", "db-0"), "StatefulSet", "db"),
        owned(with(old, "spec.replicas", json!(0)), "Deployment", "web"),
        restricted_pod("shop", "fine"),
        namespace("empty"),
        namespace("lab"),
        root_pod("lab", "a"),
        host_pod("lab", "b"),
    ];
    let expected = json!([
        {"namespace": "empty", "enforces": "privileged", "couldEnforce": "restricted", "next": null, "complete": true, "blockedBy": []},
        {"namespace": "lab", "enforces": "privileged", "couldEnforce": "privileged", "next": "baseline", "complete": true,
            "blockedBy": [{"kind": "Pod", "name": "b", "controls": ["hostNamespaces"]}]},
        {"namespace": "shop", "enforces": "baseline", "couldEnforce": "baseline", "next": "restricted", "complete": true,
            "blockedBy": [{"kind": "StatefulSet", "name": "db", "controls": ["runAsUser"]}]},
    ]);
    // The table does not depend on the level that is audited.
    for flags in [
        &[][..],
        &["--pod-security=baseline"],
        &["--pod-security=restricted"],
    ] {
        assert_eq!(
            check(&[&objects], flags).await?.report["readiness"],
            expected,
            "{flags:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_exception_covers_one_control_and_makes_no_namespace_ready() -> Result<()> {
    let exception = json!({
        "apiVersion": "audit.flotilla.dev/v1alpha1", "kind": "AuditException", "metadata": {"name": "e"},
        "spec": {"policies": [{"kind": "PodSecurity", "name": "restricted"}], "controls": ["hostNamespaces"], "reason": "r"},
    });
    let folder = Scratch::new()?;
    let policies = folder.write("exception.json", exception.to_string())?;
    let pod = with(root_pod("a", "web"), "spec.hostPID", json!(true));
    let objects = [labelled("a", "enforce=restricted"), pod];
    let checked = check(
        &[&objects],
        &[&format!("--policies={}", policies.display())],
    )
    .await?;
    assert_eq!(found(&checked), ["deny restricted web runAsUser"]);
    assert_eq!(
        checked.report["excepted"][0]["details"]["control"],
        "hostNamespaces"
    );
    assert_eq!(checked.report["readiness"][0]["couldEnforce"], "privileged");
    Ok(())
}

#[tokio::test]
async fn explain_gives_the_standard_and_why_a_level_does_not_apply() -> Result<()> {
    let objects = [
        labelled("a", "warn=baseline warn-version=v1.30"),
        labelled("b", "enforce=restricted"),
        root_pod("a", "web"),
    ];
    let launch = audit_manager()?.args(["explain", "pod/web", "-f=-"]);
    let output = launch.stdin(json_lines(&objects)).output().await?;
    let expected = "Passed:\n  PodSecurity/baseline (warn)\n    standard: baseline:v1.30 (warn)\n\n\
        Not matched:\n  PodSecurity/restricted: metadata.labels: no Pod Security label of the Namespace asks for restricted\n";
    assert!(output.stdout.contains(expected), "{output:?}");
    Ok(())
}

#[tokio::test]
async fn a_cluster_with_nothing_installed_is_audited_at_its_own_version() -> Result<()> {
    let cluster = ControlPlane::start().await?;
    // Since v1.35, a Pod in a user namespace may run as root.
    let mapped = with(
        root_pod("default", "mapped"),
        "spec.hostUsers",
        json!(false),
    );
    let pods = [mapped, host_pod("default", "host")];
    cluster.apply_all(&pods).await?;
    let proxy = Proxy::start(cluster.kubeconfig()).await?;
    let check = async |flags: &[&str]| {
        Checked::of(
            check_cluster(proxy.kubeconfig(), &[])?
                .args(flags)
                .output()
                .await?,
        )
    };
    assert_eq!(check(&[]).await?.gaps(), ["NoConstraints the cluster"]);
    let requests = proxy.requests();
    let paths = requests.iter().map(|it| it.path());
    let paths = Vec::from_iter(paths.filter(|it| it.starts_with("/api/v1/") || *it == "/version"));
    assert_eq!(paths, ["/api/v1/namespaces"]);

    let checked = check(&["--pod-security=restricted"]).await?;
    let minor = cluster.get("/version").await?["minor"].take();
    let version = &checked.report["violations"][0]["details"]["version"];
    assert_eq!(text(version), format!("v1.{}", text(&minor)));
    assert_eq!((checked.code, checked.gaps()), (Some(1), vec![]));
    assert_eq!(list(&checked.report["readiness"]).len(), 4);
    let host = "deny restricted host hostNamespaces";
    let checked = check(&["--pod-security=restricted:v1.34"]).await?;
    assert_eq!(found(&checked), [host, "deny restricted mapped runAsUser"]);
    assert_eq!(
        found(&check(&["--pod-security=restricted:v1.35"]).await?),
        [host]
    );

    // Namespaces that cannot be listed are a gap, whatever the cause.
    for (code, gap) in [
        (400, "PoliciesUnreadable v1 Namespace"),
        (403, "NamespaceUnavailable v1 Namespace"),
    ] {
        proxy.set_rule(move |request| match request.path() {
            "/api/v1/namespaces" => Verdict::Status(code),
            _ => Verdict::Forward,
        });
        let checked = check(&[]).await?;
        assert_eq!(checked.gaps(), [gap]);
        assert_eq!(messages(&checked, "warnings").len(), 0);
    }
    // Pods that cannot be listed leave every namespace in doubt.
    proxy.set_rule(|request| match request.path() {
        "/api/v1/pods" => Verdict::Status(403),
        _ => Verdict::Forward,
    });
    let checked = check(&["--pod-security=baseline"]).await?;
    assert_eq!(checked.gaps(), ["ListFailed v1 Pod"]);
    assert_eq!(checked.report["readiness"][0]["complete"], false);
    Ok(())
}

#[tokio::test]
async fn the_controller_follows_the_labels_one_namespace_at_a_time() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    let pods = [("a", "a1"), ("a", "a2"), ("a", "a3"), ("b", "b1")];
    api.apply_all(&[namespace("a"), namespace("b")]).await?;
    api.apply_all(&pods.map(|(namespace, name)| host_pod(namespace, name)))
        .await?;
    let flags = ["--audit-interval=3600", "--audit-status-interval=100ms"];
    let controller = cluster.controller("audit-0", &flags).await?;
    controller.process.wait_for_log("audit_finished").await?;
    let pod_lists = || {
        controller
            .lists()
            .iter()
            .filter(|it| *it == "/api/v1/pods")
            .count()
    };
    assert_eq!(pod_lists(), 0);

    let series = |name: &str| {
        format!(
            r#"flotilla_audit_{name}{{constraint_kind="PodSecurity",constraint_name="baseline"}}"#
        )
    };
    let evaluated = async |count: usize| {
        let line = format!("{} {count}", series("constraint_evaluations_total"));
        controller.metrics(&[&line]).await
    };
    api.apply(&labelled("a", "enforce=baseline")).await?;
    evaluated(3).await?;
    api.apply(&labelled("b", "warn=baseline")).await?;
    evaluated(4).await?;
    api.apply(&labelled("b", "audit=baseline")).await?;
    evaluated(5).await?;
    let total = format!("{} 4", series("constraint_violations"));
    controller.metrics(&[&total]).await?;
    assert_eq!(pod_lists(), 1);

    let flagged = cluster
        .controller(
            "audit-1",
            &["--pod-security=baseline", "--audit-mode=periodic"],
        )
        .await?;
    flagged.process.wait_for_log("audit_finished").await?;
    let logged = flagged.last_audit().unwrap_or_default();
    let controls = Vec::from_iter(logged.iter().map(|it| text(&it["details"]["control"])));
    assert_eq!(controls, ["hostNamespaces"; 4]);
    Ok(())
}
