//! Spreads work over the cores.

use std::{sync::OnceLock, thread};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

/// Enough objects to warm the caches for a policy, and few enough that the cores finish together.
pub const BATCH: usize = 48;

/// It starts with the first work that is worth sharing, so an idle controller has no such threads.
/// `None` if there is one core, or no thread would start.
static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();

/// The cores that this process may use, by the container's CPU quota and affinity.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` on the calling thread, and on each one that the audit has started.
pub fn on_each_thread(work: fn()) {
    if let Some(Some(pool)) = POOL.get() {
        pool.broadcast(|_| work());
    }
    work();
}

/// What `work` makes of each batch of `items`, in their order.
pub fn map<Item: Sync, Output: Send>(
    items: &[Item],
    work: impl Fn(&[Item]) -> Vec<Output> + Sync,
) -> Vec<Output> {
    let batches: Vec<_> = match pool_for(items) {
        Some(pool) => pool.install(|| items.par_chunks(BATCH).with_max_len(1).map(&work).collect()),
        None => items.chunks(BATCH).map(work).collect(),
    };
    batches.into_iter().flatten().collect()
}

/// The same for work on single items, whose results go straight into their places.
pub fn map_each<Item: Sync, Output: Send>(
    items: &[Item],
    work: impl Fn(&Item) -> Output + Sync,
) -> Vec<Output> {
    match pool_for(items) {
        Some(pool) => pool.install(|| items.par_iter().map(&work).collect()),
        None => items.iter().map(work).collect(),
    }
}

fn pool_for<Item>(items: &[Item]) -> Option<&'static ThreadPool> {
    (items.len() > BATCH).then(|| POOL.get_or_init(start).as_ref())?
}

fn start() -> Option<ThreadPool> {
    let builder = ThreadPoolBuilder::new()
        .num_threads(Some(cores()).filter(|cores| *cores > 1)?)
        .stack_size(flotilla_policy::STACK_SIZE)
        .thread_name(|_| "evaluate".to_owned());
    builder.build().ok()
}
