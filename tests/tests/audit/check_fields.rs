//! A violation points to the field at fault, or to one that encloses it.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::{
    kyverno::validating,
    support::*,
    vap::{bound, config_map, policy},
};

const WORKLOAD: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: web
    spec:
      hostIPC: true
      hostPID: true
      securityContext:
        runAsUser: 0
      initContainers:
        - name: setup
          image: good/setup:1
          resources:
            limits: {memory: 1Mi}
      containers:
        - name: app
          image: good/app:1
          resources:
            limits: {memory: 1Mi}
          readinessProbe: {}
        - name: proxy
          image: evil/proxy:latest
          resources:
            requests: {memory: 1Mi}
          securityContext:
            readOnlyRootFilesystem: true
            privileged: true
            capabilities:
              add:
                - CHOWN
                - SYS_ADMIN
        - name: cache
          image: good/cache:1
          resources:
            limits:
              memory: 9Gi
          readinessProbe: {}
";

/// The path from the Pod, and the text of the line, of each violation.
async fn places(policies: &[Value], flags: &[&str]) -> Result<Vec<(String, String)>> {
    let folder = Scratch::new()?;
    let launch = audit_manager()?.args(["check", "-o=json"]).args(flags);
    let launch = launch.arg("-f").arg(folder.write("web.yaml", WORKLOAD)?);
    let launch = launch.args((!policies.is_empty()).then_some("-"));
    let checked = Checked::of(launch.stdin(json_lines(policies)).output().await?)?;
    assert_eq!(checked.gaps(), [""; 0]);
    let place = |violation: &Value| {
        let line = violation["line"].as_u64().unwrap_or_default() as usize;
        let line = WORKLOAD.lines().nth(line - 1).unwrap_or_default();
        let field = text(&violation["field"]).replace("spec.template.", "");
        (field, line.trim().to_owned())
    };
    Ok(list(&checked.report["violations"])
        .iter()
        .map(place)
        .collect())
}

fn rego(body: &str) -> [Value; 2] {
    let code = format!(
        "package p\npod := input.review.object\n\
         containers[c] {{ c := pod.spec[[\"containers\", \"initContainers\"][_]][_] }}\n\
         violation[{{\"msg\": msg}}] {{ {body} }}"
    );
    [template("P", &code), constraint("P", "p", &["/Pod"])]
}

fn at(field: &str, line: &str) -> Vec<(String, String)> {
    vec![(field.to_owned(), line.to_owned())]
}

const IMAGE: (&str, &str) = ("spec.containers[1].image", "image: evil/proxy:latest");
const PRIVILEGED: (&str, &str) = (
    "spec.containers[1].securityContext.privileged",
    "privileged: true",
);
const NO_LIMIT: (&str, &str) = ("spec.containers[1].resources.limits.memory", "resources:");

#[tokio::test]
async fn rego_points_to_the_field_that_it_objects_to() -> Result<()> {
    let cases = [
        (
            r#"c := containers[_]; endswith(c.image, ":latest"); msg := "m""#,
            IMAGE,
        ),
        (
            r#"c := containers[_]; not startswith(c.image, "good/"); msg := sprintf("%v: %v", [c.name, c.image])"#,
            IMAGE,
        ),
        (
            r#"c := containers[_]; not startswith(c.image, "good/"); c.securityContext.privileged; msg := sprintf("%v", [c])"#,
            PRIVILEGED,
        ),
        // The image only exempts, and the name is only printed.
        (
            r#"c := containers[_]; c.image != "x"; not c.resources.limits.memory; msg := c.name"#,
            NO_LIMIT,
        ),
        (
            r#"c := containers[_]; units.parse_bytes(c.resources.limits.memory) > 1e9; msg := c.name"#,
            ("spec.containers[2].resources.limits.memory", "memory: 9Gi"),
        ),
        (
            r#"containers[_].securityContext.capabilities.add[_] == "SYS_ADMIN"; msg := "m""#,
            (
                "spec.containers[1].securityContext.capabilities.add[1]",
                "- SYS_ADMIN",
            ),
        ),
        (
            r#"c := pod.spec.initContainers[_]; object.get(c, ["securityContext", "runAsUser"], pod.spec.securityContext.runAsUser) == 0; msg := c.name"#,
            ("spec.securityContext.runAsUser", "runAsUser: 0"),
        ),
        (
            r#"not pod.metadata.labels.owner; msg := "m""#,
            ("metadata.labels.owner", "labels:"),
        ),
        (
            r#"pod.metadata.labels["app.kubernetes.io/name"] == "web"; msg := "m""#,
            (
                "metadata.labels[app.kubernetes.io/name]",
                "app.kubernetes.io/name: web",
            ),
        ),
        (
            r#"count(pod.spec.containers) > 2; msg := "m""#,
            ("spec.containers", "containers:"),
        ),
        // Printing the name, or an image, does not make it the cause.
        (
            r#"pod.spec.hostPID; msg := pod.metadata.name"#,
            ("spec.hostPID", "hostPID: true"),
        ),
        (
            r#"c := containers[_]; c.securityContext[["privileged", "readOnlyRootFilesystem"][_]]; msg := c.image"#,
            PRIVILEGED,
        ),
        // No one field is at fault.
        (
            r#"pod.spec.hostIPC; pod.spec.hostPID; msg := "m""#,
            ("spec", "spec:"),
        ),
        (r#"msg := "m""#, ("spec.template", "template:")),
    ];
    for (body, (field, line)) in cases {
        assert_eq!(places(&rego(body), &[]).await?, at(field, line), "{body}");
    }
    Ok(())
}

#[tokio::test]
async fn cel_does_so_in_every_kind_of_policy() -> Result<()> {
    let all = |test: &str| format!("object.spec.containers.all(c, {test})");
    let cases = [
        (all("c.image.startsWith('good/')"), IMAGE),
        (
            all("c.image == 'x' || !c.?securityContext.?privileged.orValue(false)"),
            PRIVILEGED,
        ),
        (
            all("c.image == 'x' || c.?resources.?limits.?memory.hasValue()"),
            NO_LIMIT,
        ),
        // No value that is tried mends it, and the image is not to blame for that.
        (
            all("c.image == 'x' || type(c.?readinessProbe.orValue(0)) == map"),
            ("spec.containers[1]", "- name: proxy"),
        ),
        (
            "!object.spec.hostIPC && !object.spec.hostPID".to_owned(),
            ("spec.hostIPC", "hostIPC: true"),
        ),
    ];
    for (expression, (field, line)) in cases {
        // Without a message of its own, a violation would quote the fields that its code names.
        let validations = json!([{"expression": expression, "message": "m"}]);
        let mut template = cel_template("P", "", "Fail");
        template["spec"]["targets"][0]["code"][0]["source"]["validations"] = validations.clone();
        let saying = |it| with(it, "spec.validations", validations.clone());
        let mut policies = vec![template, constraint("P", "p", &["/Pod"])];
        policies.extend(bound(saying(policy("p", "pods", "")), "Deny"));
        policies.push(saying(validating("p", "pods", "")));
        let expected = [at(field, line), at(field, line), at(field, line)].concat();
        assert_eq!(places(&policies, &[]).await?, expected, "{expression}");
    }
    Ok(())
}

#[tokio::test]
async fn pod_security_points_to_the_first_field_of_each_control() -> Result<()> {
    let found = places(&[], &["--pod-security=baseline"]).await?;
    let added = at(
        "spec.containers[1].securityContext.capabilities.add",
        "add:",
    );
    let expected = [
        added,
        at("spec.hostPID", "hostPID: true"),
        at(PRIVILEGED.0, PRIVILEGED.1),
    ];
    assert_eq!(found, expected.concat());
    Ok(())
}

#[tokio::test]
async fn a_generated_pod_points_into_its_template_but_not_to_what_a_mutator_adds() -> Result<()> {
    let apply_to = |group, kind| json!([{"groups": [group], "versions": ["v1"], "kinds": [kind]}]);
    let expansion = json!({
        "apiVersion": "expansion.gatekeeper.sh/v1alpha1", "kind": "ExpansionTemplate", "metadata": {"name": "pods"},
        "spec": {"applyTo": apply_to("apps", "Deployment"), "templateSource": "spec.template", "generatedGVK": {"version": "v1", "kind": "Pod"}},
    });
    let pruning = json!({
        "apiVersion": "mutations.gatekeeper.sh/v1", "kind": "ModifySet", "metadata": {"name": "chown"},
        "spec": {
            "applyTo": apply_to("", "Pod"), "location": "spec.containers[name: proxy].securityContext.capabilities.add",
            "parameters": {"operation": "prune", "values": {"fromList": ["CHOWN"]}},
        },
    });
    let policy =
        rego(r#"containers[_].securityContext.capabilities.add[_] == "SYS_ADMIN"; msg := "m""#);
    let list = "spec.containers[1].securityContext.capabilities.add";
    let expanded = [&policy[..], &[expansion]].concat();
    assert_eq!(
        places(&expanded, &[]).await?,
        at(&format!("{list}[1]"), "- SYS_ADMIN")
    );
    for policies in [expanded, policy.to_vec()] {
        let mutated = [&policies[..], std::slice::from_ref(&pruning)].concat();
        assert_eq!(places(&mutated, &[]).await?, at(list, "add:"));
    }
    Ok(())
}

#[tokio::test]
async fn an_object_that_is_looked_up_may_be_the_cause_and_a_parameter_is_not() -> Result<()> {
    let limits = config_map("shop", "limits", json!({"most": "1"}));
    let test = |map: &str| format!("string(object.spec.?hostPID.orValue(true)) == {map}.data.most");
    let lookup = test("resource.Get('v1', 'configmaps', 'shop', 'limits')");
    let policies = [validating("few", "pods", &lookup), limits.clone()];
    assert_eq!(places(&policies, &[]).await?, at("", "apiVersion: apps/v1"));

    let [policy, binding] = bound(policy("few", "pods", &test("params")), "Deny");
    let kind = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    for namespace in [json!("shop"), Value::Null] {
        let reference =
            json!({"name": "limits", "namespace": namespace, "parameterNotFoundAction": "Deny"});
        let policies = [
            with(policy.clone(), "spec.paramKind", kind.clone()),
            with(binding.clone(), "spec.paramRef", reference),
            limits.clone(),
        ];
        assert_eq!(
            places(&policies, &[]).await?,
            at("spec.hostPID", "hostPID: true")
        );
    }
    Ok(())
}
