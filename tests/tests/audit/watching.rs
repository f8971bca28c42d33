//! The continuous audit: what a change costs, and what an interval without one does.

use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::eventually;

use crate::support::*;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const FLAG_DATA: &str =
    "package x\nviolation[{\"msg\": \"has a key\"}] { input.review.object.data.key }";
const UNSEEN: &str = r#"flotilla_audit_changes_total{outcome="unseen"}"#;

fn evaluations(kind: &str, name: &str) -> String {
    format!(
        r#"flotilla_audit_constraint_evaluations_total{{constraint_kind="{kind}",constraint_name="{name}"}}"#
    )
}

/// Whether the controller's heap has this text anywhere.
fn holds(controller: &Controller, text: &str) -> Result<bool> {
    let folder = format!("/proc/{}", controller.process.id());
    let (memory, pattern) = (
        std::fs::File::open(format!("{folder}/mem"))?,
        regex::bytes::Regex::new(&regex::escape(text))?,
    );
    let pages = std::fs::File::open(format!("{folder}/pagemap"))?;
    for mapping in std::fs::read_to_string(format!("{folder}/maps"))?
        .lines()
        .filter(|line| line.contains(" rw-p "))
    {
        let (start, end) = mapping
            .split(' ')
            .next()
            .and_then(|range| range.split_once('-'))
            .context("no range")?;
        let (start, end) = (
            u64::from_str_radix(start, 16)?,
            u64::from_str_radix(end, 16)?,
        );
        let mut flags = vec![0; ((end - start) / 4096 * 8) as usize];
        pages.read_exact_at(&mut flags, start / 4096 * 8)?;
        // Most of what is mapped was never touched.
        for (page, _) in flags
            .chunks(8)
            .enumerate()
            .filter(|(_, flags)| flags[7] >> 6 != 0)
        {
            let mut bytes = vec![0; 4096 + text.len()];
            let length = memory
                .read_at(&mut bytes, start + page as u64 * 4096)
                .unwrap_or(0);
            if pattern.is_match(&bytes[..length]) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

#[tokio::test]
async fn a_change_costs_only_what_it_touches() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.api;
    // There is one audit, so all that follows it is the work of the watches.
    let controller = cluster
        .controller(
            "audit-0",
            &["--audit-interval=3600", "--audit-status-interval=100ms"],
        )
        .await?;
    let secret = BASE64_STANDARD.encode("what no policy reads is never held");
    let gold = with(
        constraint("Flag", "gold", &["/ConfigMap"]),
        "spec.match.namespaceSelector.matchLabels.tier",
        json!("gold"),
    );
    api.apply_all(&[
        namespace("shop"),
        bad("ConfigMap", "default", "a"),
        bad("ConfigMap", "shop", "b"),
        with(bad("Secret", "default", "key"), "data.key", json!(secret)),
        template("Flag", FLAG_BAD),
        template("Data", FLAG_DATA),
        constraint("Flag", "maps", &["/ConfigMap"]),
        constraint("Flag", "secrets", &["/Secret"]),
        constraint("Flag", "widgets", &["example.com/Widget"]),
        gold,
    ])
    .await?;
    for (constraint, total) in [
        ("flag/maps", 2),
        ("flag/secrets", 1),
        ("flag/widgets", 0),
        ("flag/gold", 0),
    ] {
        cluster.total(constraint, total).await?;
    }

    // What no policy can see.
    api.patch(&format!("{MAPS}/a"), &json!({"data": {"key": "1"}}))
        .await?;
    controller.metrics(&[&format!("{UNSEEN} 1")]).await?;

    let annotation = json!({"metadata": {"annotations": {"note": "unread"}}});
    api.patch("/api/v1/namespaces/shop", &annotation).await?;
    controller.metrics(&[&format!("{UNSEEN} 2")]).await?;

    // A replica is answered from the memo, and one that comes and goes is logged.
    let evaluated = controller.metric(&evaluations("Flag", "maps")).await?;
    api.post(MAPS, &bad("ConfigMap", "default", "brief"))
        .await?;
    api.delete(&format!("{MAPS}/brief")).await?;
    api.post(MAPS, &bad("ConfigMap", "default", "c")).await?;
    cluster
        .audited("flag/maps", |status| {
            status["totalViolations"] == 3 && status["violations"][1]["name"] == "c"
        })
        .await?;
    let mut brief = controller.logged("violation_found");
    brief.retain(|line| line["resource_name"] == "brief");
    let told = |line: &Value| {
        json!([
            line["msg"],
            line["constraint_name"],
            line["details"],
            line["resource_labels"]
        ])
    };
    assert_eq!(
        Vec::from_iter(brief.iter().map(told)),
        [json!(["bad: yes", "maps", {"label": "yes"}, {"bad": "yes"}])]
    );
    assert_eq!(
        controller.metric(&evaluations("Flag", "maps")).await?,
        evaluated
    );

    // A relabelled Namespace, and an edited constraint that reads no more than before.
    let listed = controller.lists().len();
    api.patch(
        "/api/v1/namespaces/shop",
        &json!({"metadata": {"labels": {"tier": "gold"}}}),
    )
    .await?;
    assert_eq!(
        cluster.total("flag/gold", 1).await?["violations"][0]["name"],
        "b"
    );
    api.patch(
        &format!("{CONSTRAINTS}/flag/maps"),
        &json!({"spec": {"match": {"namespaces": ["default"]}}}),
    )
    .await?;
    assert_eq!(
        cluster.total("flag/maps", 2).await?["coverage"]["observedGeneration"],
        2
    );
    assert_eq!(controller.lists().split_off(listed), [""; 0]);

    // One that reads more has its kind listed again, and no other.
    api.apply(&constraint("Data", "maps", &["/ConfigMap"]))
        .await?;
    cluster.total("data/maps", 1).await?;
    assert_eq!(controller.lists().split_off(listed), ["/api/v1/configmaps"]);
    assert!(
        controller
            .metric(
                &evaluations("Data", "maps")
                    .replace("evaluations_total", "evaluation_seconds_total")
            )
            .await?
            > 0.
    );

    assert!(!holds(&controller, &secret)?);
    api.apply(&constraint("Data", "secrets", &["/Secret"]))
        .await?;
    cluster.total("data/secrets", 1).await?;
    assert!(holds(&controller, &secret)?);

    // With the last policy that reads it, the data stops arriving.
    let listed = controller.lists().len();
    api.delete(&format!("{CONSTRAINTS}/data/secrets")).await?;
    eventually("the Secrets are listed again", async || {
        ensure!(controller.lists()[listed..] == ["/api/v1/secrets"]);
        Ok(())
    })
    .await?;
    let later = BASE64_STANDARD.encode("nor is what no policy reads any more");
    api.apply(&with(
        bad("Secret", "default", "later"),
        "data.key",
        json!(later),
    ))
    .await?;
    cluster.total("flag/secrets", 2).await?;
    assert!(!holds(&controller, &later)?);

    // A kind that comes, and goes.
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"}, "spec": spec});
    api.apply_all(&[
        crd,
        with(
            bad("Widget", "default", "w"),
            "apiVersion",
            json!("example.com/v1"),
        ),
    ])
    .await?;
    cluster.total("flag/widgets", 1).await?;
    api.delete(&format!("{CRDS}/widgets.example.com")).await?;
    let idle = json!([
        r#"it cannot fire on Widget: there is no such kind in the API groups ["example.com"]"#
    ]);
    cluster
        .audited("flag/widgets", |status| {
            status["totalViolations"] == 0 && status["coverage"]["warnings"] == idle
        })
        .await?;

    // A constraint CRD that is deleted comes back.
    let path = format!("{CRDS}/data.constraints.gatekeeper.sh");
    let deleted = api.delete(&path).await?;
    eventually("there is a new CRD", async || {
        ensure!(api.get(&path).await?["metadata"]["uid"] != deleted["metadata"]["uid"]);
        Ok(())
    })
    .await?;
    assert_eq!(controller.logged("audit_started").len(), 1);
    Ok(())
}

#[tokio::test]
async fn at_rest_it_lists_nothing_yet_audits_go_on() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = cluster
        .controller("audit-0", &["--audit-log-rate=2"])
        .await?;
    let clock = "package x\nviolation[{\"msg\": sprintf(\"%v\", [time.now_ns()])}] { input.review.name == \"map-0\" }";
    let mut objects: Vec<_> = (0..5)
        .map(|index| bad("ConfigMap", "default", &format!("map-{index}")))
        .collect();
    objects.extend([template("Flag", FLAG_BAD), template("Clock", clock)]);
    objects.extend(["Flag", "Clock"].map(|kind| constraint(kind, "maps", &["/ConfigMap"])));
    cluster.api.apply_all(&objects).await?;
    cluster.total("flag/maps", 5).await?;
    let before = cluster.total("clock/maps", 1).await?;
    let (listed, end) = (
        controller.lists().len(),
        "gatekeeper_audit_last_run_end_time",
    );
    let (ended, evaluated) = (
        controller.metric(end).await?,
        controller.metric(&evaluations("Flag", "maps")).await?,
    );

    controller.next_audit().await?;
    let after = cluster.total("clock/maps", 1).await?;
    assert!(text(&after["auditTimestamp"]) > text(&before["auditTimestamp"]));
    assert_ne!(
        after["violations"][0]["message"],
        before["violations"][0]["message"]
    );
    assert!(controller.metric(end).await? > ended);
    assert_eq!(
        controller.metric(&evaluations("Flag", "maps")).await?,
        evaluated
    );
    assert_eq!(controller.lists().split_off(listed), [""; 0]);

    // Six violations at two a second are not logged every second, but an audit that logs any logs all.
    assert_eq!(controller.last_audit().context("no audit")?.len(), 6);
    controller.process.wait_for_log("audit_refreshed").await?;
    let refreshed = &controller.logged("audit_refreshed")[0];
    assert_eq!(
        (&refreshed["complete"], &refreshed["level"]),
        (&json!(true), &json!("info"))
    );

    // Two hundred changes are not two hundred writes.
    let (written, started) = (controller.writes().len(), std::time::Instant::now());
    let more: Vec<_> = (0..200)
        .map(|index| bad("ConfigMap", "default", &format!("more-{index}")))
        .collect();
    cluster.api.apply_all(&more).await?;
    cluster.total("flag/maps", 205).await?;
    let writes = controller
        .writes()
        .split_off(written)
        .iter()
        .filter(|path| path.ends_with("flag/maps/status"))
        .count();
    assert!(
        writes as u64 <= 2 * (started.elapsed().as_secs() + 2),
        "{writes}"
    );
    Ok(())
}
