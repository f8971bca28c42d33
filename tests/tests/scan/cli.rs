//! The commands, and the start-up checks.

use anyhow::Result;
use testbed::Process;

use crate::support::*;

#[tokio::test]
async fn the_shipped_crds_are_current() -> Result<()> {
    let generated = Process::command(testbed::binary("scan-operator")?)
        .arg("crds")
        .quiet()
        .output()
        .await?;
    let shipped =
        std::fs::read_to_string(testbed::workspace_root().join("deploy/scan-operator/crds.yaml"))?;
    assert!(
        generated.stdout == shipped,
        "run: cargo run --bin scan-operator crds > deploy/scan-operator/crds.yaml"
    );
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() -> Result<()> {
    let lab = Lab::new("settings").await?;
    let output = lab
        .operator()?
        .arg("--zap-time-encoding=iso8601")
        .env("URL_EXPIRATION_HOOK", "1d")
        .output()
        .await?;
    assert!(
        !output.status.success() && output.stderr.contains("URL_EXPIRATION_HOOK"),
        "{output:?}"
    );
    Ok(())
}
