//! `check --against-cluster`, `check --cluster -n`, and what `-f` may do beside a cluster.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Proxy, Scratch, Verdict, eventually};

use crate::{
    kyverno::validating,
    support::*,
    vap::{bound, config_map, for_kind, policy, secret, small_secrets},
};

/// Flags a ServiceAccount if another one, in any namespace, has the same label `slot`.
const UNIQUE: &str = r#"package unique
violation[{"msg": sprintf("%v has the slot", [other.metadata.name])}] {
  own := input.review.object.metadata
  other := data.inventory.namespace[_].v1.ServiceAccount[_]
  other.metadata.labels.slot == own.labels.slot
  other.metadata.name != own.name
}"#;

fn account(namespace: &str, name: &str, slot: &str) -> Value {
    with(
        bad("ServiceAccount", namespace, name),
        "metadata.labels",
        json!({"slot": slot}),
    )
}

fn labelled(name: &str, key: &str, value: &str) -> Value {
    with(namespace(name), "metadata.labels", json!({key: value}))
}

fn strict_maps() -> Value {
    let selector = json!({"matchLabels": {"tier": "strict"}});
    with(
        constraint("Flag", "maps", &["/ConfigMap"]),
        "spec.match.namespaceSelector",
        selector,
    )
}

fn accounts_synced() -> Value {
    config(
        json!({"sync": {"syncOnly": [{"group": "", "version": "v1", "kind": "ServiceAccount"}]}}),
    )
}

fn excluding() -> Value {
    config(json!({"match": [{"excludedNamespaces": ["shop"], "processes": ["*"]}]}))
}

async fn run(kubeconfig: &Path, flags: &[&str], files: &[Value]) -> Result<Checked> {
    let launch = audit_manager()?.args(["check", "-o=json"]).args(flags);
    let launch = launch.args((!files.is_empty()).then_some("-f=-"));
    let launch = launch
        .env("KUBECONFIG", kubeconfig)
        .stdin(json_lines(files));
    Checked::of(launch.output().await?)
}

#[tokio::test]
async fn a_cluster_judges_files_and_one_namespace() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster
        .controller("leader", &["--audit-interval=0"])
        .await?;
    let objects = [
        labelled("shop", "tier", "strict"),
        labelled("lab", "tier", "lax"),
        bad("ConfigMap", "shop", "stored"),
        account("shop", "first", "1"),
        account("lab", "second", "2"),
        secret("shop"),
        secret("lab"),
        config_map("shop", "limits", json!({"most": "1"})),
        config_map("lab", "limits", json!({"most": "1"})),
    ];
    let policies = [
        accounts_synced(),
        template("Flag", FLAG_BAD),
        template("Unique", UNIQUE),
        strict_maps(),
        constraint("Unique", "slots", &["/ServiceAccount"]),
    ];
    // The API server lets an audited object in.
    let all = [&objects[..], &policies, &small_secrets("Audit")].concat();
    cluster.api.apply_all(&all).await?;
    drop(controller);

    files_meet_the_clusters_policies_and_inventory(&cluster).await?;
    files_do_not_excuse_themselves(&cluster).await?;
    files_do_not_excuse_the_cluster(&cluster).await?;
    a_namespace_is_listed_alone(&cluster).await?;
    a_tenant_gets_what_its_role_allows(&cluster).await?;
    files_do_not_replace_what_a_policy_names(&cluster).await?;
    the_guides_role_suffices_and_less_is_a_gap(&cluster).await
}

async fn against(cluster: &Cluster, files: &[Value]) -> Result<Checked> {
    run(&cluster.account, &["--against-cluster"], files).await
}

async fn files_meet_the_clusters_policies_and_inventory(cluster: &Cluster) -> Result<()> {
    let cases = [
        (
            vec![
                bad("ConfigMap", "shop", "new"),
                bad("ConfigMap", "lab", "free"),
            ],
            vec!["maps: /ConfigMap new"],
        ),
        (
            vec![account("shop", "third", "2")],
            vec!["slots: /ServiceAccount third"],
        ),
        // The file's `second` has left the slot.
        (
            vec![account("shop", "third", "2"), account("lab", "second", "3")],
            vec![],
        ),
        (vec![secret("lab")], vec!["small: /Secret keys"]),
        // A Namespace's new labels apply at once.
        (
            vec![
                labelled("lab", "tier", "strict"),
                bad("ConfigMap", "lab", "caught"),
            ],
            vec!["maps: /ConfigMap caught"],
        ),
    ];
    for (files, expected) in cases {
        let checked = against(cluster, &files).await?;
        assert_eq!(checked.violations(), expected, "{files:?}");
        assert_eq!(checked.gaps(), [""; 0]);
        assert_eq!(checked.report["coverage"]["objects"], files.len());
    }

    let template = json!({"spec": {"hostPID": true, "containers": [{"name": "a", "image": "a"}]}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum", "namespace": "lab"}, "spec": {"template": template}});
    let enforcing = labelled("lab", "pod-security.kubernetes.io/enforce", "baseline");
    let checked = against(cluster, &[enforcing, job]).await?;
    assert_eq!(checked.violations(), ["baseline: batch/Job sum"]);

    let checked = against(cluster, &[bad("ConfigMap", "nowhere", "lost")]).await?;
    assert_eq!(checked.gaps(), ["NamespaceUnavailable Flag/maps"]);

    // The cluster prefers v2, and a policy for any version must still see a file in v1.
    let scalers = bound(
        for_kind(policy("any", "", "false"), "autoscaling", "*", "*"),
        "Deny",
    );
    let folder = Scratch::new()?;
    let given = folder.write("policies.json", json_lines(&scalers))?;
    let scaler = with(
        bad("HorizontalPodAutoscaler", "shop", "old"),
        "apiVersion",
        json!("autoscaling/v1"),
    );
    let flags = [
        "--against-cluster",
        &format!("--policies={}", given.display()),
    ];
    let checked = run(&cluster.account, &flags, &[scaler]).await?;
    assert_eq!(
        checked.violations(),
        ["any: autoscaling/HorizontalPodAutoscaler old"]
    );
    Ok(())
}

async fn files_do_not_excuse_themselves(cluster: &Cluster) -> Result<()> {
    let unused = "went unused";
    let attempts = [
        (excluding(), unused),
        (
            exception("mine", json!({"match": {"namespaces": ["shop"]}})),
            unused,
        ),
        (
            with(strict_maps(), "spec.match.namespaces", json!(["other"])),
            unused,
        ),
        (labelled("shop", "tier", "lax"), ""),
        (
            config_map("shop", "limits", json!({"most": "9"})),
            "takes no parameters from the audited files",
        ),
    ];
    for (attempt, warning) in attempts {
        let files = [bad("ConfigMap", "shop", "new"), secret("shop"), attempt];
        let checked = against(cluster, &files).await?;
        assert_eq!(
            checked.violations(),
            ["maps: /ConfigMap new", "small: /Secret keys"],
            "{}",
            files[2]
        );
        assert!(
            checked.warnings().concat().contains(warning),
            "{}",
            checked.report
        );
    }
    // Only the files can say what a new Namespace is like.
    let files = [
        labelled("fresh", "tier", "lax"),
        bad("ConfigMap", "fresh", "new"),
    ];
    let checked = against(cluster, &files).await?;
    assert_eq!(checked.code, Some(0));
    assert!(
        checked
            .warnings()
            .concat()
            .contains("labels that policies go by in fresh")
    );
    Ok(())
}

async fn files_do_not_excuse_the_cluster(cluster: &Cluster) -> Result<()> {
    let attempts = [
        (excluding(), 3, "it only adds synced kinds"),
        (labelled("shop", "tier", "lax"), 3, "went unaudited"),
        (
            with(strict_maps(), "spec.match.namespaces", json!(["other"])),
            2,
            "replaces the cluster's",
        ),
        (
            config_map("shop", "limits", json!({"most": "9"})),
            2,
            "in place of what the cluster has",
        ),
    ];
    for (attempt, violations, warning) in attempts {
        let checked = run(&cluster.account, &["--cluster"], &[attempt]).await?;
        assert_eq!(checked.violations().len(), violations, "{}", checked.report);
        assert!(
            checked.warnings().concat().contains(warning),
            "{}",
            checked.report
        );
    }
    Ok(())
}

async fn a_namespace_is_listed_alone(cluster: &Cluster) -> Result<()> {
    let twins = [account("shop", "twin", "2"), account("lab", "other", "2")];
    cluster.api.apply_all(&twins).await?;
    let proxy = Proxy::start(&cluster.account).await?;
    let checked = run(proxy.kubeconfig(), &["--cluster", "-n=shop"], &[]).await?;
    let twin = "slots: /ServiceAccount twin";
    assert_eq!(
        checked.violations(),
        ["maps: /ConfigMap stored", twin, twin, "small: /Secret keys"]
    );
    let requests = proxy.requests();
    let lists = requests.iter().filter(|it| it.query("limit").is_some());
    let mut lists = Vec::from_iter(lists.filter_map(|it| it.path().strip_prefix("/api/v1/")));
    lists.sort_unstable();
    let own =
        ["configmaps", "secrets", "serviceaccounts"].map(|it| format!("namespaces/shop/{it}"));
    assert_eq!(lists, [&own[0], &own[1], &own[2], "serviceaccounts"]);

    // Another namespace's violations are not fixed.
    let folder = Scratch::new()?;
    let saved = folder.write("shop.json", checked.report.to_string())?;
    let flags = [
        "--cluster",
        "-n=lab",
        &format!("--baseline={}", saved.display()),
    ];
    let report = run(&cluster.account, &flags, &[]).await?.report;
    assert_eq!(list(&report["baseline"]["unchecked"]).len(), 4);

    let launch = check_cluster(&cluster.account, &[])?.arg("-n=shpo");
    let output = launch.output().await?;
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output.stderr.contains("has no namespace shpo"),
        "{output:?}"
    );
    Ok(())
}

async fn a_tenant_gets_what_its_role_allows(cluster: &Cluster) -> Result<()> {
    let rbac = |kind: &str| {
        with(
            bad(kind, "shop", "tenant"),
            "apiVersion",
            json!("rbac.authorization.k8s.io/v1"),
        )
    };
    let resources = ["configmaps", "secrets", "serviceaccounts", "namespaces"];
    let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["get", "list"]}]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"});
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "shop", "name": "first"}]);
    let binding = with(
        with(rbac("RoleBinding"), "roleRef", role),
        "subjects",
        subjects,
    );
    cluster
        .api
        .apply_all(&[with(rbac("Role"), "rules", rules), binding])
        .await?;
    let tenant = cluster
        .api
        .service_account_kubeconfig("shop", "first")
        .await?;

    let lookup = "resource.List('v1', 'configmaps').items.size() < 2";
    let own = with(
        validating("few", "secrets", lookup),
        "kind",
        json!("NamespacedValidatingPolicy"),
    );
    let mut policies = vec![
        with(own, "metadata.namespace", json!("shop")),
        accounts_synced(),
        template("Flag", FLAG_BAD),
        template("Unique", UNIQUE),
        strict_maps(),
        constraint("Flag", "services", &["/Service", "/Node"]),
        constraint("Unique", "slots", &["/ServiceAccount"]),
    ];
    policies.extend(small_secrets("Deny"));
    policies.extend(bound(
        policy("named", "serviceaccounts", "object.metadata.name != 'twin'"),
        "Deny",
    ));
    let folder = Scratch::new()?;
    let given = format!(
        "--policies={}",
        folder
            .write("policies.json", json_lines(&policies))?
            .display()
    );
    let checked = eventually("the Role is in force", async || {
        let checked = run(&tenant, &["--cluster", "-n=shop", &given], &[]).await?;
        ensure!(!checked.violations().is_empty(), "{}", checked.report);
        Ok(checked)
    })
    .await?;
    assert_eq!(
        checked.violations(),
        [
            "maps: /ConfigMap stored",
            "named: /ServiceAccount twin",
            "small: /Secret keys",
            "few: /Secret keys"
        ]
    );
    assert_eq!(
        checked.gaps(),
        [
            "ListFailed v1 Service",
            "InventoryUnavailable v1 ServiceAccount"
        ]
    );

    // The cluster's own policies are beyond the Role.
    let checked = run(&tenant, &["--cluster", "-n=shop"], &[]).await?;
    let gaps = checked.gaps();
    assert_eq!(checked.code, Some(2));
    assert!(
        gaps.iter().all(|it| it.starts_with("PoliciesUnreadable")),
        "{gaps:?}"
    );
    Ok(())
}

async fn files_do_not_replace_what_a_policy_names(cluster: &Cluster) -> Result<()> {
    let get =
        |arguments: &str| format!("resource.Get('v1', 'configmaps', {arguments}).data.most == '9'");
    let list = "resource.List('v1', 'configmaps', 'shop').items.exists(it, has(it.data) && it.data.most == '9')";
    let cases = [
        (get("'shop', 'limits'"), 1),
        (get("object.metadata.namespace, 'limits'"), 1),
        (get("'shop', object.metadata.name"), 1),
        (list.to_owned(), 1),
        // A companion of the object comes with it.
        (get("object.metadata.namespace, object.metadata.name"), 0),
    ];
    let folder = Scratch::new()?;
    let files = [
        bad("ServiceAccount", "shop", "limits"),
        config_map("shop", "limits", json!({"most": "9"})),
    ];
    for (expression, code) in cases {
        let policy = validating("allowed", "serviceaccounts", &expression);
        let given = folder.write("policies.json", policy.to_string())?;
        let flags = [
            "--against-cluster",
            &format!("--policies={}", given.display()),
        ];
        let checked = run(&cluster.account, &flags, &files).await?;
        let is_replaced = checked.warnings().concat().contains("in place of");
        assert_eq!(
            (checked.code, is_replaced),
            (Some(code), code == 0),
            "{expression}: {}",
            checked.report
        );
    }
    Ok(())
}

async fn the_guides_role_suffices_and_less_is_a_gap(cluster: &Cluster) -> Result<()> {
    let guide = fs::read_to_string(testbed::workspace_root().join("docs/guides/audit-cluster.md"))?;
    let role = guide.split("```").find_map(|it| it.strip_prefix("yaml\n"));
    let role: Value = serde_saphyr::from_str(role.context("the guide has no Role")?)?;
    let binding = json!({
        "apiVersion": role["apiVersion"], "kind": "RoleBinding", "metadata": role["metadata"],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "audit"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "shop", "name": "twin"}],
    });
    let pod = json!({"spec": {"hostPID": true, "restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    let unplaced = [
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum"}, "spec": {"template": pod}}),
    ];
    let job = [with(
        unplaced[0].clone(),
        "metadata.namespace",
        json!("shop"),
    )];
    let enforcing = labelled("shop", "pod-security.kubernetes.io/enforce", "baseline");
    let api = &cluster.api;
    api.apply_all(&[enforcing, job[0].clone(), role.clone(), binding])
        .await?;
    let user = api.service_account_kubeconfig("shop", "twin").await?;
    let folder = Scratch::new()?;
    let policies = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "jobs", &["batch/Job"]),
    ];
    let given = folder.write("policies.json", json_lines(&policies))?;
    let given = format!("--policies={}", given.display());
    let (of_cluster, of_files) = (
        ["--cluster", "-n=shop", &given],
        ["--against-cluster", &given],
    );
    let expected = ["baseline: batch/Job sum"];
    let checked = eventually("the Role is in force", async || {
        let checked = run(&user, &of_cluster, &[]).await?;
        ensure!(!checked.violations().is_empty(), "{}", checked.report);
        Ok(checked)
    })
    .await?;
    assert_eq!(checked.violations(), expected);
    assert_eq!(checked.gaps(), [""; 0]);

    // An object without a namespace goes where kubectl would put it.
    let mut kubeconfig: Value = serde_saphyr::from_str(&fs::read_to_string(&cluster.account)?)?;
    kubeconfig["contexts"][0]["context"]["namespace"] = json!("shop");
    let in_shop = folder.write("kubeconfig", kubeconfig.to_string())?;
    let checked = run(&in_shop, &of_files, &unplaced).await?;
    assert_eq!(checked.violations(), expected);
    assert_eq!(checked.code, Some(1));
    let in_lab = ["--against-cluster", "-n=lab", &given];
    assert_eq!(run(&in_shop, &in_lab, &unplaced).await?.code, Some(0));

    let proxy = Proxy::start(&user).await?;
    proxy.set_rule(|request| match request.path() {
        "/api/v1/namespaces/shop" => Verdict::Status(403),
        _ => Verdict::Forward,
    });
    let filtered = [
        "--against-cluster",
        "--pod-security=baseline",
        "--selector=team=a",
        &given,
    ];
    for (flags, files) in [
        (&of_cluster[..], &[][..]),
        (&of_files[..], &job[..]),
        (&filtered[..], &job[..]),
    ] {
        let gaps = run(proxy.kubeconfig(), flags, files).await?.gaps();
        assert_eq!(gaps, ["NamespaceUnavailable Namespace/shop"], "{flags:?}");
    }
    // Pod Security has nothing to say about a ConfigMap.
    let files = [bad("ConfigMap", "shop", "new")];
    assert_eq!(
        run(proxy.kubeconfig(), &of_files, &files).await?.code,
        Some(0)
    );
    Ok(())
}
