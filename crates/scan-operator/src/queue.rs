//! Decides which Scan may create its Job next.
//!
//! A slot is held by an unfinished scan Job, or by a Scan that was admitted and whose Job has not
//! been seen yet. The Jobs are the only record, so a restart loses nothing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use ctrl_common::{Key, Meta};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    api::{Scan, label},
    config::Limits,
};

/// The limits that a Scan counts against.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    pub namespace: String,
    /// The type is unknown for a Job that upstream's operator created.
    pub scan_type: Option<String>,
    pub pool: Option<String>,
}

type Rank = (Reverse<i64>, Option<Timestamp>, String);

pub struct Ticket {
    class: Class,
    rank: Rank,
}

impl Ticket {
    pub fn of(scan: &Scan) -> Self {
        let priority = scan
            .labels()
            .get(label::PRIORITY)
            .and_then(|text| text.parse().ok());
        let created = scan.creation_timestamp().map(|time| time.0);
        Self {
            class: Class {
                namespace: scan.namespace().unwrap_or_default(),
                scan_type: Some(scan.spec.scan_type.clone()),
                pool: scan.labels().get(label::POOL).cloned(),
            },
            rank: (
                Reverse(priority.unwrap_or(0)),
                created,
                scan.id().to_owned(),
            ),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    /// `None` until the limits are known. Nothing is admitted before.
    limits: Option<Limits>,
    lines: BTreeMap<String, Line>,
    waiting: HashMap<Key, Rank>,
    admitted: HashMap<Key, Admitted>,
    jobs: HashMap<Key, Class>,
    held: Held,
    turns: u64,
    to_wake: Vec<Key>,
}

/// The Scans that wait in one namespace.
#[derive(Default)]
struct Line {
    scans: BTreeMap<Rank, (Key, Class)>,
    last_turn: u64,
}

struct Admitted {
    class: Class,
    may_have_job: bool,
}

#[derive(Default)]
struct Held {
    total: usize,
    /// The slots held in each namespace, scan type and pool.
    by_name: [HashMap<String, usize>; 3],
}

impl Class {
    fn names(&self) -> [Option<&String>; 3] {
        [
            Some(&self.namespace),
            self.scan_type.as_ref(),
            self.pool.as_ref(),
        ]
    }
}

impl Held {
    fn add(&mut self, class: &Class, change: isize) {
        self.total = self.total.saturating_add_signed(change);
        for (counts, name) in self.by_name.iter_mut().zip(class.names()) {
            let Some(name) = name else { continue };
            match counts.get(name).unwrap_or(&0).saturating_add_signed(change) {
                0 => counts.remove(name),
                count => counts.insert(name.clone(), count),
            };
        }
    }

    fn has_room(&self, class: &Class, limits: &Limits) -> bool {
        let limits = [&limits.namespaces, &limits.scan_types, &limits.pools];
        class
            .names()
            .into_iter()
            .zip(limits)
            .zip(&self.by_name)
            .all(|((name, limits), counts)| {
                let Some(name) = name else { return true };
                let limit = limits.get(name).or(limits.get("*"));
                limit.is_none_or(|limit| counts.get(name).unwrap_or(&0) < limit)
            })
    }
}

impl Queue {
    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = Some(limits);
        self.admit();
    }

    pub fn is_limited(&self) -> bool {
        self.limits
            .as_ref()
            .is_some_and(|limits| *limits != Limits::default())
    }

    /// Records an unfinished scan Job, or with `None` its end.
    pub fn set_job(&mut self, job: &Key, class: Option<Class>) {
        if let Some(old) = self.jobs.remove(job) {
            self.held.add(&old, -1);
        }
        if let Some(class) = class {
            self.held.add(&class, 1);
            self.jobs.insert(job.clone(), class);
        }
        self.admit();
    }

    /// Replaces the waiting and admitted Scans with `line`. All join before the first is admitted.
    pub fn restart(&mut self, line: Vec<(Key, Ticket)>) {
        for (_, admitted) in self.admitted.drain() {
            self.held.add(&admitted.class, -1);
        }
        self.lines.clear();
        self.waiting.clear();
        for (scan, ticket) in line {
            self.join(&scan, ticket);
        }
        self.admit();
    }

    /// Puts the Scan in line unless it has a slot, and says whether it has one now.
    pub fn request(&mut self, scan: &Key, ticket: Ticket) -> bool {
        if !self.admitted.contains_key(scan) {
            self.join(scan, ticket);
            self.admit();
            self.to_wake.retain(|woken| woken != scan);
        }
        self.admitted.contains_key(scan)
    }

    pub fn is_waiting(&self, scan: &Key) -> bool {
        self.waiting.contains_key(scan)
    }

    /// Keeps the slot taken from before the Job is created, since the Job may exist after a lost reply.
    pub fn commit(&mut self, scan: &Key) {
        if let Some(admitted) = self.admitted.get_mut(scan) {
            admitted.may_have_job = true;
        }
    }

    /// Removes a Scan that cannot use a slot for now, unless it may have a Job.
    pub fn leave_unless_committed(&mut self, scan: &Key) {
        if !self
            .admitted
            .get(scan)
            .is_some_and(|admitted| admitted.may_have_job)
        {
            self.leave(scan);
        }
    }

    /// Removes a Scan whose Job has been seen, or that surely has none.
    pub fn leave(&mut self, scan: &Key) {
        self.stop_waiting(scan);
        if let Some(admitted) = self.admitted.remove(scan) {
            self.held.add(&admitted.class, -1);
            self.admit();
        }
    }

    /// The Scans that were admitted since the last call.
    pub fn take_admitted(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.to_wake)
    }

    /// How many Scans wait, and how many slots are held.
    pub fn size(&self) -> (usize, usize) {
        (self.waiting.len(), self.held.total)
    }

    fn join(&mut self, scan: &Key, ticket: Ticket) {
        self.stop_waiting(scan);
        self.waiting.insert(scan.clone(), ticket.rank.clone());
        let last_turn = self.turns;
        let line = self.lines.entry(ticket.class.namespace.clone());
        let line = line.or_insert_with(|| Line {
            last_turn,
            ..Line::default()
        });
        line.scans.insert(ticket.rank, (scan.clone(), ticket.class));
    }

    fn stop_waiting(&mut self, scan: &Key) {
        if let Some(rank) = self.waiting.remove(scan)
            && let Some(line) = self.lines.get_mut(scan.namespace())
        {
            line.scans.remove(&rank);
            if line.scans.is_empty() {
                self.lines.remove(scan.namespace());
            }
        }
    }

    fn admit(&mut self) {
        while let Some((scan, class)) = self.next() {
            self.turns += 1;
            if let Some(line) = self.lines.get_mut(scan.namespace()) {
                line.last_turn = self.turns;
            }
            self.stop_waiting(&scan);
            self.held.add(&class, 1);
            self.admitted.insert(
                scan.clone(),
                Admitted {
                    class,
                    may_have_job: false,
                },
            );
            self.to_wake.push(scan);
        }
    }

    /// The first Scan that fits, of the namespace that holds the fewest slots and has waited longest.
    fn next(&self) -> Option<(Key, Class)> {
        let limits = self.limits.as_ref()?;
        if limits.cluster.is_some_and(|limit| self.held.total >= limit) {
            return None;
        }
        let heads = self.lines.iter().filter_map(|(namespace, line)| {
            let head = line
                .scans
                .values()
                .find(|(_, class)| self.held.has_room(class, limits))?;
            let held = self.held.by_name[0].get(namespace).unwrap_or(&0);
            Some(((held, line.last_turn), head))
        });
        heads
            .min_by_key(|(order, _)| *order)
            .map(|(_, head)| head.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::scan;

    fn limits(yaml: &str) -> Limits {
        serde_saphyr::from_str(yaml).unwrap()
    }

    fn ticket(namespace: &str, name: &str, labels: serde_json::Value) -> (Key, Ticket) {
        let scan =
            scan(json!({"metadata": {"namespace": namespace, "uid": name, "labels": labels}}));
        (Key::new(namespace, name), Ticket::of(&scan))
    }

    #[test]
    fn namespaces_take_turns_and_priority_counts_within_one() {
        let mut queue = Queue::default();
        for (namespace, name, priority) in [
            ("a", "1", "0"),
            ("a", "2", "0"),
            ("a", "3", "9"),
            ("b", "4", "0"),
            ("b", "5", "0"),
            ("c", "6", "0"),
        ] {
            let (key, ticket) = ticket(namespace, name, json!({label::PRIORITY: priority}));
            assert!(
                !queue.request(&key, ticket),
                "nothing is admitted before the limits are known"
            );
        }
        queue.set_limits(limits("cluster: 1"));
        let mut order = String::new();
        while let [next] = &queue.take_admitted()[..] {
            order += next.name();
            queue.leave(next);
        }
        assert_eq!(order, "346152");
    }

    #[test]
    fn a_full_pool_blocks_no_other_and_a_lost_reply_keeps_its_slot() {
        let mut queue = Queue::default();
        queue.set_limits(limits("pools: {slow: 1}"));
        let request = |queue: &mut Queue, name, pool| {
            let (key, ticket) = ticket("a", name, json!({label::POOL: pool}));
            queue.request(&key, ticket)
        };
        assert!(request(&mut queue, "1", "slow"));
        assert!(!request(&mut queue, "2", "slow"));
        assert!(request(&mut queue, "3", "fast"));
        queue.commit(&Key::new("a", "1"));
        queue.leave_unless_committed(&Key::new("a", "1"));
        assert!(!request(&mut queue, "2", "slow"));
        queue.leave(&Key::new("a", "1"));
        assert_eq!(queue.take_admitted(), [Key::new("a", "2")]);
    }

    #[test]
    fn no_limit_is_ever_passed_and_every_scan_gets_its_turn() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut queue = Queue::default();
            queue.set_limits(limits(
                "{cluster: 4, namespaces: {'*': 3, a: 1}, pools: {'*': 2}}",
            ));
            let (mut classes, mut running, mut finished) = (HashMap::new(), Vec::new(), 0);
            while finished < 40 {
                let mut admitted = Vec::new();
                if classes.len() < 40 && (running.is_empty() || random.u8(..3) > 0) {
                    let (namespace, pool) = (
                        ["a", "b", "c"][random.usize(..3)],
                        ["x", "y", "z"][random.usize(..3)],
                    );
                    let (key, ticket) = ticket(
                        namespace,
                        &classes.len().to_string(),
                        json!({label::POOL: pool}),
                    );
                    classes.insert(key.clone(), ticket.class.clone());
                    admitted.extend(queue.request(&key, ticket).then_some(key));
                } else {
                    assert!(
                        !running.is_empty(),
                        "seed {seed}: Scans wait while nothing runs"
                    );
                    queue.set_job(&running.swap_remove(random.usize(..running.len())), None);
                    finished += 1;
                }
                admitted.extend(queue.take_admitted());
                while let Some(key) = admitted.pop() {
                    queue.set_job(&key, Some(classes[&key].clone()));
                    queue.leave(&key);
                    running.push(key);
                    admitted.extend(queue.take_admitted());
                }
                assert!(running.len() <= 4, "seed {seed}");
                for class in running.iter().map(|key| &classes[key]) {
                    let count = |same: &dyn Fn(&Class) -> bool| {
                        running.iter().filter(|key| same(&classes[*key])).count()
                    };
                    let allowed = if class.namespace == "a" { 1 } else { 3 };
                    assert!(
                        count(&|other| other.namespace == class.namespace) <= allowed,
                        "seed {seed}"
                    );
                    assert!(count(&|other| other.pool == class.pool) <= 2, "seed {seed}");
                }
            }
            assert_eq!(queue.size(), (0, 0));
        }
    }
}
