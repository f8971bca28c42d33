//! `scan-operator run` and accepted findings, as a CI job sees them under the example's role.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ctrl_common::{ClusterArgs, Need};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{Launch, Output, Process, Relay, Scratch, Verdict, eventually, scan};

use crate::support::*;

const SECRET: &str = "AKIA-hunter2";

struct Pipeline {
    lab: Lab,
    kubeconfig: PathBuf,
    folder: Scratch,
    _operator: Process,
}

impl Pipeline {
    async fn new(name: &'static str) -> Result<Self> {
        let lab = Lab::new(name).await?;
        let example = testbed::workspace_root().join("examples/scan-gate/ci.yaml");
        scan::apply_in(lab.cluster, name, example).await?;
        let kubeconfig = lab
            .cluster
            .service_account_kubeconfig(name, "scan-ci")
            .await?;
        let client = ClusterArgs::from(Some(kubeconfig.clone())).client("test")?;
        let create = Need::new("execution.securecodebox.io", "v1", "scans", &["create"]);
        let needs = [create.within(Some(name))];
        eventually("the role takes effect", async || {
            let unmet = Need::unmet(&client, &needs).await?;
            ensure!(unmet.is_empty(), "{unmet:?}");
            Ok(())
        })
        .await?;
        Ok(Self {
            kubeconfig,
            folder: Scratch::new()?,
            _operator: lab.start()?,
            lab,
        })
    }

    fn command(&self, line: &str) -> Result<Launch> {
        Ok(Process::command(testbed::binary("scan-operator")?)
            .args(line.split(' '))
            .env("KUBECONFIG", &self.kubeconfig)
            .current_dir(self.folder.path()))
    }

    /// Starts `run`, and returns it with the name of its Scan.
    async fn start(&self, line: &str) -> Result<(Process, String)> {
        let process = self.command(&format!("run {line}"))?.spawn()?;
        let created = process.wait_for_log("created Scan").await?;
        let name = created.split(' ').nth(2).context("no name")?.to_owned();
        Ok((process, name))
    }

    /// Lets the Scan's scanner pass, and its parser upload this file.
    async fn parse(&self, name: &str, file: &str) -> Result<()> {
        self.lab.pass(&[&format!("scan-{name}")]).await?;
        let parser = self.lab.job(&format!("parse-{name}")).await?;
        let url = scan::arguments(&parser).pop().context("no URL")?;
        scan::fetch("PUT", &url, file).await?;
        self.lab.end(&parser, None).await.map(drop)
    }

    /// Runs a Scan that finds this, and returns the exit code and the output.
    async fn run(&self, line: &str, findings: &Value) -> Result<(i32, String)> {
        let (process, name) = self.start(line).await?;
        self.parse(&name, &findings.to_string()).await?;
        Ok((exit_code(&process).await?, process.stdout()))
    }

    async fn findings(&self, line: &str) -> Result<Output> {
        self.command(&format!("findings {line}"))?.output().await
    }

    async fn accept(&self, name: &str, spec: Value, state: &str) -> Result<Value> {
        let (group, namespace) = ("scan.flotilla.dev/v1alpha1", self.lab.name);
        let metadata = json!({"namespace": namespace, "name": name});
        let spec = merged(json!({"reason": "only admins reach it"}), spec);
        let object = json!({"apiVersion": group, "kind": "AcceptedFinding", "metadata": metadata, "spec": spec});
        self.lab.cluster.apply(&object).await?;
        let path = format!("/apis/{group}/namespaces/{namespace}/acceptedfindings/{name}");
        let is_current =
            |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        self.lab
            .until(&path, |it| is_current(it) && it["status"]["state"] == state)
            .await
    }

    fn saved(&self, file: &str) -> Result<String> {
        Ok(std::fs::read_to_string(self.folder.path().join(file))?)
    }
}

async fn exit_code(process: &Process) -> Result<i32> {
    process.wait().await?.code().context("it was killed")
}

fn port(number: u16, severity: &str) -> Value {
    json!({"name": format!("port {number}"), "category": "Open Port", "location": format!("tcp://db:{number}"), "severity": severity})
}

#[tokio::test]
async fn a_new_finding_fails_until_it_is_accepted_and_again_after_the_expiry() -> Result<()> {
    let ci = Pipeline::new("gate").await?;
    let (before, after) = (
        json!([port(80, "LOW")]),
        json!([port(80, "LOW"), port(22, "MEDIUM")]),
    );
    let (code, table) = ci
        .run(
            "probe --reference --fail-on medium --save json=main.json -- db",
            &before,
        )
        .await?;
    assert!(code == 0 && table.contains("tcp://db:80"), "{table}");

    let (code, table) = ci
        .run("probe --new-only --save json=new.json -- db", &after)
        .await?;
    assert!(
        code == 1 && table.contains("db:22") && !table.contains("db:80"),
        "{table}"
    );
    let report: Value = serde_json::from_str(&ci.saved("new.json")?)?;
    let fingerprint = text(&report[1]["fingerprint"]);
    assert!(
        table.contains(fingerprint) && report[1]["change"] == "new",
        "{table}{report}"
    );
    // A second try is compared neither with the first nor with a run that only reports.
    ci.run("probe --fail-on never -- db", &after).await?;
    let (second, name) = ci.start("probe --new-only -- db").await?;
    ci.parse(&name, &after.to_string()).await?;
    assert_eq!(exit_code(&second).await?, 1);

    let misspelt = json!({"match": {"category": "Open Port", "locaton": "tcp://web:*"}});
    let invalid = ci.accept("typo", misspelt, "Invalid").await?;
    assert!(text(&invalid["status"]["message"]).starts_with("spec.match.locaton"));
    let output = ci.findings(&format!("{name} --baseline main.json")).await?;
    assert!(
        output.status.code() == Some(1) && output.stderr.contains("typo accepts nothing"),
        "{output:?}"
    );

    let until = |seconds| json!({"fingerprints": [fingerprint], "expires": Timestamp::now() + SignedDuration::from_secs(seconds)});
    ci.accept("ssh", until(3600), "Active").await?;
    let (code, table) = ci
        .run(
            "probe --reference --fail-on medium --save sarif=a.sarif -- db",
            &after,
        )
        .await?;
    let (open, accepted) = table
        .split_once("Accepted by ssh until")
        .context(table.clone())?;
    assert!(
        code == 0 && !open.contains("db:22") && accepted.contains("db:22"),
        "{table}"
    );
    let sarif: Value = serde_json::from_str(&ci.saved("a.sarif")?)?;
    let suppression = &sarif["runs"][0]["results"][1]["suppressions"][0];
    assert_eq!(suppression["justification"], "only admins reach it");

    // The previous run has the finding by now, and yet the expiry brings it back.
    ci.accept("ssh", until(1), "Expired").await?;
    let (code, table) = ci.run("probe --new-only -- db", &after).await?;
    assert!(
        code == 1 && table.contains("AcceptedFinding ssh expired"),
        "{table}"
    );
    let stored = ci
        .lab
        .stored(&ci.lab.done(&name).await?, "findings.json")
        .await?;
    assert_eq!(stored, Some(after.to_string()));
    Ok(())
}

#[tokio::test]
async fn a_run_from_a_schedule_waits_for_its_cascade_and_publishes_no_secret() -> Result<()> {
    let ci = Pipeline::new("gate-cascade").await?;
    let lab = &ci.lab;
    let spec = json!({"scanType": "probe", "parameters": ["db"]});
    lab.apply(
        "ScheduledScan",
        "s",
        json!({"schedule": "0 1 1 1 *", "scanSpec": spec}),
    )
    .await?;
    let overdue = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    lab.patch("scheduledscans/s/status", overdue).await?;
    ci.parse("s-1577840400", &json!([port(80, "HIGH")]).to_string())
        .await?;
    lab.done("s-1577840400").await?;

    let saves = "--save json=r.json --save sarif=r.sarif --save junit=r.xml --save csv=r.csv";
    let (process, top) = ci
        .start(&format!("--from s --new-only --source-root /repo {saves}"))
        .await?;
    let parent = lab.get(&format!("scans/{top}")).await?;
    assert_eq!(parent["spec"]["parameters"], json!(["db"]));
    crate::cascades::cascade(lab, &parent, "child").await?;
    // The duplicate is held until the command has seen it, and its deletion must not end the wait.
    let suspend = |held| json!({"suspend": held});
    crate::cascades::follow_up(lab, &parent, "duplicate", "child", suspend(true)).await?;
    ci.parse(&top, &json!([port(80, "HIGH")]).to_string())
        .await?;
    process.wait_for_log("child: Scanning").await?;
    lab.patch("scans/duplicate", json!({"spec": suspend(false)}))
        .await?;
    lab.gone(&lab.path("scans/duplicate")).await?;
    // It has the fields of upstream's gitleaks parser.
    let attributes = json!({"offender": SECRET, "line": format!("key={SECRET}"), "file": "/repo/a.env", "line_number": 3});
    let leak = json!({"name": "=aws-key", "description": format!("<b> {SECRET}"), "severity": "MEDIUM", "attributes": attributes});
    ci.parse("child", &json!([leak]).to_string()).await?;
    assert_eq!(exit_code(&process).await?, 1);
    for (report, expected) in [
        (process.logs(), "1 new and 0 fixed since s-1577840400"),
        (ci.saved("r.json")?, r#""offender": "[redacted]""#),
        (
            ci.saved("r.sarif")?,
            r#"{"uri":"a.env"},"region":{"startLine":3}"#,
        ),
        (
            ci.saved("r.xml")?,
            r#"tests="2" failures="1" errors="0" skipped="1""#,
        ),
        (
            ci.saved("r.csv")?,
            r#""new","MEDIUM","probe","child","","/repo/a.env","'=aws-key""#,
        ),
    ] {
        assert!(
            report.contains(expected) && !report.contains(SECRET),
            "{report}"
        );
    }

    // The store's own address is out of reach, as it is for most CI runners.
    let forward = Relay::start(Ipv4Addr::LOCALHOST, lab.key.port()).await?;
    lab.relay.set_up(false);
    let output = ci.findings("--schedule s").await?;
    assert!(
        output.status.code() == Some(2) && output.stdout.is_empty(),
        "{output:?}"
    );
    for (line, code, expected) in [
        ("--schedule s", 0, "\n1 finding\n"),
        ("--all --fail-on high", 1, "tcp://db:80"),
        (&*format!("{top} --cascade"), 0, "\n2 findings\n"),
        (&*format!("{top} --baseline r.json"), 0, "0 new and 0 fixed"),
        ("child -o json --show-secrets", 0, SECRET),
    ] {
        let output = ci
            .findings(&format!("{line} --connect-to {}", forward.address()))
            .await?;
        assert!(
            output.status.code() == Some(code) && output.stdout.contains(expected),
            "{line}: {output:?}"
        );
    }
    lab.relay.set_up(true);
    lab.apply(
        "ScheduledScan",
        "idle",
        json!({"schedule": "0 1 1 1 *", "scanSpec": probe()}),
    )
    .await?;
    let output = ci.findings("--all --fail-on high").await?;
    assert!(
        output.status.code() == Some(2) && output.stderr.contains("ScheduledScan idle has no Scan"),
        "{output:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_scan_that_gives_no_whole_result_exits_with_2() -> Result<()> {
    let ci = Pipeline::new("gate-errors").await?;
    let lab = &ci.lab;
    let refused = async |process: &Process, expected: &str| {
        let (code, logs) = (exit_code(process).await?, process.logs());
        assert!(
            code == 2 && logs.contains(expected) && process.stdout().is_empty(),
            "{logs}"
        );
        anyhow::Ok(())
    };
    ci.folder.write("empty.json", "")?;
    ci.folder.write("old.sarif", "{}")?;
    for (line, expected) in [
        (
            "run probe --baseline empty.json",
            "the baseline empty.json: the file is empty",
        ),
        (
            "run probe --save csv=absent/r.csv",
            "there is no folder absent",
        ),
        (
            "run --from absent --save sarif=old.sarif",
            "there is no ScheduledScan absent",
        ),
        ("run probe --save json=r --save csv=./r", "twice"),
        (
            "run probe --baseline empty.json --save json=./empty.json",
            "would overwrite the baseline",
        ),
        (
            "findings --all",
            "there is no Scan in namespace gate-errors",
        ),
    ] {
        refused(&ci.command(line)?.spawn()?, expected).await?;
    }
    assert!(ci.saved("old.sarif").is_err() && ci.saved("empty.json").is_ok());
    let (alone, name) = ci.start("probe --cascade-rules invasive=no").await?;
    ci.parse(&name, "[]").await?;
    let (code, logs) = (exit_code(&alone).await?, alone.logs());
    assert!(
        code == 2 && logs.contains("install the cascading-scans hook"),
        "{logs}"
    );
    let (slow, _) = ci.start("probe --timeout 1s --fail-on never").await?;
    refused(&slow, "is not Done").await?;
    let (deleted, name) = ci.start("probe").await?;
    lab.cluster
        .delete(&lab.path(&format!("scans/{name}")))
        .await?;
    refused(&deleted, "was deleted").await?;
    let (cut, name) = ci.start("probe").await?;
    ci.parse(&name, r#"[{"name": "a"}, {"na"#).await?;
    refused(&cut, "cut off after finding 1").await?;

    // The findings of the first Scan are shown, but they do not stand for the whole cascade.
    let (partial, top) = ci.start("probe --fail-on never --save junit=r.xml").await?;
    crate::cascades::cascade(lab, &lab.get(&format!("scans/{top}")).await?, "child").await?;
    ci.parse(&top, &json!([port(80, "LOW")]).to_string())
        .await?;
    lab.end(&lab.job("scan-child").await?, Some("BackoffLimitExceeded"))
        .await?;
    let (code, logs) = (exit_code(&partial).await?, partial.logs());
    assert!(code == 2 && logs.contains("Scan child failed"), "{logs}");
    assert!(
        partial
            .stdout()
            .ends_with("1 finding; the report is incomplete\n"),
        "{logs}"
    );
    assert!(ci.saved("r.xml")?.contains(r#"errors="1""#));
    Ok(())
}

#[tokio::test]
async fn scans_run_where_accepted_findings_are_unknown_or_forbidden() -> Result<()> {
    let lab = Lab::new("gate-upstream").await?;
    for code in [404, 403] {
        lab.proxy.set_rule(
            move |request| match request.path().ends_with("/acceptedfindings") {
                true => Verdict::Status(code),
                false => Verdict::Forward,
            },
        );
        let (_operator, name) = (lab.start()?, format!("after-{code}"));
        lab.scan(&name, json!({})).await?;
        lab.pass(&[&format!("scan-{name}"), &format!("parse-{name}")])
            .await?;
        lab.done(&name).await?;
        let command = Process::command(testbed::binary("scan-operator")?)
            .args(["findings", "-n", lab.name, &name])
            .env("KUBECONFIG", lab.proxy.kubeconfig());
        let output = command.output().await?;
        let warns = output.stderr.contains("no finding counts as accepted");
        assert_eq!((&*output.stdout, warns), ("0 findings\n", code == 403));
    }
    Ok(())
}
