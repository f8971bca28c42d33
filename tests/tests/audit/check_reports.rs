//! `check -o` and `check --baseline`. `.ci/web` has the tests that need a browser or SARIF's schema.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Output, Scratch};

use crate::support::*;

/// A report of version 2 that an earlier release wrote for [`first_replicas`].
const VERSION_2: &str = include_str!("check_version_2.json");

const NAME_IT: &str = r#"package flag
violation[{"msg": msg}] {
  metadata := input.review.object.metadata
  msg := sprintf("%v is bad: %v", [metadata.name, metadata.labels.bad])
}"#;

fn policies() -> Vec<Value> {
    vec![
        template("Flag", NAME_IT),
        constraint("Flag", "pods", &["/Pod"]),
    ]
}

fn pod(name: &str) -> Value {
    bad("Pod", "shop", name)
}

fn replica(kind: &str, owner: &str, suffix: &str) -> Value {
    let mut pod = pod(&format!("{owner}-{suffix}"));
    pod["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": owner, "controller": true}]);
    pod["metadata"]["labels"]["pod-template-hash"] = json!(owner.rsplit('-').next());
    pod
}

fn first_replicas() -> Vec<Value> {
    vec![
        replica("ReplicaSet", "web-5d4f8c7b9", "x2x7k"),
        replica("ReplicaSet", "web-5d4f8c7b9", "q7w2z"),
        replica("DaemonSet", "web-agent", "bcdfg"),
        replica("Job", "backup-29012345", "hjklm"),
        pod("debug"),
    ]
}

struct Project(Scratch);

impl Project {
    fn new(objects: &[Value]) -> Result<Self> {
        let project = Self(Scratch::new()?);
        project.set("policies.json", &policies())?;
        project.set("pods.json", objects)?;
        Ok(project)
    }

    fn set(&self, file: &str, documents: &[Value]) -> Result<()> {
        self.0.write(file, json_lines(documents)).map(drop)
    }

    async fn check(&self, flags: &[&str]) -> Result<Output> {
        let launch = audit_manager()?
            .args(["check", "--policies", "./policies.json", "-f", "."])
            .args(flags);
        launch.current_dir(self.0.path()).output().await
    }

    /// It is saved in the folder that is audited, as at the root of a repository.
    async fn save_baseline(&self) -> Result<()> {
        self.0
            .write("old.json", self.check(&["-o", "json"]).await?.stdout)
            .map(drop)
    }

    async fn against_baseline(&self, format: &str) -> Result<Output> {
        self.check(&["--baseline", "old.json", "-o", format]).await
    }

    /// The exit code, and `state name` for each violation.
    async fn changes(&self) -> Result<(Option<i32>, Vec<String>)> {
        let Checked { code, report } = Checked::of(self.against_baseline("json").await?)?;
        let lists = [
            &report["violations"],
            &report["baseline"]["fixed"],
            &report["baseline"]["unchecked"],
        ];
        let rows = lists.into_iter().flat_map(list);
        let rows =
            rows.map(|row| format!("{} {}", text(&row["state"]), text(&row["object"]["name"])));
        Ok((code, rows.collect()))
    }
}

fn expect(code: i32, rows: &[&str]) -> (Option<i32>, Vec<String>) {
    (Some(code), rows.iter().map(ToString::to_string).collect())
}

#[tokio::test]
async fn twins_are_not_new_whichever_release_saved_the_baseline_and_however() -> Result<()> {
    let today = Project::new(&first_replicas())?
        .check(&["-o", "json"])
        .await?
        .stdout;
    let windows = format!("\u{feff}{}", today.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for baseline in [
        today.into_bytes(),
        windows.into_bytes(),
        utf16,
        VERSION_2.into(),
    ] {
        let mut pods = vec![
            replica("ReplicaSet", "web-66b6c48dd5", "zzzzz"),
            replica("Job", "backup-29013785", "npqrs"),
        ];
        let project = Project::new(&pods)?;
        project.0.write("old.json", baseline)?;
        let known = [
            "unchanged backup-29013785-npqrs",
            "unchanged web-66b6c48dd5-zzzzz",
        ];
        let fixed = ["fixed debug", "fixed web-agent-bcdfg"];
        assert_eq!(
            project.changes().await?,
            expect(0, &[known, fixed].concat())
        );

        let worse = replica("ReplicaSet", "web-77c7d59ff6", "ttttt");
        pods.push(with(worse, "metadata.labels.bad", json!("worse")));
        pods.push(replica("ReplicaSet", "www-5d4f8c7b9", "x2x7k"));
        project.set("pods.json", &pods)?;
        let new = ["new web-77c7d59ff6-ttttt", "new www-5d4f8c7b9-x2x7k"];
        assert_eq!(
            project.changes().await?,
            expect(1, &[known, new, fixed].concat())
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_moved_object_is_not_new_but_a_further_copy_is() -> Result<()> {
    let project = Project::new(&[pod("a")])?;
    project.save_baseline().await?;
    project.set("overlay.json", &[with(pod("a"), "spec", json!({}))])?;
    assert_eq!(
        project.changes().await?,
        expect(1, &["new a", "unchanged a"])
    );
    project.set("pods.json", &[])?;
    assert_eq!(project.changes().await?, expect(0, &["unchanged a"]));
    Ok(())
}

#[tokio::test]
async fn a_replica_that_has_a_violation_once_more_has_a_new_one() -> Result<()> {
    const EACH_VOLUME: &str = r#"package flag
violation[{"msg": "a volume", "details": volume}] { volume := input.review.object.spec.volumes[_] }"#;
    let pod = |suffix, volumes| {
        with(
            replica("DaemonSet", "web", suffix),
            "spec",
            json!({"volumes": volumes}),
        )
    };
    let project = Project::new(&[pod("bcdfg", json!([1]))])?;
    let policies = [
        template("Flag", EACH_VOLUME),
        constraint("Flag", "pods", &["/Pod"]),
    ];
    project.set("policies.json", &policies)?;
    project.save_baseline().await?;
    project.set(
        "pods.json",
        &[pod("hjklm", json!([1])), pod("npqrs", json!([1, 2]))],
    )?;
    let changes = [
        "unchanged web-hjklm",
        "unchanged web-npqrs",
        "new web-npqrs",
    ];
    assert_eq!(project.changes().await?, expect(1, &changes));
    Ok(())
}

#[tokio::test]
async fn what_an_expansion_implied_is_not_fixed_by_leaving_that_out() -> Result<()> {
    let template = json!({"template": {"metadata": {"labels": {"bad": "yes"}}}});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": template});
    let expansion = json!({
        "apiVersion": "expansion.gatekeeper.sh/v1beta1", "kind": "ExpansionTemplate", "metadata": {"name": "pods"},
        "spec": {
            "applyTo": [{"groups": ["apps"], "versions": ["v1"], "kinds": ["Deployment"]}],
            "templateSource": "spec.template", "generatedGVK": {"version": "v1", "kind": "Pod"},
        },
    });
    let project = Project::new(&[deployment])?;
    project.set("policies.json", &[policies(), vec![expansion]].concat())?;
    project.save_baseline().await?;
    project.set("policies.json", &policies())?;
    // The pod template is still judged, and its message no longer names the ExpansionTemplate.
    assert_eq!(
        project.changes().await?,
        expect(1, &["new web", "unchecked web"])
    );
    Ok(())
}

#[tokio::test]
async fn what_was_not_checked_is_not_fixed() -> Result<()> {
    let project = Project::new(&[pod("a")])?;
    project.save_baseline().await?;
    project.set("pods.json", &[namespace("shop")])?;
    let exclusion =
        config(json!({"match": [{"excludedNamespaces": ["shop"], "processes": ["audit"]}]}));
    let other = constraint("Flag", "other", &["/Secret"]);
    let cases = [
        (policies(), 0, "fixed a"),
        (
            [policies(), vec![json!({"not": "an object"})]].concat(),
            2,
            "unchecked a",
        ),
        ([policies(), vec![exclusion]].concat(), 0, "unchecked a"),
        (
            vec![
                template("Flag", "not rego"),
                constraint("Flag", "pods", &[]),
            ],
            2,
            "unchecked a",
        ),
        (vec![template("Flag", NAME_IT), other], 0, "unchecked a"),
        // A gap in another constraint takes nothing from this one.
        (
            [policies(), vec![constraint("Unknown", "x", &[])]].concat(),
            2,
            "fixed a",
        ),
    ];
    for (policies, code, expected) in cases {
        project.set("policies.json", &policies)?;
        assert_eq!(
            project.changes().await?,
            expect(code, &[expected]),
            "{policies:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_baseline_that_is_no_report_is_refused() -> Result<()> {
    let project = Project::new(&[pod("a")])?;
    let mut cases = vec![
        (String::new(), "old.json is empty"),
        (VERSION_2[..40].to_owned(), "EOF while parsing"),
        (
            VERSION_2.replacen("\"shop\"", "7", 1),
            "violations[0].object.namespace",
        ),
        (VERSION_2.repeat(2), "trailing characters"),
        (
            VERSION_2.replacen("\"version\": 2,", "", 1),
            "save it again",
        ),
    ];
    for format in ["table", "sarif", "junit", "csv", "html", "markdown"] {
        cases.push((
            project.check(&["-o", format]).await?.stdout,
            "old.json is in another format; a baseline is a report written with `check -o json`\n",
        ));
    }
    for (baseline, expected) in cases {
        project.0.write("old.json", baseline)?;
        let output = project.against_baseline("table").await?;
        assert_eq!(
            (output.status.code(), output.stdout.as_str()),
            (Some(2), "")
        );
        assert!(output.stderr.contains(expected), "{output:?}");
    }
    Ok(())
}

/// `name: outcome` for each test case.
fn junit_cases(xml: &str) -> Result<Vec<String>> {
    let document = roxmltree::Document::parse(xml)?;
    let cases = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"));
    let describe = |case: roxmltree::Node| {
        let outcome = case
            .first_element_child()
            .map_or("passed", |child| child.tag_name().name());
        format!(
            "{} => {outcome}",
            case.attribute("name").unwrap_or_default()
        )
    };
    Ok(cases.map(describe).collect())
}

#[tokio::test]
async fn each_format_shows_what_changed() -> Result<()> {
    let project = Project::new(&[pod("gone"), pod("kept")])?;
    project.save_baseline().await?;
    project.set("pods.json", &[pod("kept"), pod("added")])?;
    assert_eq!(
        without_time(&project.against_baseline("table").await?.stdout),
        "STATE  ACTION  CONSTRAINT  OBJECT          FILE           MESSAGE\n\
         new    deny    Flag/pods   Pod shop/added  ./pods.json:2  added is bad: yes\n\
         fixed  deny    Flag/pods   Pod shop/gone   ./pods.json:1  gone is bad: yes\n\n\
         Audited . at TIME.\n\
         Since old.json: 1 new, 1 fixed, 1 unchanged.\n\
         2 violations (2 deny) in 2 objects, against 1 constraint.\n"
    );
    assert_eq!(
        junit_cases(&project.against_baseline("junit").await?.stdout)?,
        [
            "Pod shop/added: added is bad: yes => failure",
            "Pod shop/kept: kept is bad: yes => skipped",
            "Pod shop/gone: gone is bad: yes => passed",
            "complete => passed",
        ]
    );
    let csv = project.against_baseline("csv").await?.stdout;
    let states: Vec<_> = csv
        .lines()
        .filter_map(|line| line.split('"').nth(1))
        .collect();
    assert_eq!(states, ["state", "audit", "new", "unchanged", "fixed"]);
    Ok(())
}

#[tokio::test]
async fn each_format_keeps_text_as_text_and_shows_a_gap() -> Result<()> {
    let hostile = "]]></failure>&\"\0\u{ffff}\né";
    let project = Project::new(&[with(pod("=1+1"), "metadata.labels.bad", json!(hostile))])?;
    project.0.write("broken.yaml", "{kind: Pod, spec: {}}")?;
    for (format, expected) in [
        ("table", "INCOMPLETE"),
        ("json", "\"complete\": false"),
        ("sarif", "\"complete\": false"),
        ("junit", "errors=\"1\""),
        ("csv", "\n\"incomplete\","),
        ("markdown", "## Policy audit: incomplete"),
        ("html", "INCOMPLETE, with 1 gap"),
    ] {
        let output = project.check(&["-o", format]).await?;
        assert_eq!(output.status.code(), Some(2));
        assert!(output.stdout.contains(expected), "{format}: {output:?}");
    }
    let message = r#"=1+1 is bad: ]]></failure>&"\u{0}\u{ffff}\né"#;
    assert_eq!(
        junit_cases(&project.check(&["-o", "junit"]).await?.stdout)?,
        [
            format!("Pod shop/=1+1: {message} => failure"),
            "InputUnreadable ./broken.yaml:1 => error".to_owned()
        ]
    );
    let csv = project.check(&["-o", "csv"]).await?.stdout;
    let row = format!(
        r#""violation","deny","Flag/pods","v1","Pod","shop","'=1+1","","./pods.json:1","'{}","","","","","","","metadata.labels.bad","","","","""#,
        message.replace('"', "\"\"")
    );
    assert_eq!(
        (csv.chars().next(), csv.lines().nth(3)),
        (Some('\u{feff}'), Some(row.as_str()))
    );
    Ok(())
}

#[tokio::test]
async fn the_table_names_the_worst_namespaces() -> Result<()> {
    let project = Project::new(&[bad("Pod", "lab", "a"), pod("b"), pod("c")])?;
    let table = project.check(&[]).await?.stdout;
    assert!(
        table.contains("\nWorst namespaces: shop (2), lab (1).\n"),
        "{table}"
    );
    Ok(())
}
