//! The work that no call asks for: updating old policies, and removing what a killed probe left.

use std::time::Duration;

use ctrl_common::Backoff;

use crate::{isolation::Probe, request, service::Driver};

/// A pass is repeated, since a replica of an older version may still grant keys during an upgrade.
const INTERVAL: Duration = Duration::from_secs(3600);
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), INTERVAL);

/// Starts it in the background, together with a first probe that tells the operator early.
pub fn start(driver: &Driver) {
    let (probing, driver) = (driver.clone(), driver.clone());
    tokio::spawn(async move { probing.isolation.ensure(&probing.store).await });
    tokio::spawn(async move {
        let (mut failures, mut is_verified) = (0, driver.store.is_verified);
        loop {
            // A store that was down at the start has yet to show that it fits the back end.
            if !is_verified {
                let verified = driver.store.verify().await;
                let verified = verified.inspect_err(|error| tracing::error!("{error:#}"));
                is_verified = verified.unwrap_or(false);
            }
            let is_done = is_verified && pass(&driver).await;
            failures = if is_done { 0 } else { failures + 1 };
            let pause = match failures {
                0 => INTERVAL,
                _ => RETRY.delay(failures),
            };
            tokio::time::sleep(pause).await;
        }
    });
}

/// Visits every account, whatever happens to the others. Returns whether all went well.
async fn pass(driver: &Driver) -> bool {
    let users = match driver.store.accounts.names().await {
        Ok(users) => users,
        Err(status) => {
            tracing::warn!("cannot update the accounts: {}", status.message());
            return false;
        }
    };
    let mut is_complete = true;
    for user in users {
        let outcome = match Probe::abandoned(driver.store.clone(), &user) {
            Some(probe) => probe.clean_up().await,
            None if request::check_account(&user).is_ok() => {
                let _turn = driver.subjects.lock(&user).await;
                driver.store.accounts.update(&user).await
            }
            None => Ok(()),
        };
        if let Err(status) = outcome {
            tracing::warn!(user, "cannot update the account: {}", status.message());
            is_complete = false;
        }
    }
    if is_complete {
        tracing::info!("the accounts are up to date");
    }
    is_complete
}
