//! Keeps the worker's plan current, and a feed running for each kind that it needs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context as _;
use audit_core::Plan;
use flotilla_policy::Gvk;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::{watcher::Watcher, worker::Call};
use crate::{
    cluster::{Depth, Discovery, Feed, Feeds, Form, Resource, plan, server_version},
    controller::shared::RETRY,
    policies::Policies,
};

/// An aggregated API can serve a new kind without a change to its APIService.
const REDISCOVERY: Duration = Duration::from_secs(600);

pub struct Planner<'a> {
    watcher: &'a Watcher<'a>,
    feeds: Feeds<Call>,
    followed: BTreeMap<Gvk, (Resource, Feed)>,
    policies: Arc<Policies>,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn new(watcher: &'a Watcher<'a>) -> Self {
        let (shared, inbox) = (watcher.shared, watcher.worker.inbox.clone());
        let page_size = shared.args.policy.audit_chunk_size;
        Self {
            watcher,
            feeds: Feeds::new(&shared.api, page_size, shared.interval(), inbox),
            followed: BTreeMap::new(),
            policies: Arc::default(),
            plan: Plan::default(),
        }
    }

    pub async fn plan_for_ever(&mut self) {
        let (watcher, interval) = (self.watcher, self.watcher.shared.interval());
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let planned = self.plan().await;
            let is_sure = matches!(planned, Ok(true));
            failures = if is_sure { 0 } else { failures + 1 };
            let retry = Instant::now() + RETRY.delay(failures).min(interval);
            if watcher.note_planning(planned.err()) {
                tokio::time::sleep_until(retry).await;
                continue;
            }
            loop {
                let unasked = match watcher.policy_watch.lock().hears_of_kinds() {
                    _ if failures > 0 => retry,
                    true => started + REDISCOVERY.max(interval),
                    false => started + interval,
                };
                let asked = watcher.policy_watch.lock().next_plan(started);
                let expiry = self.time_to_expiry().map(|left| Instant::now() + left);
                let due = asked.into_iter().chain(expiry).fold(unasked, Instant::min);
                if timeout_at(due, watcher.replan.notified()).await.is_err() {
                    break;
                }
            }
        }
    }

    /// How long it is until an exception expires. Zero if one has since the policies were loaded.
    fn time_to_expiry(&self) -> Option<Duration> {
        let left = self
            .policies
            .next_expiry()?
            .duration_since(Timestamp::now());
        Some(left.try_into().unwrap_or_default())
    }

    /// Tells whether discovery left nothing in doubt.
    async fn plan(&mut self) -> anyhow::Result<bool> {
        if self.time_to_expiry() == Some(Duration::ZERO) {
            self.watcher.policy_watch.lock().outdate();
        }
        let (shared, is_sure_of_policies) = (self.watcher.shared, self.load().await?);
        let policies = self.policies.clone();
        let known = self.followed.values().map(|(resource, _)| resource.clone());
        let is_wanted = |group: &str| plan::wants_group(&policies, group);
        let (discovery, is_sure) = self.discover(is_wanted, known.collect()).await?;
        let mut plan = plan::for_cluster(&discovery, &policies, shared.args.audit_from_cache);
        let mut before = std::mem::take(&mut self.followed);
        for (gvk, kind) in &mut plan.kinds {
            kind.has_moved = (before.get(gvk))
                .is_some_and(|(old, _)| old.plural != discovery.resource(gvk).plural);
        }
        // Lists take turns in this order. A policy that has its context before its objects evaluates
        // them as they arrive, together with the other policies.
        let mut kinds = Vec::from_iter(&plan.kinds);
        kinds.sort_by_key(|(_, kind)| !kind.is_context());
        for (gvk, kind) in kinds {
            let resource = discovery.resource(gvk);
            let feed = match before.remove(gvk) {
                Some((_, feed)) if plan.can_keep(&self.plan, gvk) => feed,
                _ => (self.feeds).start(&resource, "", Depth::Objects(Form::covering(&kind.reads))),
            };
            self.followed.insert(gvk.clone(), (resource, feed));
        }
        // No feed has run since the old ones ended and the new ones started, so the worker gets this
        // plan after all that the old ones delivered, and before anything from the new ones.
        self.plan = plan.clone();
        let worker = &self.watcher.worker;
        worker.tell(|worker| worker.replan(policies, plan));
        Ok(is_sure && is_sure_of_policies)
    }

    /// Loads the policies, if any document has changed. Tells whether discovery left nothing in doubt.
    async fn load(&mut self) -> anyhow::Result<bool> {
        let (shared, policy_watch) = (self.watcher.shared, &self.watcher.policy_watch);
        // No watch tells of an upgrade of the API server.
        if let Some(known) = self.policies.documents.server_version
            && (server_version(&shared.api).await).is_ok_and(|now| now != known)
        {
            policy_watch.lock().outdate();
        }
        loop {
            let (groups, known) = {
                let watch = policy_watch.lock();
                (watch.groups(), watch.resources())
            };
            let is_wanted = |group: &str| groups.iter().any(|wanted| wanted == group);
            let (discovery, is_sure) = self.discover(is_wanted, known).await?;
            policy_watch.lock().arrange(&discovery);
            while !policy_watch.lock().is_ready() {
                self.watcher.replan.notified().await;
            }
            let Some(documents) = policy_watch.lock().take_documents() else {
                return Ok(is_sure);
            };
            // A document may refer to objects that are not followed yet.
            let queries = shared.compiler.sources.queries(&documents);
            if !policy_watch.lock().ask(queries) {
                self.policies = shared.load(documents).await?;
                return Ok(is_sure);
            }
        }
    }

    async fn discover(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut known: Vec<Resource>,
    ) -> anyhow::Result<(Discovery, bool)> {
        let api = &self.watcher.shared.api;
        let mut discovery = Discovery::run(api, &wanted)
            .await
            .context("cannot discover its kinds")?;
        known.retain(|resource| wanted(&resource.gvk.group));
        let is_sure = discovery.confirm_losses(api, known).await && discovery.failures.is_empty();
        Ok((discovery, is_sure))
    }
}
