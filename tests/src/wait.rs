//! Waiting on conditions.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// How long every wait lasts unless told otherwise. Only a failing test waits this long, so it is
/// sized for a heavily loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Repeats `check` until it returns `Ok`, and gives that value.
///
/// An `Err` means "not yet". After [`PATIENCE`] the last one is returned, under `description`.
pub async fn eventually<T>(description: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(PATIENCE, description, check).await
}

/// [`eventually`], with another time limit.
pub async fn eventually_within<T>(
    limit: Duration,
    description: &str,
    mut check: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(10);
    let mut last_error = anyhow!("the first check never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last_error = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(100));
    }
    Err(last_error.context(format!(
        "gave up after {limit:?} waiting until {description}"
    )))
}
