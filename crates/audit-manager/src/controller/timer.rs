//! The timer that both modes audit on.

use tokio::time::{Instant, sleep, sleep_until};

use super::{
    audit_log,
    shared::{RETRY, Shared},
};

/// Runs `audit` each interval, and sooner after a failure. It is told when the next one is due.
pub async fn audit_for_ever(
    shared: &Shared,
    mut audit: impl AsyncFnMut(Instant) -> anyhow::Result<()>,
) {
    let mut failures = 0;
    loop {
        let due = Instant::now() + shared.interval();
        match audit(due).await {
            Ok(()) => {
                failures = 0;
                // The allocator would keep an audit's memory until the next one.
                mimalloc::collect(true);
                sleep_until(due).await;
            }
            Err(error) => {
                failures += 1;
                shared.metrics.audit_failed();
                audit_log::audit_failed(&error);
                sleep(RETRY.delay(failures).min(shared.interval())).await;
            }
        }
    }
}
