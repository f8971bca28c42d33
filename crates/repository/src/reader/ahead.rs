//! Shares work among the cores, and takes its results in order.

use std::{sync::mpsc::channel, thread};

/// Passes each item with its result to `take`. The thread that made a result also takes it, in its
/// turn: on another core, reading and freeing the result costs half as much as making it.
pub fn work_ahead<T: Sync, R>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    take: &mut (dyn FnMut(&T, R) + Send),
) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let count = cores.min(items.len());
    let (mut senders, turns): (Vec<_>, Vec<_>) = (0..count).map(|_| channel()).unzip();
    let Some(first) = senders.first() else {
        return;
    };
    first.send(take).ok();
    senders.rotate_left(1);
    thread::scope(|scope| {
        for (place, (turns, next)) in turns.into_iter().zip(senders).enumerate() {
            let work = &work;
            scope.spawn(move || {
                for item in items.iter().skip(place).step_by(count) {
                    let result = work(item);
                    // A thread that has panicked passes no turn on, and the scope passes its panic on.
                    let Ok(take) = turns.recv() else { break };
                    take(item, result);
                    next.send(take).ok();
                }
            });
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_is_taken_in_order() {
        for count in [0, 1, 2, 3, 101] {
            let (items, mut taken) = (Vec::from_iter(0..count), Vec::new());
            work_ahead(&items, |it| it * 2, &mut |item, result| {
                taken.push((*item, result))
            });
            assert_eq!(taken, Vec::from_iter(items.iter().map(|it| (*it, it * 2))));
        }
    }
}
