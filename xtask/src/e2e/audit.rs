//! audit-manager on the example policies.

use anyhow::{Result, ensure};
use testbed::{eventually, read_manifests, workspace_root};

use super::site::Site;
use crate::audit::items;

pub const CONSTRAINTS: &str = "/apis/constraints.gatekeeper.sh/v1beta1";

pub async fn finds_violations(site: &Site) -> Result<()> {
    let examples = workspace_root().join("examples/audit");
    let mut objects = read_manifests(examples.join("workloads"))?;
    // The node would try to pull their images.
    objects.retain(|object| object["kind"] != "Pod" && object["kind"] != "Deployment");
    objects.extend(read_manifests(examples.join("policies"))?);
    site.cluster().apply_all(&objects).await?;

    for (constraint, guilty, innocent) in [
        ("requiredlabels/owned-namespaces", "lab", "shop"),
        ("ingressbackends/ingress-backends", "pay", "web"),
    ] {
        eventually(
            &format!("{constraint} lists {guilty}, and not {innocent}"),
            async || {
                let status = site
                    .cluster()
                    .get(&format!("{CONSTRAINTS}/{constraint}"))
                    .await?["status"]
                    .take();
                let lists = |name| {
                    items(&status["violations"])
                        .iter()
                        .any(|violation| violation["name"] == name)
                };
                ensure!(
                    lists(guilty) && !lists(innocent) && status["coverage"]["complete"] == true,
                    "its status is {status}"
                );
                Ok(())
            },
        )
        .await?;
    }
    Ok(())
}
