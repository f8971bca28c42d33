//! Evaluates objects on every core. Files, `check --cluster` and the controller all end up here.

mod claims;
mod judge;
mod misses;
pub mod needs;
mod worker;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::Context;
use bytes::Bytes;
pub use claims::{Claim, Claims, group_order};
pub use judge::{Case, Court, Judge, Ruling, Waste, unreadable};
pub use misses::Misses;
use parking_lot::Mutex;
use policy_engine::{Inventory, ObjectRef, Violation};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use worker::Tally;

use crate::{
    coverage::{Coverage, Reason},
    manifests::Origin,
    policies::Policies,
};

/// Enough to warm the caches for a policy, and few enough that the cores finish together.
pub const BATCH: usize = 16;
/// Work for the cores while the next page is fetched.
const BATCHES_PER_CORE: usize = 12;
const BYTES_PER_CORE: usize = 3 << 19;

/// This follows the container's CPU quota and affinity.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// An object that has not been parsed yet. That is left to the workers.
#[derive(Clone)]
pub struct RawObject {
    pub name: ObjectRef,
    /// Empty if it has none.
    pub uid: String,
    /// It may lack `apiVersion` and `kind`.
    pub json: Bytes,
    pub origin: Option<Origin>,
}

impl RawObject {
    pub fn parse(&self) -> serde_json::Result<Value> {
        let mut fields: serde_json::Map<String, Value> = serde_json::from_slice(&self.json)?;
        fields.insert("apiVersion".to_owned(), self.name.gvk.api_version().into());
        fields.insert("kind".to_owned(), self.name.gvk.kind.as_str().into());
        Ok(fields.into())
    }
}

/// The Namespace that an object is in.
#[derive(Clone)]
pub enum Namespace {
    Known(Arc<Value>),
    /// There is none, nothing reads it, or the files do not have it.
    Absent,
    /// The cluster would not give it, for this reason.
    Unavailable(Arc<str>),
}

impl Namespace {
    fn known(&self) -> Option<Arc<Value>> {
        match self {
            Self::Known(namespace) => Some(namespace.clone()),
            _ => None,
        }
    }
}

pub struct Job {
    pub object: RawObject,
    pub namespace: Namespace,
    pub claim: Claim,
}

pub struct Finding<'a> {
    pub constraint: usize,
    pub object: &'a RawObject,
    pub violation: Violation,
    /// The enforcement action that an ExpansionTemplate sets in place of the constraint's.
    pub action: Option<Arc<str>>,
}

/// Takes the results as they come, on the workers' threads.
pub trait Sink: Send + Sync + 'static {
    fn found(&self, finding: Finding<'_>);

    /// The constraint matched the object, but did not come to a result.
    fn missed(&self, _constraint: usize, _object: &RawObject, _reason: Reason) {}

    fn finished_objects(&self, _count: usize) {}
}

struct Shared {
    policies: Arc<Policies>,
    inventory: Inventory,
    sink: Arc<dyn Sink>,
    queue: Mutex<mpsc::Receiver<Batch>>,
    /// By constraint.
    waste: Vec<Waste>,
    abandoned: AtomicBool,
}

struct Batch {
    jobs: Vec<Job>,
    _bytes: OwnedSemaphorePermit,
}

/// Dropping it abandons the queued work.
pub struct Pool {
    shared: Arc<Shared>,
    queue: Option<mpsc::Sender<Batch>>,
    free_bytes: Arc<Semaphore>,
    tallies: Vec<oneshot::Receiver<Tally>>,
}

impl Pool {
    pub fn start(
        policies: Arc<Policies>,
        inventory: Inventory,
        sink: Arc<dyn Sink>,
    ) -> anyhow::Result<Self> {
        let cores = cores();
        let (sender, receiver) = mpsc::channel(BATCHES_PER_CORE * cores);
        let waste = policies.ids.iter().map(|_| Waste::default()).collect();
        let shared = Arc::new(Shared {
            policies,
            inventory,
            sink,
            queue: Mutex::new(receiver),
            waste,
            abandoned: AtomicBool::new(false),
        });

        let spawn = |_| {
            let (shared, (done, tally)) = (shared.clone(), oneshot::channel());
            let thread = thread::Builder::new()
                .name("evaluate".to_owned())
                .stack_size(policy_engine::STACK_SIZE);
            thread
                .spawn(move || done.send(worker::run(&shared)).is_ok())
                .map(|_| tally)
        };
        let tallies = (0..cores)
            .map(spawn)
            .collect::<Result<_, _>>()
            .context("could not start an evaluation thread")?;
        Ok(Self {
            shared,
            queue: Some(sender),
            free_bytes: Arc::new(Semaphore::new(BYTES_PER_CORE * cores)),
            tallies,
        })
    }

    /// Waits while the queue is full, which is what bounds an audit's memory.
    pub async fn submit(&self, jobs: impl IntoIterator<Item = Job>) {
        let mut jobs = jobs.into_iter().peekable();
        while let (Some(queue), Some(_)) = (&self.queue, jobs.peek()) {
            let jobs: Vec<_> = jobs.by_ref().take(BATCH).collect();
            let bytes = jobs
                .iter()
                .map(|job| job.object.json.len())
                .sum::<usize>()
                .min(BYTES_PER_CORE);
            let Ok(_bytes) = self
                .free_bytes
                .clone()
                .acquire_many_owned(bytes as u32)
                .await
            else {
                return;
            };
            if queue.send(Batch { jobs, _bytes }).await.is_err() {
                return;
            }
        }
    }

    /// Waits for the queued work, and adds what was and was not evaluated to `coverage`.
    pub async fn finish(mut self, coverage: &mut Coverage) -> anyhow::Result<()> {
        self.queue = None;
        let mut total = Tally::new(&self.shared);
        for tally in &mut self.tallies {
            total.add(tally.await.context("an evaluation thread died")?);
        }
        total.write_into(coverage, &self.shared);
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Ordering::Relaxed);
    }
}
