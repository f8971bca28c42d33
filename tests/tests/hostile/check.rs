//! `audit-manager check` on a hostile file, beside a healthy policy and object.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::Scratch;

use crate::cap::{MEBIBYTES, all_pass, capped, survive};

#[derive(Clone, Copy)]
pub enum Expect {
    /// The audit is complete, and the file brings a violation.
    Works,
    /// The audit is incomplete, for a cause that contains this.
    Refused(&'static str),
}

/// A template and its constraint on Pods, as JSON lines.
pub fn policy(kind: &str, engine: &str, source: Value) -> String {
    let target = json!({"target": "admission.k8s.gatekeeper.sh", "code": [{"engine": engine, "source": source}]});
    let template = json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate",
        "metadata": {"name": kind.to_lowercase()},
        "spec": {"crd": {"spec": {"names": {"kind": kind}}}, "targets": [target]},
    });
    let constraint = json!({
        "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": "c"},
        "spec": {"match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}},
    });
    format!("{template}\n{constraint}\n")
}

pub async fn check(file: &Path, mebibytes: usize, timeout: &str, expect: Expect) -> Result<()> {
    // It reads all of each Pod, so that every level of one is visited.
    let rego = r#"package p
        violation[{"msg": "seen"}] { count(json.marshal(input.review.object)) > 0 }"#;
    let bystander = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bystander"}});
    let folder = Scratch::new()?;
    let healthy = format!(
        "{}{bystander}\n",
        policy("Healthy", "Rego", json!({"rego": rego}))
    );
    let command = capped("audit-manager", mebibytes)?
        .args(["check", "-o", "json"])
        .flag("--evaluation-timeout", timeout)
        .arg("-f")
        .arg(file)
        .arg("-f")
        .arg(folder.write("healthy.jsonl", healthy)?);
    let output = survive(command).await?;

    let report: Value = serde_json::from_str(&output.stdout)?;
    let violations = report["violations"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let is_healthy = |found: &Value| {
        found["constraint"]["kind"] == "Healthy" && found["object"]["name"] == "bystander"
    };
    ensure!(
        violations.iter().any(is_healthy),
        "the healthy object was not audited: {:.600}",
        output.stderr
    );
    let gaps = report["coverage"]["gaps"].to_string();
    let is_as_expected = match expect {
        Expect::Works => output.status.code() == Some(1) && violations.len() > 1,
        Expect::Refused(cause) => output.status.code() == Some(2) && gaps.contains(cause),
    };
    ensure!(
        is_as_expected,
        "{}, {} violations, gaps {gaps:.600}",
        output.status,
        violations.len()
    );
    Ok(())
}

/// Each case is a name, a file's text and the outcome. No evaluation ends for lack of time.
pub async fn check_all(cases: Vec<(&str, String, Expect)>) -> Result<()> {
    let (folder, mut outcomes) = (Scratch::new()?, Vec::new());
    for (name, text, expect) in cases {
        outcomes.push((
            name,
            check(&folder.write("hostile", text)?, MEBIBYTES, "10m", expect).await,
        ));
    }
    all_pass(outcomes)
}
