//! Images for several architectures under one name, and the way to a registry.

use std::path::Path;

use anyhow::{Result, ensure};
use testbed::{Process, SHIPPED, programs};

use crate::images::{self, Buildah, Naming};
use crate::shell::succeed;

/// Returns a store that has a manifest list for each binary, named after it.
pub async fn join_images(
    archives: &Path,
    naming: &Naming,
    architectures: &[String],
) -> Result<Buildah> {
    let buildah = Buildah::new()?;
    for binary in SHIPPED {
        succeed(buildah.command("manifest").args(["create", binary])).await?;
        for architecture in architectures {
            let path = images::archive_for(archives, binary, architecture);
            ensure!(
                path.is_file(),
                "there is no {}: run `cargo xtask release build` on {architecture}",
                path.display()
            );
            let image = format!("oci-archive:{}", path.display());
            succeed(buildah.command("manifest").args(["add", binary, &image])).await?;
        }
        println!("{} for {}", naming.image(binary), architectures.join(", "));
    }
    Ok(buildah)
}

/// The chart goes last, so that it never names an image that is not there.
pub async fn push(lists: &Buildah, chart: &Path, naming: &Naming) -> Result<()> {
    for binary in SHIPPED {
        let destination = format!("docker://{}", naming.image(binary));
        let push = lists.command("manifest").args(["push", "--all", binary]);
        succeed(push.arg(destination)).await?;
    }
    let helm = Process::command(programs::find(programs::HELM)?).arg("push");
    succeed(
        helm.arg(chart)
            .arg(format!("oci://{}/charts", naming.registry)),
    )
    .await?;
    Ok(())
}
