//! `check --cluster`, and what it shares with the controller: lists, groups and the inventory.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use nix::{sys::signal::kill, unistd::Pid};
use serde_json::{Value, json};
use testbed::{ControlPlane, Proxy, Signal, Verdict, eventually};

use crate::support::*;

const MAPS: &str = "/api/v1/configmaps";

fn maps(count: usize) -> Vec<Value> {
    (0..count)
        .map(|index| bad("ConfigMap", "default", &format!("map-{index}")))
        .collect()
}

#[tokio::test]
async fn an_object_that_two_groups_serve_is_audited_once_as_its_author_wrote_it() -> Result<()> {
    let cluster = ControlPlane::start().await?;
    let event = with(
        bad("Event", "default", "started"),
        "involvedObject",
        json!({"kind": "Pod", "namespace": "default", "name": "web"}),
    );
    cluster.apply(&with(event, "count", json!(3))).await?;
    // `count` is called `deprecatedCount` in events.k8s.io, so only that group shows a field nobody wrote.
    let deprecated = "package x\nviolation[{\"msg\": \"deprecated\"}] { input.review.object.deprecatedCount == 3 }";
    let policies = [
        template("Flag", FLAG_BAD),
        template("Deprecated", deprecated),
        constraint("Flag", "any-group", &["*/Event"]),
        constraint("Flag", "both-groups", &["events.k8s.io/Event", "/Event"]),
        constraint("Flag", "new-group", &["events.k8s.io/Event"]),
        constraint("Deprecated", "unwritten", &["*/Event"]),
        constraint("Deprecated", "asked-for", &["events.k8s.io/Event"]),
    ];
    let expected = [
        "asked-for: events.k8s.io/Event started",
        "any-group: /Event started",
        "both-groups: /Event started",
        "new-group: events.k8s.io/Event started",
    ];
    let checked = Checked::of(
        check_cluster(cluster.kubeconfig(), &policies)?
            .output()
            .await?,
    )?;
    assert_eq!(
        (checked.code, checked.violations()),
        (Some(1), expected.map(String::from).to_vec())
    );
    let stored = cluster.get("/api/v1/events").await?;
    assert_eq!(
        checked.report["coverage"]["objects"],
        list(&stored["items"]).len()
    );
    Ok(())
}

#[tokio::test]
async fn it_only_reads_and_only_the_kinds_that_match_and_files_override_the_cluster() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let controller = cluster
        .controller("leader", &["--audit-interval=0"])
        .await?;
    let policies = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "kept", &["/ConfigMap"]),
        constraint("Flag", "replaced", &["/Secret"]),
    ];
    cluster
        .api
        .apply_all(
            &[
                &policies[..],
                &maps(3),
                &[
                    bad("Secret", "default", "key"),
                    bad("ServiceAccount", "default", "robot"),
                ],
            ]
            .concat(),
        )
        .await?;
    controller
        .process
        .wait_for_log("auditing is disabled")
        .await?;

    let proxy = Proxy::start(&cluster.account).await?;
    let launch = check_cluster(
        proxy.kubeconfig(),
        &[
            constraint("Flag", "replaced", &["/ServiceAccount"]),
            constraint("Flag", "astray", &["/Deployment"]),
        ],
    )?;
    let checked = Checked::of(launch.arg("--audit-chunk-size=2").output().await?)?;
    assert_eq!(
        checked.violations(),
        [
            "kept: /ConfigMap map-0",
            "kept: /ConfigMap map-1",
            "kept: /ConfigMap map-2",
            "replaced: /ServiceAccount robot"
        ]
    );
    assert_eq!(
        checked.report["coverage"]["warnings"],
        json!([{"message": "Flag/replaced (<stdin>:1) replaces the cluster's"}, {"constraint": {"kind": "Flag", "name": "astray"}, "message": r#"it cannot fire on Deployment: there is no such kind in the API groups [""]"#}])
    );
    let requests = proxy.requests();
    assert!(!requests.iter().any(|request| request.is_write()));
    let mut lists: Vec<_> = requests
        .iter()
        .filter(|request| request.query("limit") == Some("2"))
        .map(|request| request.path())
        .collect();
    lists.sort();
    assert!(
        lists.iter().filter(|path| **path == MAPS).count() >= 2,
        "{lists:?}"
    );
    lists.dedup();
    assert_eq!(lists, [MAPS, "/api/v1/serviceaccounts"]);
    Ok(())
}

#[tokio::test]
async fn the_config_and_sync_sets_decide_the_inventory_and_the_exclusions() -> Result<()> {
    let cluster = Cluster::start().await?;
    let peers = r#"package peers
violation[{"msg": sprintf("%v in %v sees %v", [name, input.review.namespaceObject.metadata.name, seen])}] {
  name := input.review.object.metadata.name
  seen := {other.metadata.name | other := data.inventory.namespace[_].v1[_][_]; other.metadata.labels.bad}
}"#;
    let gvk = |kind: &str| json!([{"group": "", "version": "v1", "kind": kind}]);
    let exclusions = json!([{"excludedNamespaces": ["unaudited"], "processes": ["audit"]}, {"excludedNamespaces": ["unsynced"], "processes": ["sync"]}]);
    let mut objects = vec![
        config(json!({"match": exclusions, "sync": {"syncOnly": gvk("ServiceAccount")}})),
        json!({"apiVersion": "syncset.gatekeeper.sh/v1alpha1", "kind": "SyncSet", "metadata": {"name": "s"}, "spec": {"gvks": gvk("Secret")}}),
        bad("Secret", "default", "key"),
        bad("ConfigMap", "default", "never-synced"),
        with(namespace("plain"), "metadata.labels.tier", json!("tin")),
        bad("ServiceAccount", "plain", "d"),
    ];
    for (name, account) in [("gold", "a"), ("unaudited", "b"), ("unsynced", "c")] {
        objects.extend([
            with(namespace(name), "metadata.labels.tier", json!("gold")),
            bad("ServiceAccount", name, account),
        ]);
    }
    cluster.api.apply_all(&objects).await?;
    let gold = with(
        constraint("Peers", "gold", &["/ServiceAccount"]),
        "spec.match.namespaceSelector.matchLabels.tier",
        json!("gold"),
    );
    let policies = [
        template("Peers", peers),
        gold,
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
    ];
    let proxy = Proxy::start(&cluster.account).await?;
    let check = async |refused: &'static str| {
        proxy.set_rule(move |request| {
            if request.path().ends_with(refused) {
                Verdict::Status(403)
            } else {
                Verdict::Forward
            }
        });
        Checked::of(
            check_cluster(proxy.kubeconfig(), &policies)?
                .output()
                .await?,
        )
    };

    // Without the list of Namespaces it asks for each, and only Pod Security is left in doubt.
    let unlisted = "NamespaceUnavailable v1 Namespace".to_owned();
    for (refused, code, gaps) in [
        ("/nothing", 1, vec![]),
        ("/api/v1/namespaces", 2, vec![unlisted]),
    ] {
        let checked = check(refused).await?;
        let messages: Vec<_> = list(&checked.report["violations"])
            .iter()
            .map(|violation| text(&violation["message"]))
            .collect();
        assert_eq!(
            messages,
            [
                "bad: yes",
                r#"a in gold sees {"a", "b", "d", "key"}"#,
                r#"c in unsynced sees {"a", "b", "d", "key"}"#
            ]
        );
        assert_eq!(
            (checked.code, &checked.report["coverage"]["excluded"]),
            (Some(code), &json!(1))
        );
        assert_eq!(checked.gaps(), gaps);
    }
    for (refused, gap, violations) in [
        ("/secrets", "InventoryUnavailable v1 Secret", 1),
        (
            "/configs",
            "PoliciesUnreadable config.gatekeeper.sh/v1alpha1 Config",
            0,
        ),
    ] {
        let checked = check(refused).await?;
        assert_eq!(
            (checked.code, checked.gaps(), checked.violations().len()),
            (Some(2), vec![gap.to_owned()], violations)
        );
    }
    proxy.set_rule(|request| {
        if ["/api/v1/namespaces", "/api/v1/namespaces/gold"].contains(&request.path()) {
            Verdict::Status(403)
        } else {
            Verdict::Forward
        }
    });
    let checked = Checked::of(
        check_cluster(proxy.kubeconfig(), &policies)?
            .arg("--policy-kinds=Constraint")
            .output()
            .await?,
    )?;
    assert_eq!(
        (checked.code, checked.gaps(), checked.violations().len()),
        (
            Some(2),
            vec!["NamespaceUnavailable Peers/gold".to_owned()],
            2
        )
    );
    Ok(())
}

#[tokio::test]
async fn an_expired_page_token_is_recovered_from_without_counting_twice() -> Result<()> {
    let cluster = ControlPlane::builder()
        .api_server_flag("--etcd-compaction-interval=1s")
        .api_server_flag("--watch-cache=false")
        .start()
        .await?;
    cluster.apply_all(&maps(7)).await?;
    let policies = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "maps", &["/ConfigMap"]),
    ];
    let proxy = Proxy::start(cluster.kubeconfig()).await?;
    let check =
        || anyhow::Ok(check_cluster(proxy.kubeconfig(), &policies)?.arg("--audit-chunk-size=3"));

    // Frozen between two pages until the server has really compacted its token away.
    let (pid, second_page) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    let (rule_pid, rule_page) = (pid.clone(), second_page.clone());
    proxy.set_rule(move |request| {
        match request.query("continue").is_some() && rule_page.set(request.uri.clone()).is_ok() {
            true => {
                kill(*rule_pid.wait(), Signal::SIGSTOP).map_or(Verdict::Hang, |()| Verdict::Cut)
            }
            false => Verdict::Forward,
        }
    });
    let process = check()?.spawn()?;
    pid.get_or_init(|| Pid::from_raw(process.id() as i32));
    eventually("the token has expired", async || {
        cluster
            .apply(&with(
                namespace("clock"),
                "metadata.labels.tick",
                json!(fastrand::u32(..).to_string()),
            ))
            .await?;
        let refusal = cluster
            .get(second_page.get().context("no second page yet")?)
            .await
            .err()
            .context("the token still works")?;
        ensure!(
            matches!(refusal.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 410),
            "{refusal:#}"
        );
        Ok(())
    })
    .await?;
    process.signal(Signal::SIGCONT)?;
    let checked = Checked {
        code: process.wait().await?.code(),
        report: serde_json::from_str(&process.stdout())?,
    };
    assert_eq!((checked.code, checked.violations().len()), (Some(1), 7));

    // A server that offers no way to carry on: once, then for ever.
    for (mut expiries, code, gaps) in [
        (1, 1, vec![]),
        (usize::MAX, 2, vec!["ListFailed v1 ConfigMap".to_owned()]),
    ] {
        proxy.set_rule(
            move |request| match request.query("continue").is_some() && expiries > 0 {
                true => {
                    expiries -= 1;
                    Verdict::Status(410)
                }
                false => Verdict::Forward,
            },
        );
        let checked = Checked::of(check()?.output().await?)?;
        assert_eq!((checked.code, checked.gaps()), (Some(code), gaps));
        assert_eq!(checked.violations().len(), if code == 1 { 7 } else { 3 });
    }
    Ok(())
}
