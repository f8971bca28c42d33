//! Suspends discovered schedules while nothing checks their targets.
//!
//! This is a controller of its own, because discovery's permissions go with its settings. It has
//! its own field manager too, so that a release leaves a user's or discovery's suspension in place.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Context, Failure, Key, Meta, Next, Reconciler};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Discovery, UNCHECKED, UNCLEAR, is_discovered,
    stop::{self, Stop},
};
use crate::{
    api::{ScheduledScan, State},
    scan::Scans,
    text::quotable,
    watches::SCANS_BY_SCHEDULE,
};

const FIELD_MANAGER: &str = "flotilla-discovery-unchecked";
/// The first list of a large cluster's pods takes a while, and should suspend nothing.
const LONGEST_LIST: Duration = Duration::from_secs(300);
/// A watch that loses its permission wakes nobody.
const RECHECK: Duration = Duration::from_secs(60);

pub struct Unchecked {
    scans: Arc<Scans>,
    discovery: Arc<Discovery>,
    /// Since when a store that discovery needs has not been current.
    unlisted_since: Mutex<Option<Instant>>,
    /// The schedules that the metric counts.
    counted: Mutex<HashSet<Key>>,
}

impl Reconciler<ScheduledScan> for Unchecked {
    async fn reconcile(&self, schedule: &mut ScheduledScan) -> Result<Next, Failure> {
        let (key, context) = (Key::of(schedule), &self.scans.context);
        if schedule.is_deleted() || !is_discovered(schedule) {
            self.count(&key, false);
            return Ok(Next::OnChange);
        }
        self.count(&key, schedule.annotation(UNCHECKED).is_some());
        // Discovery ends the suspension, once it has checked the target.
        let Some(reason) = self.reason(&key) else {
            return Ok(Next::After(RECHECK));
        };
        if !schedule.spec.suspend || schedule.annotation(UNCHECKED) != Some(reason) {
            *schedule = apply(context, schedule, Some(reason)).await?;
            self.count(&key, true);
            let note = format!("suspended, since nothing checks its target: {reason}");
            (context.events()).warning(&schedule.object_ref(&()), "NotScanned", &note);
        }
        let scans = self.scans.stores.scans.find(&SCANS_BY_SCHEDULE, &key);
        let scans = stop::scans_of(schedule, &scans, State::Scanning);
        if !scans.is_empty() {
            let stop = Stop {
                schedule: Arc::new(schedule.clone()),
                scans,
                is_late: false,
            };
            stop.act(context.cluster()).await?;
        }
        Ok(Next::After(RECHECK))
    }

    fn forget(&self, key: &Key, _: Option<&ScheduledScan>) {
        self.count(key, false);
    }
}

impl Unchecked {
    pub fn new(scans: Arc<Scans>, discovery: Arc<Discovery>) -> Self {
        Self {
            scans,
            discovery,
            unlisted_since: Mutex::default(),
            counted: Mutex::default(),
        }
    }

    /// Why nothing checks the schedule's target, if that is so.
    fn reason(&self, schedule: &Key) -> Option<&'static str> {
        // No Scan starts before the ConfigMap has been read.
        let config = self.scans.config.lock().clone()?;
        let settings = self.discovery.settings.borrow().clone();
        let mut since = self.unlisted_since.lock();
        let is_unlisted = settings
            .as_ref()
            .is_some_and(|it| !self.discovery.stores.have_listed(it));
        *since = is_unlisted.then(|| since.unwrap_or_else(Instant::now));
        let namespace = self
            .discovery
            .stores
            .namespaces
            .get(&Key::global(schedule.namespace()));
        match (settings, &config.discovery) {
            (None, None) => Some("discovery is off"),
            (None, Some(_)) => Some("discovery's settings are not valid"),
            _ if namespace.is_some_and(|it| it.is_unclear) => Some(UNCLEAR),
            (Some(_), _) => (since.is_some_and(|it| it.elapsed() > LONGEST_LIST))
                .then_some("discovery cannot list its objects"),
        }
    }

    fn count(&self, key: &Key, is_unchecked: bool) {
        let mut counted = self.counted.lock();
        let has_changed = match is_unchecked {
            true => counted.insert(key.clone()),
            false => counted.remove(key),
        };
        if has_changed {
            let beside = counted
                .iter()
                .filter(|it| it.namespace() == key.namespace());
            (self.discovery).set_count(key.namespace(), "unchecked", beside.count());
        }
    }
}

/// Suspends the schedule for this reason or, with `None`, releases it.
pub async fn apply(
    context: &Context,
    schedule: &ScheduledScan,
    reason: Option<&str>,
) -> Result<ScheduledScan, Failure> {
    let (name, namespace) = (
        schedule.name_any(),
        schedule.namespace().unwrap_or_default(),
    );
    let mut fields = json!({
        "apiVersion": ScheduledScan::api_version(&()),
        "kind": ScheduledScan::kind(&()),
        "metadata": {"name": name, "uid": schedule.id()},
    });
    if let Some(reason) = reason {
        fields["metadata"]["annotations"] = json!({UNCHECKED: reason});
        fields["spec"] = json!({"suspend": true});
    }
    let api = Api::<ScheduledScan>::namespaced(context.client().clone(), &namespace);
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let applied = api.patch(&name, &params, &Patch::Apply(fields)).await;
    let step = format!("write ScheduledScan {name}");
    applied.map_err(|error| Failure::during(step)(error).map_text(quotable))
}
