//! Scans that succeed.

use std::net::TcpListener;

use anyhow::Result;
use serde_json::json;
use testbed::scan;

use crate::support::*;

#[tokio::test]
async fn a_scan_runs_scanner_lurker_parser_and_hooks_to_done() -> Result<()> {
    let lab = Lab::new("flow").await?;
    scan::apply_in(
        lab.cluster,
        lab.name,
        testbed::workspace_root().join("examples/scan"),
    )
    .await?;
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": []});
    lab.cluster
        .apply(&merged(
            role,
            json!({"metadata": {"namespace": lab.name, "name": "parser"}}),
        ))
        .await?;
    let (operator, _runner) = (
        lab.operator()?
            .args(["--leader-elect", "--log-level=debug"])
            .spawn()?,
        lab.runner()?,
    );
    let target = TcpListener::bind("127.0.0.1:0")?;
    let port = target.local_addr()?.port().to_string();
    lab.scan("web", json!({"parameters": ["-p", port, "127.0.0.1"]}))
        .await?;

    let scan = lab.done("web").await?;
    let status = &scan["status"];
    assert_eq!(hook_states(&scan), "triage=Completed report=Completed");
    assert_eq!(status["findings"]["severities"]["medium"], 1);
    assert_eq!(
        (
            text(&status["rawResultType"]),
            text(&status["rawResultFile"])
        ),
        ("open-ports", "ports.xml")
    );
    assert_eq!(scan["metadata"]["finalizers"], json!([FINALIZER]));
    for (method, link, expected) in [
        (
            "GET",
            "findingDownloadLink",
            format!("tcp://127.0.0.1:{port}"),
        ),
        ("GET", "rawResultDownloadLink", "<nmaprun>".into()),
        ("HEAD", "findingHeadLink", String::new()),
        ("HEAD", "rawResultHeadLink", String::new()),
    ] {
        let (code, body) = scan::fetch(method, text(&status[link]), "").await?;
        assert!(
            code == 200 && body.contains(&expected),
            "{link}: {code} {body}"
        );
    }
    let jobs = lab.jobs().await?;
    assert_eq!(jobs.len(), 4);
    for url in jobs
        .iter()
        .flat_map(scan::arguments)
        .filter(|word| word.starts_with("http"))
    {
        assert!(
            url.contains("X-Amz-SignedHeaders=host&") && !url.to_lowercase().contains("checksum"),
            "{url}"
        );
    }
    let logs = operator.logs();
    assert!(!logs.contains("X-Amz-Signature") && !logs.contains(&lab.key.secret));
    Ok(())
}

#[tokio::test]
async fn a_cluster_wide_scan_gets_a_mirror_that_no_local_scan_can_use() -> Result<()> {
    let lab = Lab::new("cluster-wide").await?;
    let cluster_wide = async |kind: &str, name: &str, spec| {
        let object = merged(
            scan::object(kind, "", name, spec),
            json!({"metadata": {"namespace": null}}),
        );
        lab.cluster.apply(&object).await
    };
    let probe = lab.get("scantypes/probe").await?["spec"].take();
    let shared = merged(probe.clone(), json!({"extractResults": {"type": "shared"}}));
    cluster_wide("ClusterScanType", "shared", shared.clone()).await?;
    cluster_wide("ClusterScanType", "shadowed", probe).await?;
    for name in ["shared", "open-ports"] {
        cluster_wide(
            "ClusterParseDefinition",
            name,
            json!({"image": "localhost/cluster", "contentType": "Binary"}),
        )
        .await?;
    }
    cluster_wide(
        "ClusterScanCompletionHook",
        "audit",
        json!({"type": "ReadOnly", "image": "localhost/hook"}),
    )
    .await?;
    lab.hook("local", "ReadOnly", 0).await?;
    lab.apply("ScanType", "local", shared).await?;
    let _operator = lab.operator()?.arg("--definition-timeout=0s").spawn()?;

    for name in ["shared", "shadowed"] {
        lab.scan(
            name,
            json!({"scanType": name, "resourceMode": "clusterWide"}),
        )
        .await?;
        lab.pass(&[
            &format!("scan-{name}"),
            &format!("parse-{name}"),
            &format!("audit-{name}"),
        ])
        .await?;
        assert_eq!(hook_states(&lab.done(name).await?), "audit=Completed");
    }
    assert_eq!(
        lab.get("parsedefinitions/shared").await?["spec"]["contentType"],
        "Binary"
    );
    assert_eq!(
        lab.get("parsedefinitions/open-ports").await?["spec"]["contentType"],
        "Text",
        "a user's is left alone"
    );

    let changed = json!({"image": "localhost/cluster", "contentType": "Text"});
    let original = "/apis/execution.securecodebox.io/v1/clusterparsedefinitions/shared";
    lab.cluster.delete(original).await?;
    let owner = cluster_wide("ClusterParseDefinition", "shared", changed).await?;
    let again = json!({"scanType": "shared", "resourceMode": "clusterWide"});
    lab.scan("again", again).await?;
    lab.pass(&["scan-again", "parse-again", "audit-again"])
        .await?;
    lab.done("again").await?;
    let mirror = lab.get("parsedefinitions/shared").await?;
    assert_eq!(mirror["spec"]["contentType"], "Text");
    assert_eq!(
        mirror["metadata"]["ownerReferences"][0]["uid"],
        owner["metadata"]["uid"]
    );

    lab.scan("local", json!({"scanType": "local"})).await?;
    lab.pass(&["scan-local"]).await?;
    lab.errored(
        "local",
        "ParseDefinition shared in namespace cluster-wide does not exist",
    )
    .await?;
    lab.scan("no-fallback", json!({"resourceMode": "clusterWide"}))
        .await?;
    lab.errored("no-fallback", "ClusterScanType probe does not exist")
        .await
        .map(drop)
}

#[tokio::test]
async fn under_upstreams_narrower_role_local_scans_work_and_the_rest_says_why_not() -> Result<()> {
    let lab = Lab::new("narrow").await?;
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let (ours, rbac) = ("execution.securecodebox.io", "rbac.authorization.k8s.io");
    let rules = [
        rule(
            ours,
            &[
                "scans",
                "scantypes",
                "scheduledscans",
                "scans/status",
                "scheduledscans/status",
            ],
            &["*"],
        ),
        rule(
            ours,
            &["parsedefinitions", "scancompletionhooks"],
            &["get", "list", "watch"],
        ),
        // Upstream's operator would need it too, as the testbed enforces permissions on owner references.
        rule(ours, &["scans/finalizers"], &["update"]),
        rule("batch", &["jobs"], &["*"]),
        rule("", &["pods"], &["get"]),
        rule("", &["serviceaccounts"], &["get", "create"]),
        rule(rbac, &["roles", "rolebindings"], &["get", "create"]),
    ];
    let metadata = json!({"namespace": lab.name, "name": "operator"});
    let account = json!({"kind": "ServiceAccount", "namespace": lab.name, "name": "operator"});
    let objects = [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({"apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "operator"}, "subjects": [account]}),
    ];
    lab.cluster.apply_all(&objects).await?;
    let kubeconfig = lab
        .cluster
        .service_account_kubeconfig(lab.name, "operator")
        .await?;
    let operator = lab
        .operator()?
        .env("KUBECONFIG", kubeconfig)
        .arg("--definition-timeout=0s")
        .spawn()?;
    lab.hook("notify", "ReadOnly", 0).await?;
    lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web", "parse-web", "notify-web"]).await?;
    lab.done("web").await?;
    operator.wait_for_log("pods cannot be listed").await?;
    lab.scan("wide", json!({"resourceMode": "clusterWide"}))
        .await?;
    lab.errored("wide", "the operator cannot read ClusterScanType probe")
        .await
        .map(drop)
}

#[tokio::test]
async fn empty_parameters_start_and_dropped_args_are_reported() -> Result<()> {
    let lab = Lab::new("args").await?;
    let containers = json!([{"name": "scanner", "image": "localhost/scanner", "command": ["scan"], "args": ["lost"]}]);
    lab.scan_type(
        "with-args",
        json!({"template": {"spec": {"containers": containers}}}),
    )
    .await?;
    let _operator = lab.start()?;
    lab.scan("web", json!({"scanType": "with-args", "parameters": []}))
        .await?;
    let job = lab.job("scan-web").await?;
    let scanner = &job["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (&scanner["command"], &scanner["args"]),
        (&json!(["scan"]), &json!(null))
    );
    assert_eq!(
        lab.state("web", "Scanning").await?["spec"]["parameters"],
        json!([])
    );
    lab.event("web", "ArgsIgnored").await.map(drop)
}

#[tokio::test]
async fn a_suspended_scan_stays_where_it_is() -> Result<()> {
    let lab = Lab::new("suspend").await?;
    let _operator = lab.start()?;
    lab.scan("held", json!({})).await?;
    lab.state("held", "Scanning").await?;
    lab.patch("scans/held", json!({"spec": {"suspend": true}}))
        .await?;
    lab.pass(&["scan-held"]).await?;
    lab.scan("later", json!({})).await?;
    lab.pass(&["scan-later", "parse-later"]).await?;
    lab.done("later").await?;
    assert_eq!(lab.get("scans/held").await?["status"]["state"], "Scanning");
    lab.patch("scans/held", json!({"spec": {"suspend": false}}))
        .await?;
    lab.pass(&["parse-held"]).await?;
    lab.done("held").await.map(drop)
}

#[tokio::test]
async fn hardened_pods_pass_the_restricted_level() -> Result<()> {
    let lab = Lab::new("restricted").await?;
    let labels =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    lab.cluster
        .patch("/api/v1/namespaces/restricted", &labels)
        .await?;
    let stock = json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["all"]}});
    let containers =
        json!([{"name": "scanner", "image": "localhost/scanner", "securityContext": stock}]);
    let kind = lab
        .scan_type(
            "stock",
            json!({"template": {"spec": {"containers": containers}}}),
        )
        .await?;
    let admit = async |job_spec: &serde_json::Value| {
        let pod = json!({"metadata": {"name": "trial"}, "spec": job_spec["template"]["spec"]});
        lab.cluster
            .post("/api/v1/namespaces/restricted/pods?dryRun=All", &pod)
            .await
    };
    testbed::eventually("the type's own pod is refused", async || {
        anyhow::ensure!(
            admit(&kind["spec"]["jobTemplate"]["spec"])
                .await
                .is_err_and(|error| format!("{error:#}").contains("PodSecurity"))
        );
        Ok(())
    })
    .await?;
    lab.hook("notify", "ReadOnly", 0).await?;
    let _operator = lab.operator()?.arg("--harden-scanners").spawn()?;
    lab.scan("web", json!({"scanType": "stock"})).await?;
    for stem in ["scan-web", "parse-web", "notify-web"] {
        admit(&lab.job(stem).await?["spec"]).await?;
        lab.pass(&[stem]).await?;
    }
    Ok(())
}
