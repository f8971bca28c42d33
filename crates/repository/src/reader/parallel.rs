//! Shares work among the cores.

use std::thread;

/// Each item with its result, in order. As many run at once as there are cores.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = (&T, R)> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    items.chunks(cores).flat_map(move |chunk| {
        let results = thread::scope(|scope| {
            let threads = Vec::from_iter(chunk.iter().map(|item| scope.spawn(|| work(item))));
            let results = threads.into_iter().map(|it| it.join());
            Vec::from_iter(results.map(|it| it.unwrap_or_else(|it| std::panic::resume_unwind(it))))
        });
        chunk.iter().zip(results)
    })
}
