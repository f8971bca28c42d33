//! Whatever changes, the running result comes to equal a fresh audit without memos, indexes or projections.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use testbed::eventually;

use crate::equivalence_sources::SourceChanges;
use crate::support::*;

const ROUNDS: usize = 10;
const CHANGES_PER_ROUND: usize = 14;
const SOURCE_CHANGES_PER_ROUND: usize = 6;
const LISTED: usize = 3;
const NAMESPACES: [&str; 3] = ["east", "west", "north"];
const TEMPLATE_KINDS: [&str; 3] = ["One", "Two", "Three"];
const OBJECT_KINDS: [&str; 2] = ["ConfigMap", "ServiceAccount"];
const WORDS: [&str; 3] = ["red", "green", "blue"];

/// In force throughout, so that every change to the inventory puts them to the test.
const JOINS: [&str; 2] = [
    // A join of the library's form.
    r#"identical(other, review) { other.metadata.namespace == review.object.metadata.namespace; other.metadata.name == review.object.metadata.name }
       violation[{"msg": sprintf("%v as in %v/%v", [color, namespace, name])}] {
         color := input.review.object.data.first
         other := data.inventory.namespace[namespace][_]["ConfigMap"][name]
         other.data.first == color
         not identical(other, input.review) }"#,
    // A join across kinds and fields, which an absence breaks.
    r#"owned { data.inventory.namespace[input.review.namespace].v1.ServiceAccount[_].metadata.annotations.color == input.review.object.metadata.labels.color }
       violation[{"msg": "no account"}] { not owned }"#,
];

const REGO: [&str; 5] = [
    r#"violation[{"msg": sprintf("label %v", [color])}] { color := input.review.object.metadata.labels.color }"#,
    r#"violation[{"msg": sprintf("%v has %v", [input.review.name, key]), "details": {"key": key}}] {
         input.review.object.data[key] == input.parameters.color }"#,
    r#"violation[{"msg": sprintf("namespace %v", [color])}] {
         color := input.review.namespaceObject.metadata.annotations.color
         color != input.review.object.metadata.annotations.color }"#,
    r#"violation[{"msg": sprintf("%v peers", [count(peers)])}] {
         peers := [peer | peer := data.inventory.namespace[_][_][_][_]; peer.metadata.labels.color == input.parameters.color]
         count(peers) > 1 }"#,
    r#"violation[{"msg": "no namesake"}] { not data.inventory.namespace.east.v1.ConfigMap[input.review.name].data.second }"#,
];

/// With the number of templates made, as they take each form in turn.
struct Changes(Rng, usize);

impl Changes {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// Some of these keys, each with a colour.
    fn colors(&mut self, keys: &[&str]) -> Value {
        let color =
            |key: &&str| (self.0.u8(..4) > 0).then(|| (key.to_string(), json!(self.pick(&WORDS))));
        Value::Object(keys.iter().filter_map(color).collect())
    }

    fn colored(&mut self, object: Value) -> Value {
        let object = with(object, "metadata.labels", self.colors(&["color"]));
        with(object, "metadata.annotations", self.colors(&["color"]))
    }

    fn object(&mut self) -> Value {
        let (kind, name) = (
            self.pick(&["ConfigMap", "ConfigMap", "ServiceAccount"]),
            format!("o{}", self.0.u8(..5)),
        );
        let object = bad(kind, self.pick(&NAMESPACES), &name);
        let object = self.colored(object);
        if kind == "ConfigMap" {
            with(object, "data", self.colors(&["first", "second"]))
        } else {
            object
        }
    }

    fn template(&mut self, kind: &str) -> Value {
        self.1 += 1;
        let form = REGO.get(self.1 % (REGO.len() + 1));
        // In this version a template without a schema takes any parameters.
        let rego = template(kind, &format!("package x\n{}", form.unwrap_or(&"")));
        let rego = with(rego, "apiVersion", json!("templates.gatekeeper.sh/v1beta1"));
        if form.is_some() {
            return rego;
        }
        let validation = json!({"expression": "!has(object.data) || size(object.data) < 2", "messageExpression": "object.metadata.name + ' is full'"});
        let code =
            json!({"engine": "K8sNativeValidation", "source": {"validations": [validation]}});
        with(
            rego,
            "spec.targets",
            json!([{"target": "admission.k8s.gatekeeper.sh", "code": [code]}]),
        )
    }

    fn constraint(&mut self) -> Value {
        let kinds = self.pick(&[
            &["/ConfigMap"][..],
            &["/ServiceAccount"],
            &["/ConfigMap", "/ServiceAccount"],
            &["/ConfigMap", "/Namespace"],
        ]);
        let constraint = constraint(self.pick(&TEMPLATE_KINDS), self.pick(&["a", "b"]), kinds);
        let constraint = with(
            constraint,
            "spec.parameters.color",
            json!(self.pick(&WORDS)),
        );
        match self.0.u8(..6) {
            0 => with(
                constraint,
                "spec.match.labelSelector.matchLabels.color",
                json!(self.pick(&WORDS)),
            ),
            1 | 2 => with(
                constraint,
                "spec.match.namespaceSelector.matchLabels.color",
                json!(self.pick(&WORDS)),
            ),
            3 => with(
                constraint,
                "spec.match.excludedNamespaces",
                json!([self.pick(&NAMESPACES)]),
            ),
            _ => constraint,
        }
    }

    fn config(&mut self) -> Value {
        let synced = OBJECT_KINDS
            .iter()
            .filter(|_| self.0.u8(..5) > 0)
            .map(|kind| json!({"version": "v1", "kind": kind}));
        let spec = json!({"sync": {"syncOnly": synced.collect::<Vec<_>>()}});
        let exclusion = json!({"excludedNamespaces": [self.pick(&NAMESPACES)], "processes": [self.pick(&["audit", "sync", "webhook"])]});
        config(with(spec, "match", json!([exclusion])))
    }

    /// Half of the rounds leave the policies alone, as a new policy would cover up a missed change.
    async fn make(
        &mut self,
        cluster: &Cluster,
        controller: &Controller,
        of_policies: bool,
    ) -> Result<()> {
        let (object, is_deleted) = match self.0.u8(..if of_policies { 25 } else { 15 }) {
            0..9 => (self.object(), false),
            9..12 => (self.object(), true),
            12..14 => {
                let namespace = namespace(self.pick(&NAMESPACES));
                (self.colored(namespace), false)
            }
            14 => {
                controller.proxy.cut_connections();
                return Ok(());
            }
            15..20 => (self.constraint(), false),
            20 => (self.constraint(), true),
            21..24 => {
                let kind = self.pick(&TEMPLATE_KINDS);
                (self.template(kind), false)
            }
            _ => (self.config(), false),
        };
        cluster.api.apply(&object).await?;
        if is_deleted {
            let collection = cluster.api.collection_path(&object).await?;
            cluster
                .api
                .delete(&format!(
                    "{collection}/{}",
                    text(&object["metadata"]["name"])
                ))
                .await?;
        }
        Ok(())
    }
}

/// The policy's kind and name, the object's kind, namespace and name, the message, and the binding.
type Violation = [String; 7];

/// What a fresh audit has found. The lists are sorted.
struct Expected {
    standing: Vec<Violation>,
    excepted: Vec<Violation>,
    exceptions: Vec<Value>,
}

fn texts<const N: usize>(values: [&Value; N]) -> [String; N] {
    values.map(|value| text(value).to_owned())
}

async fn fresh_audit(cluster: &Cluster) -> Result<Expected> {
    let output = check_cluster(&cluster.account, &[])?
        .arg("--kyverno-exception-namespace=default")
        .env("FLOTILLA_AUDIT_PLAIN", "1")
        .output()
        .await?;
    let checked = Checked::of(output)?;
    ensure!(
        checked
            .gaps()
            .iter()
            .all(|gap| gap.starts_with("NoConstraints")),
        "{}",
        checked.report
    );
    let violation = |found: &Value| {
        let (constraint, object) = (&found["constraint"], &found["object"]);
        texts([
            &constraint["kind"],
            &constraint["name"],
            &object["kind"],
            &object["namespace"],
            &object["name"],
            &found["message"],
            &constraint["binding"],
        ])
    };
    let sorted = |field: &str| {
        let mut violations = Vec::from_iter(list(&checked.report[field]).iter().map(violation));
        violations.sort();
        violations
    };
    Ok(Expected {
        standing: sorted("violations"),
        excepted: sorted("excepted"),
        exceptions: list(&checked.report["coverage"]["exceptions"]).to_vec(),
    })
}

async fn ensure_equal(cluster: &Cluster, controller: &Controller, all: &Expected) -> Result<()> {
    let expected = &all.standing;
    for kind in TEMPLATE_KINDS.into_iter().chain(["Joins"]) {
        for constraint in list(
            &cluster
                .api
                .get(&format!("{CONSTRAINTS}/{}", kind.to_lowercase()))
                .await?["items"],
        ) {
            let (status, name) = (&constraint["status"], text(&constraint["metadata"]["name"]));
            let own: Vec<_> = expected
                .iter()
                .filter(|violation| violation[..2] == [kind, name])
                .map(|violation| &violation[2..6])
                .collect();
            let listed = list(&status["violations"]).iter().rev();
            let listed: Vec<_> = listed
                .map(|found| texts(["kind", "namespace", "name", "message"].map(|key| &found[key])))
                .collect();
            ensure!(
                status["coverage"]["complete"] == true
                    && status["coverage"]["observedGeneration"]
                        == constraint["metadata"]["generation"]
                    && status["totalViolations"] == own.len()
                    && listed == own[..own.len().min(LISTED)],
                "{kind}/{name} has {status}, and not {own:?}"
            );
        }
    }
    let keys = [
        "constraint_kind",
        "constraint_name",
        "resource_kind",
        "resource_namespace",
        "resource_name",
        "msg",
        "constraint_binding",
    ];
    let mut logged: Vec<_> = controller
        .last_audit()
        .context("no audit yet")?
        .iter()
        .map(|line| {
            let whole = |key| line.get("full_message").filter(|_| key == "msg");
            texts(keys.map(|key| whole(key).unwrap_or(&line[key])))
        })
        .collect();
    logged.sort();
    ensure!(
        logged == *expected,
        "the log has {logged:?}, and not {expected:?}"
    );
    ensure_equal_exceptions(cluster, &all.exceptions).await?;
    ensure_equal_reports(cluster, all).await
}

async fn ensure_equal_exceptions(cluster: &Cluster, expected: &[Value]) -> Result<()> {
    for exception in expected {
        let path = format!(
            "/apis/audit.flotilla.dev/v1alpha1/auditexceptions/{}",
            text(&exception["name"])
        );
        let stored = cluster.api.get(&path).await?;
        let status = &stored["status"];
        ensure!(
            status["observedGeneration"] == stored["metadata"]["generation"]
                && status["coveredViolations"] == exception["covered"]
                && exception["expired"] == (status["state"] == "Expired"),
            "{exception} has the status {status}"
        );
    }
    Ok(())
}

async fn ensure_equal_reports(cluster: &Cluster, expected: &Expected) -> Result<()> {
    let (mut standing, mut excepted) = (Vec::new(), Vec::new());
    for plural in ["reports", "clusterreports"] {
        let listed = cluster
            .api
            .get(&format!("/apis/openreports.io/v1alpha1/{plural}"))
            .await?;
        for result in list(&listed["items"])
            .iter()
            .flat_map(|it| list(&it["results"]))
        {
            let object = &result["resources"][0];
            let into = if result["result"] == "skip" {
                &mut excepted
            } else {
                &mut standing
            };
            into.push(texts([
                &result["policy"],
                &result["rule"],
                &object["kind"],
                &object["namespace"],
                &object["name"],
                &result["message"],
                &result["properties"]["binding"],
            ]));
        }
    }
    for (mut found, expected) in [
        (standing, &expected.standing),
        (excepted, &expected.excepted),
    ] {
        found.sort();
        ensure!(
            found == *expected,
            "the reports have {found:?}, and not {expected:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn after_random_changes_the_running_result_equals_a_fresh_plain_audit() -> Result<()> {
    let seed = std::env::var("FLOTILLA_TEST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (cluster, mut changes) = (Cluster::start().await?, Changes(Rng::with_seed(seed), 0));
    let flags = [
        &format!("--constraint-violations-limit={LISTED}"),
        "--audit-chunk-size=4",
        "--audit-status-interval=100ms",
        "--open-reports",
        "--kyverno-exception-namespace=default",
    ];
    let reports = testbed::workspace_root().join("deploy/audit-manager/open-reports");
    cluster.api.apply_path(reports).await?;
    let controller = cluster.controller("audit-0", &flags).await?;
    let mut objects = Vec::from(NAMESPACES.map(|name| changes.colored(namespace(name))));
    objects.extend(TEMPLATE_KINDS.map(|kind| changes.template(kind)));
    objects.extend([(); 25].map(|()| changes.object()));
    objects.extend([(); 8].map(|()| changes.constraint()));
    objects.extend([
        template("Joins", &format!("package x\n{}", JOINS.join("\n"))),
        constraint("Joins", "a", &["/ConfigMap"]),
        config(json!({"sync": {"syncOnly": OBJECT_KINDS.map(|kind| json!({"version": "v1", "kind": kind}))}})),
    ]);
    cluster.api.apply_all(&objects).await?;
    let mut sources = SourceChanges {
        rng: Rng::with_seed(!seed),
        namespaces: NAMESPACES,
        colors: WORDS,
    };
    sources.start(&cluster).await?;

    let mut kinds_seen = BTreeSet::new();
    let mut seen = BTreeMap::<_, usize>::new();
    for round in 0..ROUNDS {
        for _ in 0..SOURCE_CHANGES_PER_ROUND {
            sources.make(&cluster, round % 2 == 0).await?;
        }
        for _ in 0..CHANGES_PER_ROUND {
            changes.make(&cluster, &controller, round % 2 == 0).await?;
        }
        let expected = fresh_audit(&cluster).await?;
        let equal = async || ensure_equal(&cluster, &controller, &expected).await;
        eventually(
            &format!("round {round} of the seed {seed} has settled"),
            equal,
        )
        .await?;
        kinds_seen.extend(expected.standing.iter().map(|it| it[0].clone()));
        kinds_seen.extend(
            expected
                .excepted
                .iter()
                .map(|it| format!("excepted {}", it[0])),
        );
        for sign in [
            "label",
            " has ",
            "namespace",
            " as in ",
            "no account",
            "peers",
            "namesake",
            "is full",
        ] {
            *seen.entry(sign).or_default() += (expected.standing)
                .iter()
                .filter(|violation| violation[5].contains(sign))
                .count();
        }
    }
    // Other seeds are for searching, and may be dull.
    assert!(
        seed != 1
            || (seen[" as in "] > 0 && seen.values().filter(|count| **count > 0).count() >= 5),
        "{seen:?}"
    );
    let sources = [
        "PodSecurity",
        "ValidatingAdmissionPolicy",
        "ValidatingPolicy",
    ];
    let excepted = kinds_seen.iter().filter(|it| it.starts_with("excepted"));
    assert!(
        seed != 1 || (sources.iter().all(|it| kinds_seen.contains(*it)) && excepted.count() >= 3),
        "{kinds_seen:?}"
    );
    Ok(())
}
