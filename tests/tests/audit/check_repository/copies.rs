//! One object that several charts, overlays or releases render alike.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::*;

/// The label makes it need kustomize, and is the same for all.
const OVERLAY: &str = "resources: [../base]\nlabels: [{pairs: {team: shop}}]";

fn two_overlays() -> Result<Repository> {
    Repository::new(&[
        ("base/kustomization.yaml", "resources: [pod.yaml]"),
        ("base/pod.yaml", &pod("web", "web")),
        ("east/kustomization.yaml", OVERLAY),
        ("west/kustomization.yaml", OVERLAY),
    ])
}

/// This field of each violation of a list, or `""`.
fn each<'a>(violations: &'a Value, field: &str) -> Vec<&'a str> {
    let all = list(violations).iter();
    all.map(|it| it[field].as_str().unwrap_or_default())
        .collect()
}

async fn printed(repository: &Repository, flags: &str) -> Result<String> {
    let line = format!("check --policies ../policies -f . {flags}");
    Ok(repository.command(&line)?.output().await?.stdout)
}

#[tokio::test]
async fn each_overlay_is_named_and_their_shared_line_is_listed_once() -> Result<()> {
    let repository = two_overlays()?;
    symlink("east", repository.root().join("link"))?;
    for flags in ["", "-f . -f east -f link"] {
        let checked = repository.check(flags).await?;
        assert_gaps(&checked, &[]);
        let violations = &checked.report["violations"];
        assert_eq!(each(violations, "renderedFrom"), ["./east", "./west"]);
    }
    let (row, apart) = (
        ["pod.yaml:7 (via ./east, ./west)"],
        ["(via ./east)", "(via ./west)"],
    );
    for (flags, parts) in [
        ("-o table", &row[..]),
        (
            "-o table -f base",
            &["pod.yaml:7 (alone and via ./east, ./west)"],
        ),
        ("-o markdown", &row),
        ("-o html", &apart),
        ("-o junit", &apart),
        ("-o csv", &[r#","./east""#, r#","./west""#]),
    ] {
        let report = printed(&repository, flags).await?;
        assert!(
            parts.iter().all(|it| report.contains(it)),
            "{flags}: {report}"
        );
    }
    let log: Value = serde_json::from_str(&printed(&repository, "-o sarif").await?)?;
    let results = list(&log["runs"][0]["results"]);
    assert_eq!(results.len(), 1, "{results:#?}");
    assert!(text(&results[0]["message"]["text"]).contains("web (via ./east, ./west): "));
    Ok(())
}

fn application(name: &str, path: &str, namespace: &str) -> String {
    let source = json!({"repoURL": "https://git.example.com/team/repo.git", "path": path});
    let spec = json!({"source": source, "destination": {"namespace": namespace}});
    let metadata = json!({"name": name});
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}).to_string()
}

#[tokio::test]
async fn an_object_that_a_release_does_not_change_counts_once() -> Result<()> {
    let flux = |name: &str, path: &str, target: &str| {
        let source = json!({"kind": "GitRepository", "name": "flux-system"});
        let spec = json!({"sourceRef": source, "path": path, "targetNamespace": target});
        let metadata = json!({"name": name, "namespace": "flux-system"});
        json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec}).to_string()
    };
    let releases = [
        application("same", "east", "default"),
        application("moved", "east", "shop"),
        flux("same", "west", "default"),
        application("chart", "chart", "default"),
        application("plain", "plain", "default"),
    ];
    let repository = two_overlays()?;
    repository.write(&[
        ("chart/Chart.yaml", helm::CHART),
        ("chart/templates/pod.yaml", &pod("chart", "web")),
        ("plain/pod.yaml", &pod("plain", "web")),
        ("releases/all.json", &releases.join("\n")),
    ])?;
    let moved = "./east for Application/moved";
    // Where the folders are not audited alone, only the releases show their violations.
    let only_east = vec![
        "./chart for Application/chart",
        "./east",
        moved,
        "./plain for Application/plain",
        "./west for Kustomization/same",
    ];
    for (paths, expected) in [
        (".", vec!["", "./chart", "./east", moved, "./west"]),
        ("./east ./releases", only_east),
    ] {
        let line = format!("check --policies ../policies -o json -f {paths}");
        let checked = Checked::of(repository.command(&line)?.output().await?)?;
        assert_gaps(&checked, &[]);
        let renderings = each(&checked.report["violations"], "renderedFrom");
        let short = |names: Vec<&str>| {
            let mut names = Vec::from_iter(names.iter().map(|it| it.replace("./", "")));
            names.sort();
            names
        };
        assert_eq!(short(renderings), short(expected), "{paths}");
    }
    Ok(())
}

#[tokio::test]
async fn each_chart_and_each_release_is_named_and_equal_plain_files_count_once() -> Result<()> {
    let application = |name| application(name, "plain", "shop");
    let repository = Repository::new(&[
        ("a/Chart.yaml", helm::CHART),
        ("a/templates/pod.yaml", &pod("chart", "web")),
        ("b/Chart.yaml", helm::CHART),
        ("b/templates/pod.yaml", &pod("chart", "web")),
        ("east.json", &application("east")),
        ("west.json", &application("west")),
        ("plain/pod.yaml", &pod("plain", "web")),
        ("same/pod.yaml", &pod("plain", "web")),
    ])?;
    let checked = repository.check("").await?;
    assert_gaps(&checked, &[]);
    let mut renderings = each(&checked.report["violations"], "renderedFrom");
    renderings.sort_unstable();
    let expected = [
        "",
        "./a",
        "./b",
        "./plain for Application/east",
        "./plain for Application/west",
    ];
    assert_eq!(renderings, expected);
    Ok(())
}

#[tokio::test]
async fn a_policy_looks_up_one_of_equal_copies_and_only_a_differing_one_is_a_gap() -> Result<()> {
    const COUNT: &str = r#"package flag
violation[{"msg": msg}] {
  teams := [team | team := data.inventory.namespace[_].v1.Pod[_].metadata.labels.team]
  msg := concat(",", teams)
}"#;
    let repository = two_overlays()?;
    let policies = [
        template("Flag", COUNT),
        constraint("Flag", "teams", &["/Pod"]),
    ];
    for (number, policy) in policies.iter().enumerate() {
        (repository.folder).write(format!("policies/{number}.json"), policy.to_string())?;
    }
    repository.write(&[("base/pod.yaml", &pod("web, namespace: shop", "web:1"))])?;
    let checked = repository.check("").await?;
    assert_gaps(&checked, &[]);
    assert_eq!(
        each(&checked.report["violations"], "message"),
        ["shop", "shop"]
    );

    repository.write(&[("north/kustomization.yaml", &OVERLAY.replace("shop", "lab"))])?;
    let checked = repository.check("").await?;
    assert_eq!(
        each(&checked.report["coverage"]["gaps"], "reason"),
        ["DuplicateObject"]
    );
    Ok(())
}

#[tokio::test]
async fn a_baseline_tells_which_overlay_is_new_and_which_is_gone() -> Result<()> {
    let repository = two_overlays()?;
    (repository.folder).write("saved.json", printed(&repository, "-o json").await?)?;
    let flag = "--baseline ../saved.json";
    let checked = repository.check(&format!("{flag} --exclude east")).await?;
    assert_eq!(checked.code, Some(0));
    assert_eq!(
        each(&checked.report["baseline"]["fixed"], "renderedFrom"),
        ["./east"]
    );

    repository.write(&[("north/kustomization.yaml", OVERLAY)])?;
    let checked = repository.check(flag).await?;
    assert_eq!(checked.code, Some(1));
    let violations = &checked.report["violations"];
    assert_eq!(
        each(violations, "renderedFrom"),
        ["./east", "./north", "./west"]
    );
    assert_eq!(each(violations, "state"), ["unchanged", "new", "unchanged"]);
    let log = printed(&repository, &format!("{flag} -o sarif")).await?;
    let log: Value = serde_json::from_str(&log)?;
    assert_eq!(each(&log["runs"][0]["results"], "baselineState"), ["new"]);
    Ok(())
}

#[tokio::test]
async fn a_baseline_from_before_rendering_covers_every_overlay() -> Result<()> {
    let repository = two_overlays()?;
    let found = &repository.check("").await?.report["violations"][0];
    let violation = json!({
        "constraint": found["constraint"], "object": found["object"], "message": found["message"],
        "enforcementAction": "deny", "file": "./base/pod.yaml", "line": 1,
    });
    let saved = json!({"version": 2, "complete": true, "violations": [violation], "coverage": {}});
    repository.folder.write("saved.json", saved.to_string())?;
    let checked = repository.check("--baseline ../saved.json").await?;
    assert_eq!(checked.code, Some(0));
    assert_eq!(
        each(&checked.report["violations"], "state"),
        ["unchanged"; 2]
    );

    repository.write(&[("base/pod.yaml", &pod("web", "other"))])?;
    let checked = repository.check("--baseline ../saved.json").await?;
    assert_eq!(each(&checked.report["violations"], "state"), ["new"; 2]);
    Ok(())
}
