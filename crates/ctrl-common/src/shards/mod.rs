//! Which objects this replica may work on. Without `--shards` there is one shard: the leader's.

mod term;

use prometheus::IntGauge;
use tokio::sync::watch;

pub use self::term::Term;
use crate::{Key, fence::Fence};

/// Every replica reads every shard's Lease, so their number is bounded.
const MOST: i64 = 32;

/// The flag of a controller whose replicas can share the work. Hand it to
/// [`Args::set_sharding`](crate::Args::set_sharding).
#[derive(Clone, Copy, Debug, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Sharding {
    /// Split the objects into this many shards, which the replicas share out
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=MOST), help_heading = crate::args::ELECTION)]
    pub(crate) shards: u8,
}

/// Objects of one group are in one shard, whatever the number of shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group(u64);

impl Group {
    /// Always in the first shard: for work that one replica must do for all.
    pub const FIRST: Self = Self(0);

    /// The group of this name. Two releases run side by side during an update, so this never changes.
    pub fn of(key: &Key) -> Self {
        let bytes = [key.namespace(), "/", key.name()]
            .into_iter()
            .flat_map(str::bytes);
        let fnv_1a = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        // FNV's low bits depend on the low bits of each byte alone.
        Self(fnv_1a ^ (fnv_1a >> 32))
    }

    /// Its shard, counted from 0, where there are `shards` of them.
    pub fn shard(self, shards: usize) -> usize {
        (self.0 % shards.max(1) as u64) as usize
    }
}

/// The shards, and which of them this replica holds.
#[derive(Clone)]
pub struct Shards {
    terms: watch::Sender<Vec<Option<Term>>>,
    held: IntGauge,
}

impl Shards {
    pub(crate) fn new(count: usize, held: IntGauge) -> Self {
        Self {
            terms: watch::Sender::new(vec![None; count]),
            held,
        }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.terms.borrow().len()
    }

    /// This replica's hold on the group's shard, if it has one and is not giving it up.
    pub fn term(&self, group: Group) -> Option<Term> {
        let terms = self.terms.borrow();
        terms[group.shard(terms.len())].clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Vec<Option<Term>>> {
        self.terms.subscribe()
    }

    /// Lets work on a shard begin. It goes on only while all of `fences` are open.
    pub(crate) fn hold(&self, shard: usize, fences: Vec<Fence>) -> Hold {
        let term = Term::new(fences);
        self.terms
            .send_modify(|terms| terms[shard] = Some(term.clone()));
        self.held.inc();
        Hold {
            shards: self.clone(),
            shard,
            term,
        }
    }
}

/// Dropping it cuts the shard's work off.
pub(crate) struct Hold {
    shards: Shards,
    shard: usize,
    term: Term,
}

impl Hold {
    /// Lets no more work begin, and waits for what is running.
    pub(crate) async fn drain(&self) {
        self.withdraw();
        self.term.idle().await;
    }

    /// Cuts off what is running, and waits until it has been dropped.
    pub(crate) async fn stop(self) {
        let term = self.term.clone();
        drop(self);
        term.idle().await;
    }

    fn withdraw(&self) {
        self.shards
            .terms
            .send_if_modified(|terms| terms[self.shard].take().is_some());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.withdraw();
        self.term.end();
        self.shards.held.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_shard_from_release_to_release() {
        for (namespace, name, expected) in [
            ("default", "token", [0, 1, 0, 9, 17]),
            ("shop", "photos", [0, 0, 0, 0, 28]),
            ("", "archive", [0, 1, 0, 9, 21]),
        ] {
            let group = Group::of(&Key::new(namespace, name));
            assert_eq!(
                [1, 2, 3, 12, 32].map(|shards| group.shard(shards)),
                expected
            );
        }
        assert_eq!(Group::FIRST.shard(7), 0);
    }

    #[test]
    fn similar_names_spread_evenly() {
        let patterns: [fn(usize) -> Key; 3] = [
            |number| Key::new("default", &format!("n{number}")),
            |number| Key::new(&format!("team-{number}"), "token"),
            |number| {
                Key::new(
                    "scans",
                    &format!("nightly-{}", 1_767_225_600 + number * 3600),
                )
            },
        ];
        for (shards, pattern) in (2..=32).flat_map(|shards| patterns.map(|it| (shards, it))) {
            let mut sizes = vec![0; shards];
            for number in 0..shards * 500 {
                sizes[Group::of(&pattern(number)).shard(shards)] += 1;
            }
            assert!(
                sizes.iter().all(|size| (400..600).contains(size)),
                "{}: {sizes:?}",
                pattern(0)
            );
        }
    }
}
