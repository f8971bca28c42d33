//! The objects that tell Flux and Argo CD what to deploy.

use serde_json::{Value, json};

use super::{helm::*, *};

const HERE: &str = "git@git.example.com:team/repo";

fn object(group: &str, kind: &str, name: &str, spec: Value) -> String {
    let api_version = format!("{group}/v1");
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn application(name: &str, source: Value) -> String {
    object(
        "argoproj.io",
        "Application",
        name,
        json!({"source": source}),
    )
}

const RELEASE: &str = "\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  chart:
    spec: {chart: ./web, sourceRef: {kind: GitRepository, name: flux-system}}
  values:
    image:
      name: flux
      tag: latest
";
const KUSTOMIZATION: &str = "\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: plain}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./plain
  images:
  - name: plain
    newTag: latest
";

#[tokio::test]
async fn a_release_of_this_repository_is_rendered_with_its_own_values() -> Result<()> {
    let parameters = json!([{"name": "image.name", "value": "--post-renderer=x"}]);
    let helm = json!({"valueFiles": ["../prod.yaml"], "parameters": parameters});
    let repository = Repository::new(&[
        ("web/Chart.yaml", CHART),
        ("web/values.yaml", VALUES),
        ("web/templates/pod.yaml", TEMPLATE),
        ("prod.yaml", "image: {tag: latest}"),
        ("plain/pod.yaml", &pod("plain", "plain:1")),
        ("release.yaml", RELEASE),
        ("kustomization.yaml", KUSTOMIZATION),
        (
            "app.json",
            &application("web", json!({"repoURL": HERE, "path": "web", "helm": helm})),
        ),
    ])?;
    let checked = repository.check("").await?;
    assert_gaps(&checked, &[]);
    let expected = [
        "plain plain:latest kustomization.yaml:9",
        "web --post-renderer=x:latest app.json:1",
        "web flux:latest release.yaml:8",
    ];
    assert_eq!(found(&checked), expected);
    Ok(())
}

#[tokio::test]
async fn a_release_has_its_own_name_and_namespace_and_all_of_its_folder() -> Result<()> {
    let deploys = |name: &str, namespace: &str, mut source: Value| {
        source["repoURL"] = HERE.into();
        let spec = json!({"source": source, "destination": {"namespace": namespace}});
        object("argoproj.io", "Application", name, spec)
    };
    let all = |path: &str| json!({"path": path, "directory": {"recurse": true}});
    let chart = json!({"spec": {"chart": "web", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
    let lines = [
        deploys(
            "flag",
            "prod",
            json!({"path": "web", "helm": {"releaseName": "--help"}}),
        ),
        deploys("space", "a --help", json!({"path": "web"})),
        deploys("excluded", "", all("excluded")),
        deploys("jsonnet", "", all("jsonnet")),
        deploys("empty", "", all("empty")),
        deploys("argo", "prod", json!({"path": "web"})),
        deploys("dash", "prod", json!({"path": "-"})),
        deploys("overlay", "prod", json!({"path": "overlay"})),
        deploys("list", "prod", json!({"path": "list"})),
        object(
            "helm.toolkit.fluxcd.io",
            "HelmRelease",
            "flux",
            json!({"chart": chart, "targetNamespace": "eu"}),
        ),
    ];
    let literal = pod("'{{ .Release.Name }}-literal', namespace: default", "a");
    let repository = Repository::new(&[
        ("apps/all.json", &lines.join("\n")),
        ("web/Chart.yaml", CHART),
        (
            "web/templates/a.yaml",
            &pod("'{{ .Release.Name }}-in-{{ .Release.Namespace }}'", "a"),
        ),
        ("web/templates/b.yaml", &literal),
        ("excluded/tests/pod.yaml", &pod("hidden", "a")),
        ("jsonnet/deep/a.jsonnet", "{}"),
        ("-/pod.yaml", &pod("dash", "a")),
        (
            "overlay/kustomization.yaml",
            "resources: [../list]\nnamePrefix: o-",
        ),
        ("list/kustomization.yaml", "resources: [pod.yaml]"),
        ("list/pod.yaml", &pod("listed", "a")),
    ])?;
    fs::create_dir(repository.root().join("empty"))?;
    let line = "check --policies ../policies -o json -f ./apps -n dev --exclude tests/";
    let checked = Checked::of(repository.command(line)?.output().await?)?;
    let gaps = [
        ("apps/all.json:1", "which helm does not take"),
        ("apps/all.json:2", "not the name of a namespace"),
        (
            "apps/all.json:3",
            "excluded/tests, which --exclude leaves out",
        ),
        ("apps/all.json:4", "the Jsonnet of jsonnet/deep/a.jsonnet"),
        ("apps/all.json:5", "which is empty"),
    ];
    assert_gaps(&checked, &gaps);
    let objects = list(&checked.report["violations"])
        .iter()
        .map(|it| &it["object"]);
    let mut names = Vec::from_iter(
        objects.map(|it| format!("{}/{}", text(&it["namespace"]), text(&it["name"]))),
    );
    names.sort();
    let expected = [
        "default/argo-literal",
        "default/eu-flux-literal",
        "eu/eu-flux-in-eu",
        "prod/argo-in-prod",
        "prod/dash",
        "prod/listed",
        "prod/o-listed",
    ];
    assert_eq!(names, expected);
    Ok(())
}

#[tokio::test]
async fn a_release_that_points_elsewhere_is_a_gap_until_it_is_accepted() -> Result<()> {
    let flux = |kind: &str, name: &str, spec| {
        let group = if kind == "HelmRelease" {
            "helm"
        } else {
            "source"
        };
        object(&format!("{group}.toolkit.fluxcd.io"), kind, name, spec)
    };
    let chart = json!({"chart": "db", "sourceRef": {"kind": "HelmRepository", "name": "public"}});
    let lines = [
        flux("HelmRelease", "db", json!({"chart": {"spec": chart}})),
        application(
            "other",
            json!({"repoURL": "https://token@git.example.com/other", "path": "plain"}),
        ),
        application(
            "old",
            json!({"repoURL": HERE, "path": "plain", "targetRevision": "v1"}),
        ),
        application(
            "plugin",
            json!({"repoURL": HERE, "path": "plain", "plugin": {}}),
        ),
        application("far", json!({"repoURL": HERE, "path": "../outside"})),
        application("hidden", json!({"repoURL": HERE, "path": "tests"})),
        application("here", json!({"repoURL": HERE, "path": "plain"})),
        flux(
            "HelmRepository",
            "public",
            json!({"url": "https://charts.example.com"}),
        ),
    ];
    let repository = Repository::new(&[
        ("all.json", &lines.join("\n")),
        ("plain/pod.yaml", &pod("plain", "plain:1")),
        ("tests/pod.yaml", &pod("hidden", "a")),
    ])?;
    let gaps = [
        (
            "all.json:1",
            "takes the chart db from https://charts.example.com, which is not fetched",
        ),
        (
            "all.json:2",
            "--allow-unrendered https://git.example.com/other",
        ),
        ("all.json:3", "the revision v1 of plain"),
        ("all.json:4", "with a plugin"),
        ("all.json:5", "is outside the repository"),
        ("all.json:6", "which --exclude leaves out"),
    ];
    assert_gaps(&repository.check("--exclude tests").await?, &gaps);
    let flags =
        "--exclude tests --allow-unrendered https://charts.* --allow-unrendered Application/o*";
    let checked = repository.check(flags).await?;
    assert_gaps(&checked, &gaps[3..]);
    let accepted = ["Application/old", "Application/other", "HelmRelease/db"];
    assert_eq!(skipped(&checked, "Unrendered"), accepted);
    Ok(())
}
