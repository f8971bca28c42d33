//! Keeps the ledger's policies current, and a feed running for each kind that they need.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context as _;
use policy_engine::{Gvk, Reads};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Watcher;
use crate::{
    cluster::{Depth, Discovery, Feed, Feeds, Form, Resource, namespaces_resource, survey},
    controller::{
        RETRY,
        ledger::{Kind, Message, Plan},
        snapshot::Loaded,
    },
    coverage::Coverage,
    evaluation::needs,
    policies::Policies,
};

/// An aggregated API can serve a new kind without a change to its APIService.
const REDISCOVERY: Duration = Duration::from_secs(600);

struct Followed {
    resource: Resource,
    gvk: Arc<Gvk>,
    feed: Feed,
    reads: Reads,
    treatment: Treatment,
}

/// All but the reads that decides what is kept of a kind's objects.
#[derive(PartialEq)]
struct Treatment {
    is_audited: bool,
    is_synced: bool,
    is_context: bool,
    exclusions: Value,
}

pub struct Planner<'a> {
    watcher: &'a Watcher<'a>,
    feeds: Feeds<Message>,
    followed: BTreeMap<Gvk, Followed>,
    loaded: Loaded,
}

impl<'a> Planner<'a> {
    pub fn new(watcher: &'a Watcher<'a>) -> Self {
        let (shared, inbox) = (watcher.shared, watcher.ledger.inbox.clone());
        let feeds = Feeds::new(
            &shared.api,
            shared.args.policy.audit_chunk_size,
            shared.interval(),
            inbox,
        );
        Self {
            watcher,
            feeds,
            followed: BTreeMap::new(),
            loaded: Loaded::default(),
        }
    }

    pub async fn plan_for_ever(&mut self) {
        let Watcher {
            shared,
            library,
            replan,
            ..
        } = self.watcher;
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let outcome = self.plan().await;
            failures = if matches!(outcome, Ok(true)) {
                0
            } else {
                failures + 1
            };
            let retry = Instant::now() + RETRY.delay(failures).min(shared.interval());
            if self.watcher.note_planning(outcome.err()) {
                tokio::time::sleep_until(retry).await;
                continue;
            }
            loop {
                let unasked = match library.lock().hears_of_kinds() {
                    _ if failures > 0 => retry,
                    true => started + REDISCOVERY.max(shared.interval()),
                    false => started + shared.interval(),
                };
                let due = library
                    .lock()
                    .next_plan(started)
                    .map_or(unasked, |asked| asked.min(unasked));
                if timeout_at(due, replan.notified()).await.is_err() {
                    break;
                }
            }
        }
    }

    /// Tells whether discovery left nothing in doubt.
    async fn plan(&mut self) -> anyhow::Result<bool> {
        let Watcher {
            shared,
            library,
            replan,
            ledger,
            ..
        } = self.watcher;
        let (groups, known) = {
            let library = library.lock();
            (library.groups(), library.resources())
        };
        let (discovery, is_sure_of_policies) = self
            .discover(|group| groups.iter().any(|wanted| wanted == group), known)
            .await?;
        library.lock().arrange(&discovery);
        while !library.lock().is_ready() {
            replan.notified().await;
        }
        let documents = library.lock().take_documents();
        if let Some(documents) = documents {
            self.loaded = Loaded::new(shared, documents).await?;
        }

        let policies = self.loaded.policies.clone();
        let known = self
            .followed
            .values()
            .map(|followed| followed.resource.clone())
            .collect();
        let (discovery, is_sure) = self
            .discover(|group| survey::wants_group(&policies, group), known)
            .await?;
        let mut coverage = policies.coverage.clone();
        let synced = survey::synced(&discovery, &policies, &mut coverage);
        let wanted = self.wanted_kinds(&discovery, &synced, &mut coverage);
        let mut before = std::mem::take(&mut self.followed);
        let kinds = wanted
            .into_values()
            .map(|(resource, kind)| self.follow(before.remove(&resource.gvk), resource, kind))
            .collect();
        let starved = if synced.is_starved {
            synced.readers
        } else {
            Vec::new()
        };
        let plan = Plan {
            loaded: self.loaded.clone(),
            kinds,
            coverage,
            starved,
        };
        // With no wait since the new feeds were started, the plan arrives before their objects.
        ledger.tell(|ledger| ledger.replan(plan));
        Ok(is_sure && is_sure_of_policies)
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

    fn wanted_kinds(
        &self,
        discovery: &Discovery,
        synced: &survey::Synced,
        coverage: &mut Coverage,
    ) -> Wanted {
        let policies: &Policies = &self.loaded.policies;
        let (mut wanted, mut namespace_readers) = (Wanted::new(), Vec::new());
        for family in survey::audited(
            discovery,
            policies,
            self.watcher.shared.scope(),
            &[],
            coverage,
        ) {
            let mut earlier = Vec::new();
            for listing in family {
                let (resource, kind) = (&listing.resource, want(&mut wanted, &listing.resource));
                let reads_namespace = |index: &&usize| {
                    resource.namespaced && needs::reads_namespace(policies, &resource.gvk, **index)
                };
                namespace_readers.extend(listing.constraints.iter().filter(reads_namespace));
                kind.reads = needs::audit_reads(policies, &resource.gvk, &listing.constraints);
                (kind.constraints, kind.earlier) = (listing.constraints, earlier.clone());
                earlier.push(kind.gvk.clone());
            }
        }
        for resource in &synced.resources {
            let kind = want(&mut wanted, resource);
            kind.reads
                .merge(&needs::inventory_reads(policies, &resource.gvk));
            kind.inventory_readers.clone_from(&synced.readers);
        }
        if !namespace_readers.is_empty() {
            let kind = want(&mut wanted, &namespaces_resource());
            kind.reads
                .merge(&needs::namespace_reads(policies, &namespace_readers));
            kind.namespace_readers = namespace_readers;
        }
        wanted
    }

    /// Lists the kind again only if what is kept of it no longer serves.
    fn follow(&mut self, before: Option<Followed>, resource: Resource, mut kind: Kind) -> Kind {
        let config = self.loaded.documents.config.as_ref();
        let treatment = Treatment {
            is_audited: !kind.constraints.is_empty(),
            is_synced: !kind.inventory_readers.is_empty(),
            is_context: !kind.namespace_readers.is_empty(),
            exclusions: config
                .map(|config| config.value["spec"]["match"].clone())
                .unwrap_or_default(),
        };
        // Identities of one kind compare fastest when they share this.
        kind.gvk = before
            .as_ref()
            .map_or(kind.gvk, |before| before.gvk.clone());
        let form = Form::covering(&kind.reads);
        let serves = |before: &Followed| {
            before.treatment == treatment
                && before.reads.covers(&kind.reads)
                // Or a Secret's data would go on arriving after the last policy that read it.
                && Form::covering(&before.reads) == form
                && before.resource.plural == resource.plural
        };
        let feed = match before.filter(serves) {
            Some(before) => before.feed,
            None => self.feeds.start(&resource, "", Depth::Objects(form)),
        };
        kind.feed = feed.id;
        let (gvk, reads) = (kind.gvk.clone(), kind.reads.clone());
        self.followed.insert(
            resource.gvk.clone(),
            Followed {
                resource,
                gvk,
                feed,
                reads,
                treatment,
            },
        );
        kind
    }
}

type Wanted = BTreeMap<Gvk, (Resource, Kind)>;

fn want<'a>(wanted: &'a mut Wanted, resource: &Resource) -> &'a mut Kind {
    let new = || {
        (
            resource.clone(),
            Kind {
                gvk: Arc::new(resource.gvk.clone()),
                ..Kind::default()
            },
        )
    };
    &mut wanted.entry(resource.gvk.clone()).or_insert_with(new).1
}
