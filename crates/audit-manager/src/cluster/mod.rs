//! Reads a cluster: once, for one audit, or through feeds that follow it.

mod api;
mod discovery;
mod documents;
mod events;
mod feed;
mod header;
mod namespaces;
mod pager;
mod plan;
pub mod survey;
mod sync;

use std::{collections::HashMap, sync::Arc};

pub use api::{Api, ApiError, FIELD_MANAGER, Form};
pub use discovery::{Discovery, Resource};
pub use documents::{crds_resource, read_documents, read_sources, templates_resource};
pub use events::Change;
pub use feed::{Delivery, Depth, Feed, Feeds, Health, Update};
use futures::{StreamExt, stream};
pub use header::Header;
use namespaces::Namespaces;
pub use namespaces::namespaces_resource;
pub use pager::Pager;
use parking_lot::Mutex;
use plan::{Family, Listing};
use policy_engine::Gvk;

use crate::{
    coverage::{Coverage, Gap, Reason},
    evaluation::{Claim, Claims, Job, Namespace, Pool, RawObject, Sink, needs},
    policies::Policies,
};

const CONCURRENT_LISTS: usize = 4;

#[derive(Debug, Clone, Copy)]
pub struct Scope {
    pub page_size: u32,
    /// Gatekeeper's `--audit-from-cache`.
    pub synced_only: bool,
}

/// Evaluates every object that some constraint can match. What it cannot reach is in the coverage.
pub async fn audit(
    api: &Api,
    policies: Arc<Policies>,
    scope: Scope,
    sink: Arc<dyn Sink>,
) -> anyhow::Result<Coverage> {
    let mut coverage = policies.coverage.clone();
    let discovery = discover(api, &policies, &mut coverage).await;
    let namespaces = async {
        let needed = discovery.resources.iter().any(|resource| {
            (0..policies.ids.len())
                .any(|index| needs::reads_namespace(&policies, &resource.gvk, index))
        });
        if needed {
            Namespaces::list(api, scope.page_size).await
        } else {
            Namespaces::default()
        }
    };
    let (namespaces, mut synced) = tokio::join!(
        namespaces,
        sync::sync(api, &discovery, &policies, scope.page_size, &mut coverage)
    );

    let families = survey::audited(&discovery, &policies, scope, &synced.starved, &mut coverage);
    synced.lists.retain(|gvk, _| {
        families
            .iter()
            .flatten()
            .any(|listing| listing.resource.gvk == *gvk)
    });

    let pool = Pool::start(policies.clone(), synced.inventory, sink)?;
    let feeder = Feeder {
        api,
        policies: &policies,
        scope,
        namespaces,
        listed: Mutex::new(synced.lists),
        pool: &pool,
    };
    let feeds: Vec<_> = families
        .iter()
        .map(|family| feeder.feed_family(family))
        .collect();
    coverage.gaps.extend(
        stream::iter(feeds)
            .buffer_unordered(CONCURRENT_LISTS)
            .concat()
            .await,
    );
    pool.finish(&mut coverage).await?;
    coverage.gaps.sort();
    coverage.warnings.sort();
    Ok(coverage)
}

/// Audits one object that was already read, against the cluster's inventory.
pub async fn audit_one(
    api: &Api,
    policies: Arc<Policies>,
    page_size: u32,
    object: RawObject,
    namespace: Namespace,
    sink: Arc<dyn Sink>,
) -> anyhow::Result<Coverage> {
    let mut coverage = policies.coverage.clone();
    let discovery = discover(api, &policies, &mut coverage).await;
    let synced = sync::sync(api, &discovery, &policies, page_size, &mut coverage).await;
    let constraints = (0..policies.ids.len())
        .filter(|index| {
            policies.may_match(*index, &object.name.gvk, !object.name.namespace.is_empty())
        })
        .filter(|index| !synced.starved.contains(index))
        .collect();
    let claim = Claim {
        constraints,
        first_sighting: true,
    };
    let pool = Pool::start(policies, synced.inventory, sink)?;
    pool.submit([Job {
        object,
        namespace,
        claim,
    }])
    .await;
    pool.finish(&mut coverage).await?;
    Ok(coverage)
}

async fn discover(api: &Api, policies: &Policies, coverage: &mut Coverage) -> Discovery {
    let discovery = Discovery::run(api, |group| survey::wants_group(policies, group)).await;
    discovery.unwrap_or_else(|error| {
        coverage.gaps.push(survey::blind_gap(policies, &error));
        Discovery::default()
    })
}

/// Moves objects from the API server to the pool.
struct Feeder<'a> {
    api: &'a Api,
    policies: &'a Policies,
    scope: Scope,
    namespaces: Namespaces,
    listed: Mutex<HashMap<Gvk, Vec<RawObject>>>,
    pool: &'a Pool,
}

impl Feeder<'_> {
    async fn feed_family(&self, family: &Family) -> Vec<Gap> {
        let (mut claims, mut gaps) = (Claims::default(), Vec::new());
        for listing in family {
            if let Err(error) = self.feed(listing, &mut claims).await {
                let gap = Gap::new(
                    Reason::ListFailed,
                    &listing.resource.gvk,
                    format!("cannot list it: {error}"),
                );
                gaps.push(gap.affecting(self.policies.ids_of(&listing.constraints)));
            }
        }
        gaps
    }

    async fn feed(&self, listing: &Listing, claims: &mut Claims) -> Result<(), ApiError> {
        let listed = self.listed.lock().remove(&listing.resource.gvk);
        if let Some(objects) = listed {
            self.submit(listing, objects, claims).await;
            return Ok(());
        }
        let mut pager = Pager::new(self.api, &listing.resource, "", self.scope.page_size);
        while let Some(page) = pager.next().await? {
            self.submit(listing, page, claims).await;
        }
        Ok(())
    }

    async fn submit(&self, listing: &Listing, objects: Vec<RawObject>, claims: &mut Claims) {
        let reads_namespace = listing
            .constraints
            .iter()
            .any(|index| needs::reads_namespace(self.policies, &listing.resource.gvk, *index));
        let mut jobs = Vec::with_capacity(objects.len());
        for object in objects {
            let name = &object.name;
            if self.scope.synced_only && self.policies.settings.excludes_from_sync(name) {
                continue;
            }
            let claim = match object.uid.as_str() {
                "" => claims.claim(
                    &format!("{}/{}/{}", name.gvk, name.namespace, name.name),
                    &listing.constraints,
                ),
                uid => claims.claim(uid, &listing.constraints),
            };
            let Some(claim) = claim else { continue };
            let namespace = match reads_namespace && !name.namespace.is_empty() {
                true => self.namespaces.get(self.api, &name.namespace).await,
                false => Namespace::Absent,
            };
            jobs.push(Job {
                object,
                namespace,
                claim,
            });
        }
        self.pool.submit(jobs).await;
    }
}
