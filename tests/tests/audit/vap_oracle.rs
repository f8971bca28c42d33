//! The real API server says what random admission policies make of random Pods.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Value, json};
use testbed::{ControlPlane, eventually};

use crate::support::*;
use crate::vap::{binding, config_map, policy, rule};

const SEED: u64 = 3488;
/// The API server names only one denial, so each group of Pods has a few policies of its own.
const GROUPS: usize = 40;
const PODS: usize = 5;
const NAMESPACES: [&str; 3] = ["red", "green", "blue"];

const CONDITIONS: [&str; 5] = [
    "object.spec.containers.size() == 1",
    "object.metadata.labels.tier == 'web'",
    "request.namespace != 'red'",
    "namespaceObject == null && oldObject == null",
    "!object.metadata.name.endsWith('3')",
];
const VALIDATIONS: [&str; 9] = [
    "variables.images.all(image, !image.endsWith(':latest'))",
    "object.spec.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(false))",
    "object.spec.containers.all(c, c.securityContext.runAsNonRoot == true)",
    "variables.tier == 'web'",
    "namespaceObject.metadata.labels.env == 'prod'",
    "request.operation == 'UPDATE' || request.resource.resource != 'pods'",
    "oldObject == null && request.kind.kind == 'Pod' && request.name == object.metadata.name",
    "object.spec.containers.all(c, c.imagePullPolicy == 'Always')",
    "object.metadata.name < 'pod-of-group-3'",
];
const WITH_PARAMS: [&str; 3] = [
    "object.spec.containers.size() <= int(params.metadata.labels.most)",
    "params != null && params.metadata.name == 'b'",
    "params.metadata.labels.?tier == object.metadata.labels.?tier",
];
const MESSAGES: [&str; 7] = [
    "'Pod ' + object.metadata.name + ' is wrong'",
    "'  tier %s  '.format([variables.tier])",
    "variables.images.join(', ')",
    "'two\\nlines'",
    "' '",
    "'in ' + request.namespace",
    "",
];

/// A policy, a binding and a message.
type Finding = [String; 3];

struct Random(Rng);

impl Random {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.0.usize(..items.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    fn labels(&mut self, choices: &[(&str, [&str; 2])]) -> Value {
        let mut labels = json!({});
        for (key, values) in choices {
            if !self.one_in(4) {
                labels[key] = self.pick(values).into();
            }
        }
        labels
    }

    fn selector(&mut self, key: &str, value: &str) -> Value {
        let requirement = match self.0.u8(..5) {
            0 => return json!({"matchLabels": {key: value}}),
            1 => json!({"key": key, "operator": self.pick(&["In", "NotIn"]), "values": [value]}),
            2 => json!({"key": key, "operator": self.pick(&["Exists", "DoesNotExist"])}),
            _ => return json!({}),
        };
        json!({"matchExpressions": [requirement]})
    }

    fn pod(&mut self, group: usize, number: usize) -> Value {
        let mut labels = self.labels(&[("tier", ["web", "db"])]);
        labels["group"] = group.to_string().into();
        let container = |index| {
            let mut container =
                json!({"name": format!("c{index}"), "image": self.pick(&["a:1", "b:latest"])});
            if self.0.bool() {
                container["securityContext"] = json!({"runAsNonRoot": !self.one_in(3)});
            }
            container
        };
        let containers = Vec::from_iter((0..1 + number % 2).map(container));
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": pod_name(group, number), "namespace": self.pick(&NAMESPACES), "labels": labels},
            "spec": {"containers": containers, "automountServiceAccountToken": false},
        })
    }

    fn criteria(&mut self, group: usize) -> Value {
        let mut own = rule(
            "",
            "v1",
            self.pick(&[
                "pods",
                "pods",
                "pods",
                "pods",
                "pods/*",
                "pods/*",
                "*",
                "pods/status",
            ]),
        );
        own["apiVersions"] =
            json!([self.pick(&["v1", "v1", "v1", "v1", "v1", "*", "*", "*", "v2"])]);
        own["operations"] = json!([self.pick(&[
            "CREATE", "CREATE", "CREATE", "CREATE", "CREATE", "*", "*", "*", "UPDATE"
        ])]);
        own["scope"] = self
            .pick(&[
                "*",
                "*",
                "*",
                "*",
                "*",
                "Namespaced",
                "Namespaced",
                "Namespaced",
                "Cluster",
            ])
            .into();
        let named = with(
            rule("", "v1", "pods"),
            "resourceNames",
            json!([pod_name(group, self.0.usize(..PODS))]),
        );
        let mut criteria = json!({
            "resourceRules": if self.one_in(3) { json!([own, named]) } else { json!([own]) },
            "matchPolicy": self.pick(&["Exact", "Equivalent"]),
        });
        if self.one_in(4) {
            criteria["excludeResourceRules"] = json!([named]);
        }
        if self.one_in(3) {
            let (key, value) =
                self.pick(&[("env", "prod"), ("kubernetes.io/metadata.name", "red")]);
            criteria["namespaceSelector"] = self.selector(key, value);
        }
        criteria
    }

    fn policy(&mut self, name: &str, group: usize) -> Value {
        let param_kind = self.pick(&["", "", "ConfigMap", "ConfigMap", "Namespace"]);
        let validation = |index| {
            let pool: &[_] = if !param_kind.is_empty() && index == 0 {
                &WITH_PARAMS
            } else {
                &VALIDATIONS
            };
            json!({
                "expression": self.pick(pool),
                "message": self.pick(&["", "not allowed", "see the handbook"]),
                "messageExpression": self.pick(&MESSAGES),
            })
        };
        let validations = Vec::from_iter((0..1 + group % 3).map(validation));
        let mut spec = json!({
            "failurePolicy": self.pick(&["Fail", "Fail", "Ignore"]),
            "matchConstraints": self.criteria(group),
            "variables": [
                {"name": "images", "expression": "object.spec.containers.map(c, c.image)"},
                {"name": "tier", "expression": "object.metadata.labels.tier"},
            ],
            "validations": validations,
        });
        spec["matchConstraints"]["objectSelector"] =
            json!({"matchLabels": {"group": group.to_string()}});
        if !param_kind.is_empty() {
            spec["paramKind"] = json!({"apiVersion": "v1", "kind": param_kind});
        }
        let count = self.pick(&[0, 0, 1, 2]);
        let condition =
            |index| json!({"name": format!("c{index}"), "expression": self.pick(&CONDITIONS)});
        spec["matchConditions"] = (0..count).map(condition).collect();
        if self.one_in(8) {
            spec["auditAnnotations"] =
                json!([{"key": "tier", "valueExpression": "string(object.metadata.labels.tier)"}]);
        }
        with(policy(name, "pods", "true"), "spec", spec)
    }

    fn binding(&mut self, name: &str, policy: &str, group: usize) -> Value {
        let mut binding = binding(name, policy, self.pick(&["Deny", "Warn", "Warn"]));
        let mut criteria = if self.one_in(4) {
            self.criteria(group)
        } else {
            json!({})
        };
        criteria["objectSelector"] = self.selector("tier", "web");
        binding["spec"]["matchResources"] = criteria;
        let mut reference = match self.0.bool() {
            true => json!({"name": self.pick(&["a", "b", "c", "green"])}),
            false => json!({"selector": self.selector("tier", "db")}),
        };
        reference["parameterNotFoundAction"] = self.pick(&["Allow", "Deny"]).into();
        reference["namespace"] = self.pick(&["", "", "", "blue"]).into();
        if !self.one_in(10) {
            binding["spec"]["paramRef"] = reference;
        }
        binding
    }
}

fn pod_name(group: usize, number: usize) -> String {
    format!("pod-of-group-{group}-{number}")
}

/// What the API server warns of when it is asked to create an object, and why it denies that.
async fn admit(client: &Client, object: &Value) -> Result<(BTreeSet<Finding>, Option<Finding>)> {
    let (namespace, kind) = (
        text(&object["metadata"]["namespace"]),
        text(&object["kind"]).to_lowercase(),
    );
    let path = format!("/api/v1/namespaces/{namespace}/{kind}s?dryRun=All");
    let request = http::Request::post(path).header("content-type", "application/json");
    let request = request.body(object.to_string().into_bytes().into())?;
    let (head, body) = client.send(request).await?.into_parts();
    let finding = |text: &str, separator: &str| {
        let (policy, rest) = text
            .split_once("ValidatingAdmissionPolicy '")?
            .1
            .split_once("' with binding '")?;
        let (binding, message) = rest.split_once(separator)?;
        Some([policy, binding, message].map(str::to_owned))
    };
    let mut warnings = BTreeSet::new();
    for header in head.headers.get_all("warning") {
        let warning: String = serde_json::from_str(header.to_str()?.trim_start_matches("299 - "))?;
        warnings.extend(finding(&warning, "': "));
    }
    // Admission comes before the server notices that the name is taken.
    if head.status.is_success() || head.status == 409 {
        return Ok((warnings, None));
    }
    let status: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let denial = finding(text(&status["message"]), "' denied request: ");
    Ok((warnings, Some(denial.with_context(|| status.to_string())?)))
}

/// The API server reads policies in order. So once the last ones work, with their parameters, all do.
async fn await_policies(api: &ControlPlane) -> Result<()> {
    for (name, kind) in [("last-map", "ConfigMap"), ("last-namespace", "Namespace")] {
        let last = with(
            policy(name, "secrets", "false"),
            "spec.paramKind",
            json!({"apiVersion": "v1", "kind": kind}),
        );
        let reference = json!({"selector": {}, "parameterNotFoundAction": "Deny"});
        api.apply_all(&[
            last,
            with(binding(name, name, "Warn"), "spec.paramRef", reference),
        ])
        .await?;
    }
    eventually("the policies are in force", async || {
        let (warnings, _) = admit(&api.client(), &bad("Secret", "blue", "probe")).await?;
        ensure!(warnings.len() == 2, "{warnings:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_audit_flags_what_a_creation_is_denied_or_warned_of() -> Result<()> {
    let (api, mut random) = (ControlPlane::start().await?, Random(Rng::with_seed(SEED)));
    let choices = [
        ("tier", ["web", "db"]),
        ("most", ["1", "2"]),
        ("env", ["prod", "test"]),
    ];
    for name in NAMESPACES {
        api.apply(&with(
            namespace(name),
            "metadata.labels",
            random.labels(&choices),
        ))
        .await?;
        api.apply(&bad("ServiceAccount", name, "default")).await?;
    }
    for (namespace, name) in [
        ("red", "a"),
        ("blue", "a"),
        ("blue", "b"),
        ("blue", "c"),
        ("red", "b"),
    ] {
        let map = config_map(namespace, name, json!({}));
        api.apply(&with(map, "metadata.labels", random.labels(&choices)))
            .await?;
    }
    let (mut pods, mut documents) = (Vec::new(), Vec::new());
    for group in 0..GROUPS {
        pods.extend((0..PODS).map(|number| random.pod(group, number)));
        for name in ["a", "b"].map(|letter| format!("policy-{group}{letter}")) {
            documents.push(random.policy(&name, group));
            documents
                .extend([1, 2].map(|it| random.binding(&format!("{name}-{it}"), &name, group)));
        }
    }
    let client = api.client();
    for object in pods.iter().chain(&documents) {
        let request = http::Request::post(api.collection_path(object).await?)
            .header("content-type", "application/json");
        client
            .request_text(request.body(object.to_string().into_bytes())?)
            .await?;
    }
    await_policies(&api).await?;

    let checked = Checked::of(
        check_cluster(api.kubeconfig(), &[])?
            .quiet()
            .output()
            .await?,
    )?;
    let (mut warned, mut denied, mut clean) = (0, 0, 0);
    for pod in &pods {
        let ours = |action: &str| {
            let is_own = |it: &&Value| {
                it["object"]["name"] == pod["metadata"]["name"] && it["enforcementAction"] == action
            };
            let violations = list(&checked.report["violations"]).iter().filter(is_own);
            BTreeSet::from_iter(violations.map(|it| {
                [
                    &it["constraint"]["name"],
                    &it["constraint"]["binding"],
                    &it["message"],
                ]
                .map(|it| text(it).to_owned())
            }))
        };
        let ((warnings, denial), denials) = (admit(&client, pod).await?, ours("deny"));
        assert_eq!(ours("warn"), warnings, "{pod}");
        match &denial {
            Some(denial) => assert!(
                denials.contains(denial),
                "{pod}: {denial:?} is not in {denials:?}"
            ),
            None => assert_eq!(denials, BTreeSet::new(), "{pod}"),
        }
        warned += warnings.len();
        denied += usize::from(denial.is_some());
        clean += usize::from(warnings.is_empty() && denial.is_none());
    }
    println!(
        "{} Pods: {warned} warnings, {denied} denied, {clean} clean",
        pods.len()
    );
    assert!(
        warned > 60 && denied > 30 && clean > 30,
        "too little was tested"
    );
    Ok(())
}
