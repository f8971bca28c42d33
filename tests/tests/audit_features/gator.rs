//! Suites and mutators, and the comparisons with gator. Those are ignored tests, which
//! `cargo xtask test` runs where gator is on PATH.

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::{Value, json};
use testbed::{Launch, Process, Scratch, programs, read_manifests};

use crate::{example, support::*};

const ECHO: &str = "package echo\nviolation[{\"msg\": json.marshal(input.review.object)}] { true }";

fn gator() -> Result<Launch> {
    let program = programs::on_path("gator").context("gator is not on PATH")?;
    Ok(Process::command(program))
}

/// Whether gator makes a parent the owner of what it expands to, which came with 3.22.
async fn gator_adds_owners() -> Result<bool> {
    let version = gator()?.arg("--version").output().await?.stdout;
    let minor = version
        .split_once("v3.")
        .and_then(|(_, rest)| rest.split('.').next());
    Ok(minor
        .with_context(|| format!("no version in {version:?}"))?
        .parse::<u32>()?
        >= 22)
}

fn as_yaml(documents: &[Value]) -> String {
    documents
        .iter()
        .map(|document| format!("---\n{document}\n"))
        .collect()
}

async fn check(documents: &[Value]) -> Result<Checked> {
    let check = audit_manager()?.args(["check", "-f=-", "-o=json", "--pod-templates=false"]);
    Checked::of(check.stdin(as_yaml(documents)).output().await?)
}

/// The object, the action and the message of each violation, sorted.
fn sorted(results: &Value, [name, message]: [&str; 2]) -> Vec<String> {
    let describe = |result: &Value| {
        let fields = [name, "/enforcementAction", message]
            .map(|field| result.pointer(field).map_or("", text));
        fields.join(" ")
    };
    let mut results = Vec::from_iter(list(results).iter().map(describe));
    results.sort();
    results
}

fn ours(checked: &Checked) -> Vec<String> {
    sorted(&checked.report["violations"], ["/object/name", "/message"])
}

/// The error is what it printed.
async fn theirs(documents: &[Value]) -> Result<Result<Vec<String>, String>> {
    let output = gator()?
        .args(["test", "-o=json"])
        .stdin(as_yaml(documents))
        .quiet()
        .output()
        .await?;
    let results = serde_json::from_str(&output.stdout).map_err(|_| output.stderr);
    Ok(results.map(|results| sorted(&results, ["/violatingObject/metadata/name", "/msg"])))
}

#[tokio::test]
async fn the_example_suites_pass() -> Result<()> {
    for (folder, cases) in [
        ("audit-expansion", 5),
        ("audit-mutation", 3),
        ("audit-external-data", 4),
    ] {
        let output = audit_manager()?
            .arg("verify")
            .arg(example(folder))
            .output()
            .await?;
        assert!(
            output
                .stdout
                .ends_with(&format!("\n{cases} passed, 0 failed\n")),
            "{output:?}"
        );
    }
    for (folder, violations) in [("audit-expansion", 3), ("audit-mutation", 2)] {
        assert_eq!(
            ours(&check(&documents_of(folder)?).await?).len(),
            violations
        );
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs gator on PATH"]
async fn gator_agrees_on_the_examples() -> Result<()> {
    let verify = gator()?.arg("verify").arg(example("audit-expansion"));
    let output = verify.arg("-v").output().await?;
    assert!(
        output.status.success() && output.stdout.contains("--- PASS: two-levels"),
        "{output:?}"
    );
    for folder in ["audit-expansion", "audit-mutation"] {
        let documents = documents_of(folder)?;
        assert_eq!(
            theirs(&documents).await?,
            Ok(ours(&check(&documents).await?))
        );
    }
    Ok(())
}

fn documents_of(folder: &str) -> Result<Vec<Value>> {
    let mut documents = read_manifests(example(folder).join("policies"))?;
    documents.extend(read_manifests(example(folder).join("workloads"))?);
    Ok(documents)
}

/// Runs a Suite once for each odd file. Its policy's message is the object as the policy sees it.
async fn verifies_odd_files(program: fn() -> Result<Launch>) -> Result<()> {
    let (echo, all) = (template("Echo", ECHO), constraint("Echo", "all", &[]));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
    let listing = |items: Value| {
        let schema = json!({"properties": {"keys": {"type": "array", "items": items}}});
        let legacy = with(
            echo.clone(),
            "apiVersion",
            json!("templates.gatekeeper.sh/v1beta1"),
        );
        with(legacy, "spec.crd.spec.validation.openAPIV3Schema", schema)
    };
    let odd = |path, value| vec![with(pod.clone(), path, value)];
    let cases = [
        ("object", vec![pod.clone()], true),
        ("object", vec![json!({"kind": "Pod"})], true),
        ("object", odd("apiVersion", json!("")), true),
        ("object", odd("apiVersion", json!("my_group/v1")), true),
        ("object", odd("kind", json!("Any Kind")), true),
        ("object", odd("metadata.name", json!(1)), true),
        ("object", odd("metadata.namespace", json!(1)), true),
        ("object", odd("metadata.labels.version", json!(1)), true),
        ("object", odd("items", json!([pod, pod])), true),
        (
            "object",
            vec![json!({"apiVersion": "v1", "kind": "List", "items": [pod, pod]})],
            true,
        ),
        ("object", odd("kind", Value::Null), false),
        ("object", vec![json!([pod])], false),
        ("object", vec![pod.clone(), pod.clone()], false),
        ("object", vec![], false),
        ("inventory", odd("metadata.labels.version", json!(1)), true),
        ("inventory", odd("apiVersion", Value::Null), false),
        (
            "template",
            vec![echo.clone(), all.clone(), json!("no object")],
            true,
        ),
        ("template", vec![all.clone(), echo.clone()], false),
        ("template", vec![listing(json!("string"))], true),
        (
            "template",
            vec![listing(json!([{"type": "string"}]))],
            false,
        ),
        (
            "constraint",
            vec![all.clone(), constraint("Echo", "none", &["/None"])],
            true,
        ),
        (
            "constraint",
            vec![with(all.clone(), "metadata.labels.tier", json!(1))],
            true,
        ),
    ];
    for (file, documents, passes) in cases {
        let folder = Scratch::new()?;
        for (name, usual) in [
            ("template", &echo),
            ("constraint", &all),
            ("object", &pod),
            ("inventory", &pod),
        ] {
            let text = as_yaml(if name == file {
                &documents
            } else {
                std::slice::from_ref(usual)
            });
            folder.write(format!("{name}.yaml"), text)?;
        }
        let mut seen = documents
            .first()
            .filter(|_| file == "object")
            .unwrap_or(&pod)
            .clone();
        seen.sort_all_objects();
        let message = format!(
            "^{}$",
            seen.to_string().replace('{', r"\{").replace('[', r"\[")
        );
        let case = json!({"name": "c", "object": "object.yaml", "inventory": ["inventory.yaml"], "assertions": [{"violations": 1, "message": message}]});
        let test = json!({"name": "t", "template": "template.yaml", "constraint": "constraint.yaml", "cases": [case]});
        let suite =
            json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": [test]});
        let suite = folder.write("suite.yaml", suite.to_string())?;
        let output = program()?.arg("verify").arg(suite).quiet().output().await?;
        assert_eq!(
            output.status.code(),
            Some((!passes).into()),
            "{file} {}: {output:?}",
            json!(documents)
        );
    }
    Ok(())
}

#[tokio::test]
async fn verify_takes_odd_files() -> Result<()> {
    verifies_odd_files(audit_manager).await
}

#[tokio::test]
#[ignore = "needs gator on PATH"]
async fn gator_takes_the_same_odd_files() -> Result<()> {
    verifies_odd_files(gator).await
}

fn pick(random: &mut Rng, choices: Value) -> Value {
    random.choice(list(&choices)).cloned().unwrap_or_default()
}

/// No key is a number: gator reads those as floats, which its locations never match.
fn random_mutator(random: &mut Rng, case: usize, name: usize) -> Value {
    let kind = random
        .choice([
            "Assign",
            "Assign",
            "AssignMetadata",
            "AssignImage",
            "ModifySet",
        ])
        .unwrap_or_default();
    let steps: &[&str] = random
        .choice::<[&[&str]; 7]>([
            &["spec"],
            &["spec", ".m"],
            &["spec", ".m", ".\"x.y\""],
            &["spec", ".c", "[name: *]"],
            &["spec", ".c", "[name: a]"],
            &["spec", ".c", "[name: new]", ".m"],
            &["spec", ".c", "[name: *]", ".ports", "[port: web]"],
        ])
        .unwrap_or_default();
    let (leaf, mut parameters) = match kind {
        "AssignImage" => (
            ".image",
            pick(
                random,
                json!([{"assignDomain": "r.io:5000"}, {"assignPath": "p/q"}, {"assignTag": ":2"}]),
            ),
        ),
        "ModifySet" => (
            ".args",
            json!({"operation": pick(random, json!(["merge", "prune"])), "values": {"fromList": ["x", "z", "z"]}}),
        ),
        _ => (
            ".v",
            json!({"assign": pick(random, json!([{"value": "1"}, {"value": "2"}, {"fromMetadata": {"field": "name"}}]))}),
        ),
    };
    // Now and then it goes where another kind of mutator belongs.
    let mut steps = match random.choice([".m", ".c", ".image"]) {
        Some(taken) if random.u8(..6) == 0 => vec!["spec", taken],
        _ => [steps, &[leaf]].concat(),
    };
    let (parent, child) = (format!("P{case}"), format!("C{case}"));
    let mut spec = json!({"match": pick(random, json!([
        {}, {}, {"source": "Generated"}, {"source": "Original"}, {"name": "*-c1*"}, {"excludedNamespaces": ["def*"]},
        {"labelSelector": {"matchLabels": {"k": "1"}}},
    ]))});
    if kind == "AssignMetadata" {
        steps = vec![
            "metadata",
            random
                .choice([".labels", ".annotations"])
                .unwrap_or_default(),
            ".k",
        ];
        spec["match"]["kinds"] = json!([{"kinds": [child]}]);
    } else {
        let mut kind = child;
        if random.u8(..8) == 0 {
            steps.insert(0, "spec.template.");
            kind = parent;
        }
        spec["applyTo"] = json!([{"groups": ["x.io"], "versions": ["v1"], "kinds": [kind]}]);
        if let Some(tested) = steps.get(..random.usize(2..=2 * steps.len())) {
            parameters["pathTests"] = json!([{"subPath": tested.concat(), "condition": pick(random, json!(["MustExist", "MustNotExist"]))}]);
        }
    }
    spec["location"] = json!(steps.concat());
    spec["parameters"] = parameters;
    json!({"apiVersion": "mutations.gatekeeper.sh/v1alpha1", "kind": kind, "metadata": {"name": format!("m{case}-{name}")}, "spec": spec})
}

/// A parent of a kind of its own, with mutators, and a constraint that prints its whole child.
fn random_case(random: &mut Rng, case: usize) -> Vec<Value> {
    let spec = pick(
        random,
        json!([
            {}, {"c": []}, {"m": {"v": "0", "args": ["z", "y"], "image": "localhost/a"}},
            {"image": "a.io/b:1", "c": [{"name": "a", "args": ["x"], "ports": [{"port": "web"}]}, {"name": "b", "image": "b@sha256:0", "v": "0"}]},
        ]),
    );
    let metadata = pick(
        random,
        json!([{}, {"labels": {"k": "0"}}, {"labels": {"k": "1"}, "name": "n"}]),
    );
    let mut documents = vec![
        json!({"apiVersion": "x.io/v1", "kind": format!("P{case}"), "metadata": {"name": format!("p{case}"), "namespace": "default"},
            "spec": {"template": {"metadata": metadata, "spec": spec}}}),
        json!({"apiVersion": "expansion.gatekeeper.sh/v1alpha1", "kind": "ExpansionTemplate", "metadata": {"name": format!("e{case}")}, "spec": {
            "applyTo": [{"groups": ["x.io"], "versions": ["v1"], "kinds": [format!("P{case}")]}],
            "templateSource": "spec.template",
            "generatedGVK": {"group": "x.io", "version": "v1", "kind": format!("C{case}")},
        }}),
        constraint("Echo", &format!("{case}"), &[&format!("x.io/C{case}")]),
    ];
    documents.extend((0..random.usize(1..=4)).map(|name| random_mutator(random, case, name)));
    documents
}

/// The documents of the cases that give a child, what we find in them, and each case that gives a gap.
async fn random_cases() -> Result<(Vec<Value>, Vec<String>, Vec<Vec<Value>>)> {
    let echo = [template("Echo", ECHO)];
    let mut random = Rng::with_seed(9);
    let cases = Vec::from_iter((0..150).map(|case| random_case(&mut random, case)));
    let checked = check(&[&echo[..], &cases.concat()].concat()).await?;
    let doubted = list(&checked.report["coverage"]["gaps"])
        .iter()
        .flat_map(|gap| list(&gap["constraints"]));
    let doubted =
        Vec::from_iter(doubted.flat_map(|constraint| text(&constraint["name"]).parse::<usize>()));
    let (mut sound, mut refused) = (echo.to_vec(), Vec::new());
    for (case, documents) in cases.iter().enumerate() {
        match doubted.contains(&case) {
            true => refused.push([&echo[..], documents].concat()),
            false => sound.extend_from_slice(documents),
        }
    }
    let found = ours(&check(&sound).await?);
    assert!(
        found.len() == cases.len() - refused.len() && (3..75).contains(&refused.len()),
        "{} refused",
        refused.len()
    );

    Ok((sound, found, refused))
}

/// How the policy prints the owners of the child of one case.
fn owners_of(found: &str) -> String {
    let parent = found.split(' ').next().unwrap_or_default();
    let kind = parent.to_uppercase();
    format!(
        r#","ownerReferences":[{{"apiVersion":"x.io/v1","kind":"{kind}","name":"{parent}","uid":""}}]"#
    )
}

#[tokio::test]
async fn random_mutators_give_a_child_or_a_gap() -> Result<()> {
    for found in random_cases().await?.1 {
        assert!(found.contains(&owners_of(&found)), "{found}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs gator on PATH"]
async fn gator_agrees_on_random_mutators() -> Result<()> {
    let (sound, mut found, refused) = random_cases().await?;
    if !gator_adds_owners().await? {
        for found in &mut found {
            *found = found.replacen(&owners_of(found), "", 1);
        }
    }
    assert_eq!(theirs(&sound).await?, Ok(found));
    // gator gives up at the first error, so each of those takes a run of its own.
    for documents in refused {
        assert!(
            theirs(&documents).await?.is_err(),
            "{}",
            as_yaml(&documents)
        );
    }
    Ok(())
}
