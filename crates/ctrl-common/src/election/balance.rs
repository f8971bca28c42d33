//! How many shards a replica takes.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::watch;

/// The share of the replica that was the `rank`th to join, from 0. The oldest get the remainder,
/// so a newcomer moves no shard but those that it takes.
pub(super) fn share(shards: usize, replicas: usize, rank: usize) -> usize {
    shards / replicas + usize::from(rank < shards % replicas)
}

/// A replica's share, and the Leases that count against it.
#[derive(Clone, Default)]
pub(super) struct Balance(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    share: usize,
    taken: HashSet<String>,
}

impl Balance {
    pub(super) fn set_share(&self, share: usize) {
        self.0.send_modify(|state| state.share = share);
    }

    /// Counts the Lease as taken, if the share has room for it.
    pub(super) fn take(&self, lease: &str) -> bool {
        self.0.send_if_modified(|state| {
            state.taken.len() < state.share && state.taken.insert(lease.to_owned())
        })
    }

    pub(super) fn give_back(&self, lease: &str) {
        self.0.send_if_modified(|state| state.taken.remove(lease));
    }

    /// Waits until this Lease is one too many, and stops counting it.
    pub(super) async fn surplus(&self, lease: &str) {
        let mut changes = self.0.subscribe();
        let shed = |state: &mut State| state.taken.len() > state.share && state.taken.remove(lease);
        while !self.0.send_if_modified(shed) {
            let _ = changes.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(shards: usize, replicas: usize) -> Vec<usize> {
        (0..replicas)
            .map(|rank| share(shards, replicas, rank))
            .collect()
    }

    #[test]
    fn the_oldest_replicas_get_the_remainder() {
        let cases: [(_, _, &[usize]); 4] = [
            (6, 1, &[6]),
            (6, 3, &[2, 2, 2]),
            (8, 3, &[3, 3, 2]),
            (2, 3, &[1, 1, 0]),
        ];
        for (shards, replicas, expected) in cases {
            assert_eq!(shares(shards, replicas), expected);
        }
    }

    #[test]
    fn shares_are_even_and_complete_and_nobody_gains_by_a_newcomer_or_loses_by_a_leaver() {
        for (shards, replicas) in (1..=32).flat_map(|shards| (1..40).map(move |it| (shards, it))) {
            let (fewer, more) = (shares(shards, replicas), shares(shards, replicas + 1));
            assert_eq!(fewer.iter().sum::<usize>(), shards);
            assert!(fewer[0] - fewer[replicas - 1] <= 1, "{fewer:?}");
            for leaver in 0..=replicas {
                let mut stayers = more.clone();
                stayers.remove(leaver);
                assert!(
                    stayers.iter().zip(&fewer).all(|(was, is)| was <= is),
                    "{more:?} without {leaver} became {fewer:?}"
                );
            }
        }
    }
}
