//! Holds reconciles back while some caches may show a restored cluster and others the lost one.
//!
//! A controller that saw a Scan as it was before a restore, and its Job as it is after, would take
//! the running Job for one that is no longer needed.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use tokio::{sync::watch, time::Instant};

/// A watch that stays broken, for lack of a permission for instance, holds the work up once and for this long.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

/// A reconciler may read any cache of its process, so all watches share this.
pub(crate) static RECOVERY: LazyLock<Recovery> = LazyLock::new(Recovery::default);

#[derive(Clone, Default)]
pub(crate) struct Recovery(watch::Sender<Interruptions>);

#[derive(Default)]
pub(crate) struct Interruptions {
    /// For each interrupted watch, until when it holds reconciles back.
    holds: HashMap<u64, Option<Instant>>,
    count: u64,
}

impl Interruptions {
    /// `None` if reconciles may start.
    pub(crate) fn held_until(&self) -> Option<Instant> {
        let latest = self.holds.values().flatten().max();
        latest.copied().filter(|until| Instant::now() < *until)
    }
}

impl Recovery {
    /// Wakes its owner when a hold may have ended.
    pub(crate) fn subscribe(&self) -> watch::Receiver<Interruptions> {
        self.0.subscribe()
    }

    pub(super) fn interrupt(&self) -> Interruption {
        let mut id = 0;
        self.0.send_if_modified(|all| {
            all.count += 1;
            id = all.count;
            all.holds.insert(id, None);
            false
        });
        Interruption(self.clone(), id)
    }
}

/// Lives until a watch has resumed, or its owner has been given a whole new list.
pub(super) struct Interruption(Recovery, u64);

impl Interruption {
    /// This watch must list again. If a restore is why, every other interrupted watch is out of date too.
    pub(super) fn hold_reconciles(&self) {
        self.0.0.send_modify(|all| {
            for hold in all.holds.values_mut() {
                hold.get_or_insert(Instant::now() + LONGEST_HOLD);
            }
        });
    }
}

impl Drop for Interruption {
    fn drop(&mut self) {
        let Self(Recovery(all), id) = self;
        all.send_if_modified(|all| all.holds.remove(id).flatten().is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_new_list_holds_reconciles_until_every_watch_is_back_but_not_for_ever() {
        let recovery = Recovery::default();
        let is_held = || recovery.subscribe().borrow().held_until().is_some();
        let [scans, jobs] = [(); 2].map(|()| recovery.interrupt());
        assert!(!is_held());
        jobs.hold_reconciles();
        drop(jobs);
        assert!(is_held());
        drop(scans);
        assert!(!is_held());

        let _refused = recovery.interrupt();
        recovery.interrupt().hold_reconciles();
        assert!(is_held());
        tokio::time::sleep(LONGEST_HOLD).await;
        recovery.interrupt().hold_reconciles();
        assert!(!is_held());
    }
}
