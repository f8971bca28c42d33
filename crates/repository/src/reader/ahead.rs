//! Keeps the other cores busy while one thread takes results in order.

use std::{sync::mpsc::sync_channel, thread};

/// Passes each item with its result to `take`. Each core is at most two results ahead of that.
pub fn work_ahead<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    mut take: impl FnMut(&T, R),
) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let start = |first| {
            let ((sender, results), work) = (sync_channel(1), &work);
            let mut share = items.iter().skip(first).step_by(cores);
            scope.spawn(move || share.all(|item| sender.send(work(item)).is_ok()));
            results
        };
        let threads = Vec::from_iter((0..cores.min(items.len())).map(start));
        for (item, results) in items.iter().zip(threads.iter().cycle()) {
            // A thread that has panicked sends no more, and the scope passes its panic on.
            let Ok(result) = results.recv() else { break };
            take(item, result);
        }
    });
}
