//! How soon a standby leads, with the default Lease timing.

use std::time::{Duration, Instant};

use anyhow::Result;
use testbed::{ControlPlane, Process, Signal};
use xtask::audit::Installation;
use xtask::table;

const ROUNDS: u32 = 5;
/// The default of `--leader-elect-retry-period`.
const RENEWAL: Duration = Duration::from_secs(2);
const LEADING: &str = "became the leader";

pub async fn run() -> Result<()> {
    let program = testbed::release_binary("audit-manager")?;
    let cluster = ControlPlane::start().await?;
    let installation = Installation::new(&cluster, &program, None).await?;
    table::heading(&format!(
        "failover: from the signal until the other audit-manager leads, {ROUNDS} times"
    ));

    let mut leader: Process = installation.command().spawn()?;
    leader.wait_for_log(LEADING).await?;
    let mut rows = Vec::new();
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut times = Vec::new();
        for round in 0..ROUNDS {
            let standby = installation.command().spawn()?;
            standby.wait_for_log("standing by").await?;
            // The time depends on where in the renewal cycle the signal falls, so try all of it.
            tokio::time::sleep(RENEWAL * round / ROUNDS).await;
            let signalled = Instant::now();
            leader.signal(signal)?;
            standby.wait_for_log(LEADING).await?;
            times.push(signalled.elapsed());
            leader = standby;
        }
        times.sort();
        let seconds = |time: &Duration| format!("{:.2} s", time.as_secs_f64());
        rows.push([
            signal.to_string(),
            seconds(&times[times.len() / 2]),
            seconds(&times[times.len() - 1]),
        ]);
    }
    table::print(["", "MEDIAN", "LONGEST"], &rows);
    Ok(())
}
