//! Builds `data.inventory` from the kinds that the Config and the SyncSets name.

use std::{collections::HashMap, time::Instant};

use futures::{StreamExt, stream};
use policy_engine::{Gvk, Inventory};

use super::{Api, CONCURRENT_LISTS, Discovery, Pager};
use crate::{
    coverage::{Coverage, Gap, Reason, Warning},
    evaluation::RawObject,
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
    let readers = policies.select(|constraint| {
        constraint.enforcement().applies() && constraint.template().reads_inventory()
    });
    let mut synced = Synced::default();
    if readers.is_empty() {
        return synced;
    }
    coverage
        .warnings
        .extend(unsynced_warnings(policies, &readers));
    let started = Instant::now();
    let lists: Vec<_> = policies
        .settings
        .synced_kinds()
        .iter()
        .map(|gvk| async move { (gvk, list(api, discovery, gvk, page_size).await) })
        .collect();
    let mut lists = stream::iter(lists).buffer_unordered(CONCURRENT_LISTS);
    while let Some((gvk, list)) = lists.next().await {
        let affected =
            |reason, problem| Gap::new(reason, gvk, problem).affecting(policies.ids_of(&readers));
        let mut count = None;
        match list {
            Ok(Some(objects)) => {
                let included = objects
                    .iter()
                    .filter(|object| !policies.settings.excludes_from_sync(&object.name));
                let (inserted, unreadable) = insert(&mut synced.inventory, included);
                coverage
                    .gaps
                    .extend(unreadable.map(|problem| affected(Reason::ObjectUnreadable, problem)));
                count = Some(inserted);
                synced.lists.insert(gvk.clone(), objects);
            }
            Ok(None) => {
                let warning = |id| {
                    Warning::about(
                        id,
                        format!(
                            "it reads data.inventory, which lacks {gvk}: the cluster does not serve that"
                        ),
                    )
                };
                coverage
                    .warnings
                    .extend(policies.ids_of(&readers).map(warning));
            }
            Err(problem) => {
                coverage
                    .gaps
                    .push(affected(Reason::InventoryUnavailable, problem));
                synced.starved.clone_from(&readers);
            }
        }
        coverage.synced.insert(gvk.clone(), count);
    }
    coverage.sync_seconds = started.elapsed().as_secs_f64();
    synced
}

async fn list(
    api: &Api,
    discovery: &Discovery,
    gvk: &Gvk,
    page_size: u32,
) -> Result<Option<Vec<RawObject>>, String> {
    if let Some((_, error)) = discovery
        .failures
        .iter()
        .find(|(api_version, _)| *api_version == gvk.api_version())
    {
        return Err(format!("cannot discover it: {error}"));
    }
    let Some(resource) = discovery
        .resources
        .iter()
        .find(|resource| resource.gvk == *gvk)
    else {
        return Ok(None);
    };
    Pager::new(api, resource, "", page_size)
        .collect()
        .await
        .map(Some)
        .map_err(|error| format!("cannot list it: {error}"))
}

/// Gives the number inserted, and the first that could not be.
fn insert<'a>(
    inventory: &mut Inventory,
    objects: impl Iterator<Item = &'a RawObject>,
) -> (u64, Option<String>) {
    let (mut inserted, mut unreadable) = (0, None);
    for object in objects {
        match object.parse() {
            Ok(value) => {
                inventory.insert(&value);
                inserted += 1;
            }
            Err(error) => {
                unreadable = unreadable
                    .or_else(|| Some(format!("data.inventory lacks {}: {error}", object.name)))
            }
        }
    }
    (inserted, unreadable)
}

fn unsynced_warnings(policies: &Policies, readers: &[usize]) -> Vec<Warning> {
    let kinds = policies.settings.synced_kinds();
    let warning = |index: &usize| {
        let lacking = match policies.constraints[*index]
            .template()
            .unsynced_kinds(kinds.iter())
        {
            missing if !missing.is_empty() => missing.join(", "),
            _ if kinds.is_empty() => "anything".to_owned(),
            _ => return None,
        };
        Some(Warning::about(
            &policies.ids[*index],
            format!("it reads data.inventory, but no Config or SyncSet syncs {lacking}"),
        ))
    };
    readers.iter().filter_map(warning).collect()
}
