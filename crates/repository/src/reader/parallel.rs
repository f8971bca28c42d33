//! Shares the runs of programs, which differ much in length, among the cores.

use rayon::prelude::*;

/// How many results for each core are held before they are passed on.
const AHEAD: usize = 32;

/// Each item with its result, in order.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = (&T, R)> {
    let chunks = items.chunks(AHEAD * rayon::current_num_threads());
    chunks.flat_map(move |chunk| {
        let results: Vec<R> = chunk.par_iter().map(&work).collect();
        chunk.iter().zip(results)
    })
}
