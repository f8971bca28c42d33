//! The queue of Scans that wait for a slot, kept in step with the Jobs and the shards.
//!
//! The holder of the first shard starts every Scan, so that limits and turns hold across replicas.
//! Once a Scan has its Job, it belongs to the shard of its name.

use std::time::Duration;

use ctrl_common::{Context, Failure, Group, Key, Meta, Term, WorkQueue};
use k8s_openapi::api::batch::v1::Job;
use kube::api::ListParams;
use parking_lot::Mutex;

use crate::{
    api::{Scan, State, label},
    job::{Step, view::JobView},
    metrics::Metrics,
    queue::{Queue, Ticket},
    watches::{JOBS_BY_SCAN, PAGE, Stores},
};

const CATCH_UP: Duration = Duration::from_millis(500);

pub fn group(key: &Key, scan: &Scan) -> Group {
    match scan.state() {
        State::Init => Group::FIRST,
        _ => Group::of(key),
    }
}

pub struct Admission {
    context: Context,
    stores: Stores,
    metrics: Metrics,
    work: WorkQueue,
    queue: Mutex<Queue>,
    /// Our hold on the first shard when the Scans were last lined up.
    term: tokio::sync::Mutex<Option<Term>>,
}

impl Admission {
    /// Admitted Scans are woken in `work`.
    pub fn new(context: &Context, stores: &Stores, metrics: &Metrics, work: WorkQueue) -> Self {
        Self {
            context: context.clone(),
            stores: stores.clone(),
            metrics: metrics.clone(),
            work,
            queue: Mutex::default(),
            term: Default::default(),
        }
    }

    /// Changes the queue, and wakes the Scans that it then admits.
    pub fn queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        let (waiting, held) = queue.size();
        self.metrics.queued.set(waiting as i64);
        self.metrics.slots.set(held as i64);
        self.work.wake(queue.take_admitted());
        result
    }

    pub fn is_in_line(&self, key: &Key) -> bool {
        self.queue.lock().is_waiting(key)
    }

    /// Puts the Scan in line unless it has a slot, and returns whether it has one now.
    pub fn request(&self, key: &Key, scan: &Scan) -> bool {
        self.queue(|queue| queue.request(key, Ticket::of(scan)))
    }

    /// Takes the Scan out of the queue. It keeps its slot while the watch may yet show a Job for it.
    pub fn settle(&self, key: &Key, scan: &Scan, keeps_place: bool) {
        let jobs = || {
            self.stores
                .jobs
                .find(&JOBS_BY_SCAN, &scan.local_key(scan.id()))
        };
        if scan.state() > State::Scanning || jobs().iter().any(|job| job.step == Step::Scan) {
            self.queue(|queue| queue.leave(key));
        } else if !keeps_place {
            self.queue(|queue| queue.leave_unless_committed(key));
        }
    }

    /// Lines the waiting Scans up anew if the first shard has changed hands since that was last
    /// done. Returns false while this replica gives the shard up.
    pub async fn open(&self) -> Result<bool, Failure> {
        let mut opened_in = self.term.lock().await;
        let term = self.context.shards().term(Group::FIRST);
        if term.is_none() || term == *opened_in {
            return Ok(term.is_some());
        }
        let is_limited = self.queue.lock().is_limited();
        while is_limited && Box::pin(self.misses_a_job()).await? {
            tokio::time::sleep(CATCH_UP).await;
        }
        let waits = |scan: &Scan| scan.state() == State::Init && !scan.spec.suspend;
        let line = self.stores.scans.filter(waits).into_iter();
        let line = line.map(|(key, scan)| (key, Ticket::of(&scan)));
        self.queue(|queue| queue.restart(line.collect()));
        *opened_in = term;
        Ok(true)
    }

    /// Whether the last holder has started a scan that our watch has not shown yet.
    async fn misses_a_job(&self) -> Result<bool, Failure> {
        let mut is_missed = false;
        let mut check = |job: Job| {
            let watched = self.stores.jobs.get(&Key::of(&job));
            let running = JobView::of(&job).filter(|live| live.end.is_none());
            is_missed |= running.is_some_and(|live| watched.is_none_or(|it| it.uid != live.uid));
        };
        let scanners = format!("{}=scanner", label::JOB_TYPE);
        for &namespace in &self.stores.namespaces {
            let params = ListParams::default().labels(&scanners).limit(PAGE);
            self.context
                .cluster()
                .for_each(namespace, params, &mut check)
                .await?;
        }
        Ok(is_missed)
    }
}
