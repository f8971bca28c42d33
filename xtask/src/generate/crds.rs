//! The CRDs. scan-operator's come from its types, and the others from the chart's files.

use anyhow::Result;

use super::{Files, NEVER_PRUNED, files_below, read, reference::output_of, yaml_header};

/// A folder of the chart's files, the folder of `deploy/` that it goes to, and a note.
const WRITTEN: [(&str, &str, &str); 4] = [
    (
        "audit-manager",
        "audit-manager",
        "# For a cluster without Gatekeeper. Do not apply this beside Gatekeeper, which brings its own.\n",
    ),
    (
        "audit-manager/policy-reports",
        "audit-manager/policy-reports",
        "",
    ),
    (
        "audit-manager/open-reports",
        "audit-manager/open-reports",
        "",
    ),
    ("cosi", "cosi-crds", ""),
];

pub async fn files() -> Result<Files> {
    let mut files = Files::new();
    for (source, folder, note) in WRITTEN {
        let source = format!("deploy/chart/files/{source}");
        let mut text = yaml_header(&source) + note;
        for path in files_below(&source)? {
            if path
                .rsplit_once('/')
                .is_some_and(|(parent, _)| parent == source)
            {
                for crd in read(&path)?.split("\n---\n") {
                    text = text + "---\n" + never_pruned(crd).trim_end() + "\n";
                }
            }
        }
        files.insert(format!("deploy/{folder}/crds.yaml"), text);
    }
    let scans = output_of("scan-operator", &["crds"]).await?;
    // deploy/scan-operator/crds.yaml is a link to this file. Helm would warn about a link in the chart.
    files.insert("deploy/chart/files/scan-operator/crds.yaml".into(), scans);
    Ok(files)
}

/// Edits the text, to keep its comments and anchors.
fn never_pruned(crd: &str) -> String {
    const ANNOTATIONS: &str = "\n  annotations:\n";
    let annotated = format!("{ANNOTATIONS}    {NEVER_PRUNED}\n");
    if crd.contains(ANNOTATIONS) {
        crd.replacen(ANNOTATIONS, &annotated, 1)
    } else {
        crd.replacen("\nspec:\n", &format!("{annotated}spec:\n"), 1)
    }
}
