//! The loop on a paused clock.

use futures::channel::mpsc::{UnboundedSender, unbounded};
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::sleep};

use super::*;
use crate::{WatchEvent, context::tests::sharded, fence::Fence, shards::Hold};

/// A name that says what reconciling it does, a priority, and a version.
#[derive(Clone)]
struct Job(&'static str, i64, u64);

impl Object for Job {
    fn reference(&self) -> ObjectReference {
        ObjectReference::default()
    }

    fn revision(&self) -> Option<u64> {
        Some(self.2)
    }

    fn priority(&self) -> i64 {
        self.1
    }
}

/// Which job started, or was forgotten, at which second.
struct Log {
    zero: Instant,
    starts: Mutex<Vec<(&'static str, u64)>>,
    forgotten: Mutex<Vec<u64>>,
}

impl Reconciler<Job> for Log {
    async fn reconcile(&self, job: &mut Job) -> Result<Next, Failure> {
        let second = self.zero.elapsed().as_secs();
        self.starts.lock().push((job.0, second));
        match job.0 {
            "retry" => Err(Failure::retry("call", "refused")),
            "wait" => Err(Failure::wait("a class")),
            "stall" => Err(Failure::stall("spec", "is bad")),
            "stall for a time" => {
                Err(Failure::stall("spec", "is bad").again_within(Duration::from_secs(200)))
            }
            "panic" => panic!("a bug"),
            "hang" => std::future::pending().await,
            "timer" => Ok(Next::After(Duration::from_secs(100))),
            "never" => Ok(Next::After(Duration::MAX)),
            "write" | "write, then fail" => {
                job.2 += 2;
                sleep(Duration::from_secs(10)).await;
                let pause = Duration::from_secs(100);
                match job.0 {
                    "write" => Ok(Next::After(pause)),
                    _ => Err(Failure::wait("a class").again_after(pause)),
                }
            }
            _ => {
                sleep(Duration::from_secs(10)).await;
                Ok(Next::OnChange)
            }
        }
    }

    fn group(_: &Key, job: &Job) -> Group {
        match job.1 {
            100 => Group::of(&Key::new("second", "shard")),
            _ => Group::FIRST,
        }
    }

    fn forget(&self, _: &Key, _: Option<&Job>) {
        self.forgotten.lock().push(self.zero.elapsed().as_secs());
    }
}

struct Rig {
    context: Context,
    queue: WorkQueue,
    events: UnboundedSender<WatchEvent<Option<Job>>>,
    log: Arc<Log>,
    running: JoinHandle<()>,
    /// Of the first of two shards. Jobs with a priority of 100 are in the second.
    hold: Option<Hold>,
}

impl Rig {
    fn new(workers: usize, jobs: &[(&'static str, i64)]) -> Self {
        let (context, (events, stream), store) = (sharded(2), unbounded(), Store::empty());
        store.fill_from(&context.0.watches, stream, true);
        let limits = Limits {
            workers,
            ..Limits::default()
        };
        let controller = Controller::new(&context, "test", limits, &store);
        let log = Arc::new(Log {
            zero: Instant::now(),
            starts: Mutex::default(),
            forgotten: Mutex::default(),
        });
        let rig = Self {
            hold: Some(context.shards().hold(0, vec![Fence::open()])),
            queue: controller.queue(),
            running: tokio::spawn(controller.run(log.clone())),
            context,
            events,
            log,
        };
        jobs.iter()
            .for_each(|&(name, priority)| rig.apply(name, Job(name, priority, 0)));
        rig
    }

    fn listed(self) -> Self {
        self.events.unbounded_send(WatchEvent::Listed).unwrap();
        self
    }

    fn apply(&self, name: &str, job: Job) {
        let event = WatchEvent::Applied(Key::global(name), Some(job));
        self.events.unbounded_send(event).unwrap();
    }

    fn delete(&self, name: &str) {
        let event = WatchEvent::Gone(Key::global(name));
        self.events.unbounded_send(event).unwrap();
    }

    async fn after(&self, seconds: u64) -> Vec<(&'static str, u64)> {
        sleep(Duration::from_secs(seconds)).await;
        std::mem::take(&mut self.log.starts.lock())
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
        ("stall for a time", 4..=4, [0, 1, 0]),
    ];
    for (job, runs, failing) in cases {
        let rig = Rig::new(1, &[(job, 0)]).listed();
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
    rig.apply("b", Job("b", 0, 0));
    assert_eq!(
        rig.listed().after(60).await,
        [("d", 5), ("b", 5), ("a", 15), ("c", 15), ("e", 25)]
    );
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_run_cause_one_more_run_after_it() {
    let rig = Rig::new(5, &[("a", 0)]).listed();
    assert_eq!(rig.after(1).await, [("a", 0)]);
    rig.apply("a", Job("second", 0, 0));
    rig.delete("a");
    rig.apply("a", Job("third", 0, 0));
    assert_eq!(rig.after(60).await, [("third", 10)]);
    assert_eq!(*rig.log.forgotten.lock(), [10]);
}

#[tokio::test(start_paused = true)]
async fn waking_replaces_the_timer_and_success_resets_the_backoff() {
    let rig = Rig::new(5, &[("timer", 0)]).listed();
    rig.after(30).await;
    rig.queue
        .wake([Key::new("", "timer"), Key::new("", "unknown")]);
    assert_eq!(rig.after(150).await, [("timer", 30), ("timer", 130)]);
    for (job, lasts) in [("retry", 1000), ("fine", 20)] {
        rig.apply("timer", Job(job, 0, 0));
        rig.after(lasts).await;
    }
    rig.apply("timer", Job("retry", 0, 0));
    assert_eq!(rig.after(1).await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_running_work_end_and_starts_no_more() {
    let rig = Rig::new(1, &[("a", 0), ("b", 1)]).listed();
    rig.after(1).await;
    rig.context.shutdown().cancel();
    rig.after(8).await;
    assert!(!rig.running.is_finished());
    assert_eq!(rig.after(2).await, []);
    assert!(rig.running.is_finished());
}

#[tokio::test(start_paused = true)]
async fn objects_are_reconciled_only_while_their_shard_is_held() {
    let mut rig = Rig::new(5, &[("hang", 0), ("stall", 0), ("timer", 100)]).listed();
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

#[tokio::test(start_paused = true)]
async fn an_object_waits_for_its_own_write_and_keeps_the_pause_after_a_failure() {
    /// What happens to the job, which writes version 2 from second 0 to second 10.
    enum Event {
        Version(u64),
        Wake,
        List,
    }
    use Event::*;
    const FAILS: &str = "write, then fail";
    // Each event has its second. Last comes the second of the next run.
    let cases = [
        (FAILS, vec![(5, Version(2))], 110),
        (FAILS, vec![(15, Version(1)), (20, Version(2))], 110),
        (FAILS, vec![(5, Version(1))], 110),
        (FAILS, vec![(5, Version(3))], 10),
        (FAILS, vec![(15, Version(3))], 15),
        (FAILS, vec![(5, Wake), (20, Version(2))], 20),
        (
            FAILS,
            vec![(15, Wake), (17, Version(1)), (20, Version(2))],
            20,
        ),
        (FAILS, vec![(15, Wake)], 40),
        (FAILS, vec![(5, List)], 10),
        (FAILS, vec![(15, List)], 15),
        ("write", vec![(5, Version(2))], 10),
        ("write", vec![(15, Version(1)), (20, Version(2))], 20),
    ];
    for (row, (name, events, expected)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new(1, &[(name, 0)]).listed();
        for (second, event) in events {
            tokio::time::sleep_until(rig.log.zero + Duration::from_secs(second)).await;
            match event {
                Version(version) => rig.apply(name, Job(name, 0, version)),
                Wake => rig.queue.wake_all(),
                List => rig = rig.listed(),
            }
        }
        assert_eq!(rig.after(200).await[1].1, expected, "row {row}");
    }
}
