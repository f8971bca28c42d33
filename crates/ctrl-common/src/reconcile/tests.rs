//! The loop on a paused clock.

use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::{task::JoinHandle, time::sleep};

use super::*;
use crate::{context::tests::sharded, fence::Fence, shards::Hold};

/// Its name says what reconciling it does.
struct Job(&'static str, i64);

impl Object for Job {
    fn reference(&self) -> ObjectReference {
        ObjectReference::default()
    }

    fn priority(&self) -> i64 {
        self.1
    }
}

async fn perform(job: &str) -> Result<Next, Failure> {
    match job {
        "retry" => Err(Failure::retry("call")(anyhow::anyhow!("refused"))),
        "wait" => Err(Failure::Wait {
            what: "a class".into(),
        }),
        "stall" => Err(Failure::Stall {
            reason: "Bad",
            field: "spec",
            problem: "is bad".into(),
        }),
        "panic" => panic!("a bug"),
        "hang" => std::future::pending().await,
        "timer" => Ok(Next::After(Duration::from_secs(100))),
        "never" => Ok(Next::After(Duration::MAX)),
        _ => {
            sleep(Duration::from_secs(10)).await;
            Ok(Next::OnChange)
        }
    }
}

struct Rig {
    context: Context,
    cache: Cache<Job>,
    changes: UnboundedSender<Change<Job>>,
    /// Which job started at which second.
    starts: Arc<Mutex<Vec<(&'static str, u64)>>>,
    running: JoinHandle<()>,
    /// Of the first of two shards. Jobs with a priority of 100 are in the second.
    hold: Option<Hold>,
}

impl Rig {
    fn new(workers: usize, jobs: &[(&'static str, i64)]) -> Self {
        let (context, (changes, stream)) = (sharded(2), unbounded());
        let controller = Controller::new(
            &context,
            "test",
            Limits {
                workers,
                ..Limits::default()
            },
        )
        .grouped_by(|_, job: &Job| match job.1 {
            100 => Group::of(&Key::new("second", "shard")),
            _ => Group::FIRST,
        })
        .watching(stream);
        let (cache, starts, zero) = (
            controller.cache(),
            Arc::new(Mutex::new(Vec::new())),
            Instant::now(),
        );
        let log = starts.clone();
        let running = tokio::spawn(controller.run(move |job: Arc<Job>| {
            log.lock().push((job.0, zero.elapsed().as_secs()));
            perform(job.0)
        }));
        let rig = Self {
            hold: Some(context.shards().hold(0, vec![Fence::open()])),
            context,
            cache,
            changes,
            starts,
            running,
        };
        jobs.iter()
            .for_each(|&(name, priority)| rig.apply(name, Job(name, priority)));
        rig
    }

    fn synced(self) -> Self {
        self.changes.unbounded_send(Change::Synced).unwrap();
        self
    }

    fn apply(&self, name: &str, job: Job) {
        self.changes
            .unbounded_send(Change::Applied(Key::new("", name), job))
            .unwrap();
    }

    fn delete(&self, name: &str) {
        self.changes
            .unbounded_send(Change::Gone(Key::new("", name)))
            .unwrap();
    }

    async fn after(&self, seconds: u64) -> Vec<(&'static str, u64)> {
        sleep(Duration::from_secs(seconds)).await;
        std::mem::take(&mut self.starts.lock())
    }

    fn failing(&self) -> [i64; 3] {
        ["retry", "wait", "stall"].map(|kind| {
            self.context
                .0
                .metrics
                .failing
                .with_label_values(&["test", kind])
                .get()
        })
    }
}

#[tokio::test(start_paused = true)]
async fn the_outcome_decides_when_an_object_runs_again() {
    let cases = [
        ("fine", 1..=1, [0, 0, 0]),
        ("never", 1..=1, [0, 0, 0]),
        ("timer", 7..=7, [0, 0, 0]),
        ("retry", 13..=14, [1, 0, 0]),
        ("panic", 13..=14, [1, 0, 0]),
        ("hang", 10..=11, [1, 0, 0]),
        ("wait", 3..=3, [0, 1, 0]),
        ("stall", 1..=1, [0, 0, 1]),
    ];
    for (job, runs, failing) in cases {
        let rig = Rig::new(1, &[(job, 0)]).synced();
        let starts = rig.after(650).await;
        assert!(runs.contains(&starts.len()), "{starts:?}");
        assert_eq!(rig.failing(), failing, "{job}");
        rig.delete(job);
        assert_eq!(
            (rig.after(1000).await, rig.failing()),
            (vec![], [0, 0, 0]),
            "{job} after its deletion"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn work_starts_after_the_list_with_the_most_urgent_and_is_bounded() {
    let rig = Rig::new(2, &[("a", 5), ("b", 9), ("c", 5), ("d", -1), ("e", 7)]);
    assert_eq!(rig.after(5).await, []);
    rig.apply("b", Job("b", 0));
    assert_eq!(
        rig.synced().after(60).await,
        [("d", 5), ("b", 5), ("a", 15), ("c", 15), ("e", 25)]
    );
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_run_cause_one_more_run_after_it() {
    let rig = Rig::new(5, &[("a", 0)]).synced();
    assert_eq!(rig.after(1).await, [("a", 0)]);
    rig.apply("a", Job("second", 0));
    rig.delete("a");
    rig.apply("a", Job("third", 0));
    assert_eq!(rig.after(60).await, [("third", 10)]);
}

#[tokio::test(start_paused = true)]
async fn waking_replaces_the_timer_and_success_resets_the_backoff() {
    let rig = Rig::new(5, &[("timer", 0)]).synced();
    rig.after(30).await;
    rig.cache
        .wake([Key::new("", "timer"), Key::new("", "unknown")]);
    assert_eq!(rig.after(150).await, [("timer", 30), ("timer", 130)]);
    for (job, lasts) in [("retry", 1000), ("fine", 20)] {
        rig.apply("timer", Job(job, 0));
        rig.after(lasts).await;
    }
    rig.apply("timer", Job("retry", 0));
    assert_eq!(rig.after(1).await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_running_work_end_and_starts_no_more() {
    let rig = Rig::new(1, &[("a", 0), ("b", 1)]).synced();
    rig.after(1).await;
    rig.context.shutdown().cancel();
    rig.after(8).await;
    assert!(!rig.running.is_finished());
    assert_eq!(rig.after(2).await, []);
    assert!(rig.running.is_finished());
}

#[tokio::test(start_paused = true)]
async fn objects_are_reconciled_only_while_their_shard_is_held() {
    let mut rig = Rig::new(5, &[("hang", 0), ("stall", 0), ("timer", 100)]).synced();
    assert_eq!(rig.after(5).await, [("hang", 0), ("stall", 0)]);
    let _second = rig.context.shards().hold(1, vec![Fence::open()]);
    assert_eq!(rig.after(5).await, [("timer", 5)]);

    let stopping = Instant::now();
    rig.hold.take().unwrap().stop().await;
    assert_eq!(
        stopping.elapsed(),
        Duration::ZERO,
        "the hanging job is cut off"
    );
    assert_eq!(
        (rig.after(100).await, rig.failing()),
        (vec![("timer", 105)], [0, 0, 0])
    );

    rig.hold = Some(rig.context.shards().hold(0, vec![Fence::open()]));
    let mut resumed = rig.after(5).await;
    resumed.sort_unstable();
    assert_eq!(resumed, [("hang", 110), ("stall", 110)]);
}
