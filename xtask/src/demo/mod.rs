//! `cargo xtask demo`: one control plane, and one scene for each controller.

mod audit;
mod cosi;
mod scan;
mod token;

use std::time::Duration;

use anyhow::Result;
use testbed::{ControlPlane, programs};

use crate::table::heading;

pub async fn run(keep: bool) -> Result<()> {
    let audit_manager = testbed::binary("audit-manager")?;
    let token_requestor = testbed::binary("token-requestor")?;
    let kubectl = keep
        .then(|| programs::find(programs::KUBECTL))
        .transpose()?;

    let cluster = ControlPlane::start().await?;
    let version = cluster.get("/version").await?;
    let (major, minor) = (&version["major"], &version["minor"]);
    let text = crate::audit::text;
    println!(
        "Started etcd and kube-apiserver {}.{} on loopback.\n",
        text(major),
        text(minor)
    );

    let controllers = [
        audit::show(&cluster, &audit_manager).await?,
        token::show(&cluster, &token_requestor).await?,
    ];

    let cosi = cosi::show(&cluster).await?;
    let (scan_operator, _job_runner) = scan::show(&cluster, &cosi.store).await?;
    audit::write_report(&cluster, &audit_manager).await?;

    let Some(kubectl) = kubectl else {
        return Ok(());
    };
    println!();
    heading("Everything runs until Ctrl-C. In another terminal:");
    println!("  export KUBECONFIG={}", cluster.kubeconfig().display());
    println!(
        "  export PATH=\"{}:$PATH:{}\"",
        audit_manager.parent().unwrap_or(&audit_manager).display(),
        kubectl.parent().unwrap_or(&kubectl).display()
    );
    println!("  export COSI_ENDPOINT={}", cosi.driver_address);
    println!("  export DEMO_STORE={}", cosi.store_variables.display());
    println!("  kubectl get constraints");
    println!("Stop a controller to run it with flags of your own.");
    let mut running = Vec::from_iter(controllers.iter().chain(&cosi.processes));
    running.push(&scan_operator);
    loop {
        cluster.api_server().ensure_running()?;
        cosi.store.process().ensure_running()?;
        running.retain(|process| {
            let alive = process.ensure_running();
            alive.inspect_err(|end| eprintln!("{end}")).is_ok()
        });
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
