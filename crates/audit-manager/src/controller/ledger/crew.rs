//! Spreads the ledger's work over the cores.

use std::{cell::RefCell, sync::OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use crate::evaluation::{BATCH, Judge, cores};

thread_local! {
    static JUDGE: RefCell<Judge> = RefCell::default();
}

/// Its threads start with the first work that is worth sharing, so an idle controller has none.
#[derive(Default)]
pub struct Crew(OnceLock<Option<ThreadPool>>);

impl Crew {
    /// What `work` makes of each batch of `items`, in their order.
    pub fn map<Item: Sync, Output: Send>(
        &self,
        items: &[Item],
        work: impl Fn(&mut Judge, &[Item]) -> Vec<Output> + Sync,
    ) -> Vec<Output> {
        let work = |batch| JUDGE.with_borrow_mut(|judge| work(judge, batch));
        let pool = (items.len() > BATCH)
            .then(|| self.0.get_or_init(start).as_ref())
            .flatten();
        let batches: Vec<_> = match pool {
            Some(pool) => {
                pool.install(|| items.par_chunks(BATCH).with_max_len(1).map(work).collect())
            }
            None => items.chunks(BATCH).map(work).collect(),
        };
        batches.into_iter().flatten().collect()
    }

    /// A deleted constraint's interpreter keeps its join indexes alive. The others are loaded anew.
    pub fn drop_interpreters(&self) {
        if let Some(Some(pool)) = self.0.get() {
            pool.broadcast(|_| drop(JUDGE.take()));
        }
        drop(JUDGE.take());
    }

    /// The allocator would keep what a burst of work has freed.
    pub fn release_memory(&self) {
        if let Some(Some(pool)) = self.0.get() {
            pool.broadcast(|_| mimalloc::collect(true));
        }
        mimalloc::collect(true);
    }
}

fn start() -> Option<ThreadPool> {
    let cores = Some(cores()).filter(|cores| *cores > 1)?;
    ThreadPoolBuilder::new()
        .num_threads(cores)
        .stack_size(policy_engine::STACK_SIZE)
        .thread_name(|_| "evaluate".to_owned())
        .build()
        .inspect_err(|error| {
            tracing::warn!("evaluating on one thread, as no more would start: {error}")
        })
        .ok()
}
