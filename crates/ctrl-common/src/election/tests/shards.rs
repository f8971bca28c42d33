//! Whole campaigns of replicas that share the work.

use tokio::task::JoinHandle;

use super::*;
use crate::{
    Term,
    context::tests::sharded,
    election::campaign::{Campaign, Milestones},
};

/// Dropping it is SIGKILL.
struct Replica {
    context: Context,
    link: Arc<Mutex<Link>>,
    campaign: JoinHandle<()>,
}

impl Replica {
    fn start(store: &Store, shards: usize) -> Self {
        let (context, (api, link)) = (sharded(shards), connect(store));
        let milestones = Milestones::default();
        milestones.finished.cancel();
        let campaign = Campaign::new(&context, &api, "lease", default_timing());
        Self {
            campaign: tokio::spawn(campaign.run(milestones)),
            context,
            link,
        }
    }

    fn terms(&self) -> Vec<Option<Term>> {
        self.context.shards().subscribe().borrow().clone()
    }

    /// The shards in which work could take a step at this instant.
    async fn working(&self) -> Vec<usize> {
        let mut shards = Vec::new();
        for (shard, term) in self.terms().into_iter().enumerate() {
            if let Some(term) = term {
                shards.extend(term.run(async { shard }).await);
            }
        }
        shards
    }

    fn disagrees(&self) -> bool {
        self.context.0.metrics.shards_disagree.get() == 1
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.campaign.abort();
    }
}

/// Lets time pass, and checks all along that no work is done twice. Returns who has how many shards.
async fn run_for(replicas: &[Replica], time: Duration) -> Vec<usize> {
    let end = Instant::now() + time;
    loop {
        let (mut counts, mut worked) = (Vec::new(), Vec::new());
        for replica in replicas {
            let (shards, of) = (replica.working().await, replica.context.shards().count());
            counts.push(shards.len());
            worked.extend(shards.into_iter().map(|shard| (shard, of)));
        }
        worked.sort_unstable();
        assert!(
            worked
                .windows(2)
                .all(|pair| pair[0].0 != pair[1].0 && pair[0].1 == pair[1].1),
            "{worked:?}"
        );
        if Instant::now() >= end {
            return counts;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn shards_even_out_as_replicas_come_and_go_and_only_the_surplus_moves() {
    let (store, mut replicas) = (Store::default(), Vec::new());
    for expected in [&[7][..], &[4, 3], &[3, 2, 2]] {
        let before = replicas.first().map(Replica::terms).unwrap_or_default();
        replicas.push(Replica::start(&store, 7));
        assert_eq!(run_for(&replicas, seconds(4)).await, expected);
        for (was, is) in before.iter().zip(replicas[0].terms()) {
            assert!(is.is_none() || is == *was);
        }
    }
    replicas[0].context.shutdown().cancel();
    assert_eq!(run_for(&replicas, seconds(4)).await, [0, 4, 3]);
    assert!(replicas[0].campaign.is_finished());
    replicas.remove(1);
    assert_eq!(run_for(&replicas, seconds(12)).await, [0, 3]);
    assert_eq!(run_for(&replicas, seconds(8)).await, [0, 7]);
}

#[tokio::test(start_paused = true)]
async fn a_shard_moves_only_once_its_work_has_ended() {
    for lasts in [12, 50] {
        let store = Store::default();
        let mut replicas = vec![Replica::start(&store, 2)];
        run_for(&replicas, seconds(1)).await;
        let work = |term: Term| tokio::spawn(async move { term.run(sleep(seconds(lasts))).await });
        let running = Vec::from_iter(replicas[0].terms().into_iter().flatten().map(work));
        replicas.push(Replica::start(&store, 2));
        assert_eq!(run_for(&replicas, seconds(lasts - 2)).await, [1, 0]);
        assert_eq!(run_for(&replicas, seconds(4)).await, [1, 1]);
        let moved = running.into_iter().nth(replicas[1].working().await[0]);
        let moved = moved.filter(JoinHandle::is_finished).unwrap();
        assert!(moved.await.unwrap().is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_a_signal_cuts_off_leaves_its_lease_to_expire() {
    let store = Store::default();
    let replicas = [(); 2].map(|()| Replica::start(&store, 2));
    assert_eq!(run_for(&replicas, seconds(5)).await, [1, 1]);
    let term = replicas[0].terms().into_iter().flatten().next().unwrap();
    let running = tokio::spawn(async move { term.run(sleep(seconds(3600))).await });
    replicas[0].context.shutdown().cancel();
    assert_eq!(run_for(&replicas, seconds(28)).await, [0, 1]);
    assert_eq!(running.await.unwrap(), None);
    assert_eq!(run_for(&replicas, seconds(12)).await, [0, 2]);
}

#[tokio::test(start_paused = true)]
async fn of_replicas_that_disagree_one_side_works_and_the_other_follows_it() {
    for (one, other) in [(1, 3), (3, 1), (3, 4)] {
        let store = Store::default();
        let replicas = [one, other, one, other].map(|shards| Replica::start(&store, shards));
        let counts = run_for(&replicas, seconds(30)).await;
        let shards = |replica: &Replica| replica.context.shards().count();
        let (losers, winners): (Vec<_>, Vec<_>) = replicas.iter().partition(|it| it.disagrees());
        assert_eq!(counts.iter().sum::<usize>(), shards(winners[0]));
        assert_eq!(losers.len(), 2);
        for winner in winners {
            winner.context.shutdown().cancel();
        }
        let counts = run_for(&replicas, seconds(6)).await;
        assert_eq!(counts.iter().sum::<usize>(), shards(losers[0]));
        assert!(!losers.iter().any(|replica| replica.disagrees()));
    }
}

#[tokio::test(start_paused = true)]
async fn work_resumes_after_an_outage() {
    for shards in [1, 4] {
        let store = Store::default();
        let replicas = [(); 2].map(|()| Replica::start(&store, shards));
        for (link, lasts, held) in [
            (Link::Slow(5), 5, shards),
            (Link::Dead, 300, 0),
            (Link::Slow(5), 12, shards),
        ] {
            replicas.iter().for_each(|it| *it.link.lock() = link);
            let counts = run_for(&replicas, seconds(lasts)).await;
            assert_eq!(counts.iter().sum::<usize>(), held);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_shard_has_two_holders_whatever_happens_and_all_are_held_afterwards() {
    for seed in 0..3 {
        let (store, mut random) = (Store::default(), fastrand::Rng::with_seed(seed));
        let mut replicas = Vec::from([(); 4].map(|()| Replica::start(&store, 4)));
        for _ in 0..60 {
            let chosen = random.usize(..4);
            let slow = Link::Slow(random.u64(..3000));
            match random.usize(..7) {
                0 => replicas[chosen].context.shutdown().cancel(),
                1 | 2 => replicas[chosen] = Replica::start(&store, [1, 3, 4, 4][random.usize(..4)]),
                link => {
                    let links = [Link::Dead, Link::LosesAnswers, slow, Link::Slow(5)];
                    *replicas[chosen].link.lock() = links[link - 3];
                }
            }
            run_for(&replicas, Duration::from_millis(random.u64(..12_000))).await;
        }
        replicas = Vec::from([(); 2].map(|()| Replica::start(&store, 4)));
        // At worst the Lease of another number of shards has to expire, and then the shards' own.
        assert_eq!(run_for(&replicas, seconds(35)).await, [2, 2], "seed {seed}");
    }
}
