//! One audit of a cluster. It only reads.

mod api;
mod discovery;
mod documents;
mod namespaces;
mod pager;
mod plan;
mod sync;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub use api::{Api, ApiError};
use discovery::Discovery;
pub use discovery::Resource;
pub use documents::{read_documents, templates_resource};
use futures::{StreamExt, stream};
use namespaces::Namespaces;
pub use pager::Pager;
use parking_lot::Mutex;
use plan::{Family, Listing};
use policy_engine::Gvk;

use crate::{
    coverage::{Coverage, Gap, Reason, Warning},
    evaluation::{Claims, Job, Namespace, Pool, RawObject, Sink},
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
        let needed = policies
            .constraints
            .iter()
            .any(|constraint| constraint.reads_namespace());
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

    let candidates = |resource: &Resource| {
        let mut candidates =
            policies.select(|constraint| constraint.may_match(&resource.gvk, resource.namespaced));
        candidates.retain(|candidate| !synced.starved.contains(candidate));
        candidates
    };
    let mut families = plan::plan(discovery.preferred(), candidates);
    coverage
        .warnings
        .extend(idle_warnings(&families, &policies, &coverage));
    if scope.synced_only {
        let is_synced =
            |resource: &&Resource| policies.settings.synced_kinds().contains(&resource.gvk);
        let narrowed = plan::plan(discovery.resources.iter().filter(is_synced), candidates);
        coverage
            .warnings
            .extend(unsynced_warnings(&families, &narrowed, &policies));
        families = narrowed;
    }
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

async fn discover(api: &Api, policies: &Policies, coverage: &mut Coverage) -> Discovery {
    let users = |group: &str| policies.select(|constraint| constraint.may_match_group(group));
    let is_synced = |group: &str| {
        policies
            .settings
            .synced_kinds()
            .iter()
            .any(|gvk| gvk.group == group)
    };
    let gap = |subject: &str, error: &ApiError| {
        Gap::new(
            Reason::DiscoveryFailed,
            subject,
            format!("cannot discover its kinds: {error}"),
        )
    };
    match Discovery::run(api, |group| is_synced(group) || !users(group).is_empty()).await {
        Ok(discovery) => {
            for (api_version, error) in &discovery.failures {
                let users = users(&Gvk::new(api_version, "").group);
                coverage.gaps.extend(
                    (!users.is_empty())
                        .then(|| gap(api_version, error).affecting(policies.ids_of(&users))),
                );
            }
            discovery
        }
        Err(error) => {
            coverage
                .gaps
                .push(gap("the API server", &error).affecting(&policies.ids));
            Discovery::default()
        }
    }
}

/// The kinds that a plan lists for a constraint.
fn kinds_for(families: &[Family], constraint: usize) -> BTreeSet<&str> {
    let listings = families
        .iter()
        .flatten()
        .filter(|listing| listing.constraints.contains(&constraint));
    listings
        .map(|listing| listing.resource.gvk.kind.as_str())
        .collect()
}

/// A wrong `apiGroups` or a misspelt kind otherwise just reads as 0.
fn idle_warnings(families: &[Family], policies: &Policies, coverage: &Coverage) -> Vec<Warning> {
    let enforced = policies.select(|constraint| constraint.enforcement().applies());
    let idle = enforced
        .into_iter()
        .filter(|index| kinds_for(families, *index).is_empty())
        .map(|index| &policies.ids[index]);
    let unexplained = idle.filter(|id| coverage.gaps_of(id).next().is_none());
    unexplained
        .map(|id| Warning::about(id, "it matches no kind that the cluster serves".to_owned()))
        .collect()
}

fn unsynced_warnings(all: &[Family], synced: &[Family], policies: &Policies) -> Vec<Warning> {
    let warning = |(index, id)| {
        let skipped = Vec::from_iter(&kinds_for(all, index) - &kinds_for(synced, index)).join(", ");
        (!skipped.is_empty()).then(|| {
            Warning::about(
                id,
                format!("--audit-from-cache skips the kinds that are not synced: {skipped}"),
            )
        })
    };
    policies
        .ids
        .iter()
        .enumerate()
        .filter_map(warning)
        .collect()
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
            .any(|index| self.policies.constraints[*index].reads_namespace());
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
