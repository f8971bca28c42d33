//! What all kinds of policy share: their names and ratings, `--policy-kinds`, and "not audited".

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Scratch, eventually, http_get, workspace_root};

use crate::support::*;
use crate::vap::{binding, not_audited, policy, problems};

const REPORTS: &str = "/apis/openreports.io/v1alpha1/namespaces/shop/reports";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/flotilla-audit-manager";

/// Too long for a label.
fn long_name() -> String {
    format!("unmarked-{}", "x".repeat(70))
}

fn unmarked() -> Value {
    let policy = policy(
        &long_name(),
        "configmaps",
        "!object.metadata.?labels.?bad.hasValue()",
    );
    let policy = with(
        policy,
        "spec.validations",
        json!([{"expression": "!object.metadata.?labels.?bad.hasValue()", "message": "it is marked"}]),
    );
    let rating =
        json!({"audit.flotilla.dev/severity": "high", "audit.flotilla.dev/category": "Marks"});
    with(policy, "metadata.annotations", rating)
}

fn cluster_policy() -> Value {
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "legacy"}})
}

#[tokio::test]
async fn every_format_has_the_binding_the_rating_and_what_is_not_audited() -> Result<()> {
    let documents = [
        unmarked(),
        binding("first", &long_name(), "Warn"),
        cluster_policy(),
        bad("ConfigMap", "shop", "map"),
    ];
    let cases = [
        (
            "table",
            [
                "Not audited: ClusterPolicy/legacy: of Kyverno",
                "x@first",
                "warn    high",
            ],
        ),
        (
            "json",
            [
                r#""name": "legacy""#,
                r#""binding": "first""#,
                r#""severity": "high""#,
            ],
        ),
        (
            "sarif",
            [
                "Not audited: ClusterPolicy/legacy",
                "x@first",
                r#""category": "Marks""#,
            ],
        ),
        (
            "junit",
            [
                r#"<skipped message="not audited: of Kyverno"#,
                "x@first",
                r#"name="ClusterPolicy/legacy""#,
            ],
        ),
        (
            "csv",
            [
                r#""not audited","","ClusterPolicy/legacy""#,
                "x@first",
                r#""high","Marks""#,
            ],
        ),
        (
            "html",
            [r#""name":"legacy""#, "x@first", r#""severity":"high""#],
        ),
    ];
    for (format, parts) in cases {
        let launch = audit_manager()?.args(["check", "-f=-", "-o", format]);
        let output = launch.stdin(json_lines(&documents)).output().await?;
        assert_eq!(output.status.code(), Some(0), "{output:?}");
        for part in parts {
            assert!(output.stdout.contains(part), "{part} is not in {output:?}");
        }
    }
    let launch = audit_manager()?.args(["explain", "cm/map", "-f=-"]);
    let explained = launch.stdin(json_lines(&documents)).output().await?.stdout;
    for part in [
        "x@first (warn)\n    - it is marked",
        "Not evaluated:\n  ClusterPolicy/legacy: it is not audited",
    ] {
        assert!(explained.contains(part), "{explained}");
    }
    Ok(())
}

#[tokio::test]
async fn a_baseline_tells_bindings_apart_and_a_kind_that_is_off_fixes_nothing() -> Result<()> {
    let others = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
        unmarked(),
        cluster_policy(),
        bad("ConfigMap", "shop", "map"),
    ];
    let [first, second] = ["first", "second"].map(|name| binding(name, &long_name(), "Deny"));
    let (first, folder) = ([first], Scratch::new()?);
    let saved = check(&[&others, &first], &[]).await?.report.to_string();
    let baseline = format!("--baseline={}", folder.write("old.json", saved)?.display());

    let both = check(&[&others, &first, &[second]], &[&baseline]).await?;
    let states = list(&both.report["violations"]).iter();
    let states = states.map(|it| [text(&it["constraint"]["binding"]), text(&it["state"])]);
    assert_eq!(
        Vec::from_iter(states),
        [["", "unchanged"], ["first", "unchanged"], ["second", "new"]]
    );
    assert_eq!(both.code, Some(1));

    for (kinds, kept) in [
        ("constraint", "Flag"),
        (
            "ValidatingAdmissionPolicy,PodSecurity",
            "ValidatingAdmissionPolicy",
        ),
    ] {
        let narrowed = check(&[&others, &first], &[&baseline, "--policy-kinds", kinds]).await?;
        let report = &narrowed.report;
        let found = list(&report["violations"]).iter();
        assert_eq!(
            Vec::from_iter(found.map(|it| &it["constraint"]["kind"])),
            [kept]
        );
        assert_eq!(list(&report["baseline"]["unchecked"]).len(), 1, "{report}");
        assert_eq!((not_audited(&narrowed), narrowed.code), (vec![], Some(0)));
    }
    Ok(())
}

#[tokio::test]
async fn the_controller_audits_a_cluster_without_gatekeeper() -> Result<()> {
    let (api, shipped) = (
        ControlPlane::start().await?,
        workspace_root().join("deploy/audit-manager"),
    );
    api.apply_path(shipped.join("rbac.yaml")).await?;
    api.apply_path(shipped.join("open-reports")).await?;
    let account = api
        .service_account_kubeconfig("gatekeeper-system", "audit-manager")
        .await?;
    let cluster = Cluster { api, account };
    let (api, name) = (&cluster.api, long_name());
    let controller = cluster
        .controller("audit-0", &["--open-reports", "--emit-audit-events"])
        .await?;
    controller.metrics(&["flotilla_audit_complete 1"]).await?;
    assert_eq!(http_get(controller.port, "/readyz").await?.0, 200);

    let stored = api.apply(&unmarked()).await?;
    api.apply_all(&[
        namespace("shop"),
        bad("ConfigMap", "shop", "map"),
        binding("first", &name, "Warn"),
        binding("second", &name, "Warn"),
        open_crd("kyverno.io", "ClusterPolicy", "clusterpolicies", "Cluster"),
        cluster_policy(),
    ])
    .await?;
    let labels = format!(r#"constraint_kind="ValidatingAdmissionPolicy",constraint_name="{name}""#);
    controller
        .metrics(&[
            &format!(r#"flotilla_audit_violations{{binding="second",{labels},enforcement_action="warn",severity="high"}} 1"#),
            &format!("flotilla_audit_constraint_violations{{{labels}}} 2"),
            &format!("flotilla_audit_constraint_complete{{{labels}}} 1"),
            r#"gatekeeper_violations{enforcement_action="warn"} 0"#,
            r#"flotilla_audit_policies_not_audited{constraint_kind="ClusterPolicy"} 1"#,
            "flotilla_audit_open_reports 2",
            "flotilla_audit_complete 1",
        ])
        .await?;
    controller.next_audit().await?;
    let logged = &controller.last_audit().unwrap_or_default()[0];
    let keys = [
        "constraint_group",
        "constraint_api_version",
        "constraint_severity",
        "constraint_category",
    ];
    assert_eq!(
        keys.map(|key| &logged[key]),
        ["admissionregistration.k8s.io", "v1", "high", "Marks"]
    );
    assert_eq!(
        controller.logged("policy_not_audited")[0]["constraint"]["name"],
        "legacy"
    );
    eventually("an Event names the binding", async || {
        let events = api
            .get("/api/v1/namespaces/gatekeeper-system/events")
            .await?;
        let mut annotations = list(&events["items"])
            .iter()
            .map(|it| &it["metadata"]["annotations"]);
        ensure!(
            annotations.any(|it| it["constraint_binding"].is_string()),
            "they are {events}"
        );
        Ok(())
    })
    .await?;
    let report = api.get(REPORTS).await?["items"][0].take();
    assert_eq!(
        report["metadata"]["ownerReferences"][0]["uid"],
        stored["metadata"]["uid"]
    );
    assert_eq!(report["results"][0]["rule"], *name);
    let mut others = controller.writes();
    others.retain(|path| !path.contains("/reports") && !path.contains("/events"));
    assert_eq!(others, [""; 0]);

    // A new leader knows each binding's report again, although the labels cannot hold its name.
    drop(controller);
    api.delete("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/first")
        .await?;
    let controller = cluster.controller("audit-1", &["--open-reports"]).await?;
    controller
        .metrics(&["flotilla_audit_open_reports 1"])
        .await?;
    assert_eq!(controller.writes().len(), 1);

    // Gatekeeper's CRDs may come later.
    api.apply_path(shipped.join("crds.yaml")).await?;
    api.apply_all(&[
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
    ])
    .await?;
    cluster.total("flag/maps", 1).await?;
    drop(controller);
    a_role_from_before_gets_advice(&cluster).await
}

/// The role lists what a release that audited only constraints had to.
async fn a_role_from_before_gets_advice(cluster: &Cluster) -> Result<()> {
    let mut rules = cluster.api.get(ROLE).await?["rules"].take();
    let groups = [
        "constraints",
        "templates",
        "config",
        "syncset",
        "expansion",
        "mutations",
        "externaldata",
        "status",
    ];
    let groups = groups.map(|it| format!("{it}.gatekeeper.sh")).into_iter();
    let others = [
        "",
        "apiextensions.k8s.io",
        "audit.flotilla.dev",
        "openreports.io",
    ]
    .map(str::to_owned);
    rules[0]["apiGroups"] = groups.chain(others).collect();
    cluster.api.patch(ROLE, &json!({"rules": rules})).await?;
    let checked = eventually("the role is in force", async || {
        let checked = Checked::of(check_cluster(&cluster.account, &[])?.output().await?)?;
        ensure!(checked.gaps().len() == 2, "{}", checked.report);
        Ok(checked)
    })
    .await?;
    let advice = "leave ValidatingAdmissionPolicy out of --policy-kinds";
    let problem = &problems(&checked)[0];
    assert!(
        problem.contains(r#"cannot list resource "validatingadmissionpolicies""#)
            && problem.ends_with(advice),
        "{problem}"
    );
    assert_eq!(
        (checked.violations(), checked.code),
        (vec!["maps: /ConfigMap map".to_owned()], Some(2))
    );
    assert!(
        checked.report["coverage"]["warnings"]
            .to_string()
            .contains("leave Other out")
    );
    let launch = check_cluster(&cluster.account, &[])?.arg("--policy-kinds=Constraint");
    assert_eq!(Checked::of(launch.output().await?)?.code, Some(1));

    // The constraints are still audited, and the reports of the unread policy stay.
    for mode in ["--audit-mode=watch", "--audit-mode=periodic"] {
        let controller = cluster
            .controller("audit-2", &[mode, "--open-reports"])
            .await?;
        controller.process.wait_for_log(advice).await?;
        let constraint = r#"flotilla_audit_constraint_complete{constraint_kind="Flag",constraint_name="maps"} 1"#;
        controller
            .metrics(&[
                "flotilla_audit_complete 0",
                constraint,
                "flotilla_audit_open_reports 2",
            ])
            .await?;
    }

    // Without the constraints, nothing of Gatekeeper's is read or written.
    let controller = cluster
        .controller("audit-3", &["--policy-kinds=PodSecurity"])
        .await?;
    controller.metrics(&["flotilla_audit_complete 1"]).await?;
    controller.next_audit().await?;
    let requests = controller.proxy.requests();
    let mut paths = requests.iter().map(|it| it.path());
    assert_eq!(paths.find(|path| path.contains(".gatekeeper.sh")), None);
    Ok(())
}
