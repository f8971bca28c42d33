//! The replicas that share the work hold the controller's usual Lease together, under one name.
//!
//! That name tells the number of shards. To a replica with another number, and to a Go controller,
//! it is a leader like any other. An annotation lists the members, each of which renews the Lease.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::balance::{Balance, share};

const MEMBERS: &str = "flotilla/replicas";
/// No pod's name has a colon.
const HOLDER: &str = "flotilla:shards=";

pub(super) fn holder(shards: usize) -> String {
    format!("{HOLDER}{shards}")
}

/// The number of shards that a Lease's holder works with.
pub(super) fn shards_of(holder: &str) -> usize {
    let shards = holder.strip_prefix(HOLDER);
    shards.and_then(|shards| shards.parse().ok()).unwrap_or(1)
}

#[derive(Deserialize, Serialize)]
struct Member {
    identity: String,
    /// Differs at each renewal.
    renewal: u64,
    /// Its lease duration.
    seconds: i32,
    /// It still works, but wants no share.
    leaving: bool,
}

pub(super) struct Roster {
    identity: String,
    shards: usize,
    balance: Balance,
    shutdown: CancellationToken,
    renewals: u64,
    /// Each member's last renewal, and when we first saw it.
    heard: HashMap<String, (u64, Instant)>,
}

impl Roster {
    pub(super) fn new(
        identity: String,
        shards: usize,
        balance: Balance,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            identity,
            shards,
            balance,
            shutdown,
            renewals: 0,
            heard: HashMap::new(),
        }
    }

    /// Renews this replica's entry, and returns how many seconds the Lease must last for everyone.
    ///
    /// `is_ours` is false when the Lease is being taken over, which voids the list in it.
    pub(super) fn sign(&mut self, lease: &mut Lease, is_ours: bool, seconds: i32) -> i32 {
        let mut members = if is_ours {
            self.living(lease)
        } else {
            Vec::new()
        };
        self.renewals += 1;
        let own = Member {
            identity: self.identity.clone(),
            renewal: self.renewals,
            seconds,
            leaving: self.shutdown.is_cancelled(),
        };
        match members.iter_mut().find(|it| it.identity == own.identity) {
            Some(entry) => *entry = own,
            None => members.push(own),
        }
        write(lease, &members);
        members.iter().map(|it| it.seconds).fold(seconds, i32::max)
    }

    /// Takes this replica's share from a Lease that the server has accepted.
    pub(super) fn signed(&self, lease: &Lease) {
        let mut staying = read(lease);
        staying.retain(|member| !member.leaving);
        let rank = staying.iter().position(|it| it.identity == self.identity);
        self.balance
            .set_share(rank.map_or(0, |rank| share(self.shards, staying.len(), rank)));
    }

    /// Strikes this replica out, and says whether it was the last.
    pub(super) fn leave(&mut self, lease: &mut Lease) -> bool {
        let mut members = self.living(lease);
        members.retain(|member| member.identity != self.identity);
        write(lease, &members);
        members.is_empty()
    }

    /// A member is dead as a leader is: once we have seen no renewal for its lease duration.
    fn living(&mut self, lease: &Lease) -> Vec<Member> {
        let (mut members, earlier) = (read(lease), std::mem::take(&mut self.heard));
        members.retain(|member| {
            let since = match earlier.get(&member.identity) {
                Some((renewal, since)) if *renewal == member.renewal => *since,
                _ => Instant::now(),
            };
            self.heard
                .insert(member.identity.clone(), (member.renewal, since));
            since.elapsed() < Duration::from_secs(member.seconds.try_into().unwrap_or(0))
        });
        members
    }
}

/// A list that was damaged counts as empty, and fills again with the next renewals.
fn read(lease: &Lease) -> Vec<Member> {
    let text = lease.annotations().get(MEMBERS);
    text.and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

fn write(lease: &mut Lease, members: &[Member]) {
    if members.is_empty() {
        lease.annotations_mut().remove(MEMBERS);
    } else {
        let text = serde_json::json!(members).to_string();
        lease.annotations_mut().insert(MEMBERS.into(), text);
    }
}
