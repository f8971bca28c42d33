//! Who worked on what, as the servers saw it, checked against who held the Lease.

use std::{collections::HashMap, time::Instant};

use anyhow::{Context, Result, ensure};
use ctrl_common::Group;
use serde_json::Value;
use testbed::Request;

use crate::{replica::Replica, text};

/// An instant at which a server saw a replica at work.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub time: Instant,
    pub replica: String,
    pub group: Group,
}

/// The replicas' writes. `group` gets the resource and the object's name, and may leave a write out.
pub fn writes(replicas: &[&Replica], group: impl Fn(&str, &str) -> Option<Group>) -> Vec<Sighting> {
    let mut sightings = Vec::new();
    for replica in replicas {
        for request in replica.proxy.requests().iter().filter(|it| it.is_write()) {
            let (resource, name) = subject(request);
            sightings.extend(group(&resource, &name).map(|group| Sighting {
                time: request.time,
                replica: replica.name.to_owned(),
                group,
            }));
        }
    }
    sightings
}

pub fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

fn subject(request: &Request) -> (String, String) {
    let parts: Vec<_> = request.path().split('/').collect();
    let (resource, name) = match &parts[if parts[1] == "api" { 3 } else { 4 }..] {
        ["namespaces", _, resource, rest @ ..] | [resource, rest @ ..] => (*resource, rest.first()),
        [] => ("", None),
    };
    let created = || text(&body(request)["metadata"]["name"]).to_owned();
    (resource.into(), name.map_or_else(created, |&it| it.into()))
}

/// Fails if a replica was seen at work in a shard before it claimed it, after it released it, or
/// after its successor had begun. Returns how often work in a shard changed hands.
pub fn ensure_one_at_a_time(
    replicas: &[&Replica],
    shards: usize,
    mut sightings: Vec<Sighting>,
) -> Result<usize> {
    let mut leases = HashMap::<_, Vec<_>>::new();
    for replica in replicas {
        for request in replica.proxy.requests().iter().filter(|it| it.is_write()) {
            let (_, name) = subject(request);
            if let Some((_, shard)) = name.split_once("-shard-") {
                let written = leases.entry((replica.name, shard.to_owned())).or_default();
                written.push((request.time, body(request)["spec"].take()));
            }
        }
    }
    sightings.sort_by_key(|sighting| sighting.time);
    let (mut last_seen, mut handovers) = (HashMap::new(), 0);
    for sighting in &sightings {
        let (replica, shard) = (sighting.replica.as_str(), sighting.group.shard(shards));
        let written = leases.get(&(replica, format!("{shard}-of-{shards}")));
        let (_, lease) = (written.into_iter().flatten())
            .rfind(|(time, _)| *time <= sighting.time)
            .with_context(|| format!("{replica} worked in shard {shard} before it claimed it"))?;
        ensure!(
            text(&lease["holderIdentity"]).starts_with(replica),
            "{replica} worked in shard {shard} after it released it"
        );
        let transitions = lease["leaseTransitions"].as_u64();
        match last_seen.insert(shard, (replica, transitions)) {
            Some((other, theirs)) if other != replica => {
                ensure!(
                    theirs < transitions,
                    "{replica} worked in shard {shard} after {other} had begun"
                );
                handovers += 1;
            }
            _ => {}
        }
    }
    Ok(handovers)
}

/// Fails if one of `secrets` stands in a log, or in a write of anything but a Secret.
pub fn ensure_untold(replicas: &[&Replica], secrets: &[&str]) -> Result<()> {
    ensure!(!secrets.is_empty(), "there is no secret to search for");
    for replica in replicas {
        let mut told = replica.process.logs();
        for request in replica.proxy.requests() {
            if request.is_write() && !["secrets", "tokenreviews"].contains(&&*subject(&request).0) {
                told += &String::from_utf8_lossy(&request.body);
            }
        }
        let is_told = secrets.iter().any(|secret| told.contains(secret));
        ensure!(!is_told, "{} has told a secret", replica.name);
    }
    Ok(())
}
