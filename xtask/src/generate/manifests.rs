//! The plain manifests: the chart, rendered into a folder for each controller.
//!
//! `kubectl apply -f FOLDER` applies only the CRDs and RBAC, for a controller that runs outside the
//! cluster. So the Deployment is in a subfolder, and kustomize's file has the one of its three
//! names that does not end in `.yaml`.

use anyhow::{Context, Result};
use testbed::{helm, parse_yaml};

use super::{Files, NEVER_PRUNED, yaml_header};

pub const CONTROLLERS: [&str; 5] = [
    "audit-manager",
    "token-requestor",
    "cosi-controller",
    "cosi-sidecar",
    "scan-operator",
];

const NOTES: [(&str, &str); 5] = [
    (
        "token-requestor/account.yaml",
        "With two clusters, both need it.",
    ),
    (
        "token-requestor/source.yaml",
        "For the cluster that has the labelled Secrets.",
    ),
    (
        "token-requestor/target.yaml",
        "For the cluster that has the ServiceAccounts.",
    ),
    (
        "token-requestor/target-secrets.yaml",
        "For the target cluster, if a request names a target Secret.",
    ),
    (
        "token-requestor/target-cleanup.yaml",
        "For the target cluster, if a request sets flotilla/cleanup.",
    ),
];

/// Has kustomize's `images` reach LURKER_IMAGE too.
const IMAGES_IN_VARIABLES: &str = "images:
  - {kind: Deployment, path: 'spec/template/spec/containers[]/env[]/value'}
";

/// The documents of each template, by its path below `templates/`.
pub async fn render() -> Result<Files> {
    let values = "--values=deploy/plain-values.yaml";
    let mut rendered = by_template(&helm::template(&[values]).await?);
    // An option adds its files, but not its flag.
    let optional = [
        values,
        "--set=auditManager.policyReports.enabled=true,auditManager.openReports.enabled=true",
        "--set=scanOperator.openReports.enabled=true",
        "--set-json=scanOperator.config.discovery.templates=[]",
    ];
    for (template, text) in by_template(&helm::template(&optional).await?) {
        rendered.entry(template).or_insert(text);
    }
    Ok(rendered)
}

fn by_template(stream: &str) -> Files {
    let mut templates = Files::new();
    for document in stream.split("---\n# Source: flotilla/templates/") {
        if let Some((template, text)) = document.split_once('\n') {
            let documents = templates.entry(template.to_owned()).or_default();
            *documents += &format!("---\n{}\n", text.trim());
        }
    }
    templates
}

pub fn files(rendered: &Files) -> Result<Files> {
    let mut files = Files::new();
    for (template, documents) in rendered {
        let mut text = yaml_header(&format!("deploy/chart/templates/{template}"));
        if let Some((_, note)) = NOTES.iter().find(|(path, _)| path == template) {
            text += &format!("# {note}\n");
        }
        let objects = parse_yaml(documents)?;
        if let Some(account) = objects.iter().find(|it| it["kind"] == "ServiceAccount") {
            let name = account["metadata"]["namespace"].as_str();
            let name = name.with_context(|| format!("{template}: the account has no namespace"))?;
            text += &format!("---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: {name}\n");
            text += &format!("  annotations:\n    {NEVER_PRUNED}\n");
        }
        files.insert(format!("deploy/{}", path_of(template)), text + documents);
    }

    let header = yaml_header("deploy/chart");
    for controller in CONTROLLERS {
        let mut resources = Vec::from_iter(match controller {
            "token-requestor" => None,
            "cosi-controller" | "cosi-sidecar" => Some("../cosi-crds".to_owned()),
            // kustomize follows no link to a file outside the folder, but it takes another folder.
            "scan-operator" => Some("../chart/files/scan-operator".to_owned()),
            _ => Some("crds.yaml".to_owned()),
        });
        let own = rendered.keys().filter_map(|template| {
            let name = template.strip_prefix(controller)?.strip_prefix('/')?;
            (!name.contains('/')).then(|| path_of(name))
        });
        resources.extend(own);
        let mut text = kustomization(&header, &resources);
        if controller == "scan-operator" {
            text += "configurations:\n  - workload/images.config\n";
            let path = "deploy/scan-operator/workload/images.config";
            files.insert(path.into(), header.clone() + IMAGES_IN_VARIABLES);
        }
        files.insert(format!("deploy/{controller}/Kustomization"), text);
    }
    let crds = kustomization(&header, &["crds.yaml".to_owned()]);
    for folder in ["cosi-crds", "chart/files/scan-operator"] {
        files.insert(format!("deploy/{folder}/Kustomization"), crds.clone());
    }
    Ok(files)
}

fn path_of(template: &str) -> String {
    template.replace("workload.yaml", "workload/deployment.yaml")
}

fn kustomization(header: &str, resources: &[String]) -> String {
    format!(
        "{header}apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n  - {}\n",
        resources.join("\n  - ")
    )
}
