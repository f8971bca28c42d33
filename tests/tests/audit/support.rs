use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Output, Process, Proxy, eventually, free_port, http_get};

pub const CONSTRAINTS: &str = "/apis/constraints.gatekeeper.sh/v1beta1";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const TEMPLATES: &str = "/apis/templates.gatekeeper.sh/v1/constrainttemplates";

/// Flags every object that has the label `bad`, with that label's value in the message.
pub const FLAG_BAD: &str = r#"package flag
violation[{"msg": msg, "details": {"label": label}}] {
  label := input.review.object.metadata.labels.bad
  msg := sprintf("bad: %v", [label])
}"#;

/// Never ends.
pub const SPIN: &str = r#"package spin
violation[{"msg": "never"}] {
  n := numbers.range(1, 3000)
  n[_] + n[_] + n[_] < 0
}"#;

pub fn template(kind: &str, rego: &str) -> Value {
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1",
        "kind": "ConstraintTemplate",
        "metadata": {"name": kind.to_lowercase()},
        "spec": {"crd": {"spec": {"names": {"kind": kind}}}, "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}]},
    })
}

/// A template with one validation in CEL.
pub fn cel_template(kind: &str, expression: &str, failure_policy: &str) -> Value {
    let source =
        json!({"failurePolicy": failure_policy, "validations": [{"expression": expression}]});
    let code = json!([{"engine": "K8sNativeValidation", "source": source}]);
    let targets = json!([{"target": "admission.k8s.gatekeeper.sh", "code": code}]);
    with(template(kind, ""), "spec.targets", targets)
}

/// A constraint on the kinds, each `group/Kind`.
pub fn constraint(kind: &str, name: &str, kinds: &[&str]) -> Value {
    let kinds: Vec<_> = kinds
        .iter()
        .filter_map(|kind| kind.split_once('/'))
        .map(|(group, kind)| json!({"apiGroups": [group], "kinds": [kind]}))
        .collect();
    json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": {"match": {"kinds": kinds}}})
}

/// An AuditException for every constraint of the kind `Flag`, with more fields of its `spec`.
pub fn exception(name: &str, mut spec: Value) -> Value {
    let defaults = [
        ("policies", json!([{"kind": "Flag", "name": "*"}])),
        ("reason", json!("it is known")),
    ];
    for (key, value) in defaults {
        if spec.get(key).is_none() {
            spec[key] = value;
        }
    }
    json!({"apiVersion": "audit.flotilla.dev/v1alpha1", "kind": "AuditException", "metadata": {"name": name}, "spec": spec})
}

pub fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path
        .split('.')
        .fold(&mut object, |object, key| &mut object[key]) = value;
    object
}

pub fn bad(kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": {"bad": "yes"}}})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn config(spec: Value) -> Value {
    json!({"apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config", "metadata": {"name": "config", "namespace": "gatekeeper-system"}, "spec": spec})
}

/// The CRD of a kind in the version `v1`, whose objects may have any fields.
pub fn open_crd(group: &str, kind: &str, plural: &str, scope: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub fn json_lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

pub fn audit_manager() -> Result<Launch> {
    Ok(Process::command(testbed::binary("audit-manager")?))
}

/// What `check -o json` printed.
pub struct Checked {
    pub code: Option<i32>,
    pub report: Value,
}

impl Checked {
    pub fn of(output: Output) -> Result<Self> {
        Ok(Self {
            code: output.status.code(),
            report: serde_json::from_str(&output.stdout).with_context(|| format!("{output:?}"))?,
        })
    }

    /// `constraint: group/Kind name` for each violation.
    pub fn violations(&self) -> Vec<String> {
        let describe = |violation: &Value| {
            let [group, kind, name] =
                ["group", "kind", "name"].map(|key| text(&violation["object"][key]));
            format!(
                "{}: {group}/{kind} {name}",
                text(&violation["constraint"]["name"])
            )
        };
        list(&self.report["violations"])
            .iter()
            .map(describe)
            .collect()
    }

    /// `exception: name` for each excepted violation.
    pub fn excepted(&self) -> Vec<String> {
        let describe = |it: &Value| {
            format!(
                "{}: {}",
                text(&it["exception"]["name"]),
                text(&it["object"]["name"])
            )
        };
        list(&self.report["excepted"])
            .iter()
            .map(describe)
            .collect()
    }

    /// The message of each warning.
    pub fn warnings(&self) -> Vec<&str> {
        let warnings = list(&self.report["coverage"]["warnings"]).iter();
        warnings.map(|warning| text(&warning["message"])).collect()
    }

    /// `reason subject` for each gap.
    pub fn gaps(&self) -> Vec<String> {
        gaps(&self.report["coverage"])
    }
}

pub fn gaps(coverage: &Value) -> Vec<String> {
    list(&coverage["gaps"])
        .iter()
        .map(|gap| format!("{} {}", text(&gap["reason"]), text(&gap["subject"])))
        .collect()
}

/// A report's text, with `TIME` for the time of the audit.
pub fn without_time(report: &str) -> String {
    let time = regex::Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC").expect("it is valid");
    time.replace_all(report, "TIME").into_owned()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `check`, with `documents` on standard input.
pub async fn check(documents: &[&[Value]], flags: &[&str]) -> Result<Checked> {
    let launch = audit_manager()?
        .args(["check", "-o", "json", "-f", "-"])
        .args(flags);
    Checked::of(
        launch
            .stdin(json_lines(&documents.concat()))
            .output()
            .await?,
    )
}

/// `check --cluster`, with `policies` on standard input.
pub fn check_cluster(kubeconfig: &Path, policies: &[Value]) -> Result<Launch> {
    Ok(audit_manager()?
        .args(["check", "--cluster", "-o", "json"])
        .args((!policies.is_empty()).then_some("-f=-"))
        .env("KUBECONFIG", kubeconfig)
        .stdin(json_lines(policies)))
}

/// A control plane with the shipped CRDs and RBAC.
pub struct Cluster {
    pub api: ControlPlane,
    pub account: PathBuf,
}

impl Cluster {
    pub async fn start() -> Result<Self> {
        let api = ControlPlane::start().await?;
        api.apply_path(testbed::workspace_root().join("deploy/audit-manager"))
            .await?;
        let account = api
            .service_account_kubeconfig("gatekeeper-system", "audit-manager")
            .await?;
        Ok(Self { api, account })
    }

    /// A controller that audits every second as its ServiceAccount, behind a proxy.
    pub async fn controller(&self, pod: &str, flags: &[&str]) -> Result<Controller> {
        let (proxy, port) = (Proxy::start(&self.account).await?, free_port()?);
        let process = audit_manager()?
            .args([
                "--audit-interval=1",
                "--leader-elect=false",
                &format!("--health-addr=127.0.0.1:{port}"),
                &format!("--metrics-bind-address=127.0.0.1:{port}"),
            ])
            .args(flags)
            .env("POD_NAME", pod)
            .env("KUBECONFIG", proxy.kubeconfig())
            .spawn()?;
        Ok(Controller {
            process,
            proxy,
            port,
        })
    }

    /// Writes what Gatekeeper's audit pod does when it has dealt with a template.
    pub async fn gatekeeper_reports_on(&self, template: &str) -> Result<()> {
        let stored = &self.api.get(&format!("{TEMPLATES}/{template}")).await?["metadata"];
        let report = json!({
            "apiVersion": "status.gatekeeper.sh/v1beta1", "kind": "ConstraintTemplatePodStatus",
            "metadata": {"name": format!("gatekeeper--audit--0-{template}"), "namespace": "gatekeeper-system",
                "labels": {"internal.gatekeeper.sh/constrainttemplate-name": template}},
            "status": {"id": "gatekeeper-audit-0", "operations": ["audit", "generate", "mutation-status", "status"],
                "templateUID": stored["uid"], "observedGeneration": stored["generation"]},
        });
        self.api.apply(&report).await.map(drop)
    }

    /// Waits until the status of the object at `path` passes `test`.
    pub async fn status(&self, path: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(
            &format!("the status of {path} is as expected"),
            async || {
                let status = self.api.get(path).await?["status"].take();
                ensure!(test(&status), "it is {status}");
                Ok(status)
            },
        )
        .await
    }

    /// [`Self::status`] for a constraint, named `kind/name`.
    pub async fn audited(&self, constraint: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        self.status(&format!("{CONSTRAINTS}/{constraint}"), test)
            .await
    }

    pub async fn total(&self, constraint: &str, total: u64) -> Result<Value> {
        self.audited(constraint, |status| {
            status["totalViolations"] == total && status["coverage"]["complete"] == true
        })
        .await
    }
}

pub struct Controller {
    pub process: Process,
    pub proxy: Proxy,
    /// Of the metrics and the probes.
    pub port: u16,
}

impl Controller {
    /// Waits until one scrape has every one of these lines.
    pub async fn metrics(&self, lines: &[&str]) -> Result<()> {
        eventually("the metrics are as expected", async || {
            let (_, page) = http_get(self.port, "/metrics").await?;
            let missing: Vec<_> = lines
                .iter()
                .filter(|line| !page.lines().any(|served| served == **line))
                .collect();
            ensure!(missing.is_empty(), "{missing:?} are not in\n{page}");
            Ok(())
        })
        .await
    }

    /// The value of one series.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        eventually(&format!("there is {series}"), async || {
            let (_, page) = http_get(self.port, "/metrics").await?;
            let value = page
                .lines()
                .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
            Ok(value
                .with_context(|| format!("it is not in\n{page}"))?
                .parse()?)
        })
        .await
    }

    /// The `violation_audited` lines between the last `audit_finished` and its `audit_started`.
    pub fn last_audit(&self) -> Option<Vec<Value>> {
        let mut lines = self.process.json_logs();
        lines.truncate(
            lines
                .iter()
                .rposition(|line| line["event_type"] == "audit_finished")?,
        );
        lines.drain(
            ..lines
                .iter()
                .rposition(|line| line["event_type"] == "audit_started")?,
        );
        lines.retain(|line| line["event_type"] == "violation_audited");
        Some(lines)
    }

    /// The path of each list begun so far.
    pub fn lists(&self) -> Vec<String> {
        let mut requests = self.proxy.requests();
        requests.retain(|request| {
            request.query("limit").is_some() && request.query("continue").is_none()
        });
        requests
            .iter()
            .map(|request| request.path().to_owned())
            .collect()
    }

    /// Waits for the end of an audit that started after this call.
    pub async fn next_audit(&self) -> Result<()> {
        let started = self.process.logs().matches("audit_started").count();
        self.process
            .wait_for_nth_log("audit_started", started + 2)
            .await
            .map(drop)
    }

    /// The paths written to so far, apart from the Lease and from questions about permissions.
    pub fn writes(&self) -> Vec<String> {
        let requests = self.proxy.requests();
        let paths = requests
            .iter()
            .filter(|request| request.is_write())
            .map(|request| request.path());
        paths
            .filter(|path| !path.contains("/leases") && !path.ends_with("accessreviews"))
            .map(str::to_owned)
            .collect()
    }

    pub fn logged(&self, event_type: &str) -> Vec<Value> {
        self.process
            .json_logs()
            .into_iter()
            .filter(|line| line["event_type"] == event_type)
            .collect()
    }
}
