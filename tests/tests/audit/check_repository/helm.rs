//! Helm charts.

use std::os::unix::fs::symlink;

use super::*;

pub const CHART: &str = "{apiVersion: v2, name: web, version: 1.0.0}";
pub const VALUES: &str = "image:\n  name: web\n  tag: '1'\n";
pub const TEMPLATE: &str = "\
{{- if .Values.image }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Chart.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  containers:
    - name: app
      image: {{ .Values.image.name }}:{{ .Values.image.tag }}
{{- end }}
";

#[tokio::test]
async fn a_violation_leads_to_the_values_or_the_template() -> Result<()> {
    let dependency = "dependencies: [{name: db, version: 1.0.0, repository: 'file://../db'}]";
    let repository = Repository::new(&[
        (
            "charts/web/Chart.yaml",
            &format!("apiVersion: v2\nname: web\nversion: 1.0.0\n{dependency}"),
        ),
        ("charts/web/values.yaml", VALUES),
        (
            "charts/web/values-prod.yaml",
            "# Production.\nimage:\n  tag: latest\n",
        ),
        ("charts/web/templates/pod.yaml", TEMPLATE),
        ("charts/db/Chart.yaml", &CHART.replace("web", "db")),
        (
            "charts/db/templates/pod.yaml",
            &pod("'{{ .Chart.Name }}'", "db"),
        ),
        ("envs/eu.yaml", "image: {name: eu}"),
    ])?;
    let db = "db db charts/db/templates/pod.yaml:7";
    let checked = repository.check("").await?;
    assert_gaps(&checked, &[]);
    // The chart db is rendered alone, and as a part of each rendering of web.
    assert_eq!(found(&checked), [db, db]);
    assert_eq!(
        skipped(&checked, "UnnamedValues"),
        ["charts/web/values-prod.yaml"]
    );

    let prod = "charts/web/values-prod.yaml";
    let flags =
        format!("-n shop --helm-values {prod} --helm-values charts/web={prod},envs/eu.yaml");
    let checked = repository.check(&flags).await?;
    let web = format!("web web:latest {prod}:3");
    assert_eq!(
        found(&checked),
        [db, db, db, "web eu:latest envs/eu.yaml:1", &web]
    );
    let violations = list(&checked.report["violations"]);
    assert!(
        violations
            .iter()
            .all(|it| it["object"]["namespace"] == "shop")
    );

    let piped = format!("---\n# Source: db/templates/pod.yaml\n{}", pod("db", "db"));
    let command = repository.command("check --policies ../policies -o json -f -")?;
    assert_eq!(
        found(&Checked::of(command.stdin(piped).output().await?)?),
        [db]
    );
    Ok(())
}

#[tokio::test]
async fn a_chart_with_random_names_matches_its_baseline() -> Result<()> {
    let template = pod("'test-{{ randAlphaNum 8 | lower }}'", "a");
    let repository = Repository::new(&[
        ("web/Chart.yaml", CHART),
        ("web/templates/pod.yaml", &template),
    ])?;
    let checked = repository.check("").await?;
    assert_eq!(checked.violations(), ["pinned-images: /Pod test-xxxxxxxx"]);
    repository.write(&[("../base.json", &checked.report.to_string())])?;
    assert_eq!(
        repository.check("--baseline ../base.json").await?.code,
        Some(0)
    );
    Ok(())
}

#[tokio::test]
async fn a_chart_reaches_nothing_outside_the_repository() -> Result<()> {
    let server = std::net::TcpListener::bind("127.0.0.1:0")?;
    server.set_nonblocking(true)?;
    let url = format!("http://{}", server.local_addr()?);
    let with = |repository: &str| {
        format!(
            "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies: [{{name: db, version: 1.0.0, repository: '{repository}'}}]"
        )
    };
    let repository = Repository::new(&[
        ("../outside/Chart.yaml", &CHART.replace("web", "db")),
        ("far/Chart.yaml", &with("file://../../outside")),
        ("link/Chart.yaml", CHART),
        ("token/Chart.yaml", CHART),
        ("remote/Chart.yaml", &with(&url)),
        ("needy/Chart.yaml", CHART),
        (
            "needy/templates/a.yaml",
            "{{ required \"give a host\" .Values.host }}",
        ),
        ("--post-renderer=x/Chart.yaml", CHART),
        (
            "--post-renderer=x/values.schema.json",
            &format!("{{\"$ref\": \"{url}/schema\"}}"),
        ),
        ("--post-renderer=x/templates/pod.yaml", &pod("dashes", "a")),
        ("Chart.yaml", CHART),
        (
            "templates/pod.yaml",
            &pod("top", "'git{{ .Files.Get \".git/config\" | len }}'"),
        ),
        (".helmignore", "link/\ntoken/\n"),
    ])?;
    let checked = repository
        .check("--exclude far --exclude remote --exclude needy")
        .await?;
    let dashes = "dashes a --post-renderer=x/templates/pod.yaml:7";
    assert_eq!(found(&checked), [dashes, "top git0 templates/pod.yaml:7"]);

    fs::remove_file(repository.root().join("Chart.yaml"))?;
    symlink(
        "../../outside/Chart.yaml",
        repository.root().join("link/file"),
    )?;
    symlink("../.git/config", repository.root().join("token/file"))?;
    let gaps = [
        (
            "far/Chart.yaml",
            "file://../../outside is outside the repository",
        ),
        ("link/Chart.yaml", "./link/file is outside the repository"),
        ("token/Chart.yaml", "./token/file is outside the repository"),
        ("remote/Chart.yaml", "run `helm dependency build ./remote`"),
        (
            "needy/Chart.yaml",
            "give a host; if it needs values, name them with --helm-values",
        ),
    ];
    assert_gaps(&repository.check("--exclude /templates").await?, &gaps);
    assert!(server.accept().is_err());
    Ok(())
}

#[tokio::test]
async fn a_program_that_is_missing_slow_or_endless_is_a_gap() -> Result<()> {
    let mut repository = Repository::new(&[
        ("web/Chart.yaml", CHART),
        ("list/kustomization.yaml", "resources: [pod.yaml]"),
        ("list/pod.yaml", &pod("web", "a")),
    ])?;
    for (script, flags, gap) in [
        (
            "exec sleep 600",
            "--render-timeout 100ms",
            "helm took longer than 100ms",
        ),
        (
            "exit",
            "--render-timeout 1ns",
            "rendering has taken 30ns in all",
        ),
        ("exec yes", "", "helm printed more than the limit of 64 MiB"),
    ] {
        repository.install("helm", script)?;
        assert_gaps(&repository.check(flags).await?, &[("web/Chart.yaml", gap)]);
    }
    // A relative entry would start a program of the repository.
    repository.path = "../bin".into();
    repository.write(&[(
        "prod/kustomization.yaml",
        "resources: [../list]\nnamePrefix: p-",
    )])?;
    let checked = repository.check("").await?;
    let gaps = [
        ("web/Chart.yaml", "helm is not on PATH"),
        (
            "prod/kustomization.yaml:1",
            "neither kustomize nor kubectl is on PATH",
        ),
    ];
    assert_gaps(&checked, &gaps);
    assert_eq!(checked.violations(), ["pinned-images: /Pod web"]);
    assert_gaps(
        &repository.check("--exclude web --exclude prod").await?,
        &[],
    );
    Ok(())
}
