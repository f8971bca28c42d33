//! Which files are read, and whose settings count.

use super::*;

#[tokio::test]
async fn what_is_left_out_is_listed_and_nothing_committed_hides() -> Result<()> {
    let repository = Repository::new(&[
        (".gitignore", "build/\n*.local.yaml\n"),
        ("build/out.yaml", &pod("built", "a")),
        ("mine.local.yaml", &pod("mine", "a")),
        ("forced.local.yaml", &pod("forced", "a")),
        ("tests/bad.yaml", &pod("fixture", "a")),
        ("package.json", "{\"name\": \"web\"}"),
        (".github/workflows/ci.yaml", "on: push"),
        ("../policies/artifacthub-pkg.yml", "name: pinned"),
        // Neither makes the manifest beside it disappear.
        ("a/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("a/pod.yaml", &pod("in-chart", "a")),
        (
            "b/kustomization.yaml",
            "configMapGenerator: [{name: b, files: [pod.yaml]}]",
        ),
        ("b/pod.yaml", &pod("in-overlay", "a")),
    ])?;
    repository.git("add --force forced.local.yaml")?;
    let names = |checked: &Checked| {
        Vec::from_iter(
            found(checked)
                .iter()
                .filter_map(|it| Some(it.split_once(' ')?.0.to_owned())),
        )
    };
    let checked = repository.check("--exclude tests/").await?;
    assert_gaps(&checked, &[]);
    assert_eq!(names(&checked), ["forced", "in-chart", "in-overlay"]);
    assert_eq!(skipped(&checked, "Excluded"), ["tests"]);
    assert_eq!(
        skipped(&checked, "GitIgnored"),
        ["build", "mine.local.yaml"]
    );
    let others = [
        "../policies/artifacthub-pkg.yml",
        ".github/workflows/ci.yaml",
        "package.json",
    ];
    assert_eq!(skipped(&checked, "NotKubernetes"), others);
    let table = repository
        .command("check --policies ../policies -f .")?
        .output()
        .await?;
    assert!(
        table
            .stdout
            .contains("Skipped by .gitignore: ./build, ./mine.local.yaml."),
        "{table:?}"
    );

    repository.write(&[("broken.yaml", "kind: Pod\nmetadata: {}")])?;
    let checked = repository.check("-f build -f ./package.json").await?;
    assert!(names(&checked).contains(&"built".to_owned()));
    assert_gaps(
        &checked,
        &[("broken.yaml:1", "apiVersion"), ("package.json:1", "kind")],
    );

    // Without Git nobody knows what is committed.
    fs::remove_dir_all(repository.root().join(".git"))?;
    assert!(names(&repository.check("").await?).contains(&"mine".to_owned()));
    Ok(())
}

#[tokio::test]
async fn settings_come_from_the_policies_and_never_from_what_is_audited() -> Result<()> {
    let repository = Repository::new(&[
        ("pod.yaml", &pod("web", "a")),
        ("tests/bad.yaml", &pod("fixture", "a")),
        (".audit-manager.yaml", "exclude: [pod.yaml]"),
        (
            "../policies/.audit-manager.yaml",
            "exclude: [tests/]\nnamespace: shop",
        ),
    ])?;
    let checked = repository.check("").await?;
    assert_eq!(checked.violations(), ["pinned-images: /Pod web"]);
    assert_eq!(
        checked.report["violations"][0]["object"]["namespace"],
        "shop"
    );
    let warning = text(&checked.report["coverage"]["warnings"][0]["message"]);
    assert!(
        warning.starts_with("./.audit-manager.yaml is not used"),
        "{warning}"
    );
    let checked = repository.check("-n lab").await?;
    assert_eq!(
        checked.report["violations"][0]["object"]["namespace"],
        "lab"
    );
    let checked = repository.check("--settings .audit-manager.yaml").await?;
    assert_eq!(checked.violations(), ["pinned-images: /Pod fixture"]);
    let explained = repository.command("explain pod/web --policies ../policies -f .")?;
    assert!(explained.output().await?.stdout.contains("shop/web"));

    // Beside `--cluster`, this name would be refused if the setting became the flag.
    repository.write(&[("s.yaml", "namespace: No_Name")])?;
    let command = repository.command("check --cluster --kubeconfig absent --settings s.yaml")?;
    let output = command.output().await?;
    assert!(output.stderr.contains("absent"), "{output:?}");

    for (settings, error) in [
        (
            "\nexclued: [a]",
            "s.yaml:2: exclued: `check` has no flag --exclued",
        ),
        (
            "policies: [.]",
            "s.yaml:1: policies: give it on the command line",
        ),
        ("enable-external-data: true", "give it on the command line"),
        ("exclude: {a: b}", "s.yaml:1: exclude: expected a value"),
        (
            "render-timeout: soon",
            "s.yaml: invalid value 'soon' for '--render-timeout",
        ),
        ("- a", "s.yaml:1: expected flags' names"),
    ] {
        repository.write(&[("s.yaml", settings)])?;
        let output = repository
            .command("check -f . --settings s.yaml")?
            .output()
            .await?;
        assert!(
            output.status.code() == Some(2) && output.stderr.contains(error),
            "{output:?}"
        );
    }
    Ok(())
}
