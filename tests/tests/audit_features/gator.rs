//! The example Suites, and the comparison with gator where that is on PATH.

use std::env;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use testbed::{Launch, Process, read_manifests};

use crate::{example, support::*};

fn gator() -> Option<Launch> {
    let mut programs = env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join("gator"))
        .collect::<Vec<_>>();
    programs.retain(|program| program.is_file());
    programs.first().map(Process::command)
}

fn as_yaml(documents: &[Value]) -> String {
    documents
        .iter()
        .map(|document| format!("---\n{document}\n"))
        .collect()
}

async fn check(documents: &[Value]) -> Result<Checked> {
    let check = audit_manager()?.args(["check", "-f=-", "-o=json"]);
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
async fn theirs(gator: Launch, documents: &[Value]) -> Result<Result<Vec<String>, String>> {
    let output = gator
        .args(["test", "-o=json"])
        .stdin(as_yaml(documents))
        .quiet()
        .output()
        .await?;
    let results = serde_json::from_str(&output.stdout).map_err(|_| output.stderr);
    Ok(results.map(|results| sorted(&results, ["/violatingObject/metadata/name", "/msg"])))
}

#[tokio::test]
async fn the_example_suites_pass_and_agree_with_gator() -> Result<()> {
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
    if let Some(gator) = gator() {
        let output = gator
            .arg("verify")
            .arg(example("audit-expansion"))
            .arg("-v")
            .output()
            .await?;
        assert!(
            output.status.success() && output.stdout.contains("--- PASS: two-levels"),
            "{output:?}"
        );
    }
    for (folder, violations) in [("audit-expansion", 3), ("audit-mutation", 2)] {
        let mut documents = read_manifests(example(folder).join("policies"))?;
        documents.extend(read_manifests(example(folder).join("workloads"))?);
        let found = ours(&check(&documents).await?);
        assert_eq!(found.len(), violations);
        if let Some(gator) = gator() {
            assert_eq!(theirs(gator, &documents).await?, Ok(found));
        }
    }
    Ok(())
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

#[tokio::test]
async fn random_mutators_give_a_child_or_a_gap_as_in_gator() -> Result<()> {
    let echo = [template(
        "Echo",
        "package echo\nviolation[{\"msg\": json.marshal(input.review.object)}] { true }",
    )];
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

    // gator gives up at the first error, so each of those takes a run of its own.
    if let Some(gator) = gator() {
        assert_eq!(theirs(gator, &sound).await?, Ok(found));
    }
    for (documents, gator) in refused.iter().zip(std::iter::from_fn(gator)) {
        assert!(
            theirs(gator, documents).await?.is_err(),
            "{}",
            as_yaml(documents)
        );
    }
    Ok(())
}
