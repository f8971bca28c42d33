//! What a pull request may add in order to hide a manifest.

use std::os::unix::fs::symlink;

use super::{helm::*, *};

const PIN: &str = "images: [{name: web, newTag: '1'}]";

/// Each case is a folder of one repository, and has a Pod of its own name whose image is not pinned.
#[tokio::test]
async fn no_kustomization_chart_or_link_hides_what_another_path_deploys() -> Result<()> {
    let library = "{apiVersion: v2, name: top, version: 1.0.0, type: library}";
    let list = "resources: [pod.yaml]";
    let pinning = |what: &str| format!("resources: [{what}]\n{PIN}");
    let unpinning = "kind: Component\nresources: [../base]\nimages: [{name: web, newName: other}]";
    let patching = "kind: Component\npatches: [{path: ../apps/pod.yaml, target: {kind: None}}]";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&str, &str, Files); 12] = [
        ("patch", "apps", &[("x/kustomization.yaml", patching)]),
        (
            "resource",
            "apps",
            &[("x/kustomization.yaml", &pinning("../apps/pod.yaml"))],
        ),
        (
            "above",
            "apps",
            &[("kustomization.yaml", &pinning("apps/pod.yaml"))],
        ),
        (
            "on-top",
            "prod",
            &[
                ("prod/kustomization.yaml", list),
                ("x/kustomization.yaml", &pinning("../prod")),
            ],
        ),
        (
            "component",
            "base",
            &[
                ("base/kustomization.yaml", list),
                ("x/kustomization.yaml", &pinning("../base")),
                ("prod/kustomization.yaml", unpinning),
            ],
        ),
        (
            "file-link",
            "x",
            &[("x/kustomization.yaml", &pinning("pod.yaml"))],
        ),
        (
            "folder-link",
            "base",
            &[
                ("base/kustomization.yaml", list),
                ("x/kustomization.yaml", &pinning("../base")),
            ],
        ),
        ("library", "templates", &[("Chart.yaml", library)]),
        (
            "helmignore",
            "crds",
            &[("Chart.yaml", CHART), (".helmignore", "pod.yaml")],
        ),
        (
            "under-library",
            "charts/web/templates",
            &[("Chart.yaml", library), ("charts/web/Chart.yaml", CHART)],
        ),
        (
            "subchart",
            "charts/web/templates",
            &[
                ("Chart.yaml", CHART),
                (".helmignore", "charts/"),
                ("charts/web/Chart.yaml", CHART),
            ],
        ),
        (
            "in-crds",
            "base",
            &[
                ("Chart.yaml", library),
                ("base/kustomization.yaml", list),
                ("x/kustomization.yaml", &pinning("../base")),
                ("crds/kustomization.yaml", "resources: [../base]"),
            ],
        ),
    ];
    let repository = Repository::new(&[])?;
    for (name, folder, files) in cases {
        repository.write(&[(&format!("{name}/{folder}/pod.yaml"), &pod(name, "web"))])?;
        for (file, text) in files {
            repository.write(&[(&format!("{name}/{file}"), text)])?;
        }
    }
    symlink("x/pod.yaml", repository.root().join("file-link/pod.yaml"))?;
    symlink("base", repository.root().join("folder-link/prod"))?;
    let checked = repository.check("").await?;
    assert_gaps(&checked, &[]);
    let mut expected = cases.map(|it| format!("pinned-images: /Pod {}", it.0));
    expected.sort();
    let mut violations = checked.violations();
    violations.sort();
    assert_eq!(violations, expected);

    let command = repository.command("check --policies ../policies -f on-top")?;
    let output = command.output().await?;
    let advice = "Audited alone and as parts of others: on-top/prod. If nothing deploys one alone";
    assert!(output.stdout.contains(advice), "{output:?}");
    let command = repository.command("check --policies ../policies -f on-top --base prod/")?;
    assert_eq!(command.output().await?.status.code(), Some(0));
    Ok(())
}

#[tokio::test]
async fn a_folder_that_is_taken_back_is_audited_as_it_stands() -> Result<()> {
    // To kubectl, the actions are comments.
    let (bad, good) = (pod("template", "web"), pod("other", "web:1"));
    let template = ["# {{ if false }}\n", &bad, "---\n# {{ end }}\n", &good].concat();
    let repository = Repository::new(&[
        (
            "apps/kustomization.yaml",
            &format!("resources: [pod.yaml, base/pod.yaml]\n{PIN}"),
        ),
        ("apps/pod.yaml", &pod("beside", "web")),
        ("apps/base/pod.yaml", &pod("below", "web")),
        ("apps/Chart.yaml", CHART),
        ("apps/templates/pod.yaml", &template),
    ])?;
    assert_eq!(repository.check("").await?.code, Some(0));
    let expected = [
        "below web apps/base/pod.yaml:7",
        "beside web apps/pod.yaml:7",
        "template web apps/templates/pod.yaml:8",
    ];
    assert_eq!(
        found(&repository.check("--base !/apps/**").await?),
        expected
    );
    Ok(())
}

#[tokio::test]
async fn what_the_walk_cannot_read_is_a_gap_and_no_value_of_a_secret_is_quoted() -> Result<()> {
    let mut repository = Repository::new(&[
        ("../outside/pod.yaml", &pod("private", "a")),
        ("web/.argocd-source-web.yaml", "helm: {releaseName: a}"),
        (
            "literal/kustomization.yaml",
            "secretGenerator: [{name: a, literals: ['password hunter2']}]",
        ),
        (
            "patch/kustomization.yaml",
            "patches: [{patch: '{kind: Secret, stringData: {a: hunter2}}'}]",
        ),
        (".gitignore", "pod.yaml"),
        ("pod.yaml", &pod("web", "a")),
        ("bin/git", "#!/bin/sh"),
    ])?;
    let root = repository.root();
    symlink("../outside", root.join("link"))?;
    fs::create_dir(root.join("module"))?;
    repository.git("add --force pod.yaml")?;
    repository.git(&format!(
        "update-index --add --cacheinfo 160000,{},module",
        "1".repeat(40)
    ))?;
    // The repository's own `git` would say that nothing is tracked.
    fs::set_permissions(root.join("bin/git"), fs::Permissions::from_mode(0o755))?;
    repository.path = format!("bin:{}", repository.path.display()).into();
    let checked = repository.check("").await?;
    let gaps = [
        ("link", "name its target with -f"),
        ("module", "a submodule that is not checked out"),
        (
            "web/.argocd-source-web.yaml",
            "changes what Argo CD deploys",
        ),
        (
            "literal/kustomization.yaml:1",
            "run `kubectl kustomize ./literal` for the rest",
        ),
        (
            "patch/kustomization.yaml:1",
            "run `kubectl kustomize ./patch` for the rest",
        ),
    ];
    assert_gaps(&checked, &gaps);
    assert_eq!(checked.violations(), ["pinned-images: /Pod web"]);
    assert!(!checked.report.to_string().contains("hunter2"));
    assert_gaps(&repository.check("-f ../outside").await?, &gaps[1..]);
    Ok(())
}
