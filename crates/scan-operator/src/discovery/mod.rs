//! Keeps a ScheduledScan for each Service port, Ingress host and image that an admin's template suits.
//!
//! The unit of work is a namespace, so that its limit holds with any number of shards. `targets`
//! decides which addresses may be scanned, and `template` what a tenant's text can become.

mod act;
mod observe;
mod plan;
mod settings;
mod targets;
mod template;
#[cfg(test)]
mod tests;
mod views;
mod watches;

use std::{collections::HashMap, sync::Arc, time::Duration};

use ctrl_common::{Context, Failure, Key, Next, Reconciler};
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::IntGaugeVec;
use tokio::sync::watch;

use self::{
    plan::{Counts, UnusedSince},
    views::NamespaceView,
    watches::Stores,
};
pub use self::{settings::Settings, watches::start};

/// The label by which a namespace opts in, and its value.
const OPT_IN: (&str, &str) = ("flotilla/discovery", "enabled");
/// The label of a discovered ScheduledScan. It holds the template's name.
pub const DISCOVERED_BY: &str = "flotilla/discovered-by";
/// The annotation that holds what a discovered ScheduledScan scans.
const TARGET: &str = "flotilla/target";
/// The annotation that says why discovery has suspended a ScheduledScan.
const SUSPENDED_BECAUSE: &str = "flotilla/suspended-because";
/// The annotation that identifies all that discovery last applied.
const DIGEST: &str = "flotilla/digest";

/// The endpoint of a pod that has ended looks foreign until Kubernetes has removed it.
const ENDPOINT_LAG: Duration = Duration::from_secs(2);

struct Discovery {
    context: Context,
    /// `None` while discovery is off.
    settings: watch::Sender<Option<Arc<Settings>>>,
    stores: Stores,
    /// By the namespace's key. A restart forgets these times, which only delays a deletion.
    unused_since: Mutex<HashMap<Key, UnusedSince>>,
    targets: IntGaugeVec,
}

impl Reconciler<NamespaceView> for Discovery {
    async fn reconcile(&self, namespace: &mut NamespaceView) -> Result<Next, Failure> {
        let (key, settings) = (Key::global(&namespace.name), self.settings.borrow().clone());
        // The end of a list wakes every namespace.
        let Some(settings) = settings.filter(|it| self.stores.have_listed(it)) else {
            self.forget(&key, None);
            return Ok(Next::OnChange);
        };
        let unused = self.unused_since.lock().get(&key).cloned();
        let unused = unused.unwrap_or_default();
        let seen = observe::watched(&self.stores, namespace);
        let mut plan = plan::plan(&settings, &seen, &unused, Timestamp::now());
        if plan.has_writes() {
            if !plan.to_stop.is_empty() {
                tokio::time::sleep(ENDPOINT_LAG).await;
            }
            // Watches lag one another. A new schedule scans at once, and a deleted one loses its runs.
            let seen = observe::live(self.context.cluster(), &self.stores, &settings, namespace);
            plan = plan::plan(&settings, &seen.await?, &unused, Timestamp::now());
        }
        self.count(&key, &plan.counts);
        match std::mem::take(&mut plan.unused_since) {
            unused if unused.is_empty() => self.unused_since.lock().remove(&key),
            unused => self.unused_since.lock().insert(key, unused),
        };
        act::act(&self.context, &namespace.name, plan).await
    }

    fn forget(&self, key: &Key, _: Option<&NamespaceView>) {
        self.unused_since.lock().remove(key);
        self.count(key, &Counts::default());
    }
}

impl Discovery {
    fn count(&self, namespace: &Key, counts: &Counts) {
        for (state, count) in counts.by_state() {
            let labels = [namespace.name(), state];
            match count {
                0 => _ = self.targets.remove_label_values(&labels),
                count => self.targets.with_label_values(&labels).set(count as i64),
            }
        }
    }
}
