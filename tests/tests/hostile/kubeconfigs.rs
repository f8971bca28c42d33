//! The kubeconfigs that token-requestor edits.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::{eventually, workspace_root};

use crate::cap::{all_pass, capped, chain, nested};
use crate::cluster::cluster;

const MEBIBYTES: usize = 128;
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const ANNOTATIONS: &str = "serviceaccount.resources.gardener.cloud";
const KUBECONFIG: &str = "
current-context: a
contexts: [{name: a, context: {user: a}}]
users: [{name: a, user: {token: hunter2}}]
";

#[tokio::test]
async fn a_kubeconfig_has_limits_of_size_and_nesting() -> Result<()> {
    // The document itself is the first level.
    let levels = |count: usize| format!("x: {}", nested("[", "", "]", count - 1));
    // Three values each, and the costliest to hold.
    let maps = |count| format!("x: [{}]", "{a: 1},".repeat(count));
    let copies = |kibibytes: usize, count: usize| {
        format!(
            "a: &a {}\nb: [{}]",
            "x".repeat(kibibytes << 10),
            "*a,".repeat(count - 1)
        )
    };
    let cases = [
        ("levels-64", levels(64), true),
        ("levels-65", levels(65), false),
        ("levels-endless", levels(400_000), false),
        ("values-within", maps(20_000), true),
        ("values-beyond", maps(83_334), false),
        ("text-within", copies(100, 9), true),
        ("text-beyond", copies(100, 21), false),
        ("text-far-beyond", copies(600, 99), false),
        (
            "doubling",
            format!("l0: &l0 {{a: 1}}\n{}", chain("l#: &l# [*l@, *l@]\n", 60)),
            false,
        ),
        ("healthy", String::new(), true),
    ];

    let cluster = cluster().await?;
    cluster
        .apply_path(workspace_root().join("deploy/token-requestor"))
        .await?;
    let controller = capped("token-requestor", MEBIBYTES)?
        .env("TARGET_KUBECONFIG", "")
        .flag(
            "--kubeconfig",
            cluster
                .service_account_kubeconfig("flotilla-system", "token-requestor")
                .await?,
        )
        .args(["--namespace=default", "--leader-elect=false"])
        .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
        .spawn()?;

    let mut outcomes = Vec::new();
    for (name, rest, is_accepted) in cases {
        let secret = json!({
            "metadata": {
                "name": name,
                "labels": {"resources.gardener.cloud/purpose": "token-requestor"},
                "annotations": {format!("{ANNOTATIONS}/name"): name, format!("{ANNOTATIONS}/namespace"): "default"},
            },
            "stringData": {"kubeconfig": format!("{KUBECONFIG}{rest}\n")},
        });
        let created = cluster.post(SECRETS, &secret).await?;
        let events = format!(
            "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name},type=Warning"
        );
        let awaited = format!("{name} has a token or a warning");
        let verdict = eventually(&awaited, async || {
            let warning = cluster.get(&events).await?["items"][0]["message"]
                .as_str()
                .map(str::to_owned);
            let is_edited =
                cluster.get(&format!("{SECRETS}/{name}")).await?["data"] != created["data"];
            ensure!(is_edited || warning.is_some() || controller.exit_status()?.is_some());
            Ok((is_edited, warning.unwrap_or_default()))
        });
        let (is_edited, warning) = verdict.await?;
        controller
            .ensure_running()
            .map_err(|error| error.context(name))?;
        let is_refused =
            warning.contains("data.kubeconfig: is not one YAML or JSON document of at most");
        let is_right = (is_edited, is_refused) == (is_accepted, !is_accepted);
        let outcome = is_right
            .then_some(())
            .with_context(|| format!("edited: {is_edited}, warning: {warning:.300}"));
        outcomes.push((name, outcome));
    }
    assert!(!controller.logs().contains("hunter2"));
    all_pass(outcomes)
}
