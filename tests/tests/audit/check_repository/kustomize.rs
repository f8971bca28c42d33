//! Kustomize overlays.

use std::os::unix::fs::symlink;

use super::*;

const PATCH: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
  - name: proxy
    image: proxy:1
  - name: app
    image: patched
";
const OPERATIONS: &str = "\
resources: [../base]
patches:
- target: {kind: Pod}
  patch: |
    - op: replace
      path: /spec/containers/0/image
      value: replaced
";

#[tokio::test]
async fn each_overlay_is_audited_and_leads_to_the_line_that_sets_the_field() -> Result<()> {
    let repository = Repository::new(&[
        ("base/kustomization.yaml", "resources: [pod.yaml]"),
        ("base/pod.yaml", &pod("web", "web")),
        (
            "good/kustomization.yaml",
            "resources: [../base]\nimages: [{name: web, newTag: '1'}]",
        ),
    ])?;
    let checked = repository.check("").await?;
    assert_eq!(
        (checked.code, skipped(&checked, "Base")),
        (Some(0), vec!["base"])
    );
    let base = "web web base/pod.yaml:7";
    assert_eq!(found(&repository.check("--base !/base").await?), [base]);

    repository.write(&[
        (
            "tag/kustomization.yaml",
            "resources: [../base]\nimages:\n- name: web\n  newTag: latest",
        ),
        (
            "patch/kustomization.yaml",
            "resources: [../base]\npatches: [{path: patch.yaml}]",
        ),
        ("patch/patch.yaml", PATCH),
        ("inline/Kustomization", OPERATIONS),
        (
            "named/kustomization.yaml",
            "resources: [../base/pod.yaml]\nnamePrefix: eu-",
        ),
        (
            "part/kustomization.yaml",
            "kind: Component\nimages:\n- name: web\n  newName: other",
        ),
        (
            "whole/kustomization.yaml",
            "resources: [../base]\ncomponents: [../part]",
        ),
        (
            "spare/kustomization.yaml",
            "kind: Component\npatches: [{path: patch.yaml}]",
        ),
        ("spare/patch.yaml", PATCH),
    ])?;
    let checked = repository.check("").await?;
    assert_gaps(&checked, &[]);
    let expected = [
        "eu-web web base/pod.yaml:7",
        "web other part/kustomization.yaml:4",
        "web patched patch/patch.yaml:9",
        "web replaced inline/Kustomization:7",
        "web web:latest tag/kustomization.yaml:4",
    ];
    assert_eq!(found(&checked), expected);
    assert_eq!(skipped(&checked, "Unused"), ["spare"]);
    Ok(())
}

#[tokio::test]
async fn kustomize_is_not_run_on_what_leaves_the_repository_or_runs_a_plugin() -> Result<()> {
    let url = "https://git.example.com/x.yaml";
    let (fetched, outside) = ("is not fetched", "is outside the repository");
    let transformer = format!("apiVersion: builtin\nkind: PatchTransformer\npath: {url}");
    let cases = [
        (format!("resources: ['{url}']"), fetched),
        (format!("Re\u{17f}ources: ['{url}']"), fetched),
        ("resources: [github.com/team/repo]".to_owned(), fetched),
        (
            "components: ['git@git.example.com:team/repo']".to_owned(),
            fetched,
        ),
        (format!("patches: [{{Path: '{url}'}}]"), fetched),
        (format!("patchesStrategicMerge: ['{url}']"), fetched),
        (format!("openapi: {{path: '{url}'}}"), fetched),
        (format!("replacements: [{{path: '{url}'}}]"), fetched),
        (
            format!("configMapGenerator: [{{name: a, files: ['key={url}']}}]"),
            fetched,
        ),
        (format!("transformers: [{transformer:?}]"), fetched),
        (
            "transformers: [../parts/transformer.txt]".to_owned(),
            fetched,
        ),
        (
            "generators: [../parts/function.txt]".to_owned(),
            "the plugin Run is not run",
        ),
        (
            "helmCharts: [{name: a}]".to_owned(),
            "helmCharts is not run",
        ),
        ("resources: [../../outside]".to_owned(), outside),
        ("resources: [../parts/link]".to_owned(), outside),
        (
            "secretGenerator: [{name: a, envs: [../.git/config]}]".to_owned(),
            outside,
        ),
        ("crds: [/etc/hosts]".to_owned(), "is absolute"),
        ("resources: [\"\u{212a}:x\"]".to_owned(), "does not exist"),
        ("resources: [.]".to_owned(), "leads back"),
        ("resources: [gone.yaml]".to_owned(), "does not exist"),
    ];
    let repository = Repository::new(&[
        ("../outside/kustomization.yaml", "namePrefix: a"),
        ("parts/transformer.txt", &transformer),
        (
            "parts/function.txt",
            "{apiVersion: example.com/v1, kind: Run}",
        ),
        ("2/github.com/team/repo/kustomization.yaml", "resources: []"),
    ])?;
    symlink("../../outside", repository.root().join("parts/link"))?;
    repository.install("kustomize", "echo 'Error: it ran' >&2; exit 1")?;
    let files = Vec::from_iter((0..cases.len()).map(|it| format!("{it}/kustomization.yaml")));
    let places = Vec::from_iter(files.iter().map(|file| format!("{file}:2")));
    let mut gaps = vec![("sound/kustomization.yaml:1", "kustomize failed: it ran")];
    repository.write(&[("sound/kustomization.yaml", "namePrefix: a")])?;
    for ((file, place), (text, gap)) in files.iter().zip(&places).zip(&cases) {
        repository.write(&[(file, &format!("nameSuffix: a\n{text}"))])?;
        gaps.push((place, gap));
    }
    assert_gaps(&repository.check("--exclude parts").await?, &gaps);
    Ok(())
}

#[tokio::test]
async fn every_format_tells_two_overlays_of_one_base_apart() -> Result<()> {
    let overlay =
        |name: &str| format!("resources: [../base]\ncommonAnnotations: {{place: {name}}}");
    let repository = Repository::new(&[
        ("base/kustomization.yaml", "resources: [pod.yaml]"),
        ("base/pod.yaml", &pod("web", "web")),
        ("east/kustomization.yaml", &overlay("east")),
        ("west/kustomization.yaml", &overlay("west")),
    ])?;
    for (format, parts) in [
        ("csv", &[r#","./east""#, r#","./west""#][..]),
        ("sarif", &["web (via ./east, ./west): "]),
        (
            "junit",
            &[
                "web (via ./east): ",
                "web (via ./west): ",
                "Rendered: ./east, ./west. Skipped",
            ],
        ),
    ] {
        let line = format!("check --policies ../policies -f . -o {format}");
        let report = repository.command(&line)?.output().await?.stdout;
        assert!(parts.iter().all(|it| report.contains(it)), "{report}");
    }
    Ok(())
}
