//! One control plane for the tests that need one.

use anyhow::Result;
use testbed::ControlPlane;
use tokio::sync::OnceCell;

pub async fn cluster() -> Result<&'static ControlPlane> {
    static CLUSTER: OnceCell<ControlPlane> = OnceCell::const_new();
    CLUSTER.get_or_try_init(ControlPlane::start).await
}
