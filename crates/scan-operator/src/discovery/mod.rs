//! Keeps a ScheduledScan for each Service port, Ingress host and image that an admin's template suits.
//!
//! The unit of work is a namespace, so that its limit holds with any number of shards. `targets`
//! decides which addresses may be scanned, and `template` what a tenant's text can become.

mod act;
mod observe;
mod plan;
mod settings;
mod stop;
mod targets;
mod template;
#[cfg(test)]
mod tests;
mod unchecked;
mod views;
mod watches;

use std::{collections::HashMap, sync::Arc};

use ctrl_common::{Context, Failure, Key, Meta, Next, Reconciler};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use prometheus::IntGaugeVec;
use tokio::sync::watch;

pub use self::watches::start;
use self::{
    plan::{Counts, Memory},
    settings::Settings,
    views::NamespaceView,
    watches::Stores,
};
use crate::api::ScheduledScan;

/// The label by which a namespace opts in, and its value.
const OPT_IN: (&str, &str) = ("flotilla/discovery", "enabled");
const UNCLEAR: &str = "the namespace's label flotilla/discovery has a value other than enabled";
/// The label of a discovered ScheduledScan. It holds the template's name.
pub const DISCOVERED_BY: &str = "flotilla/discovered-by";
/// The annotation that holds a discovered ScheduledScan's own namespace and name, which a copy's differ from.
const DISCOVERED_AS: &str = "flotilla/discovered-as";
/// The annotation that says why nothing checks the target of a ScheduledScan, which is suspended for that.
const UNCHECKED: &str = "flotilla/unchecked-because";
/// The annotation that holds what a discovered ScheduledScan scans.
pub const TARGET: &str = "flotilla/target";
/// The annotation that says why discovery has suspended a ScheduledScan.
const SUSPENDED_BECAUSE: &str = "flotilla/suspended-because";
/// The annotation that identifies all that discovery last applied.
const DIGEST: &str = "flotilla/digest";

/// Whether discovery has made this schedule. A user's copy of one is the user's.
pub fn is_discovered(schedule: &ScheduledScan) -> bool {
    let key = Key::of(schedule);
    let made_as = schedule.annotation(DISCOVERED_AS);
    schedule.labels().contains_key(DISCOVERED_BY)
        && made_as.and_then(|it| it.split_once('/')) == Some((key.namespace(), key.name()))
}

struct Discovery {
    context: Context,
    /// `None` while discovery is off.
    settings: watch::Sender<Option<Arc<Settings>>>,
    stores: Stores,
    /// By the namespace's key.
    memories: Mutex<HashMap<Key, Memory>>,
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
        let memory = self.memories.lock().get(&key).cloned();
        let memory = memory.unwrap_or_default();
        let seen = observe::watched(&self.stores, namespace);
        let mut plan = plan::plan(&settings, &seen, &memory, Timestamp::now());
        if plan.has_writes() {
            // Watches lag one another. A new schedule scans at once, and a deleted one loses its runs.
            let seen = observe::live(self.context.cluster(), &self.stores, &settings, namespace);
            plan = plan::plan(&settings, &seen.await?, &memory, Timestamp::now());
        }
        self.count(&key, &plan.counts);
        match std::mem::take(&mut plan.memory) {
            memory if memory == Memory::default() => self.memories.lock().remove(&key),
            memory => self.memories.lock().insert(key, memory),
        };
        act::act(&self.context, &namespace.name, plan).await
    }

    fn forget(&self, key: &Key, _: Option<&NamespaceView>) {
        self.memories.lock().remove(key);
        self.count(key, &Counts::default());
    }
}

impl Discovery {
    fn count(&self, namespace: &Key, counts: &Counts) {
        for (state, count) in counts.by_state() {
            self.set_count(namespace.name(), state, count);
        }
    }

    fn set_count(&self, namespace: &str, state: &str, count: usize) {
        let labels = [namespace, state];
        match count {
            0 => _ = self.targets.remove_label_values(&labels),
            count => self.targets.with_label_values(&labels).set(count as i64),
        }
    }
}
