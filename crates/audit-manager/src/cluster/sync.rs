//! Builds `data.inventory` for one audit, from the kinds that the Config and the SyncSets name.

use std::{collections::HashMap, time::Instant};

use futures::{StreamExt, stream};
use policy_engine::{Gvk, Inventory, Projection, Twins};

use super::{Api, CONCURRENT_LISTS, Discovery, Pager, survey};
use crate::{
    coverage::{Coverage, Gap, Reason},
    evaluation::{RawObject, needs},
    policies::Policies,
};

#[derive(Default)]
pub struct Synced {
    pub inventory: Inventory,
    /// Kept so that a kind that is audited too is listed once, and seen the same in both roles.
    pub lists: HashMap<Gvk, Vec<RawObject>>,
    /// The constraints that cannot run, as part of the inventory is missing.
    pub starved: Vec<usize>,
}

/// Lists nothing unless some constraint reads the inventory.
pub async fn sync(
    api: &Api,
    discovery: &Discovery,
    policies: &Policies,
    page_size: u32,
    coverage: &mut Coverage,
) -> Synced {
    let started = Instant::now();
    let survey::Synced {
        resources,
        readers,
        mut is_starved,
    } = survey::synced(discovery, policies, coverage);
    let lists: Vec<_> = resources
        .iter()
        .map(|resource| async move {
            (
                &resource.gvk,
                Pager::new(api, resource, "", page_size).collect().await,
            )
        })
        .collect();
    let mut lists = stream::iter(lists).buffer_unordered(CONCURRENT_LISTS);
    let mut synced = Synced::default();
    while let Some((gvk, list)) = lists.next().await {
        let affected =
            |reason, problem| Gap::new(reason, gvk, problem).affecting(policies.ids_of(&readers));
        match list {
            Ok(objects) => {
                let (inserted, unreadable) = insert(&mut synced.inventory, policies, gvk, &objects);
                coverage
                    .gaps
                    .extend(unreadable.map(|problem| affected(Reason::ObjectUnreadable, problem)));
                coverage.synced.insert(gvk.clone(), Some(inserted));
                synced.lists.insert(gvk.clone(), objects);
            }
            Err(error) => {
                coverage.gaps.push(affected(
                    Reason::InventoryUnavailable,
                    format!("cannot list it: {error}"),
                ));
                is_starved = true;
            }
        }
    }
    coverage.sync_seconds = started.elapsed().as_secs_f64();
    if is_starved {
        synced.starved = readers;
    }
    synced
}

/// Gives the number inserted, and the first that could not be.
fn insert(
    inventory: &mut Inventory,
    policies: &Policies,
    gvk: &Gvk,
    objects: &[RawObject],
) -> (u64, Option<String>) {
    let (reads, twins) = (needs::inventory_reads(policies, gvk), Twins::default());
    let (mut inserted, mut unreadable) = (0, None);
    for RawObject { name, json, .. } in objects {
        if policies.settings.excludes_from_sync(name) {
            continue;
        }
        match Projection::decode(json, gvk, &reads) {
            Ok(projection) => {
                inventory.put(name, Some(needs::share(&twins, projection)));
                inserted += 1;
            }
            Err(error) => {
                unreadable.get_or_insert_with(|| format!("data.inventory lacks {name}: {error}"));
            }
        }
    }
    (inserted, unreadable)
}
