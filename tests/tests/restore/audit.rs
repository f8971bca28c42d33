//! audit-manager's part. It audits once, so no later audit can make up for a fault.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, workspace_root};

use crate::{install, launch, until};

const CONSTRAINTS: &str = "/apis/constraints.gatekeeper.sh/v1beta1";
const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports";
const EDITED_CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/edited.constraints.gatekeeper.sh";

pub struct Audit<'a> {
    cluster: &'a ControlPlane,
    pub process: Process,
}

/// Its message is `word`, the constraint's parameter and the object's name. Its schema names `word`.
fn template(kind: &str, word: &str) -> Value {
    let rego = format!(
        r#"package x
violation[{{"msg": concat(" ", ["{word}", input.parameters.word, input.review.name])}}] {{
  input.review.object.metadata.labels.bad == "{kind}"
}}"#
    );
    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}, word: {"type": "string"}}});
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1",
        "kind": "ConstraintTemplate",
        "metadata": {"name": kind.to_lowercase()},
        "spec": {
            "crd": {"spec": {"names": {"kind": kind}, "validation": {"openAPIV3Schema": schema}}},
            "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}],
        },
    })
}

fn constraint(kind: &str, word: &str) -> Value {
    let spec = json!({"match": {"kinds": [{"apiGroups": [""], "kinds": ["ConfigMap"]}]}, "parameters": {"word": word}});
    json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": "maps"}, "spec": spec})
}

fn offender(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"bad": kind}}})
}

impl<'a> Audit<'a> {
    /// After the restore, `Undone` has an earlier generation than the controller knows, `Edited` the
    /// same with another spec, and `Redone` the same violation under an earlier status.
    pub async fn start(cluster: &'a ControlPlane) -> Result<Self> {
        let account = install(cluster, "gatekeeper-system", "audit-manager").await?;
        cluster
            .apply_path(workspace_root().join("deploy/audit-manager/policy-reports"))
            .await?;
        let process = launch("audit-manager", &account)?
            .args(["--audit-interval=3600", "--audit-status-interval=100ms"])
            // A new term as the leader would start with an audit.
            .args(["--leader-elect=false", "--policy-reports"])
            .spawn()?;
        let this = Self { cluster, process };
        let policies =
            ["Undone", "Edited", "Redone"].map(|it| [template(it, "old"), constraint(it, "old")]);
        cluster.apply_all(policies.as_flattened()).await?;
        cluster
            .apply_all(&[offender("Undone", "a"), offender("Edited", "b")])
            .await?;
        this.reports(["old old a", "old old b", ""]).await?;
        Ok(this)
    }

    pub async fn lost(&self) -> Result<()> {
        let objects = [
            template("Undone", "lost"),
            offender("Undone", "gone"),
            template("Edited", "lost"),
            constraint("Edited", "lost"),
            offender("Redone", "c"),
        ];
        self.cluster.apply_all(&objects).await?;
        self.reports(["lost old a, lost old gone", "lost lost b", "old old c"])
            .await?;
        self.has_parameter("lost").await
    }

    pub async fn edit(&self) -> Result<()> {
        let objects = [
            template("Edited", "new"),
            constraint("Edited", "new"),
            offender("Redone", "c"),
        ];
        self.cluster.apply_all(&objects).await
    }

    pub async fn recovered(&self) -> Result<()> {
        self.reports(["old old a", "new new b", "old old c"])
            .await?;
        self.has_parameter("new").await
    }

    /// Waits until the statuses and the PolicyReports hold just these messages.
    async fn reports(&self, expected: [&str; 3]) -> Result<()> {
        let messages = |list: &Value| {
            let entries = list.as_array().into_iter().flatten();
            let mut messages = Vec::from_iter(entries.filter_map(|it| it["message"].as_str()));
            messages.sort_unstable();
            messages.join(", ")
        };
        for (kind, expected) in ["Undone", "Edited", "Redone"].into_iter().zip(expected) {
            let path = format!("{CONSTRAINTS}/{}/maps", kind.to_lowercase());
            until(self.cluster, &path, |constraint| {
                let status = &constraint["status"];
                status["coverage"]["complete"] == true
                    && messages(&status["violations"]) == expected
            })
            .await?;
            let path = format!("{REPORTS}?labelSelector=flotilla/constraint-kind%3D{kind}");
            until(self.cluster, &path, |list| {
                messages(&list["items"][0]["results"]) == expected
            })
            .await?;
        }
        Ok(())
    }

    async fn has_parameter(&self, name: &str) -> Result<()> {
        let pointer = format!(
            "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/parameters/properties/{name}"
        );
        until(self.cluster, EDITED_CRD, |crd| {
            crd.pointer(&pointer).is_some()
        })
        .await
        .map(drop)
    }
}
