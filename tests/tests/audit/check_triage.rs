//! `check`'s gate, filters and groups, and what every format says about them.

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};
use testbed::{ControlPlane, Output, Scratch, eventually};

use crate::support::*;

const FORMATS: [&str; 7] = ["table", "json", "sarif", "junit", "csv", "html", "markdown"];

fn rule(name: &str, kind: &str, action: &str, severity: Option<&str>) -> Value {
    let rule = with(
        constraint("Flag", name, &[kind]),
        "spec.enforcementAction",
        json!(action),
    );
    let annotations = json!({"audit.flotilla.dev/severity": severity.unwrap_or_default()});
    with(rule, "metadata.annotations", annotations)
}

fn of_team(object: Value, team: &str) -> Value {
    with(object, "metadata.labels.team", json!(team))
}

/// `lent` is labelled for another team than its Namespace, and `loose` belongs to none.
fn documents() -> Vec<Value> {
    let annotations = json!({
        "metadata.gatekeeper.sh/title": "Nothing marked", "description": "Marks are for tests",
        "audit.flotilla.dev/remediation": "Remove the mark", "audit.flotilla.dev/category": "Tidiness",
    });
    vec![
        with(
            template("Flag", FLAG_BAD),
            "metadata.annotations",
            annotations,
        ),
        rule("maps", "/ConfigMap", "deny", Some("low")),
        rule("secrets", "/Secret", "dryrun", Some("critical")),
        rule("services", "/Service", "warn", None),
        of_team(namespace("shop"), "sales"),
        bad("ConfigMap", "shop", "map"),
        of_team(bad("Secret", "shop", "lent"), "search"),
        bad("Service", "lab", "loose"),
    ]
}

async fn printed(documents: &[Value], flags: &str) -> Result<Output> {
    let launch = audit_manager()?
        .args(["check", "-f=-"])
        .args(flags.split_whitespace());
    launch.stdin(json_lines(documents)).output().await
}

fn names(checked: &Checked) -> String {
    let violations = list(&checked.report["violations"]).iter();
    Vec::from_iter(violations.map(|it| text(&it["object"]["name"]))).join(" ")
}

#[tokio::test]
async fn the_gate_judges_what_the_filters_keep() -> Result<()> {
    let cases = [
        ("", "map lent loose", 1),
        ("--fail-on never", "map lent loose", 0),
        ("--only-namespace lab", "loose", 0),
        ("--only-namespace lab --fail-on warn", "loose", 1),
        (
            "--only-namespace lab,shop -l team!=serach",
            "map lent loose",
            1,
        ),
        ("-l team=sales", "map", 1),
        ("-l team=search --fail-on warn", "lent", 0),
        ("-l team=search --fail-on high", "lent", 1),
        ("-l !team", "loose", 0),
        ("--only-policy maps --fail-on medium", "map", 0),
        (
            "--only-policy Flag/maps,secrets --only-action dryrun,warn",
            "lent",
            0,
        ),
        // What has no severity is neither hidden nor let through.
        ("--min-severity medium", "lent loose", 0),
        ("--only-policy services --fail-on critical", "loose", 1),
    ];
    for (flags, expected, code) in cases {
        let checked = Checked::of(printed(&documents(), &format!("-o json {flags}")).await?)?;
        assert_eq!(
            (&*names(&checked), checked.code),
            (expected, Some(code)),
            "{flags}"
        );
        assert_eq!(checked.report["hidden"], 3 - expected.split(' ').count());
    }
    let unrated = printed(&documents(), "--fail-on high").await?.stderr;
    assert!(
        unrated.contains("Flag/services: it has no severity"),
        "{unrated}"
    );
    for flags in [
        "--only-policy mops",
        "--only-namespace lab,shpo",
        "-l team=serach",
        "-l taem",
        "-l team=a/b",
        "--group-by team",
        "--fail-on dire",
    ] {
        let output = printed(&documents(), flags).await?;
        assert_eq!(
            (output.status.code(), &*output.stdout),
            (Some(2), ""),
            "{flags}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_baseline_excuses_only_what_failed_the_same_gate() -> Result<()> {
    let (folder, mut documents) = (Scratch::new()?, documents());
    let old = folder.write("old.json", printed(&documents, "-o json").await?.stdout)?;
    let against = async |documents: &[Value], flags: &str| {
        let output = printed(documents, &format!("--baseline {} {flags}", old.display())).await?;
        anyhow::Ok((output.status.code(), output.stdout, output.stderr))
    };
    assert_eq!(against(&documents, "--fail-on high").await?.0, Some(0));
    documents[1] = rule("maps", "/ConfigMap", "deny", Some("high"));
    documents[2] = rule("secrets", "/Secret", "warn", Some("critical"));
    for (gate, code) in [("deny", 0), ("warn", 1), ("high", 1), ("critical", 0)] {
        let outcome = against(&documents, &format!("--fail-on {gate}")).await?;
        assert_eq!(outcome.0, Some(code), "{gate}");
    }
    let (_, table, _) = against(&documents, "--only-namespace lab").await?;
    assert!(table.contains("0 new, 0 fixed, 1 unchanged"), "{table}");

    folder.write(
        "old.json",
        printed(&documents, "-o json -l team").await?.stdout,
    )?;
    let (_, _, warnings) = against(&documents, "").await?;
    assert!(
        warnings.contains("was filtered by --selector team"),
        "{warnings}"
    );
    Ok(())
}

#[tokio::test]
async fn every_format_has_the_same_counts_names_and_descriptions() -> Result<()> {
    let documents = [documents(), vec![constraint("Unknown", "x", &[])]].concat();
    let year = jiff::Timestamp::now().strftime("%Y-").to_string();
    let totals = "at least 2 violations (1 deny, 1 dryrun) in 4 objects, against 3 constraints; \
                  1 other constraint did not load.";
    for format in FORMATS {
        let output = printed(&documents, &format!("-o {format} --only-namespace shop")).await?;
        let mut parts = vec![
            "stdin",
            &year,
            "--only-namespace shop",
            "critical",
            "Tidiness",
        ];
        parts.extend(["Nothing marked", "Marks are for tests", "Remove the mark"]);
        parts.extend((format != "json").then_some(totals));
        for part in parts {
            assert!(
                output.stdout.contains(part),
                "{format}: {part} is not in {output:?}"
            );
        }
        let listed = match format {
            "html" => continue,
            // A case has the message in its name and in its problem.
            "junit" => output.stdout.matches("bad: yes").count() / 2,
            _ => output.stdout.matches("bad: yes").count(),
        };
        assert_eq!(listed, 2, "{format}: {output:?}");
    }
    let coverage = &check(&[&documents], &[]).await?.report["coverage"];
    let loaded = list(&coverage["constraints"])
        .iter()
        .filter(|it| it["loaded"] == true);
    assert_eq!((&coverage["objects"], loaded.count()), (&json!(4), 3));
    Ok(())
}

#[tokio::test]
async fn a_group_comes_from_the_object_or_else_from_its_namespace() -> Result<()> {
    let table = printed(&documents(), "--group-by label:team").await?.stdout;
    let headings = table
        .lines()
        .filter(|line| line.ends_with(": 1 violation in 1 workload"));
    let headings = Vec::from_iter(headings.filter_map(|line| line.split(':').next()));
    assert_eq!(headings, ["team=sales", "team=search", "no team"]);
    let csv = printed(&documents(), "--group-by label:team -o csv")
        .await?
        .stdout;
    let cell = |line: &str, column: usize| line.split("\",\"").nth(column).map(str::to_owned);
    let groups = csv
        .lines()
        .filter_map(|line| Some(cell(line, 6)? + "=" + &cell(line, 15)?));
    assert_eq!(
        Vec::from_iter(groups),
        ["name=group", "=", "map=sales", "lent=search", "loose="]
    );
    Ok(())
}

fn replica(kind: &str, name: &str, [owner_kind, owner]: [&str; 2]) -> Value {
    let owner = json!([{"apiVersion": "apps/v1", "kind": owner_kind, "name": owner, "uid": "1", "controller": true}]);
    with(bad(kind, "shop", name), "metadata.ownerReferences", owner)
}

#[tokio::test]
async fn the_table_has_a_row_for_each_workload_and_a_summary_if_it_is_long() -> Result<()> {
    let mut documents = vec![
        template("Flag", FLAG_BAD),
        constraint("Flag", "pods", &["/Pod"]),
    ];
    documents.extend((0..30).map(|it| replica("Pod", &format!("db-{it}"), ["StatefulSet", "db"])));
    let table = printed(&documents, "").await?.stdout;
    let lines = Vec::from_iter(table.lines());
    assert!(
        lines[1].contains("  StatefulSet shop/db (30 Pods)  ") && lines[2].is_empty(),
        "{table}"
    );

    documents.extend((0..30).map(|it| bad("Pod", "shop", &format!("alone-{it}"))));
    let table = printed(&documents, "").await?.stdout;
    let lines = Vec::from_iter(table.lines());
    assert_eq!(
        lines[1],
        "60 violations (60 deny) in 60 objects, against 1 constraint."
    );
    assert_eq!(lines.last(), Some(&lines[1]));
    assert_eq!(
        lines[3..5],
        [
            "VIOLATIONS  WORKLOADS  ACTION  CONSTRAINT",
            "60          31         deny    Flag/pods"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn an_audit_that_evaluated_nothing_says_so() -> Result<()> {
    let all = config(json!({"match": [{"excludedNamespaces": ["s*", "lab"], "processes": ["*"]}]}));
    let (folder, documents) = (Scratch::new()?, documents());
    let policies = folder.write(
        "policies.json",
        json_lines(&[&documents[..4], &[all]].concat()),
    )?;
    let output = printed(
        &documents[4..],
        &format!("--policies {}", policies.display()),
    )
    .await?;
    assert!(
        output
            .stderr
            .contains("nothing was evaluated, as the Config excludes every object"),
        "{output:?}"
    );
    assert!(
        output
            .stdout
            .contains("the Config excludes 4 objects in s*, lab."),
        "{output:?}"
    );
    let output = printed(&documents[..5], "").await?;
    assert!(
        output
            .stderr
            .contains("nothing was evaluated, as no policy matches"),
        "{output:?}"
    );
    Ok(())
}

#[tokio::test]
async fn users_text_stays_text_in_markdown_and_on_a_terminal() -> Result<()> {
    let hostile = "x\n\n# a `b`` <img src=x> [c](d) ![e](f) *g* _h_ ~i~ | &amp; \\ @all #1 https://example.test \u{1b}[2J\u{202e}";
    let mut documents = documents();
    for word in ["title", "description", "remediation", "category"] {
        documents[0]["metadata"]["annotations"][format!("audit.flotilla.dev/{word}")] =
            json!(hostile);
    }
    let object = with(
        bad("ConfigMap", "shop", hostile),
        "metadata.labels.bad",
        json!(hostile),
    );
    documents.push(of_team(object, hostile));
    documents.extend((0..30).map(|it| bad("Secret", "shop", &format!("long-{it}"))));
    for format in ["table", "markdown", "csv", "junit"] {
        let output = printed(&documents, &format!("--group-by label:team -o {format}")).await?;
        let text = output.stdout + &output.stderr;
        assert!(
            !text.contains(['\u{1b}', '\u{202e}']) && !text.contains("\n# a"),
            "{text}"
        );
    }
    let markdown = printed(&documents, "--group-by label:team -o markdown")
        .await?
        .stdout;
    let mut mentions = 0;
    for event in Parser::new_ext(
        &markdown,
        Options::all() - Options::ENABLE_SMART_PUNCTUATION,
    ) {
        match event {
            Event::Text(text) => assert!(
                !text.contains(['@', '#', '&', '<']) && !text.contains("://"),
                "{text}"
            ),
            Event::Code(code) => mentions += code.matches("@all").count(),
            Event::Start(
                Tag::Heading { .. } | Tag::Paragraph | Tag::List(None) | Tag::Item | Tag::Strong,
            )
            | Event::End(_) => {}
            other => panic!("{other:?} is in\n{markdown}"),
        }
    }
    // Four texts of each of three policies, and the name, the message and twice the team of the object.
    assert_eq!(mentions, 16, "{markdown}");
    Ok(())
}

#[tokio::test]
async fn markdown_fits_into_a_comment_and_counts_what_it_leaves_out() -> Result<()> {
    let mut documents = vec![
        template("Flag", FLAG_BAD),
        rule("maps", "/ConfigMap", "warn", None),
    ];
    let long = |it| {
        with(
            bad("ConfigMap", "shop", &format!("map-{it}")),
            "metadata.labels.bad",
            json!("日 < ".repeat(200)),
        )
    };
    documents.extend((0..300).map(long));
    documents.extend([
        rule("secrets", "/Secret", "deny", None),
        bad("Secret", "shop", "worst"),
    ]);
    let markdown = printed(&documents, "-o markdown").await?.stdout;
    let listed = markdown.matches("bad:").count();
    let first = markdown
        .lines()
        .find(|line| line.contains("bad:"))
        .context("nothing is listed")?;
    assert!(
        markdown.len() < 65_536 && first.starts_with("- **Fails:** `Secret shop/worst`"),
        "{markdown}"
    );
    assert!(
        markdown.contains(&format!("leaves out {} violations.", 301 - listed)),
        "{markdown}"
    );
    Ok(())
}

#[tokio::test]
async fn markdown_gives_its_rows_to_the_violations_that_fail() -> Result<()> {
    for (maps, secrets, expected) in [(150, 2, (150, 2)), (150, 150, (150, 50))] {
        let mut documents = documents()[..3].to_vec();
        for (kind, count) in [("ConfigMap", maps), ("Secret", secrets)] {
            documents.extend((0..count).map(|it| bad(kind, "shop", &format!("a-{it}"))));
        }
        let markdown = printed(&documents, "-o markdown").await?.stdout;
        let count = |start: &str| markdown.matches(start).count();
        assert_eq!((count("- **Fails:**"), count("- Note:")), expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_filtered_report_has_no_exception_of_another_team() -> Result<()> {
    let (folder, documents) = (Scratch::new()?, documents());
    let exceptions = ["shop", "lab"].map(|name| {
        let exception = exception(name, json!({"match": {"namespaces": [name]}}));
        with(exception, "spec.reason", json!(format!("reason of {name}")))
    });
    let policies = json_lines(&[&documents[..4], &exceptions].concat());
    let policies = folder.write("policies.json", policies)?;
    for format in ["html", "json"] {
        let flags = format!(
            "--policies {} --only-namespace lab -o {format}",
            policies.display()
        );
        let report = printed(&documents[4..], &flags).await?.stdout;
        assert!(
            report.contains("reason of lab") && !report.contains("reason of shop"),
            "{report}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn in_a_cluster_old_replica_sets_are_left_out_and_namespaces_give_the_team() -> Result<()> {
    let cluster = ControlPlane::start().await?;
    let scaled = |object: Value, replicas: u32| {
        let labels = json!({"app": "web"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod});
        with(with(object, "apiVersion", json!("apps/v1")), "spec", spec)
    };
    let owned = |name| replica("ReplicaSet", name, ["Deployment", "web"]);
    let objects = [
        of_team(namespace("shop"), "sales"),
        of_team(namespace("empty"), "search"),
        scaled(owned("web-new"), 2),
        scaled(owned("web-old"), 0),
        scaled(bad("ReplicaSet", "shop", "unowned"), 0),
    ];
    cluster.apply_all(&objects).await?;
    let policies = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "sets", &["apps/ReplicaSet"]),
    ];
    let cases = [
        ("--selector=team=sales", "unowned web-new", 1),
        ("--selector=team=search", "", 1),
        ("--only-namespace=empty", "", 1),
        ("--selector=bad", "unowned web-new", 1),
        ("--old-replicasets", "unowned web-new web-old", 0),
    ];
    for (flag, expected, old) in cases {
        let launch = check_cluster(cluster.kubeconfig(), &policies)?.args([flag]);
        let checked = Checked::of(launch.output().await?)?;
        let left_out = &checked.report["coverage"]["oldReplicaSets"];
        assert_eq!(
            (&*names(&checked), left_out),
            (expected, &json!(old)),
            "{flag}"
        );
        assert!(text(&checked.report["subject"]).contains("127.0.0.1:"));
    }
    for flag in ["--selector=team=serach", "--only-namespace=shpo"] {
        let launch = check_cluster(cluster.kubeconfig(), &policies)?.arg(flag);
        let output = launch.output().await?;
        assert!(
            output.status.code() == Some(2) && output.stderr.contains("has found no"),
            "{output:?}"
        );
    }
    // One that a baseline has, and that this audit leaves out, is not fixed.
    let (folder, launch) = (Scratch::new()?, || {
        check_cluster(cluster.kubeconfig(), &policies)
    });
    let all = launch()?.arg("--old-replicasets").output().await?;
    let saved = folder.write("all.json", all.stdout)?;
    cluster.apply(&scaled(owned("web-new"), 0)).await?;
    let report = Checked::of(launch()?.arg("--baseline").arg(saved).output().await?)?.report;
    let count = |state: &str| list(&report["baseline"][state]).len();
    assert_eq!((count("fixed"), count("unchecked")), (0, 2));

    // In a file, a pull request could have written the owner.
    let in_files = check(&[&policies, &objects], &[]).await?;
    assert_eq!(names(&in_files), "unowned web-new web-old");

    // A user who cannot read the Namespace must not get an empty list that passes.
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "sets"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "sets"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "shop", "name": "viewer"}],
    });
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "sets"},
        "rules": [{"apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["list"]}],
    });
    cluster
        .apply_all(&[bad("ServiceAccount", "shop", "viewer"), role, binding])
        .await?;
    let viewer = cluster.service_account_kubeconfig("shop", "viewer").await?;
    eventually("the Namespace is a gap", async || {
        let launch = check_cluster(&viewer, &policies)?.args(["-l", "team=sales"]);
        let gaps = Checked::of(launch.output().await?)?.gaps();
        ensure!(
            gaps.contains(&"NamespaceUnavailable Namespace/shop".to_owned()),
            "{gaps:?}"
        );
        Ok(())
    })
    .await
}
